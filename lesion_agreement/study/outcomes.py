"""The scores that each task's study can be analysed by."""

import re
from dataclasses import dataclass
from typing import Literal

Direction = Literal["higher", "lower"]

SEGMENTATION = "segmentation"
POINTS = 100


@dataclass(frozen=True)
class Outcome:
    """A share runs from 0 to 1 and differs by points. Anything else keeps its own units."""

    label: str
    better: Direction | None = "higher"  # None: unknown
    is_share: bool = True

    @property
    def scale(self) -> int:
        """What turns a difference of scores into the unit in which it is stated."""
        return POINTS if self.is_share else 1

    @property
    def unit(self) -> str:
        return " points" if self.is_share else ""

    @property
    def direction(self) -> str:
        """What a reader must be told: nothing for a score such as Jaccard."""
        obvious = self.is_share and self.better == "higher"
        return f"{self.better} is better" if self.better and not obvious else ""

    def shown(self, score: float) -> str:
        return f"{score:.3f}" if self.is_share else _rounded(score, 4, "")

    def signed(self, difference: float) -> str:
        return f"{difference:+z.2f}" if self.is_share else _rounded(difference, 3, "+")


# The first of each task is its default.
OUTCOMES = {
    SEGMENTATION: {
        "jaccard": Outcome("Jaccard"),
        "best_jaccard": Outcome("best-annotator Jaccard"),
        "thresholded_jaccard": Outcome("thresholded Jaccard"),
        "dice": Outcome("Dice"),
        "soft_pooled_jaccard": Outcome("soft pooled Jaccard"),
    },
    "diagnosis": {
        "balanced_accuracy": Outcome("balanced accuracy"),
        "accuracy": Outcome("accuracy"),
        "mean_auc": Outcome("mean AUC"),
        "calibration_error": Outcome("calibration error", "lower", is_share=False),
        "brier_score": Outcome("Brier score", "lower", is_share=False),
    },
    "attributes": {"pooled_jaccard": Outcome("pooled Jaccard"), "pooled_dice": Outcome("pooled Dice")},
    "synthesis": {"distance": Outcome("feature distance", "lower", is_share=False)},
}
# Scores under different values of these settings are not comparable.
YARDSTICKS = dict.fromkeys(OUTCOMES, ("data.mask_size",)) | {
    "synthesis": ("data.size", "data.height", "model.encoder", "model.pretrained")
}
# What a generator's distance is to be held against: its own before training, and that of real images.
UNTRAINED, REAL = BASELINES = ("untrained_distance", "real_distance")
TASK_OF = {name: task for task, outcomes in OUTCOMES.items() for name in outcomes}

# The words in the names of other people's scores. Digits are passed over, so `f` is F1 and `hd` is HD95.
_SHARES = {
    *("jaccard", "iou", "miou", "dice", "dsc", "f", "nsd", "accuracy", "acc", "bacc", "auc", "auroc", "roc"),
    *("auprc", "ap", "map", "sensitivity", "specificity", "precision", "recall", "ppv", "npv", "tpr", "tnr"),
}
_HIGHER = {"kappa", "mcc", "psnr", "ssim"}
_LOWER = {
    *("distance", "hausdorff", "hd", "assd", "asd", "masd", "msd", "fid", "kid", "lpips"),
    *("error", "err", "mae", "mse", "rmse", "ece", "brier", "fpr", "fnr", "loss", "nll", "bce", "logloss"),
}
_QUALIFIERS = {
    *("train", "val", "valid", "validation", "test", "best", "final", "mean", "average", "avg", "median"),
    *("macro", "micro", "weighted", "balanced", "pooled", "top", "score", "index", "coefficient", "rate"),
    *("absolute", "squared", "log", "symmetric", "surface", "boundary", "pixel", "pixels", "px", "mm", "in"),
}


def main_outcome(task: str) -> str:
    return next(iter(OUTCOMES[task]))


def describe(outcome: str) -> Outcome:
    """A column of a user's table has a direction only if every word of its name is known.

    One word can turn it round: a surface distance is better when lower, a normalized one when higher.
    """
    if outcome in TASK_OF:
        return OUTCOMES[TASK_OF[outcome]][outcome]
    words = set(re.findall("[a-z]+", outcome)) - _QUALIFIERS
    if not words or words - _SHARES - _HIGHER - _LOWER:
        return Outcome(outcome, None, is_share=False)
    return Outcome(outcome, "lower" if words & _LOWER else "higher", is_share=words <= _SHARES)


def _rounded(value: float, digits: int, sign: str) -> str:
    return format(value, f"{sign}.0f" if abs(value) >= 10 ** (digits - 1) - 0.05 else f"{sign}z#.{digits}g")
