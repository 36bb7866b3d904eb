"""Images with each annotator's outline, in a colour that the annotator keeps from picture to picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.data.dataset import MASK_TRAITS, Dataset
from lesion_agreement.reports.outlines import draw_outlines, outline_color
from lesion_agreement.reports.page import embed_picture

_SIDE = 400


def outlined_image(dataset: Dataset, index: int, colors: pd.Series | None = None) -> NDArray[np.uint8]:
    """Image `index` as the network sees it, with its masks. `colors` has one for each of the data's masks."""
    masks, rows = dataset.conditioned("none"), dataset.mask_spans()[index]
    image = np.asarray(Image.fromarray(dataset.pixels()[index]).resize((_SIDE, _SIDE)))
    colors = _mask_colors(dataset) if colors is None else colors
    return draw_outlines(image, [masks[row] for row in rows], colors[rows].tolist(), thickness=3)


def gallery_cards(dataset: Dataset, worklist: pd.DataFrame, count: int) -> Iterator[dict[str, Any]]:
    """The top of the worklist. With one mask each, images from the smallest lesion to the largest."""
    shown = worklist.head(count)
    if worklist.empty:
        by_area = dataset.masks[["image_id", "area"]].sort_values("area", kind="stable")
        shown = by_area.iloc[np.linspace(0, len(by_area) - 1, min(count, len(by_area))).round().astype(int)]
    colors, ids = _mask_colors(dataset), pd.Index(dataset.images["image_id"])
    for row in shown.to_dict("records"):
        name = row["image_id"]
        picture = embed_picture(
            outlined_image(dataset, ids.get_loc(name), colors), f"{name} with its outlines"
        )
        masks = dataset.masks[dataset.masks["image_id"] == name]
        legend = [(colors[at], _label(mask), mask["area"]) for at, mask in masks.iterrows()]
        odd = row.get("odd_annotator") or _short(row.get("odd_mask", ""), name)
        yield row | {"picture": picture, "legend": legend, "odd": odd}


def _mask_colors(dataset: Dataset) -> pd.Series:
    """The busiest annotators get the clearest colours. Masks that name nobody get the next ones."""
    names = dataset.masks["annotator"]
    ranks = pd.Index(names[names != ""].value_counts().index)
    unnamed = len(ranks) + dataset.masks.groupby(["image_id", "annotator"]).cumcount()
    return unnamed.where(names == "", ranks.get_indexer(names)).map(outline_color)


def _label(mask: pd.Series) -> str:
    name = mask["annotator"] or _short(mask["path"], mask["image_id"]) or "mask"
    return ", ".join(filter(None, [name, *mask[list(MASK_TRAITS[1:])]]))


def _short(path: str, image_id: str) -> str:
    return Path(path).stem.removeprefix(image_id).strip("_- ")
