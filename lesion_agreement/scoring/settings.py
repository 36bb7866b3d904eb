"""The keys of `evaluate`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lesion_agreement.data.settings import DataSettings, Names
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from
from lesion_agreement.tasks import task_with

_OF_MASKS = ("segmentation", "attributes")
_TASKS_OF_KEYS = {
    **dict.fromkeys(("squashed", "predictions_color", "baseline_color", "prediction_orientation"), _OF_MASKS),
    **dict.fromkeys(("data.mask_orientation", "data.lesion_color"), _OF_MASKS),
    **{f"data.{key}": ("segmentation",) for key in ("min_masks", "label", "annotator", "tool", "skill")},
    **{f"data.{key}": ("segmentation",) for key in ("decisions", "corrections", "conflicts")},
    **dict.fromkeys(("data.label_map", "data.classes"), ("diagnosis",)),
}


@defaults_from("evaluate")
class EvaluateSettings(Settings):
    predictions: Path
    baseline: Path | None = FROM_CONF
    data: DataSettings
    task: Annotated[str, task_with("evaluator")] = "segmentation"
    split: Literal["train", "validation", "test", "all"] | None = FROM_CONF
    ids: Path | None = FROM_CONF
    overlap: Literal["stop", "drop", "keep"] = FROM_CONF
    squashed: bool = FROM_CONF
    predictions_color: Literal["white", "black"] | None = FROM_CONF
    baseline_color: Literal["white", "black"] | None = FROM_CONF
    prediction_orientation: Literal["stored", "displayed"] | None = FROM_CONF
    by: Names = FROM_CONF
    report: bool = FROM_CONF
    seed: int = Field(FROM_CONF, ge=0)
    output_dir: Path | None = FROM_CONF
    cache_dir: Path | None = None

    @model_validator(mode="after")
    def _no_key_is_ignored(self) -> Self:
        given = self.model_dump(exclude_defaults=True)
        for key in [*given, *(f"data.{name}" for name in given["data"])]:
            if key in _TASKS_OF_KEYS and self.task not in _TASKS_OF_KEYS[key]:
                tasks = " or ".join(f"task={task}" for task in _TASKS_OF_KEYS[key])
                raise ValueError(f"{key} is a key of {tasks}, and this is task={self.task}.")
        return self

    def folders(self) -> dict[str, Path]:
        """Return the folders or tables to score, without any pattern, by the key that names them."""
        given = {"predictions": self.predictions, "baseline": self.baseline}
        return {role: split_pattern(path)[0] for role, path in given.items() if path}

    def pattern(self, role: str) -> str:
        return split_pattern(getattr(self, role))[1]


def split_pattern(path: Path) -> tuple[Path, str]:
    """Split `masks/{id}_unet.png` into the absolute folder and the pattern, which a plain path lacks."""
    parts = path.expanduser().absolute().parts
    if "{id}" not in str(path):
        return Path(*parts), ""
    first = next(at for at, part in enumerate(parts) if "{" in part or "*" in part)
    return Path(*parts[:first]), "/".join(parts[first:])
