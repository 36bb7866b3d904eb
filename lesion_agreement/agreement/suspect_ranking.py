"""`suspects.csv`: masks by the kappa that they would have had, and whether to trust that."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.agreement.evidence import LEAST_IMAGES, Evidence, estimate_kappas, evidence
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import short_digest
from lesion_agreement.errors import UserError, refuse_newer, some_of
from lesion_agreement.io.tables import read_table, with_numbers

log = logging.getLogger(__name__)

_COLUMNS = [
    *("image_id", "mask", "annotator", "predicted_kappa", "n_masks", "kappa", *Evidence._fields),
    *("fold", "held_out", "calibrated", "synthetic", "mask_digest"),
]
FILE_NAME = "suspects.csv"
FORMAT_VERSION = 1

# Below these, a ranking missed many planted faults: docs/results.md has the measurement.
LEAST_MODEL_KAPPA = 0.8
LEAST_CORRELATION = 0.4
BETTER_NETWORKS = "Run suspects with better networks: more epochs, a larger recipe or more images."

_NUMBERS = ("predicted_kappa", "kappa", "model_kappa", "fold", "held_out", "format_version")
_AGAIN = "Run python -m lesion_agreement.suspects with this command's data keys and test sets."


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


def why_unreliable(table: pd.DataFrame) -> str:
    """Why a ranking is too poor to train on, or nothing. A table made elsewhere may lack the evidence."""
    rows = table[table["held_out"] != 1]
    rated, least, reasons = rows.dropna(subset="kappa"), LEAST_MODEL_KAPPA, []
    if rated["image_id"].nunique() >= LEAST_IMAGES:
        least = min(least, rated["kappa"].median())  # no network need agree better than the annotators do
        correlation = rated[["predicted_kappa", "kappa"]].corr("spearman").fillna(0).iloc[0, 1]
        if correlation < LEAST_CORRELATION:
            reasons.append(
                f"estimate and true kappa have a rank correlation of {correlation:.2f}, "
                f"where {LEAST_CORRELATION} is needed"
            )
    # By fold: one failed network would fill the top of the ranking with its own images.
    if (worst := rows.groupby("fold", dropna=False)["model_kappa"].median().min()) < least:
        reasons.append(
            f"the worst network's median kappa with the masks is {worst:.2f}, where {least:.2f} is needed"
        )
    return "; ".join(reasons)


def predicted_kappas(path: Path, pool: Dataset, allow_unreliable: bool = False) -> pd.Series:
    """The estimate for each image of `pool` that has one mask, by id."""
    path = path.expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    cells = read_table(path, ("image_id", "mask_digest", *_NUMBERS), ("image_id", "predicted_kappa"))
    table = with_numbers(cells, _NUMBERS)
    refuse_newer(path, table["format_version"].max(), FORMAT_VERSION)
    for line, cell in cells["predicted_kappa"][~table["predicted_kappa"].between(-1, 1)].items():
        raise UserError(f"{path}, line {line}: predicted_kappa is {cell!r}. Give a number from -1 to 1.")
    informed = table.loc[table["held_out"] != 1, "image_id"]
    if outside := sorted(set(informed) - set(pool.images["image_id"])):
        raise UserError(
            f"{path} rests on {len(outside)} images that this run holds out or does not use: "
            f"{some_of(outside)}. Selecting by it would flatter the test scores. {_AGAIN} "
            "Under cross_validation, which tests every image, only a table made elsewhere can serve. "
            "In such a table, give held_out=1 to the images that informed no other's estimate."
        )
    masks = pool.masks.drop_duplicates("image_id", keep=False)
    masks = masks.assign(mask_digest=masks["digest"].map(short_digest))
    keys = ["image_id", "mask_digest"] if "mask_digest" in table else ["image_id"]
    found = masks.merge(table, on=keys).drop_duplicates(["image_id", "predicted_kappa"])
    if unfit := sorted(set(masks["image_id"]) - set(found["image_id"].drop_duplicates(keep=False))):
        raise UserError(f"{path} lacks a single estimate for the present masks of {some_of(unfit)}. {_AGAIN}")
    if (reason := why_unreliable(table)) and not allow_unreliable:
        raise UserError(
            f"{path} is too unreliable to select by: {reason}. {BETTER_NETWORKS} "
            "If you have checked the ranking yourself, give selection.allow_unreliable=true."
        )
    return found.set_index("image_id")["predicted_kappa"]
