"""Ranks masks by the kappa that they would have had, from predictions of networks that never saw them."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.agreement.evidence import LEAST_IMAGES, Evidence, estimate_kappas, evidence
from lesion_agreement.agreement.suspect_table import FORMAT_VERSION
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import short_digest

log = logging.getLogger(__name__)

_COLUMNS = [
    *("image_id", "mask", "annotator", "predicted_kappa", "n_masks", "kappa", *Evidence._fields),
    *("fold", "held_out", "calibrated", "synthetic", "mask_digest"),
]


class Judged(NamedTuple):
    """Images that one fold's network never saw, and its probabilities [M, M] for each in turn."""

    data: Dataset
    probabilities: Iterable[NDArray[np.float32]]
    fold: int
    held_out: bool


def rank_masks(parts: Iterable[Judged]) -> pd.DataFrame:
    """The rows of `suspects.csv`, the most suspect first."""
    table = pd.concat(map(_evidence_table, parts), ignore_index=True)
    known = table["kappa"].notna() & (table["held_out"] == 0)
    n_known = table.loc[known, "image_id"].nunique()
    calibrated = n_known >= LEAST_IMAGES and table.loc[known, "fold"].nunique() > 1
    if calibrated:
        table["predicted_kappa"] = _estimates(table[known], table)
        for fold, own in table[known].groupby("fold"):  # no image's kappa informs its own estimate
            table.loc[own.index, "predicted_kappa"] = _estimates(table[known & (table["fold"] != fold)], own)
        correlation = table.loc[known, "predicted_kappa"].corr(table["kappa"], "spearman")
        log.info(
            "On %d images of known kappa, the estimates correlate with it at %.2f.", n_known, correlation
        )
    else:
        table["predicted_kappa"] = table["model_kappa"]
        log.warning(
            "Calibration needs %d training images with several masks, and there are %d. predicted_kappa is "
            "the kappa between each mask and the network's.",
            LEAST_IMAGES,
            n_known,
        )
    ranked = table.assign(calibrated=int(calibrated))[_COLUMNS].round(5)
    ranked = ranked.sort_values(["predicted_kappa", "model_kappa", "image_id"], ignore_index=True)
    ranked.insert(0, "rank", ranked.index + 1)
    return ranked.assign(format_version=FORMAT_VERSION)


def _estimates(known: pd.DataFrame, wanted: pd.DataFrame) -> NDArray[np.float64]:
    """Fit on the `known` masks, with the same weight for each image, and estimate the `wanted` ones."""
    seen, asked = (rows[list(Evidence._fields)].to_numpy() for rows in (known, wanted))
    return estimate_kappas(seen, known["kappa"].to_numpy(), 1 / known["n_masks"].to_numpy(), asked)


def _evidence_table(part: Judged) -> pd.DataFrame:
    data, masks, pixels = part.data, part.data.conditioned("none"), part.data.pixels()
    rows = [
        evidence(masks[row], probability, pixels[image.Index])
        for image, probability in zip(data.images.itertuples(), part.probabilities, strict=True)
        for row in range(image.first_mask, image.first_mask + image.n_masks)
    ]
    counts = data.images["n_masks"].to_numpy()
    return pd.DataFrame(rows).assign(
        **data.masks[["image_id", "annotator"]],
        mask=[Path(path).name for path in data.masks["path"]],
        n_masks=counts.repeat(counts),
        kappa=data.kappas("none").repeat(counts),
        fold=part.fold,
        held_out=int(part.held_out),
        synthetic=int(data.synthetic),
        mask_digest=data.masks["digest"].map(short_digest),
    )
