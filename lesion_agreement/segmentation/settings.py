"""The keys of `train task=segmentation`. Imports no torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lesion_agreement.data.selection import Selection, TrainingSet, select
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.settings import Settings, as_list
from lesion_agreement.study.run_folder import Level
from lesion_agreement.training.run_settings import BatchDataSettings, NetworkSettings, RunSettings

if TYPE_CHECKING:
    import pandas as pd

    from lesion_agreement.data.preparation import PreparedData

Augmentation = Literal["none", "paper", "standard"]

_ENCODER_STRIDE = 32


class SegmentationDataSettings(BatchDataSettings):
    @field_validator("size")
    @classmethod
    def _fits_the_encoder(cls, size: int) -> int:
        if size % _ENCODER_STRIDE:
            raise ValueError(f"the networks need a multiple of {_ENCODER_STRIDE}")
        return size


class ModelSettings(NetworkSettings):
    name: Literal["linknet", "deeplab", "unet", "fusionnet"]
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


class TrainSettings(RunSettings):
    task: Literal["segmentation"] = "segmentation"
    data: SegmentationDataSettings
    model: ModelSettings
    training_set: TrainingSet = "all"
    selection: Selection = Selection()
    conditioning: Conditioning = "none"
    augmentation: Augmentation
    loss: LossSettings
    test_conditionings: Annotated[tuple[Conditioning, ...], BeforeValidator(as_list), Field(min_length=1)]
    outcome: Literal["jaccard", "best_jaccard", "thresholded_jaccard", "dice", "soft_pooled_jaccard"] = (
        "jaccard"
    )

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

    def select(self, data: "PreparedData") -> tuple["pd.DataFrame", dict[str, Level]]:
        selected = select(data.images, self.training_set, self.selection, self.seed)
        rule = [] if self.training_set == "all" else [self.selection.rule(data.images)]
        return data.images.assign(selected=selected), dict(rule)

    def scoring_conditionings(self) -> tuple[Conditioning, ...]:
        return self.test_conditionings

    def without_effect(self) -> set[str]:
        keys = {*super().without_effect(), "test_conditionings", "selection"}
        return keys if self.loss.jaccard_weight else {*keys, "loss.jaccard"}
