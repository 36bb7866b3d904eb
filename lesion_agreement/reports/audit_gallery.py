"""Images with each annotator's outline: the worst disagreements, or examples where there are none."""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from lesion_agreement.data.agreement import MASK_TRAITS
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines
from lesion_agreement.reports.page import embed_picture

_SIDE = 400


@dataclass(frozen=True)
class Card:
    image_id: str
    kappa: float | None
    picture: Markup
    legend: list[tuple[str, str, str]]  # for each mask: a CSS colour, who drew it, and its area


def outlined_image(dataset: Dataset, index: int) -> NDArray[np.uint8]:
    """Image `index` as the network sees it, with its masks in the order of `OUTLINE_COLORS`."""
    first, count = dataset.images[["first_mask", "n_masks"]].iloc[index]
    masks = dataset.conditioned("none")
    image = cv2.resize(np.asarray(dataset.pixels()[index]), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
    return draw_outlines(
        image.astype(np.uint8), [masks[row] for row in range(first, first + count)], OUTLINE_COLORS
    )


def gallery_cards(dataset: Dataset, count: int) -> list[Card]:
    """The images of lowest kappa. With one mask each, images from the smallest lesion to the largest."""
    kappas = dataset.kappas("none")
    if judged := int(np.isfinite(kappas).sum()):
        shown = np.argsort(kappas, kind="stable")[: min(count, judged)]
    else:
        by_area = np.argsort(dataset.masks["area"].to_numpy(), kind="stable")
        shown = by_area[np.linspace(0, len(by_area) - 1, min(count, len(by_area))).round().astype(int)]
    return [_card(dataset, int(index), kappas[index] if judged else None) for index in shown]


def _card(dataset: Dataset, index: int, kappa: float | None) -> Card:
    image_id = dataset.images["image_id"].iloc[index]
    masks = dataset.masks[dataset.masks["image_id"] == image_id]
    legend = []
    for (_, mask), color in zip(masks.iterrows(), cycle(OUTLINE_COLORS)):
        file = Path(mask["path"]).stem.removeprefix(image_id).strip("_- ") or "mask"
        label = ", ".join(filter(None, [mask["annotator"] or file, *mask[list(MASK_TRAITS[1:])]]))
        area = f"{mask['area']:.{0 if mask['area'] >= 0.01 else 2}%}" if mask["area"] else "empty"
        legend.append((f"#{bytes(color).hex()}", label, area))
    picture = embed_picture(outlined_image(dataset, index), f"{image_id} with its outlines")
    return Card(image_id, kappa, picture, legend)
