"""The keys of `train task=segmentation`. Imports no torch."""

import inspect
import re
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from lesion_agreement.agreement.known import rated_images
from lesion_agreement.agreement.suspect_ranking import predicted_kappas
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.splits.folds import assign_folds
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.selection import BY_ESTIMATE, Selection, TrainingSet, select
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.folder import STYLES_DIGEST, TAKES_TARGET
from lesion_agreement.runs.naming import BUILT_IN, Level
from lesion_agreement.runs.own_parts import TARGET, Part, located, with_own_part
from lesion_agreement.runs.settings import HEADS, NetworkSettings, RunSettings, with_probe
from lesion_agreement.segmentation.styles import mask_styles
from lesion_agreement.segmentation.targets import Target, Weighting
from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from

Augmentation = Literal["none", "paper", "standard", "wide", "features"]
# But for fusionnet, segmentation-models-pytorch's. deeplab is its DeepLabV3+.
Architecture = Literal[
    "linknet", "deeplab", "unet", "fusionnet", "deeplabv3", "deeplabv3plus",
    "dpt", "fpn", "manet", "pan", "pspnet", "segformer", "unetplusplus", "upernet",
]  # fmt: skip
Validation = Literal["closest", "mean"]
JaccardTerm = Literal["log_pooled", "per_image"]

_ENCODER_STRIDE = 32
_PLAIN = {"target": "random", "weighting": "none", "model.outlines": 1}
_MOST_STYLES = 32


@defaults_from("task/keys/segmentation", "model")
class ModelSettings(NetworkSettings):
    own: Part | None = None
    width: int | None = Field(FROM_CONF, ge=1, le=256)
    input_scaling: Literal["encoder", "mean_only"] = FROM_CONF
    outlines: int = Field(FROM_CONF, ge=1, le=8)
    styles: str = FROM_CONF
    presence: bool | Literal["auto"] = FROM_CONF

    @model_validator(mode="before")
    @classmethod
    def _only_what_applies(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Clear the keys that this model lacks, so that one sweep can hold different models."""
        given = with_probe(given, {"linknet": "probe_conv", "deeplab": "probe_pyramid"})
        given = with_own_part(given, cls.model_fields.keys())
        built_in = given.get("name") in (*get_args(Architecture), *HEADS)
        if given.get("name") in HEADS and (given.get("own") or given.get("input_scaling") == "mean_only"):
            raise ValueError(
                f"A probe takes neither model.{TARGET} nor model.input_scaling. Choose another recipe."
            )
        if own := given.get("own"):
            name = own[TARGET] if built_in or not given.get("name") else given["name"]
            if not re.fullmatch(r"\w[\w.]*", str(name)):
                raise ValueError(f"model.name={name} begins a folder's name. Use letters, digits and _.")
            pretrained = bool(own.get("pretrained"))
            return given | {"name": name, "encoder": None, "width": None, "pretrained": pretrained}
        if not built_in:
            raise ValueError(
                f"model={given.get('name')} does not segment. Choose from "
                f"{', '.join(get_args(Architecture))}, or name your own network: +model._target_=MODULE.CLASS"
            )
        needed = "width" if given.get("name") == "fusionnet" else "encoder"
        if not given.get(needed):
            raise ValueError(f"model={given.get('name')} needs model.{needed}.")
        return given | ({"encoder": None, "pretrained": False} if needed == "width" else {"width": None})


class LossSettings(Settings):
    name: str = BUILT_IN
    options: dict[str, Any] | None = None  # the library's class behind any other name, with its arguments
    jaccard_weight: float = Field(ge=0)
    jaccard: JaccardTerm
    own: Part | None = None

    @model_validator(mode="before")
    @classmethod
    def _own_part(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = with_own_part(given, cls.model_fields.keys())
        return given | {"name": BUILT_IN, "options": None} if given.get("own") else given

    @property
    def part(self) -> dict[str, Any] | None:
        """What stands in for the built-in loss."""
        return self.own or self.options

    @property
    def inputs(self) -> list[str]:
        """Which of `target`, `masks` and `annotators` the loss takes after the logits.

        Its second parameter is the target whatever its name, unless it goes on with `masks, annotators`.
        """
        if not self.own:
            return ["target"]
        is_class = isinstance(loss := located(self.own[TARGET]), type)
        call = getattr(loss, "forward", loss.__call__ if is_class else loss)
        names = list(inspect.signature(call).parameters)[1 + is_class :]
        if "annotators" not in names or names[0] not in ("masks", "annotators"):
            names[:1] = ["target"]
        return [name for name in ("target", "masks", "annotators") if name in names]


@defaults_from("task/keys/segmentation")
class TrainSettings(RunSettings):
    task: Literal["segmentation"] = "segmentation"
    model: ModelSettings
    training_set: TrainingSet = FROM_CONF
    selection: Selection = Selection()
    paper_lists: Path | None = Field(FROM_CONF, exclude=True)  # see `_expand_paper_lists`
    conditioning: Conditioning = FROM_CONF
    target: Target = FROM_CONF
    weighting: Weighting = FROM_CONF
    validation: Literal["auto", Validation] = FROM_CONF
    folds: int | None = Field(FROM_CONF, ge=2, le=100)
    calibrate: bool | None = FROM_CONF
    augmentation: Part | Augmentation
    loss: LossSettings
    test_conditionings: Annotated[tuple[Conditioning, ...], BeforeValidator(as_list), Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _expand_paper_lists(cls, given: dict[str, Any]) -> dict[str, Any]:
        """`paper_lists=DIR` puts the full lists in `data.root` and the clean ones in `selection.ids`."""
        given, data, selection = dict(given), given.get("data", {}), given.get("selection", {})
        ids = selection.get("ids")
        if folder := given.pop("paper_lists", None):
            if not data.get("root"):
                raise ValueError("paper_lists needs data.root=DIR, with the files that the lists name.")
            full, clean = (
                [Path(folder, f"{part}_isic_titans_{kind}.txt") for part in ("train", "validation")]
                for kind in ("full", "clean")
            )
            given["data"] = data | {"root": [*as_list(data["root"]), *full]}
            given["selection"] = selection | {"ids": ids or clean}
        elif given.get("experiment") == "less_is_more_as_run" and data.get("root") and not ids:
            raise ValueError(
                "experiment=less_is_more_as_run needs the authors' lists: give paper_lists=DIR. "
                "python -m lesion_agreement.download dataset=less_is_more_lists fetches them."
            )
        return given

    @model_validator(mode="after")
    def _keys_that_need_others(self) -> Self:
        selection, model = self.selection, self.model
        has_estimates = selection.table and not selection.ids and selection.by == "kappa"
        if self.data.size % _ENCODER_STRIDE:
            raise ValueError(f"data.size={self.data.size}: networks need a multiple of {_ENCODER_STRIDE}.")
        if self.training_set in BY_ESTIMATE and not has_estimates:
            raise ValueError(
                f"training_set={self.training_set} needs selection.table=FILE, the suspects.csv that "
                "python -m lesion_agreement.suspects writes, and takes no selection.ids or selection.by."
            )
        if self.loss.part and (self.weighting != "none" or model.outlines > 1 or model.presence is True):
            raise ValueError("weighting, model.outlines or model.presence needs the built-in loss.")
        if self.loss.inputs != ["target"] and model.styles != "none":
            raise ValueError("A style learns from one mask, so model.styles excludes a loss with masks.")
        if self.folds and self.cross_validation:
            raise ValueError("folds is a key of suspects. With cross_validation, leave it out.")
        return self

    @property
    def n_folds(self) -> int:
        return self.folds or super().n_folds

    def select(self, data: PreparedData) -> tuple[pd.DataFrame, dict[str, Level]]:
        judged, levels = data.images, dict[str, Level]()
        if self.training_set != "all":
            judged = rated_images(data.pool, self.selection).assign(split=data.images["split"])
        if self.training_set in BY_ESTIMATE and self.selection.table:
            estimates = predicted_kappas(self.selection.table, data.pool, self.selection.allow_unreliable)
            judged = judged.assign(kappa=judged["kappa"].fillna(judged["image_id"].map(estimates)))
            levels["selection.table"] = key_of(sorted(estimates.round(5).items()))[:8]
        selected = select(judged, self.training_set, self.selection, self.seed)
        if self.training_set != "all":
            levels |= self.selection.levels(judged)
        if self.folds:
            folds = assign_folds(data.pool, data.images["split"], self.folds)
            selected = selected & (folds != self.left_out_fold)
        self._require_several_masks(data.images[selected].query("split == 'train'"))
        if self.model.styles != "none":
            taught = data.pool.subset((selected & (data.images["split"] == "train")).to_numpy())
            self._require_a_few_styles(mask_styles(taught, self.model.styles))
            levels[STYLES_DIGEST] = key_of(mask_styles(data.pool, self.model.styles).tolist())[:8]
        if "annotators" in self.loss.inputs:  # the data's digest does not cover who drew what
            levels["loss.annotators_digest"] = key_of(data.pool.masks["annotator"].tolist())[:8]
        return data.images.assign(selected=selected), levels

    def settled(self, folds: Sequence[PreparedData], selected: Sequence[pd.DataFrame]) -> Self:
        """Decide `validation=auto` and `model.presence=auto`, and whether `selection.equal_steps` applies."""
        is_disputed = any(map(_some_see_no_lesion, folds))
        validation, presence = self.validation, self.model.presence
        if validation == "auto":
            validation = "mean" if is_disputed else "closest"
        if presence == "auto":
            presence = is_disputed and not (self.model.own or self.loss.part)
        needs_head = presence and self.model.outlines == 1  # several outlines learn it by being empty

        has_fewer_images = self.training_set != "all" or any(
            (images["selected"] & (images["split"] == "train")).sum() < fold.n_whole
            for fold, images in zip(folds, selected, strict=True)
        )
        epoch_is_a_pass = not (self.trainer.steps_per_epoch or self.folds)
        equal_steps = self.selection.equal_steps and epoch_is_a_pass and has_fewer_images
        decided = {
            "validation": validation,
            "target": self.target if "target" in self.loss.inputs else "random",
            "model": self.model.model_copy(update={"presence": needs_head}),
            "selection": self.selection.model_copy(update={"equal_steps": equal_steps}),
        }
        return self.model_copy(update=decided)

    def _require_several_masks(self, training: pd.DataFrame) -> None:
        """Refuse a level that would change nothing, since the analysis would take it as tried."""
        for key, plain in _PLAIN.items():
            if (level := attrgetter(key)(self)) != plain and training["kappa"].isna().all():
                raise UserError(
                    f"{key}={level} would change nothing: no training image has several masks. "
                    f"Use {key}={plain}."
                )
        if self.weighting == "kappa" and not (training["kappa"] > 0).any():
            raise UserError(
                "weighting=kappa needs a training image with a kappa above 0. Use weighting=none."
            )

    def _require_a_few_styles(self, styles: pd.Series) -> None:
        if not 1 < styles.nunique() <= _MOST_STYLES:
            raise UserError(
                f"model.styles={self.model.styles} needs 2 to {_MOST_STYLES} styles among the training "
                f"masks, and they have {styles.nunique()}: {some_of(styles.unique())}."
            )

    def is_to_calibrate(self, is_trained: bool) -> bool:
        """The folds of `suspects` are never calibrated, since `predict` does not use them."""
        return not self.folds and super().is_to_calibrate(is_trained)

    def scoring_conditionings(self) -> tuple[Conditioning, ...]:
        return self.test_conditionings

    def own_parts(self) -> dict[str, Part]:
        parts = {"model": self.model.own, "loss": self.loss.own, "augmentation": self.augmentation}
        return super().own_parts() | {key: part for key, part in parts.items() if isinstance(part, dict)}

    def effective(self) -> dict[str, Level]:
        levels = super().effective() | ({"loss": self.loss.name} if self.loss.options else {})
        return levels if "target" in self.loss.inputs else levels | {TAKES_TARGET: False}

    def without_effect(self) -> set[str]:
        keys = super().without_effect()
        # `select` describes the selection by what it keeps.
        keys |= {f"selection.{key}" for key in Selection.model_fields if key != "equal_steps"}
        keys |= self.own_parts().keys() - {"model"}
        keys |= {"model.own", "model.pretrained"} if self.model.own else set()
        keys |= {"loss.name", f"loss.options.{TARGET}", "loss.options.mode"}  # the level `loss` tells them
        keys |= {"loss.jaccard", "loss.jaccard_weight"} if self.loss.options else set()
        return keys if self.loss.jaccard_weight else {*keys, "loss.jaccard"}


def _some_see_no_lesion(data: PreparedData) -> bool:
    """Against its closest annotator, a network that predicts nothing is then perfect on that image."""
    masks = (data.unreviewed or data).pool.masks
    return bool((masks["area"].eq(0).groupby(masks["image_id"].to_numpy()).nunique() > 1).any())
