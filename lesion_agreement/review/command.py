"""The command `review`: from the data to the page, or to the export for redrawing."""

import logging
from pathlib import Path

from lesion_agreement.data.decisions.loading import load_reviewed
from lesion_agreement.errors import UserError
from lesion_agreement.io.ledger import predictions_in
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.review.naming import CODE_TABLE, write_code_table
from lesion_agreement.review.page import PAGE, write_review_page
from lesion_agreement.review.pictures import Drafts
from lesion_agreement.review.queue import queue_file, read_queue, worklist_queue
from lesion_agreement.review.redraw import send_to_redraw
from lesion_agreement.review.settings import ReviewSettings
from lesion_agreement.settings import paths_in

log = logging.getLogger(__name__)


def review(settings: ReviewSettings) -> Path:
    """Write review.html, or the export for redrawing. Returns its folder."""
    table = settings.queue and queue_file(settings.queue)
    masks_folder = settings.predictions and settings.predictions.expanduser()
    if table and not masks_folder and table.name in predictions_in(table.parent):
        masks_folder = table.parent
    reviewed = load_reviewed(settings.data, settings.cache_dir, masks_optional=True)
    folder = (settings.output_dir or Path("outputs", reviewed.before.name, "review")).expanduser()
    if settings.redraw:
        unmasked = set(reviewed.before.images.query("n_masks == 0")["image_id"])
        drafts = Drafts.find(masks_folder, reviewed.before, unmasked, settings) if masks_folder else Drafts()
        return send_to_redraw(reviewed, drafts, settings, folder)
    dataset = reviewed.after()
    if dataset.masks.empty and not (table or masks_folder):
        raise UserError(
            f"No lesion masks were recognised in {dataset.name}. If there are some, give their pattern, such "
            "as 'data.masks=gt/{id}.png'. To review images without masks, give queue= or predictions=. "
            "To draw their masks, use annotate."
        )
    whole = read_queue(table, dataset) if table else worklist_queue(dataset)
    queue = whole[settings.skip :][: settings.limit]
    if not queue:
        raise UserError(f"skip={settings.skip} leaves nothing of a queue of {len(whole)} images.")
    queued = {entry.image.image_id for entry in queue}
    drafts = Drafts.find(masks_folder, dataset, queued, settings) if masks_folder else Drafts()

    outputs = Outputs(folder, "review", [CODE_TABLE, PAGE], paths_in(settings), only_names=True)
    with outputs.writing() as staging:
        write_code_table(staging / CODE_TABLE, reviewed.before, dataset)
        write_review_page(staging / PAGE, dataset, queue, drafts, settings)
    megabytes = (folder / PAGE).stat().st_size / 1e6
    log.info("Open %s in a browser. It holds %d images, in %.1f MB.", folder / PAGE, len(queue), megabytes)
    if not settings.names:
        log.info("Send only that file. It shows codes, and %s beside it has their real names.", CODE_TABLE)
    return folder
