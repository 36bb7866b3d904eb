"""All that the page knows of its queue, but for the pictures. What is not here cannot leak."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset, has_few_values
from lesion_agreement.data.decisions import table
from lesion_agreement.data.decisions.lookup import KnownMask
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import bare_name
from lesion_agreement.review.naming import annotator_codes, shown_id
from lesion_agreement.review.queue import Entry
from lesion_agreement.review.settings import ReviewSettings

log = logging.getLogger(__name__)


def contents(
    dataset: Dataset, queue: Sequence[Entry], settings: ReviewSettings, drafts: Mapping[str, str]
) -> dict[str, Any]:
    """What the page's scripts read as `page`. `drafts` has the paths by image id."""
    blind, reviewer, metadata = settings.blind, settings.reviewer or "", _metadata(dataset, settings)
    owners = dataset.masks.groupby("digest")["image_id"].nunique().to_dict()
    annotators = {name: name if settings.names else code for name, code in annotator_codes(dataset).items()}

    def mask_of(entry: Entry, mask: KnownMask) -> dict[str, Any]:
        """A `telling` mask is not empty and only its image has it, so it tells the image."""
        code, telling = mask.codes[0], owners[mask.digest] == 1 and mask.area > 0
        shown: dict[str, Any] = {"name": code, "code": code, "digest": mask.short_digest, "telling": telling}
        if blind:
            return shown
        shown |= {"scores": list(entry.mask_scores.get(mask, {}).items()), "odd": mask.name == entry.odd_mask}
        real = {"name": mask.name, "tool": mask.tool, "skill": mask.skill} if settings.names else {}
        return shown | {"annotator": annotators.get(mask.annotator, ""), "tool": "", "skill": ""} | real

    def image_of(rank: int, entry: Entry) -> dict[str, Any]:
        image, masks = entry.image, [mask_of(entry, mask) for mask in entry.image.masks]
        return {
            "id": shown_id(image, settings.names),
            "code": image.code,
            "rank": rank,
            "digest": " ".join(sorted(mask["digest"] for mask in masks)),
            "draft": f"d{file_digest(drafts[image.image_id])[:12]}" if image.image_id in drafts else "",
            "scores": [] if blind else list(entry.scores.items()),
            "metadata": metadata.loc[image.image_id].tolist(),
            "masks": sorted(masks, key=lambda mask: mask["code"]) if blind else masks,
        }

    images = [image_of(*ranked) for ranked in enumerate(queue, start=settings.skip + 1)]
    title = dataset.name if settings.names else "Lesion masks"
    shown = [[each[key] for key in ("id", "code", "draft")] for each in images]
    shown += [[mask["name"], mask["code"]] for each in images for mask in each["masks"]]
    # The busiest annotators get the clearest colours, and keep them in every part of the queue.
    counts = Counter(sorted(filter(None, map(annotators.get, dataset.masks["annotator"]))))
    return {
        "id": key_of(title, reviewer, sorted(shown)),  # a browser keeps work under it
        "title": title,
        "blind": blind,
        "names": settings.names and not blind,
        "synthetic": dataset.synthetic,
        "reviewer": reviewer,
        "annotators": [] if blind else [name for name, _ in counts.most_common()],
        "metadata": list(metadata.columns),
        "table": {
            "name": table.FILE_NAME,
            "version": table.FORMAT_VERSION,
            "columns": table.COLUMNS,
            "required": table.REQUIRED_COLUMNS,
            "cells": table.CELLS,
            "cellsOfADrawing": table.CELLS_OF_A_DRAWING,
            "date": table.DATE,
            "longestCell": table.LONGEST_CELL,
        },
        "images": images,
    }


def _metadata(dataset: Dataset, settings: ReviewSettings) -> pd.DataFrame:
    """The columns that were asked for. With `names=true`, the default is those with a few repeated values."""
    columns = dataset.metadata().assign(split=dataset.images["split"].to_numpy())
    if settings.metadata is None and settings.names and not settings.blind:
        groups = dataset.images["group"]
        cases = groups.where(groups != "", dataset.images["image_id"]).set_axis(columns.index)
        chosen = [name for name in columns if has_few_values(columns[name], cases)]
    else:
        asked, by_name = settings.metadata or (), {bare_name(name): name for name in columns}
        if absent := [name for name in asked if bare_name(name) not in by_name]:
            raise UserError(f"metadata={absent[0]} is no column of the data. It has {some_of(columns, 30)}.")
        chosen = list(dict.fromkeys(by_name[bare_name(name)] for name in asked))
    if chosen:
        log.info("The page holds the metadata %s. 'metadata=[...]' chooses others.", ", ".join(chosen))
    return columns[chosen]
