"""The keys of `train`, and which of them make one run differ from another. Imports no torch."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from lesion_agreement.data.selection import Selection, TrainingSet
from lesion_agreement.data.settings import CacheDir, Paths, default_cache_dir
from lesion_agreement.data.split import SplitDataSettings
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.settings import Settings, as_list
from lesion_agreement.study.run_folder import Level
from lesion_agreement.training.settings import OptimizerSettings, TrainerSettings

Augmentation = Literal["none", "paper", "standard"]
TestSetName = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]

_ENCODER_STRIDE = 32


class BatchDataSettings(SplitDataSettings):
    batch_size: int = Field(ge=2)  # batch normalisation needs two
    num_workers: int | None = Field(None, ge=0)

    @field_validator("size")
    @classmethod
    def _fits_the_encoder(cls, size: int) -> int:
        if size % _ENCODER_STRIDE:
            raise ValueError(f"the networks need a multiple of {_ENCODER_STRIDE}")
        return size


class ModelSettings(Settings):
    name: Literal["linknet", "deeplab", "unet", "fusionnet"]
    encoder: str | None = None
    pretrained: bool = True
    width: int | None = Field(None, ge=1, le=256)
    input_scaling: Literal["encoder", "mean_only"] = "encoder"

    @model_validator(mode="before")
    @classmethod
    def _only_what_applies(cls, given: dict[str, Any]) -> dict[str, Any]:
        """One sweep can then set a key for the models that have it."""
        needed = "width" if given.get("name") == "fusionnet" else "encoder"
        if not given.get(needed):
            raise ValueError(f"model={given.get('name')} needs model.{needed}.")
        return given | ({"encoder": None, "pretrained": False} if needed == "width" else {"width": None})


class LossSettings(Settings):
    jaccard_weight: float = Field(ge=0)
    jaccard: Literal["log_pooled", "per_image"]


class TrainSettings(Settings):
    task: Literal["segmentation"] = "segmentation"
    data: BatchDataSettings
    model: ModelSettings
    training_set: TrainingSet = "all"
    selection: Selection = Selection()
    conditioning: Conditioning = "none"
    augmentation: Augmentation
    loss: LossSettings
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    seed: int = Field(0, ge=0, lt=2**32)

    test_sets: dict[TestSetName, Annotated[Paths, Field(min_length=1)]] = Field(default_factory=dict)
    test_conditionings: Annotated[tuple[Conditioning, ...], BeforeValidator(as_list), Field(min_length=1)]
    outcome: Literal["jaccard", "best_jaccard", "thresholded_jaccard", "dice", "soft_pooled_jaccard"] = (
        "jaccard"
    )
    experiment: str | None = None
    encoders: dict[str, str] = Field(default_factory=dict)  # read only through model.encoder
    logger: dict[str, Any] | None = None
    output_dir: Path | None = None
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    dry_run: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_paper_lists(cls, given: dict[str, Any]) -> dict[str, Any]:
        """`paper_lists=DIR` puts the full lists in `data.root` and the clean ones in `selection.ids`."""
        given, data, selection = dict(given), given.get("data", {}), given.get("selection", {})
        if folder := given.pop("paper_lists", None):
            if not data.get("root"):
                raise ValueError("paper_lists needs data.root=DIR, with the files that the lists name.")
            full, clean = (
                [Path(folder, f"{part}_isic_titans_{kind}.txt") for part in ("train", "validation")]
                for kind in ("full", "clean")
            )
            given["data"] = data | {"root": [*as_list(data["root"]), *full]}
            given["selection"] = selection | {"ids": selection.get("ids") or clean}
        elif (
            given.get("experiment") == "less_is_more_as_run" and data.get("root") and not selection.get("ids")
        ):
            raise ValueError(
                "experiment=less_is_more_as_run needs the authors' lists: give paper_lists=DIR. "
                "python -m lesion_agreement.download dataset=less_is_more_lists fetches them."
            )
        return given

    def applied_optimizer(self) -> OptimizerSettings:
        """An encoder with random weights learns at the full rate."""
        return self.optimizer.model_copy(update={} if self.model.pretrained else {"encoder_lr_factor": None})

    def effective(self) -> dict[str, Level]:
        """The settings that affect the trained network, but for the data and the selection from it.

        A new key counts unless it is listed here or is null, so a key that is null by default leaves
        the names of stored runs as they are.
        """
        without_effect: dict[str, Any] = {
            **dict.fromkeys(["test_sets", "test_conditionings", "outcome", "experiment", "encoders"], True),
            **dict.fromkeys(["logger", "output_dir", "cache_dir", "dry_run", "selection"], True),
            "data": {*SplitDataSettings.model_fields, "num_workers"} - {"size", "mask_size"},
            "trainer": {"accelerator", "devices", "compile"},
            "model": {"name"},
        }
        levels = dict(_flatten(self.model_dump(exclude=without_effect)), model=self.model.name)
        if self.trainer.precision == "auto":
            del levels["trainer.precision"]
        if self.applied_optimizer().encoder_lr_factor is None:
            levels.pop("optimizer.encoder_lr_factor", None)
        if not self.loss.jaccard_weight:
            del levels["loss.jaccard"]
        return levels

    def data_description(self) -> dict[str, Level]:
        """The keys that chose and split the data. They act only through its digest, which they explain."""
        keys = set(SplitDataSettings.model_fields) - {"root", "size", "mask_size"}
        return dict(_flatten({"data": self.data.model_dump(include=keys)}))


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Level]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value not in (None, ()):
            yield prefix + key, ", ".join(value) if isinstance(value, tuple) else value
