"""Segmentation networks that take uint8 images, built from a name or from a checkpoint."""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn

from lesion_agreement.errors import UserError
from lesion_agreement.runs.own_parts import TARGET, Part, build, refuse_unnamed, source_digest
from lesion_agreement.runs.settings import HEADS
from lesion_agreement.segmentation.fusionnet import FusionNet
from lesion_agreement.segmentation.heads import Heads
from lesion_agreement.segmentation.settings import ModelSettings
from lesion_agreement.segmentation.styles import COMMON
from lesion_agreement.training import encoders
from lesion_agreement.training.checkpoints import Checkpoint
from lesion_agreement.training.layers import seeded, with_fast_layers
from lesion_agreement.training.probes.heads import DenseProbe

log = logging.getLogger(__name__)

_CLEAR_LOGIT = 3  # beyond it, a pixel is clearly lesion or clearly skin; stored thresholds rest on it


class Segmenter(encoders.ImageNetwork):
    """uint8 images [B, S, S, 3] to logits [B, S, S], in its `style`."""

    def __init__(
        self,
        architecture: str,
        encoder: str | None,
        size: int,
        width: int | None = None,
        pretrained: bool = False,
        own: Part | None = None,
        outlines: int = 1,
        styles: Sequence[str] = (),
        style: str = COMMON,
        presence: bool = False,
        prior: float = 0,
    ) -> None:
        super().__init__()
        self.description = {"architecture": architecture, "encoder": encoder, "size": size, "width": width}
        self.description |= {"own": own} if own else {}
        self.description |= {"outlines": outlines} if outlines > 1 else {}
        self.description |= {"styles": list(styles), "style": style} if styles else {}
        presence = presence or outlines > 1
        self.description |= {"presence": True, "prior": prior} if presence else {}
        self.styles, self.n_outlines = [COMMON, *styles], outlines if outlines > 1 else 0
        self.n_planes = planes = len(self.styles) + self.n_outlines + presence
        self.body: nn.Module
        statistics = None
        if architecture in HEADS:
            self.probe = DenseProbe(architecture, str(encoder), size, pretrained, planes)
        elif own:
            self.body = build(own | ({"n_outputs": planes} if planes > 1 else {}))
        elif width:
            self.body = FusionNet(width, planes)
        else:
            needs_resizing = architecture == "dpt" and encoders.has_fixed_size(str(encoder))
            options: dict[str, Any] = {"dynamic_img_size": True} if needs_resizing else {}
            name = "deeplabv3plus" if architecture == "deeplab" else architecture
            # Any value but None downloads weights, False too.
            body: Any = smp.create_model(name, f"tu-{encoder}", pretrained or None, classes=planes, **options)
            self.body, statistics = body, body.encoder.model.pretrained_cfg
        self.scale_inputs_for(statistics)
        if not own:
            with_fast_layers(self)

    @property
    def style(self) -> str:
        return self.description.get("style", COMMON)

    def draw_in(self, style: str) -> None:
        if "styles" in self.description:
            self.description["style"] = style

    def forward(self, images: Tensor, features: Tensor | None = None, every_head: bool = False) -> Any:
        """With `every_head`, it gives `Heads`."""
        planes = self.probe(images, features) if self.is_probe else self._of_body(images)
        heads = Heads.of(planes, len(self.styles), self.n_outlines, self.description.get("prior", 0))
        return heads if every_head else heads.drawn()[0][:, self.styles.index(self.style)]

    def with_outlines(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        """[B, 1 + K, S, S]: the usual mask, and then any outlines."""
        masks, outlines = self(images, features, every_head=True).drawn()
        return torch.cat([masks[:, self.styles.index(self.style), None], outlines], 1)

    def adapted(self, weights: encoders.Weights, first: Mapping[str, Any]) -> encoders.Weights:
        """Hand on each output plane by its name, since the data decides the styles and the presence.

        A new plane starts at zero, so a new annotator's style starts as the common one.
        """
        theirs, ours = _plane_names(first), _plane_names(self.description)
        if theirs == ours or first.get("outlines") != self.description.get("outlines"):
            return weights
        # The weights that have a row for each plane are those that grow with one style more.
        one_more: dict[str, Any] = {**self.description, "styles": self.styles}
        with seeded(0):
            wider = Segmenter(**one_more).state_dict()
        sources = torch.tensor([theirs.index(name) if name in theirs else len(theirs) for name in ours])
        adapted = dict(weights)
        for name, values in self.state_dict().items():
            grown = [axis for axis, size in enumerate(values.shape) if wider[name].shape[axis] != size]
            if grown and name in weights:
                with_zeros = torch.cat([weights[name], torch.zeros_like(weights[name])], grown[0])
                adapted[name] = with_zeros.index_select(grown[0], sources)
        return adapted

    def _of_body(self, images: Tensor) -> Tensor:
        planes = self.scaled(images)
        # A user's code may take views, which need the usual layout.
        logits = self.body(planes.contiguous() if "own" in self.description else planes)
        if not isinstance(logits, Tensor) or logits.shape != (len(images), self.n_planes, *images.shape[1:3]):
            found = list(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise UserError(
                f"The network must give logits [B, {self.n_planes}, S, S] for images [B, 3, S, S], "
                f"not {found}."
            )
        return logits


def _plane_names(description: Mapping[str, Any]) -> list[tuple[str, object]]:
    """Name the planes of the network's last layer, in the order of `Heads.of`."""
    styles = [("style", style.casefold()) for style in (COMMON, *description.get("styles", ()))]
    outlines = [("outline", number) for number in range(description.get("outlines", 0))]
    return [*styles, *outlines, *([("presence", 0)] if description.get("presence") else [])]


def build_network(model: ModelSettings, size: int, **heads: Any) -> Segmenter:
    """A network to train. It never starts from random weights unless `model.pretrained` is false.

    `heads` are the arguments of `Segmenter` that rest on the data.
    """
    keys = {"own": model.own, "outlines": model.outlines, **heads}
    make = partial(Segmenter, model.name, model.encoder, size, model.width, **keys)
    network = encoders.checked_network(model, size, make)
    if model.input_scaling == "mean_only":
        network.std.fill_(255)
    return network


def load_network(checkpoint: Path | Checkpoint, allow_import: Collection[str] = ()) -> Segmenter:
    """A user's own network is built only if `allow_import` names its module."""
    stored = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    if own := stored.description["network"].get("own"):
        refuse_unnamed(own, allow_import, stored.path)
        if source_digest(own) != stored.description.get("source_digest"):
            log.warning("The code of %s has changed since %s was trained.", own[TARGET], stored.path)
    return stored.network(Segmenter)


def at_size(logits: Tensor, size: int) -> Tensor:
    """Logits [B, ..., S, S] as float32 [B, ..., size, size]."""
    logits = logits.float()
    if logits.shape[-1] == size:
        return logits
    shrinks = size < logits.shape[-1]
    planes = logits.reshape(-1, 1, *logits.shape[-2:])
    resized = nn.functional.interpolate(planes, (size, size), mode="bilinear", antialias=shrinks)
    return resized.reshape(*logits.shape[:-2], size, size)


def mask_confidence(logits: Tensor) -> Tensor:
    """Logits [..., S, S] to the share of what may be lesion that is clearly lesion. An empty mask has 0."""
    clear = ((logits - _CLEAR_LOGIT).sigmoid() * (logits > 0)).sum((-2, -1))
    return clear / (logits > -_CLEAR_LOGIT).float().sum((-2, -1)).clamp(min=1)
