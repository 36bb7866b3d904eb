"""The command `review`: from the data to the page, or to the export for redrawing."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from PIL import Image

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.decisions.changes import without_spare_drafts
from lesion_agreement.data.decisions.corrections import Correction
from lesion_agreement.data.decisions.loading import load_reviewed
from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.io.ledger import predictions_in
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress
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
    if first_masks := reviewed.review.first_masks:
        _file_first_masks(first_masks, folder)
    if settings.redraw:
        return send_to_redraw(reviewed, settings.redraw, settings.data, folder, settings.names)
    dataset = reviewed.after()
    if dataset.masks.empty and not (table or masks_folder):
        if first_masks:
            return folder
        raise UserError(
            f"No lesion masks were recognised in {dataset.name}. If there are some, give their pattern, such "
            "as 'data.masks=gt/{id}.png'. To review images without masks, give queue= or predictions=."
        )
    whole = read_queue(table, dataset) if table else worklist_queue(dataset)
    queue = whole[settings.skip :][: settings.limit]
    if not queue:
        raise UserError(f"skip={settings.skip} leaves nothing of a queue of {len(whole)} images.")
    reading = settings.prediction_orientation, settings.squashed
    drafts = Drafts.find(masks_folder, dataset, queue, *reading) if masks_folder else Drafts()

    outputs = Outputs(folder, "review", [CODE_TABLE, PAGE], paths_in(settings), only_names=True)
    with outputs.writing() as staging:
        write_code_table(staging / CODE_TABLE, reviewed.before, dataset)
        write_review_page(staging / PAGE, dataset, queue, drafts, settings)
    megabytes = (folder / PAGE).stat().st_size / 1e6
    log.info("Open %s in a browser. It holds %d images, in %.1f MB.", folder / PAGE, len(queue), megabytes)
    if not settings.names:
        log.info("Send only that file. It shows codes, and %s beside it has their real names.", CODE_TABLE)
    return folder


def _file_first_masks(masks: Sequence[Correction], parent: Path) -> None:
    """Turn the masks of images that had none into data, with a manifest that names the real images."""
    # Named by its contents, so that another round never replaces a folder that has become data.
    folder = parent / f"first_masks_{key_of([(each.image.code, each.mask.digest) for each in masks])[:8]}"
    if not (folder / "manifest.csv").exists():
        with Outputs(folder, "review", ["manifest.csv"]).writing() as staging:
            rows = []
            of_images = grouped(masks, lambda each: each.image).items()
            used = [
                (image, mask)
                for image, own in of_images
                for mask in without_spare_drafts(each.mask for each in own)
            ]
            for image, mask in Progress(used, "Writing first masks"):
                name = f"{image.code}_{mask.digest}.png"
                Image.fromarray(outline_of([mask])).save(staging / name)
                rows.append({"id": image.image_id, "image": image.path, "mask": name, "mask_frame": "stored"})
            write_csv(pd.DataFrame(rows).drop_duplicates(), staging / "manifest.csv")
    log.info("%d first masks are in %s. Add that folder to data.root.", len(masks), folder)
