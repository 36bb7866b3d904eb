"""Ways to turn the members' probabilities [n, member, k] into one answer, and `ensemble.json`. No torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lesion_agreement.errors import UserError, if_damaged, refuse_newer
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE
from lesion_agreement.scoring.diagnosis import Floats, balanced_accuracy
from lesion_agreement.training.steps import class_rarity

Method = Literal["mean", "best", "stack"]

FORMAT_VERSION = 1
STACKER_FILE = "stacker.json"

# Shallow trees that each see a few columns: a holdout has only a dozen images of the rarest class.
_BOOSTING = {"objective": "multi:softprob", "max_depth": 2, "eta": 0.1, "colsample_bynode": 0.3, "lambda": 10}
_ROUNDS = 60


@dataclass(frozen=True)
class Combiner:
    chosen: tuple[int, ...]  # positions of the members that it needs
    stacker: Any = None  # an xgboost.Booster; None takes their mean
    calibration: pd.DataFrame | None = None  # of the mean of their calibrated probabilities
    fitted_on: str | None = None  # the test set behind a stored one

    def __call__(self, probabilities: Floats) -> Floats:
        needed = probabilities[:, self.chosen]
        if self.stacker is None:
            return needed.mean(axis=1)
        return self.stacker.predict(_xgboost().DMatrix(_features(needed))).astype(float)


def fit_combiner(method: Method, probabilities: Floats, labels: NDArray, k: int, seed: int) -> Combiner:
    _, n_members, n_classes = probabilities.shape
    everyone = tuple(range(n_members))
    if method == "mean":
        return Combiner(everyone)
    if method == "best":
        scores = [balanced_accuracy(labels, probabilities[:, member]) for member in everyone]
        return Combiner(tuple(sorted(sorted(everyone, key=lambda member: -scores[member])[:k])))
    xgboost, weights = _xgboost(), class_rarity(labels, n_classes)[labels]
    examples = xgboost.DMatrix(_features(probabilities), labels, weight=weights / weights.mean())
    stacker = xgboost.train(_BOOSTING | {"num_class": n_classes, "seed": seed}, examples, _ROUNDS)
    return Combiner(everyone, stacker)


class EnsembleRecord(BaseModel):
    """`ensemble.json`. A stacker lies beside it, and reads the members in this order."""

    format_version: int = FORMAT_VERSION
    task: Literal["diagnosis"] = "diagnosis"
    method: Method
    classes: tuple[str, ...]
    checkpoints: list[str] = Field(min_length=1)  # relative to the file, so that the study can move
    fitted_on: str | None = None
    calibration: dict[str, list[float]] | None = None  # the columns of `Combiner.calibration`

    def write(self, folder: Path, combiner: Combiner) -> None:
        if combiner.calibration is not None:
            self.calibration = combiner.calibration.to_dict("list")
        write_bytes(folder / ENSEMBLE_FILE, self.model_dump_json(indent=2).encode() + b"\n")
        if combiner.stacker is not None:
            write_bytes(folder / STACKER_FILE, combiner.stacker.save_raw("json"))


def read_ensemble(path: Path) -> tuple[list[Path], Combiner]:
    """The checkpoints and the combiner of an `ensemble.json`."""
    with if_damaged(f"The ensemble in {path.parent} is damaged. Repeat its ensemble command."):
        stored = json.loads(path.read_bytes())
        refuse_newer(path, stored["format_version"], FORMAT_VERSION)
        record = EnsembleRecord.model_validate(stored)
        stacker = calibration = None
        if record.calibration:
            rows = range(len(record.classes))
            calibration = pd.DataFrame(record.calibration)[["scale", "offset"]].set_axis(rows)
        if record.method == "stack":
            stacker = _xgboost().Booster(model_file=str(path.with_name(STACKER_FILE)))
    checkpoints = [(path.parent / checkpoint).resolve() for checkpoint in record.checkpoints]
    return checkpoints, Combiner(tuple(range(len(checkpoints))), stacker, calibration, record.fitted_on)


def _features(probabilities: Floats) -> Floats:
    """Every member's probabilities, then their mean."""
    return np.hstack([probabilities.reshape(len(probabilities), -1), probabilities.mean(axis=1)])


def _xgboost() -> ModuleType:
    try:
        import xgboost
    except ImportError as error:
        raise UserError(
            'Stacking needs an extra. In the project\'s folder: pip install ".[stacking]"'
        ) from error
    return xgboost
