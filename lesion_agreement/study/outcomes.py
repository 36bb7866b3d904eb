"""The scores that each task's study can be analysed by."""

from dataclasses import dataclass

SEGMENTATION = "segmentation"
POINTS = 100


@dataclass(frozen=True)
class Outcome:
    """A share from 0 to 1, which differs by points; or a distance or an error, which keeps its own units."""

    label: str
    lower_is_better: bool = False

    @property
    def scale(self) -> int:
        """What turns a difference of scores into the unit in which it is stated."""
        return 1 if self.lower_is_better else POINTS

    @property
    def unit(self) -> str:
        return "" if self.lower_is_better else " points"

    def shown(self, score: float) -> str:
        return _three_digits(score, "") if self.lower_is_better else f"{score:.3f}"

    def signed(self, difference: float) -> str:
        return _three_digits(difference, "+") if self.lower_is_better else f"{difference:+z.2f}"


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
        "calibration_error": Outcome("calibration error", lower_is_better=True),
        "brier_score": Outcome("Brier score", lower_is_better=True),
    },
    "attributes": {"pooled_jaccard": Outcome("pooled Jaccard"), "pooled_dice": Outcome("pooled Dice")},
    "synthesis": {"distance": Outcome("feature distance", lower_is_better=True)},
}
# Scores under different values of these settings are not comparable.
YARDSTICKS = dict.fromkeys(OUTCOMES, ("data.mask_size",)) | {
    "synthesis": ("data.size", "data.height", "model.encoder", "model.pretrained")
}
# What a generator's distance is to be held against: its own before training, and that of real images.
UNTRAINED, REAL = BASELINES = ("untrained_distance", "real_distance")
TASK_OF = {name: task for task, outcomes in OUTCOMES.items() for name in outcomes}


def main_outcome(task: str) -> str:
    return next(iter(OUTCOMES[task]))


def describe(outcome: str) -> Outcome:
    """A column of a user's table that we do not know is taken as a share."""
    return OUTCOMES[TASK_OF[outcome]][outcome] if outcome in TASK_OF else Outcome(outcome)


def _three_digits(value: float, sign: str) -> str:
    return format(value, f"{sign}.0f" if abs(value) >= 99.95 else f"{sign}z#.3g")
