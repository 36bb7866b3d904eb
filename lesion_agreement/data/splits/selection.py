"""The training sets `all`, `best` and `random`, and their like for images with one mask."""

import hashlib
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, model_validator

from lesion_agreement.data.id_lists import read_ids
from lesion_agreement.data.settings import Paths
from lesion_agreement.data.splits.parts import shuffle_key
from lesion_agreement.errors import UserError
from lesion_agreement.settings import Settings

TrainingSet = Literal["all", "best", "random", "predicted", "random_as_predicted"]
BY_ESTIMATE: tuple[TrainingSet, ...] = ("predicted", "random_as_predicted")


class Selection(Settings):
    """What `best` keeps. `keep_fraction` or `ids`, where given, takes the threshold's place."""

    threshold: float = Field(0.5, ge=-1, le=1)
    keep_fraction: float | None = Field(None, gt=0, le=1)
    ids: Paths = ()
    table: Path | None = None  # estimated kappas of the images with one mask, for `predicted`
    allow_unreliable: bool = False  # take that table even if its networks were poor

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.ids and self.keep_fraction is not None:
            raise ValueError("Give selection.ids or selection.keep_fraction, not both.")
        return self

    def rule(self, images: pd.DataFrame) -> tuple[str, str | float]:
        """The key that decides, and its value. A list is named by what it keeps, not by its path."""
        if self.ids:
            kept = sorted(images["image_id"][self._passes(images)])
            digest = hashlib.sha256("\n".join(kept).encode()).hexdigest()
            return "selection.ids", f"{len(kept)} ids {digest[:8]}"
        if self.keep_fraction is not None:
            return "selection.keep_fraction", self.keep_fraction
        return "selection.threshold", self.threshold

    def best(self, images: pd.DataFrame) -> NDArray[np.bool_]:
        """Which of `images` (columns `image_id` and `kappa`) are kept. Those with one mask always are."""
        return self._passes(images) | images["kappa"].isna().to_numpy()

    def _passes(self, images: pd.DataFrame) -> NDArray[np.bool_]:
        judged = images[images["kappa"].notna()]
        if self.ids:
            kept = judged[judged["image_id"].isin(frozenset().union(*map(read_ids, self.ids)))]
        elif self.keep_fraction is not None:
            ranked = judged.sort_values(["kappa", "image_id"], ascending=[False, True])
            kept = ranked.head(round(self.keep_fraction * len(judged)))
        else:
            kept = judged[judged["kappa"] > self.threshold]
        return images.index.isin(kept.index)


def select(
    images: pd.DataFrame, training_set: TrainingSet, selection: Selection, seed: int
) -> NDArray[np.bool_]:
    """Which of `images` (columns `image_id`, `split` and the unconditioned `kappa`) a run uses.

    `random` keeps as many images of the training part, and of the validation part, as `best` does.
    `predicted` and `random_as_predicted` are those two, for a `kappa` that the caller has filled in.
    """
    if training_set == "all":
        return np.ones(len(images), dtype=bool)
    best = selection.best(images)
    _check_effect(images, best, training_set, selection)
    if training_set in ("best", "predicted"):
        return best
    judged = images["kappa"].notna().to_numpy()
    kept = ~judged
    ids = images["image_id"].to_numpy()
    for part in ("train", "validation"):
        rows = np.flatnonzero(judged & (images["split"] == part))
        shuffled = sorted(rows, key=lambda row: shuffle_key(f"random/{seed}", ids[row]))
        kept[shuffled[: best[rows].sum()]] = True
    return kept


def _check_effect(
    images: pd.DataFrame, best: NDArray[np.bool_], training_set: TrainingSet, selection: Selection
) -> None:
    judged = ((images["split"] == "train") & images["kappa"].notna()).to_numpy()
    if not judged.any():
        raise UserError(
            f"training_set={training_set} would remove nothing: no training image has several masks, and "
            "images with one mask stay in every set. Use training_set=all, or training_set=predicted."
        )
    key, value = selection.rule(images)
    asked = f"training_set={training_set} with {key}={','.join(map(str, selection.ids)) or value}"
    kappas = images["kappa"][judged]
    spread = f"Their kappas run from {kappas.min():.3f} to {kappas.max():.3f}, median {kappas.median():.3f}."
    which = "" if training_set in BY_ESTIMATE else " with several masks"
    for effect, happens in (("nothing", best[judged].all()), ("everything", not best[judged].any())):
        if happens:
            raise UserError(
                f"{asked} would remove {effect} from the {judged.sum()} training images{which}. "
                f"{spread} Choose another selection.threshold, or selection.keep_fraction=0.8."
            )
    if not best[images["split"] == "validation"].any():
        raise UserError(f"{asked} would remove everything from the validation part. Keep more images.")
