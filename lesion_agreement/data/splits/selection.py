"""The training set `best`, and its controls."""

import hashlib
import math
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, model_validator

from lesion_agreement.data.settings import Paths
from lesion_agreement.data.splits.parts import shuffle_key
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.id_lists import read_ids
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

TrainingSet = Literal["all", "best", "random", "matched", "predicted", "random_as_predicted"]
BY_ESTIMATE: tuple[TrainingSet, ...] = ("predicted", "random_as_predicted")
Measure = Literal["kappa", "dice", "hd95", "assd"]
DISTANCES: tuple[Measure, ...] = ("hd95", "assd")


@defaults_from("task/keys/segmentation", "selection")
class Selection(Settings):
    """What `best` keeps. `keep_fraction` or `ids`, where given, takes the threshold's place.

    The tables that it takes have `image_id`, and the column `by`, which is NaN for an image that stays.
    """

    by: Measure = FROM_CONF
    threshold: float = Field(FROM_CONF, ge=-1)
    keep_fraction: float | None = Field(FROM_CONF, gt=0, le=1)
    ids: Paths = FROM_CONF
    among: Paths = FROM_CONF  # the images that `ids` chooses from, however many masks they have
    agreement: Path | None = FROM_CONF  # known values of `by`
    equal_steps: bool = FROM_CONF
    table: Path | None = FROM_CONF  # estimated kappas of the images with one mask, for `predicted`
    allow_unreliable: bool = FROM_CONF  # take that table even if its networks were poor

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.ids and self.keep_fraction is not None:
            raise ValueError("Give selection.ids or selection.keep_fraction, not both.")
        if self.among and not self.ids:
            raise ValueError("selection.among names the images that selection.ids chooses from. Give both.")
        if self.threshold > 1 and self.by not in DISTANCES:
            raise ValueError(f"selection.threshold={self.threshold:g} is above 1, which no {self.by} is.")
        return self

    def rule(self, images: pd.DataFrame) -> tuple[str, str | float]:
        """The key that decides, and its value. A list is named by what it keeps, not by its path."""
        if self.ids:
            return "selection.ids", _named(images["image_id"][self._passes(images)])
        if self.keep_fraction is not None:
            return "selection.keep_fraction", self.keep_fraction
        return "selection.threshold", self.threshold

    def levels(self, images: pd.DataFrame) -> dict[str, str | float]:
        """All that tells this selection from another."""
        levels, judged = dict([self.rule(images)]), images.dropna(subset=self.by)
        if self.among:
            return levels | {"selection.among": _named(judged["image_id"])}
        if self.by != "kappa" and not self.ids:
            levels["selection.by"] = self.by
        if self.agreement:
            levels["selection.agreement"] = _named(judged["image_id"] + judged[self.by].map(" {:.5f}".format))
        return levels

    def best(self, images: pd.DataFrame) -> NDArray[np.bool_]:
        return self._passes(images) | images[self.by].isna().to_numpy()

    def worst_first(self, images: pd.DataFrame) -> pd.DataFrame:
        return images.sort_values([self.by, "image_id"], ascending=[self.by not in DISTANCES, True])

    def _passes(self, images: pd.DataFrame) -> NDArray[np.bool_]:
        judged, is_distance = images.dropna(subset=self.by), self.by in DISTANCES
        if self.ids:
            kept = judged[judged["image_id"].isin(listed_in(self.ids))]
        elif self.keep_fraction is not None:
            ranked = judged.sort_values([self.by, "image_id"], ascending=[is_distance, True])
            kept = ranked.head(round(self.keep_fraction * len(judged)))
        else:
            kept = judged[(np.less if is_distance else np.greater)(judged[self.by], self.threshold)]
        return images.index.isin(kept.index)


def listed_in(files: Paths) -> frozenset[str]:
    return frozenset[str]().union(*map(read_ids, files))


def select(
    images: pd.DataFrame, training_set: TrainingSet, selection: Selection, seed: int
) -> NDArray[np.bool_]:
    """Which of `images`, from `rated_images` and with the column `split`, a run uses.

    `random` keeps as many images of the training part, and of the validation part, as `best` does, and
    `matched` as many of each range of lesion sizes there. `predicted` and `random_as_predicted` are `best`
    and `random`, for a `kappa` that the caller has filled in.
    """
    if training_set == "all":
        return np.ones(len(images), dtype=bool)
    best = selection.best(images)
    _check_effect(images, best, training_set, selection)
    if training_set in ("best", "predicted"):
        return best
    judged = images[selection.by].notna().to_numpy()
    kept = ~judged
    ids, salt = images["image_id"].to_numpy(), "matched" if training_set == "matched" else "random"
    for part in ("train", "validation"):
        strata = [rows := np.flatnonzero(judged & (images["split"] == part))]
        if training_set == "matched" and len(rows):
            by_size = rows[np.argsort(images["size"].to_numpy()[rows], kind="stable")]
            strata = np.array_split(by_size, math.isqrt(len(rows)))
        for rows in strata:
            shuffled = sorted(rows, key=lambda row: shuffle_key(f"{salt}/{seed}", ids[row]))
            kept[shuffled[: best[rows].sum()]] = True
    return kept


def _named(ids: pd.Series) -> str:
    digest = hashlib.sha256("\n".join(sorted(ids)).encode()).hexdigest()
    return f"{len(ids)} ids {digest[:8]}"


def _check_effect(
    images: pd.DataFrame, best: NDArray[np.bool_], training_set: TrainingSet, selection: Selection
) -> None:
    judged = ((images["split"] == "train") & images[selection.by].notna()).to_numpy()
    if not judged.any():
        cause = "is in selection.among" if selection.among else "has several masks"
        raise UserError(
            f"training_set={training_set} would remove nothing: no training image {cause}, and the others "
            "stay in every set. Use training_set=all or predicted, or give selection.agreement=TABLE."
        )
    n_kept, (key, value) = best[judged].sum(), selection.rule(images)
    if not 0 < n_kept < judged.sum():
        effect = f"{'nothing' if n_kept else 'everything'} from the {judged.sum()} rated training images"
    elif not best[images["split"] == "validation"].any():
        effect = "everything from the validation part"
    else:
        return
    low, middle, high = images[selection.by][judged].quantile([0, 0.5, 1])
    raise UserError(
        f"training_set={training_set} with {key}={value} would remove {effect}. The {selection.by} runs from "
        f"{low:.3f} to {high:.3f}, median {middle:.3f}. Change {key}, or give selection.keep_fraction=0.8."
    )
