"""All that the page knows of its queue, but for the pictures. What is not here cannot leak."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset, has_few_values
from lesion_agreement.data.decisions import table
from lesion_agreement.data.decisions.codes import image_codes, mask_codes
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import bare_name
from lesion_agreement.review.naming import annotator_codes, shown_id
from lesion_agreement.review.queue import Entry
from lesion_agreement.review.settings import ReviewSettings

log = logging.getLogger(__name__)


def contents(
    dataset: Dataset, queue: Sequence[Entry], settings: ReviewSettings, drafts: Mapping[str, str]
) -> dict[str, Any]:
    """What the page's scripts read as `page`."""
    blind, reviewer = settings.blind, settings.reviewer or ""
    records, spans, codes = _masks(dataset, settings.names), dataset.mask_spans(), image_codes(dataset)
    metadata, image_ids = _metadata(dataset, settings), dataset.images["image_id"].tolist()

    def mask_of(entry: Entry, row: int) -> dict[str, Any]:
        mask = records[row]
        if blind:
            return {"name": mask["code"]} | {key: mask[key] for key in ("code", "digest", "telling")}
        return {**mask, "scores": list(entry.mask_scores.get(row, {}).items()), "odd": row == entry.odd_mask}

    def image_of(entry: Entry) -> dict[str, Any]:
        image_id, masks = image_ids[entry.image], [mask_of(entry, row) for row in spans[entry.image]]
        return {
            "id": shown_id(image_id, codes[image_id], settings.names),
            "code": codes[image_id],
            "rank": entry.rank,
            "digest": " ".join(sorted(mask["digest"] for mask in masks)),
            "draft": drafts.get(image_id, ""),
            "scores": [] if blind else list(entry.scores.items()),
            "metadata": metadata.iloc[entry.image].tolist(),
            "masks": sorted(masks, key=lambda mask: mask["code"]) if blind else masks,
        }

    images = list(map(image_of, queue))
    title = dataset.name if settings.names else "Lesion masks"
    photographs = dataset.images["digest"].iloc[[entry.image for entry in queue]]
    shown = [(each["id"], each["draft"], [(m["name"], m["code"]) for m in each["masks"]]) for each in images]
    # The busiest annotators get the clearest colours, and keep them in every part of the queue.
    counts = Counter(sorted(filter(None, (mask["annotator"] for mask in records))))
    return {
        "id": key_of(title, reviewer, sorted(shown), sorted(photographs)),  # a browser keeps work under it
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


def _masks(dataset: Dataset, names: bool) -> list[dict[Any, Any]]:
    """A row for each mask. A `telling` one is not empty and only its image has it, so it tells the image."""
    masks = dataset.masks
    owners = masks.groupby("digest")["image_id"].transform("nunique")
    shown = masks[["annotator", "tool", "skill"]].assign(
        code=mask_codes(dataset),
        digest=table.mask_digests(dataset),
        telling=(owners == 1) & (masks["area"] > 0),
    )
    if names:
        return shown.assign(name=table.mask_names(dataset)).to_dict("records")
    annotators = masks["annotator"].map(annotator_codes(dataset)).fillna("")
    return shown.assign(name=shown["code"], annotator=annotators, tool="", skill="").to_dict("records")


def _metadata(dataset: Dataset, settings: ReviewSettings) -> pd.DataFrame:
    """The columns that were asked for. With `names=true`, the default is those with a few repeated values."""
    columns = dataset.metadata().reset_index(drop=True).assign(split=dataset.images["split"])
    if settings.metadata is None and settings.names and not settings.blind:
        groups = dataset.images["group"]
        cases = groups.where(groups != "", dataset.images["image_id"])
        chosen = [name for name in columns if has_few_values(columns[name], cases)]
    else:
        asked, by_name = settings.metadata or (), {bare_name(name): name for name in columns}
        if absent := [name for name in asked if bare_name(name) not in by_name]:
            raise UserError(f"metadata={absent[0]} is no column of the data. It has {some_of(columns, 30)}.")
        chosen = list(dict.fromkeys(by_name[bare_name(name)] for name in asked))
    if chosen:
        log.info("The page holds the metadata %s. 'metadata=[...]' chooses others.", ", ".join(chosen))
    return columns[chosen]
