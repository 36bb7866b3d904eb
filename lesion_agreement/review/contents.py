"""All that the page knows of its queue, but for the pictures. What is not here cannot leak."""

import logging
from collections.abc import Sequence
from typing import Any

import pandas as pd

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions import table as decisions
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.manifest import has_few_values
from lesion_agreement.io.tables import bare_name
from lesion_agreement.review.queue import Entry

log = logging.getLogger(__name__)


def filter_columns(dataset: Dataset, asked: Sequence[str] | None) -> pd.DataFrame:
    """The metadata for the page, a row per image.

    Unasked, only columns with a few values that repeat: names, dates and free text must not be sent along.
    """
    table = dataset.metadata().reset_index(drop=True).assign(split=dataset.images["split"])
    if asked is None:
        groups = dataset.images["group"]
        cases = groups.where(groups != "", dataset.images["image_id"])
        chosen = [name for name in table if has_few_values(table[name], cases)]
    else:
        by_name = {bare_name(name): name for name in table}
        if absent := [name for name in asked if bare_name(name) not in by_name]:
            raise UserError(f"metadata={absent[0]} is no column of the data. It has {some_of(table, 30)}.")
        chosen = list(dict.fromkeys(by_name[bare_name(name)] for name in asked))
    if chosen:
        log.info("The page holds the metadata %s. 'metadata=[...]' chooses others.", ", ".join(chosen))
    return table[chosen]


def contents(
    dataset: Dataset, queue: Sequence[Entry], metadata: pd.DataFrame, blind: bool, reviewer: str, network: str
) -> dict[str, Any]:
    """`network` is the digest of the predictions, if any are shown."""
    masks = dataset.masks.assign(
        name=decisions.mask_names(dataset),
        blindName=decisions.blind_names(dataset),
        digest=decisions.mask_digests(dataset),
    ).to_dict("records")
    image_ids, digests = dataset.images["image_id"].tolist(), decisions.image_digests(dataset).tolist()
    spans, cells = dataset.mask_spans(), metadata.to_numpy().tolist()

    def masks_of(entry: Entry) -> list[dict[str, Any]]:
        rows = spans[entry.image]
        if blind:
            nameless = sorted((masks[row]["blindName"], masks[row]["digest"]) for row in rows)
            return [{"name": name, "blindName": name, "digest": digest} for name, digest in nameless]
        return [
            {key: masks[row][key] for key in ("name", "blindName", "digest", "annotator", "tool", "skill")}
            | {"scores": list(entry.mask_scores.get(row, {}).items()), "odd": row == entry.odd_mask}
            for row in rows
        ]

    images: list[dict[str, Any]] = [
        {
            "id": image_ids[entry.image],
            "rank": entry.rank,
            "digest": digests[entry.image],
            "scores": [] if blind else list(entry.scores.items()),
            "metadata": cells[entry.image],
            "masks": masks_of(entry),
        }
        for entry in queue
    ]
    # The busiest annotators get the clearest colours, and keep them in every part of the queue.
    counts = dataset.masks["annotator"].value_counts().drop("", errors="ignore").sort_index()
    photographs = dataset.images["digest"].iloc[[entry.image for entry in queue]]
    shown = [
        (image["id"], photograph, [(mask["name"], mask["digest"]) for mask in image["masks"]])
        for image, photograph in zip(images, photographs, strict=True)
    ]
    return {
        "id": key_of(dataset.name, reviewer, network, sorted(shown)),  # under which a browser keeps the work
        "title": dataset.name,
        "blind": blind,
        "synthetic": dataset.synthetic,
        "reviewer": reviewer,
        "annotators": [] if blind else list(counts.sort_values(ascending=False, kind="stable").index),
        "metadata": list(metadata.columns),
        "table": {
            "name": decisions.FILE_NAME,
            "version": decisions.FORMAT_VERSION,
            "columns": decisions.COLUMNS,
            "required": decisions.REQUIRED_COLUMNS,
            "choices": decisions.CHOICES,
        },
        "images": images,
    }
