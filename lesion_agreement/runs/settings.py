"""The keys of `train` that all tasks have, and which of them affect a run. Imports no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from lesion_agreement.data.settings import CacheDir, Paths, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.checkpoints import checkpoint_identity, one_checkpoint
from lesion_agreement.runs.naming import FREEZING, Level, dotted, levels_among
from lesion_agreement.runs.own_parts import TARGET, Part, levels_of
from lesion_agreement.runs.trainer_settings import Jobs, OptimizerSettings, TrainerSettings
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from
from lesion_agreement.tasks import TASKS, TaskName

Head = Literal["probe_conv", "probe_pyramid"]  # a probe is such a small head on a frozen encoder
HEADS: tuple[Head, ...] = get_args(Head)
TestSetName = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]

_SIZES = {"size", "mask_size"}
# These say where and how a command works and what it scores. They are no settings of the run itself.
_OF_THE_COMMAND = {
    *("test_sets", "test_conditionings", "calibrate", "outcome", "experiment", "encoders", "logger"),
    *("output_dir", "cache_dir", "dry_run", "jobs"),
}
_TRAINER_KEYS_WITHOUT_EFFECT = (
    *("accelerator", "devices", "compile", "cuda_graphs", "benchmark", "deterministic", "detect_anomaly"),
    *("profiler", "log_every_n_steps", "enable_progress_bar", "enable_model_summary", "num_sanity_val_steps"),
)


def _without_nulls(parts: dict[str, Any]) -> dict[str, Any]:
    """Drop the parts that a sweep has turned off with `_target_=null`."""
    return {name: p for name, p in parts.items() if p and (not isinstance(p, dict) or p.get(TARGET, True))}


def with_probe(given: dict[str, Any], heads: Mapping[str, Head]) -> dict[str, Any]:
    """Resolve `model.probe` in the `model` keys. `heads` says which head stands in for which model."""
    given, name = dict(given), given.get("name", "")
    if given.pop("probe", False) and name not in HEADS:
        if name not in heads:
            raise ValueError(
                f"model={name} is trained whole, and has no probe. Choose another recipe, or one of "
                f"{', '.join([*heads, *HEADS])}."
            )
        given["name"] = heads[name]
    return given


@defaults_from("train", "data")
class BatchDataSettings(SplitDataSettings):
    batch_size: int = Field(ge=2)  # batch normalisation needs two
    num_workers: int | None = Field(FROM_CONF, ge=0)

    def with_additions(self, data: PreparedData, cache_dir: Path) -> PreparedData:
        """Add to the split data whatever else a task trains on."""
        return data


@defaults_from("train", "model")
class NetworkSettings(Settings):
    """A task narrows `name` to its own models."""

    name: str
    encoder: str | None = None
    pretrained: bool = FROM_CONF
    views: int = Field(FROM_CONF, ge=2, le=32)
    frozen_stages: int = Field(FROM_CONF, ge=0)
    frozen_depthwise: bool = FROM_CONF

    @property
    def is_probe(self) -> bool:
        return self.name in HEADS

    @property
    def can_freeze(self) -> bool:
        """Whether it trains a pretrained timm encoder."""
        return bool(self.encoder) and self.pretrained and not self.is_probe


@defaults_from("train")
class RunSettings(Settings):
    """`<task>/settings.py` extends this as `TrainSettings`."""

    task: TaskName
    data: BatchDataSettings
    model: NetworkSettings
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    seed: int = Field(FROM_CONF, ge=0, lt=2**32)
    cross_validation: int | None = Field(FROM_CONF, ge=2, le=100)
    left_out_fold: int | None = Field(FROM_CONF, ge=0)  # null: a run for each fold
    init: Annotated[Path, AfterValidator(one_checkpoint)] | None = FROM_CONF
    callbacks: Annotated[dict[str, Part], BeforeValidator(_without_nulls)] = FROM_CONF

    test_sets: dict[TestSetName, Annotated[Paths, Field(min_length=1)]] = FROM_CONF
    outcome: str | None = None
    experiment: str | None = None
    encoders: dict[str, str] = Field(default_factory=dict)  # read only through model.encoder
    logger: dict[str, Any] | None = None
    output_dir: Path | None = FROM_CONF
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    dry_run: bool = FROM_CONF
    jobs: Jobs = FROM_CONF

    @model_validator(mode="after")
    def _keys_that_depend_on_others(self) -> Self:
        if self.outcome and self.outcome not in TASKS[self.task].outcomes:
            known = ", ".join(TASKS[self.task].outcomes)
            raise ValueError(f"outcome={self.outcome} is not a score of {self.task}. Choose from {known}.")
        if self.left_out_fold is not None and self.left_out_fold >= self.n_folds:
            raise ValueError(
                f"left_out_fold={self.left_out_fold} is none of the {self.n_folds} folds. "
                "cross_validation=K makes K of them, which count from 0."
            )
        augmentation = getattr(self, "augmentation", None)
        if augmentation == "features" and not self.model.is_probe:
            raise ValueError("augmentation=features moves a probe's features. Give augmentation=standard.")
        if self.model.is_probe and augmentation not in ("none", "standard", "features"):
            raise ValueError(
                "A probe learns from a few cached views of each image, so it takes augmentation=standard, "
                "with model.views, or augmentation=none, or for segmentation augmentation=features."
            )
        return self

    @property
    def cached_views(self) -> int:
        """How many views of each training image a probe learns from."""
        augments = self.model.is_probe and getattr(self, "augmentation", None) == "standard"
        return self.model.views if augments else 1

    @property
    def n_folds(self) -> int:
        return self.cross_validation or 0

    def each_fold(self) -> list[Self]:
        """Return these settings once for each fold that they leave open."""
        folds = range(self.n_folds if self.left_out_fold is None else 0)
        return [self.model_copy(update={"left_out_fold": fold}) for fold in folds] or [self]

    def data_to_prepare(self) -> BatchDataSettings:
        """Return the `data.*` keys with the size at which the pixels are cached."""
        return self.data

    def select(self, data: PreparedData) -> tuple[pd.DataFrame, dict[str, Level]]:
        """Return `data.images` with the column `selected`, and the levels that describe this choice."""
        return data.images.assign(selected=True), {}

    def settled(self, folds: Sequence[PreparedData], selected: Sequence[pd.DataFrame]) -> Self:
        """Decide the keys that are left to the data, alike for all the folds of a cross-validation."""
        return self

    def scoring_conditionings(self) -> tuple[Conditioning, ...]:
        return ("none",)

    def is_to_calibrate(self, is_trained: bool) -> bool:
        """Whether a run that lacks its calibration is to get it, for a task with the key `calibrate`."""
        wanted = getattr(self, "calibrate", False)
        return not is_trained if wanted is None else wanted

    def applied_optimizer(self) -> OptimizerSettings:
        """Return the optimiser's keys as they apply. An encoder with random weights gets the full rate."""
        return self.optimizer.model_copy(update={} if self.model.pretrained else {"encoder_lr_factor": None})

    def effective(self) -> dict[str, Level]:
        """Return the levels of `runs.naming`, but for those of the data and of the selection from it."""
        levels = levels_among(self._as_typed(), self.task, self.without_effect())
        for key, part in self.own_parts().items():
            levels |= levels_of(key, part)
        if self.init:
            levels["init"] = checkpoint_identity(self.init)[:8]
        return levels | {"model": self.model.name}

    def resolved(self) -> dict[str, Any]:
        """Return every setting of the run by dotted key, whether it has an effect or not."""
        return dict(dotted({key: v for key, v in self._as_typed().items() if key not in _OF_THE_COMMAND}))

    def _as_typed(self) -> dict[str, Any]:
        """Return the settings as plain values, with Lightning's flags where the command line has them."""
        values = self.model_dump(mode="json")
        values["trainer"] |= values["trainer"].pop("flags")
        return values

    def own_parts(self) -> dict[str, Part]:
        """Return the user's own classes, by the factor that they are a level of."""
        return {f"callbacks.{name}": part for name, part in self.callbacks.items()}

    def without_effect(self) -> set[str]:
        """Return the dotted keys, and whole groups, that stay out of the run's name."""
        keys = _OF_THE_COMMAND | {"model.name", "data.num_workers"}
        keys.add("callbacks")  # `own_parts` has them
        # The keys that choose and split the data act through its digest.
        keys |= {f"data.{key}" for key in SplitDataSettings.model_fields.keys() - _SIZES}
        keys |= {f"trainer.{key}" for key in _TRAINER_KEYS_WITHOUT_EFFECT}
        if not self.model.pretrained or self.model.is_probe:
            keys.add("optimizer.encoder_lr_factor")
        if not self.model.can_freeze:
            keys |= FREEZING.keys()
        if self.cached_views == 1:
            keys.add("model.views")
        return keys

    def data_description(self, data: PreparedData) -> dict[str, Level]:
        """Return the keys that chose and split the data, and so explain its digest."""
        keys = SplitDataSettings.model_fields.keys() - _SIZES
        keys -= {"label_map", "decisions", "corrections", "conflicts"}
        names = {"root": data.pool.name, "extra": data.extra_name or None}
        values = dotted({"data": self.data.model_dump(include=keys) | names})
        return {key: value for key, value in values if value is not None} | data.review.levels
