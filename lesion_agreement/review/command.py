"""The command `review`: its keys, and the steps from the data to the page or the export."""

import logging
from pathlib import Path
from typing import Literal

from pydantic import Field

from lesion_agreement.data.settings import CacheDir, Names, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.settings import Settings, paths_in

log = logging.getLogger(__name__)

PAGE = "review.html"
_MAIL_MEGABYTES = 18  # a limit of 25 is usual, and mail adds a third


class ReviewSettings(Settings):
    data: SplitDataSettings = SplitDataSettings()
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = None
    queue: Path | None = None
    skip: int = Field(0, ge=0)
    limit: int | None = Field(None, ge=1)
    blind: bool = False
    reviewer: str | None = None
    metadata: Names | None = None
    picture_size: int = Field(1024, ge=64, le=8192)
    predictions: Path | None = None
    squashed: bool = False
    prediction_orientation: Literal["stored", "displayed"] | None = None
    redraw: Literal["label_studio", "cvat", "png"] | None = None


def review(settings: ReviewSettings) -> Path:
    """Write review.html, or the export for redrawing. Returns its folder."""
    # Late: these would slow --help.
    from lesion_agreement.data.decisions.loading import load_reviewed
    from lesion_agreement.io.ledger import predictions_in
    from lesion_agreement.io.outputs import Outputs
    from lesion_agreement.review.contents import contents, filter_columns
    from lesion_agreement.review.page import write_review
    from lesion_agreement.review.pictures import Predictions, pictures
    from lesion_agreement.review.queue import queue_file, read_queue, worklist_queue
    from lesion_agreement.review.redraw import send_to_redraw

    table = settings.queue and queue_file(settings.queue)
    masks_folder = settings.predictions and settings.predictions.expanduser()
    if table and not masks_folder and table.name in predictions_in(table.parent):
        masks_folder = table.parent
    reviewed = load_reviewed(settings.data, settings.cache_dir, masks_optional=True)
    folder = (settings.output_dir or Path("outputs", reviewed.before.name, "review")).expanduser()
    if settings.redraw:
        return send_to_redraw(reviewed, settings.redraw, settings.data, folder)
    dataset = reviewed.after()
    if dataset.masks.empty and not (table or masks_folder):
        raise UserError(
            f"No lesion masks were recognised in {dataset.name}. If there are some, give their pattern, such "
            "as 'data.masks=gt/{id}.png'. To review images without masks, give queue= or predictions=."
        )
    whole = read_queue(table, dataset) if table else worklist_queue(dataset)
    queue = whole[settings.skip :][: settings.limit]
    if not queue:
        raise UserError(f"skip={settings.skip} leaves nothing of a queue of {len(whole)} images.")
    reading = settings.prediction_orientation, settings.squashed
    predictions = Predictions.find(masks_folder, dataset, queue, *reading) if masks_folder else None
    metadata = filter_columns(dataset, () if settings.blind and not settings.metadata else settings.metadata)
    network = predictions.digest if predictions else ""
    described = contents(dataset, queue, metadata, settings.blind, settings.reviewer or "", network)

    with Outputs(folder, "review", [PAGE], paths_in(settings)).writing() as staging:
        drawn = pictures(dataset, queue, predictions, settings.picture_size)
        write_review(staging / PAGE, described, drawn)
    megabytes = (folder / PAGE).stat().st_size / 1e6
    log.info("Open %s in a browser. It holds %d images, in %.1f MB.", folder / PAGE, len(queue), megabytes)
    if megabytes > _MAIL_MEGABYTES:
        fitting = max(1, int(len(queue) * _MAIL_MEGABYTES / megabytes))
        log.info("For e-mail, send it in parts with limit=%d and skip=, or lower picture_size.", fitting)
    return folder
