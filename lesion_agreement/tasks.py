"""What each task is. Its parts are named, not imported, so that reading this loads no torch or pandas."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.settings import Need

Direction = Literal["higher", "lower"]
Component = Literal["settings", "training", "score_reader", "predictor", "evaluator"]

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
        """The factor that turns a difference of scores into the unit in which it is stated."""
        return POINTS if self.is_share else 1

    @property
    def direction(self) -> str:
        """A remark on which way is better. It is empty for a score such as Jaccard."""
        obvious = self.is_share and self.better == "higher"
        return f"{self.better} is better" if self.better and not obvious else ""

    def shown(self, score: float) -> str:
        return f"{score:.3f}" if self.is_share else _rounded(score, 4, "")

    def size(self, difference: float) -> str:
        return self.signed(abs(difference)).removeprefix("+")

    def signed(self, difference: float) -> str:
        return f"{difference:+z.2f}" if self.is_share else _rounded(difference, 3, "+")


@dataclass(frozen=True)
class TaskDescription:
    """The five parts are `module:name` within this package. A task may lack the last two."""

    need: Need  # what it reads beside the images
    outcomes: dict[str, Outcome]  # the first is the default
    score_table: Literal["counts", "predictions", "distances"]
    settings: str  # a `RunSettings`
    training: str  # a `training.task.Task`
    score_reader: str  # from `score_table` to the outcomes
    predictor: str | None = None  # an `inference.predictor.Predictor`
    evaluator: str | None = None
    # Scores under different values of these settings are not comparable.
    scoring_keys: tuple[str, ...] = ("data.mask_size",)
    scores_version: int = 1  # raised when a stored score changes its meaning

    @property
    def main_outcome(self) -> str:
        return next(iter(self.outcomes))

    def load(self, part: Component) -> Any:
        return resolve_name(f"lesion_agreement.{getattr(self, part)}")


_CALIBRATION = {
    "calibration_error": Outcome("calibration error", "lower", is_share=False),
    "brier_score": Outcome("Brier score", "lower", is_share=False),
}
# Columns of a segmentation's counts.csv, which the runs of 0.2.0 and earlier lack.
MEASURED = {
    "hd95": Outcome("HD95", "lower", is_share=False),
    "assd": Outcome("surface distance", "lower", is_share=False),
    "surface_dice": Outcome("surface Dice"),
    "soft_dice": Outcome("soft Dice"),
    **_CALIBRATION,
    "ged": Outcome("squared GED", "lower", is_share=False),
    "matched_jaccard": Outcome("matched Jaccard"),
}

TASKS = {
    SEGMENTATION: TaskDescription(
        need="masks",
        outcomes={
            "jaccard": Outcome("Jaccard"),
            "best_jaccard": Outcome("best-annotator Jaccard"),
            "thresholded_jaccard": Outcome("thresholded Jaccard"),
            "dice": Outcome("Dice"),
            "soft_pooled_jaccard": Outcome("soft pooled Jaccard"),
            **MEASURED,
        },
        score_table="counts",
        settings="segmentation.settings:TrainSettings",
        training="segmentation.task:Segmentation",
        score_reader="study.run_scores:segmentation_scores",
        predictor="segmentation.inference:LesionPredictor",
        evaluator="scoring.evaluators.segmentation:measure",
        scores_version=2,  # version 1 was counted on the square of data.mask_size
    ),
    "diagnosis": TaskDescription(
        need="labels",
        outcomes={
            "balanced_accuracy": Outcome("balanced accuracy"),
            "accuracy": Outcome("accuracy"),
            "mean_auc": Outcome("mean AUC"),
            **_CALIBRATION,
        },
        score_table="predictions",
        settings="diagnosis.settings:TrainSettings",
        training="diagnosis.task:Diagnosis",
        score_reader="study.run_scores:diagnosis_scores",
        predictor="diagnosis.prediction:DiagnosisPredictor",
        evaluator="scoring.evaluators.diagnosis:measure",
    ),
    "attributes": TaskDescription(
        need="attributes",
        outcomes={"pooled_jaccard": Outcome("pooled Jaccard"), "pooled_dice": Outcome("pooled Dice")},
        score_table="counts",
        settings="attributes.settings:TrainSettings",
        training="attributes.task:AttributeDetection",
        score_reader="study.run_scores:attribute_scores",
        predictor="attributes.prediction:AttributePredictor",
        evaluator="scoring.evaluators.attributes:measure",
    ),
    "synthesis": TaskDescription(
        need="maps",
        outcomes={"distance": Outcome("feature distance", "lower", is_share=False)},
        score_table="distances",
        settings="synthesis.settings:TrainSettings",
        training="synthesis.task:Synthesis",
        score_reader="study.run_scores:synthesis_scores",
        scoring_keys=("data.size", "data.height", "model.encoder", "model.pretrained"),
    ),
}


def described(task: object) -> TaskDescription:
    if str(task) not in TASKS:
        raise UserError(f"task={task} is unknown. Choose from {', '.join(TASKS)}.")
    return TASKS[str(task)]


def task_with(part: Component) -> AfterValidator:
    """Make the check for a key that must name a task with this part."""

    def check(name: str) -> str:
        if name not in (able := [name for name, task in TASKS.items() if getattr(task, part)]):
            raise ValueError(f"choose from {', '.join(able)}")
        return name

    return AfterValidator(check)


TaskName = Annotated[str, task_with("settings")]


def _rounded(value: float, digits: int, sign: str) -> str:
    return format(value, f"{sign}.0f" if abs(value) >= 10 ** (digits - 1) - 0.05 else f"{sign}z#.{digits}g")
