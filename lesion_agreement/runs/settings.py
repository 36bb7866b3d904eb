"""The keys of `train` that all tasks have, and which of them make one run differ from another. No torch."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.settings import CacheDir, Paths, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.checkpoints import one_checkpoint
from lesion_agreement.runs.folder import Level
from lesion_agreement.runs.own_parts import TARGET, Part, levels_of
from lesion_agreement.runs.probe_settings import HEADS
from lesion_agreement.runs.trainer_settings import Jobs, OptimizerSettings, TrainerSettings
from lesion_agreement.settings import Settings
from lesion_agreement.tasks import TASKS, TaskName, described

TestSetName = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]

_SIZES = {"size", "mask_size"}
# The first releases named runs by these even at their defaults. Add no key.
_ALWAYS_NAMED = {
    *("task", "seed", "training_set", "conditioning", "rare_boost", "loss.label_smoothing"),
    *("data.size", "data.mask_size", "data.synthetic_ratio"),
    *("model.pretrained", "model.input_scaling"),
}
FREEZING = {"model.frozen_stages", "model.frozen_depthwise"}
_TRAINER_KEYS_WITHOUT_EFFECT = (
    *("accelerator", "devices", "compile", "cuda_graphs", "benchmark", "deterministic", "detect_anomaly"),
    *("profiler", "log_every_n_steps", "enable_progress_bar", "enable_model_summary", "num_sanity_val_steps"),
)


def _without_nulls(parts: dict[str, Any]) -> dict[str, Any]:
    """A sweep's level `_target_=null` means none."""
    return {name: p for name, p in parts.items() if p and (not isinstance(p, dict) or p.get(TARGET, True))}


class BatchDataSettings(SplitDataSettings):
    batch_size: int = Field(ge=2)  # batch normalisation needs two
    num_workers: int | None = Field(None, ge=0)

    def with_additions(self, data: PreparedData, cache_dir: Path) -> PreparedData:
        """Add to the split data whatever else a task trains on."""
        return data


class NetworkSettings(Settings):
    """A task narrows `name` to its own models."""

    name: str
    encoder: str | None = None
    pretrained: bool = True
    views: int = Field(2, ge=2, le=32)  # of each training image of a probe, with augmentation=standard
    frozen_stages: int = Field(0, ge=0)
    frozen_depthwise: bool = False

    @property
    def is_probe(self) -> bool:
        return self.name in HEADS

    @property
    def can_freeze(self) -> bool:
        """Whether it trains a pretrained timm encoder."""
        return bool(self.encoder) and self.pretrained and not self.is_probe


class RunSettings(Settings):
    """`<task>/settings.py` extends this as `TrainSettings`."""

    always_named: ClassVar[set[str]] = _ALWAYS_NAMED

    task: TaskName
    data: BatchDataSettings
    model: NetworkSettings
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    seed: int = Field(0, ge=0, lt=2**32)
    cross_validation: int | None = Field(None, ge=2, le=100)
    left_out_fold: int | None = Field(None, ge=0)  # null: a run for each fold
    init: Annotated[Path, AfterValidator(one_checkpoint)] | None = None
    callbacks: Annotated[dict[str, Part], BeforeValidator(_without_nulls)] = Field(default_factory=dict)

    test_sets: dict[TestSetName, Annotated[Paths, Field(min_length=1)]] = Field(default_factory=dict)
    outcome: str | None = None
    experiment: str | None = None
    encoders: dict[str, str] = Field(default_factory=dict)  # read only through model.encoder
    logger: dict[str, Any] | None = None
    output_dir: Path | None = None
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    dry_run: bool = False
    jobs: Jobs = "auto"

    @model_validator(mode="after")
    def _outcome_of_the_task(self) -> Self:
        if self.outcome and self.outcome not in TASKS[self.task].outcomes:
            known = ", ".join(TASKS[self.task].outcomes)
            raise ValueError(f"outcome={self.outcome} is not a score of {self.task}. Choose from {known}.")
        return self

    @model_validator(mode="after")
    def _a_fold_that_exists(self) -> Self:
        if self.left_out_fold is not None and self.left_out_fold >= self.n_folds:
            raise ValueError(
                f"left_out_fold={self.left_out_fold} is none of the {self.n_folds} folds. "
                "cross_validation=K makes K of them, which count from 0."
            )
        return self

    @model_validator(mode="after")
    def _views_that_can_be_cached(self) -> Self:
        if self.model.is_probe and getattr(self, "augmentation", None) not in ("none", "standard"):
            raise ValueError(
                "A probe learns from a few cached views of each image, so it takes augmentation=standard, "
                "with model.views, or augmentation=none."
            )
        return self

    @property
    def cached_views(self) -> int:
        """Of each training image of a probe."""
        augments = self.model.is_probe and getattr(self, "augmentation", None) == "standard"
        return self.model.views if augments else 1

    @property
    def n_folds(self) -> int:
        return self.cross_validation or 0

    def each_fold(self) -> list[Self]:
        """These settings, once for each fold that they leave open."""
        folds = range(self.n_folds if self.left_out_fold is None else 0)
        return [self.model_copy(update={"left_out_fold": fold}) for fold in folds] or [self]

    def data_to_prepare(self) -> BatchDataSettings:
        """Return the `data.*` keys with the size at which the pixels are cached."""
        return self.data

    def select(self, data: PreparedData) -> tuple[pd.DataFrame, dict[str, Level]]:
        """`data.images` with the column `selected`, and the settings that the choice adds to the run's."""
        return data.images.assign(selected=True), {}

    def scoring_conditionings(self) -> tuple[Conditioning, ...]:
        return ("none",)

    def is_to_calibrate(self, is_trained: bool) -> bool:
        """Whether a run that lacks `calibration.csv` is to get it, for a task with the key `calibrate`."""
        wanted = getattr(self, "calibrate", False)
        return not is_trained if wanted is None else wanted

    def applied_optimizer(self) -> OptimizerSettings:
        """An encoder with random weights learns at the full rate."""
        return self.optimizer.model_copy(update={} if self.model.pretrained else {"encoder_lr_factor": None})

    def effective(self) -> dict[str, Level]:
        """The settings that affect the trained network, but for the data and the selection from it.

        A key at its class's default is left out, so a new key renames no stored run.
        """
        named = self.always_named | dict(_flatten(self.model_dump(mode="json", exclude_defaults=True))).keys()
        levels = {key: level for key, level in _flatten(self.model_dump(mode="json")) if key in named}
        levels |= _flatten({"trainer": self.trainer.flags})
        prefixes = tuple(f"{group}." for group in (*self.without_effect(), "trainer.flags", "callbacks"))
        levels = {key: level for key, level in levels.items() if not f"{key}.".startswith(prefixes)}
        for key, part in self.own_parts().items():
            levels |= levels_of(key, part)
        if self.init:
            levels["init"] = file_digest(str(self.init))[:8]
        return levels | {"model": self.model.name}

    def own_parts(self) -> dict[str, Part]:
        """The user's own classes, by the factor that they are a level of."""
        return {f"callbacks.{name}": part for name, part in self.callbacks.items()}

    def without_effect(self) -> set[str]:
        """Dotted keys, and whole groups, that stay out of the run's name."""
        keys = {"test_sets", "outcome", "experiment", "encoders", "logger", "output_dir", "cache_dir"}
        keys |= {"dry_run", "jobs", "calibrate", "model.name", "data.num_workers"}
        keys |= {f"data.{key}" for key in SplitDataSettings.model_fields.keys() - _SIZES}
        keys |= {f"trainer.{key}" for key in _TRAINER_KEYS_WITHOUT_EFFECT}
        if not self.model.pretrained or self.model.is_probe:
            keys.add("optimizer.encoder_lr_factor")
        if not self.model.can_freeze:
            keys |= FREEZING
        if self.cached_views == 1:
            keys.add("model.views")
        return keys

    def data_description(self, data: PreparedData) -> dict[str, Level]:
        """The keys that chose and split the data. They act only through its digest, which they explain."""
        keys = (
            SplitDataSettings.model_fields.keys()
            - _SIZES
            - {"label_map", "decisions", "corrections", "conflicts"}
        )
        names = {"root": data.pool.name, "extra": data.extra_name or None}
        return dict(_flatten({"data": self.data.model_dump(include=keys) | names})) | data.review.levels


def settings_of(task: object) -> type[RunSettings]:
    return described(task).load("settings")


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Level]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value not in (None, (), []):
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, tuple | list) else value
