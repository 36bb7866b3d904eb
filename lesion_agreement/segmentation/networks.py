"""Segmentation networks that take uint8 images, built from a name or from a checkpoint."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import timm
import torch
from torch import Tensor, nn

from lesion_agreement.errors import UserError
from lesion_agreement.runs.own_parts import TARGET, Part, build, refuse_unnamed, source_digest
from lesion_agreement.runs.probe_settings import HEADS
from lesion_agreement.segmentation.fusionnet import FusionNet
from lesion_agreement.segmentation.settings import ModelSettings
from lesion_agreement.training import encoders
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.probes.heads import DenseProbe

log = logging.getLogger(__name__)


class Segmenter(encoders.ImageNetwork):
    """uint8 images [B, S, S, 3] to logits [B, S, S]."""

    def __init__(
        self,
        architecture: str,
        encoder: str | None,
        size: int,
        width: int | None = None,
        pretrained: bool = False,
        own: Part | None = None,
    ) -> None:
        super().__init__()
        self.description = {"architecture": architecture, "encoder": encoder, "size": size, "width": width}
        self.description |= {"own": own} if own else {}
        self.body: nn.Module
        statistics = None
        if architecture in HEADS:
            self.probe = DenseProbe(architecture, str(encoder), size, pretrained, 1)
        elif own or width:
            self.body = build(own) if own else FusionNet(width or 0)
        else:
            # A transformer is otherwise built for the size of its pretraining alone.
            fixed = getattr(timm.get_pretrained_cfg(str(encoder)), "fixed_input_size", False)
            options: dict[str, Any] = {"dynamic_img_size": True} if fixed and architecture == "dpt" else {}
            name = "deeplabv3plus" if architecture == "deeplab" else architecture
            # Any value but None downloads weights, False too.
            body: Any = smp.create_model(name, f"tu-{encoder}", pretrained or None, **options)
            self.body, statistics = body, body.encoder.model.pretrained_cfg
        self.scale_inputs_for(statistics)
        if not own:
            self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        if self.is_probe:
            return self.probe(images, features).squeeze(1)
        planes = self.scaled(images)
        # A user's code may take views, which need the usual layout.
        logits = self.body(planes.contiguous() if "own" in self.description else planes)
        if not isinstance(logits, Tensor) or logits.shape != (len(images), 1, *images.shape[1:3]):
            found = list(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise UserError(
                f"The network must give logits [B, 1, S, S] for images [B, 3, S, S], not {found}."
            )
        return logits.squeeze(1)


def build_network(model: ModelSettings, size: int) -> Segmenter:
    """A network to train. It never starts from random weights unless `model.pretrained` is false."""
    network = encoders.checked_network(
        model,
        size,
        lambda pretrained: Segmenter(model.name, model.encoder, size, model.width, pretrained, model.own),
    )
    if model.input_scaling == "mean_only":
        network.std.fill_(255)
    return network


def load_network(checkpoint: Path, allow_import: Collection[str] = ()) -> Segmenter:
    """A user's own network is built only if `allow_import` names its module."""
    contents = read_checkpoint(checkpoint)
    description = contents["description"]
    if own := description["network"].get("own"):
        refuse_unnamed(own, allow_import, checkpoint)
        if source_digest(own) != description.get("source_digest"):
            log.warning("The code of %s has changed since %s was trained.", own[TARGET], checkpoint)
    return encoders.network_of(contents, Segmenter)


def at_size(logits: Tensor, size: int) -> Tensor:
    """Logits [B, S, S] as float32 [B, size, size]."""
    logits = logits.float()
    if logits.shape[-1] == size:
        return logits
    shrinks = size < logits.shape[-1]
    return nn.functional.interpolate(logits[:, None], (size, size), mode="bilinear", antialias=shrinks)[:, 0]
