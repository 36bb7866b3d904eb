"""Segmentation networks that take uint8 images, built from a name or from a checkpoint."""

from pathlib import Path

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn

from lesion_agreement.segmentation.fusionnet import FusionNet
from lesion_agreement.segmentation.settings import ModelSettings
from lesion_agreement.training import encoders

_ARCHITECTURES = {"linknet": smp.Linknet, "deeplab": smp.DeepLabV3Plus, "unet": smp.Unet}


class Segmenter(encoders.ImageNetwork):
    """uint8 images [B, S, S, 3] to logits [B, S, S]."""

    def __init__(
        self,
        architecture: str,
        encoder: str | None,
        size: int,
        width: int | None = None,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.description = {
            "architecture": architecture,
            "encoder": encoder,
            "size": size,
            "width": width,
        }
        self.body: nn.Module
        if width:
            self.body = FusionNet(width)
            self.scale_inputs_for(None)
        else:
            # Any value but None downloads weights, False too.
            self.body = body = _ARCHITECTURES[architecture](
                f"tu-{encoder}", encoder_weights=pretrained or None
            )
            self.scale_inputs_for(body.encoder.model.pretrained_cfg)
        self.body.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.body(self.scaled(images)).squeeze(1)


def build_network(model: ModelSettings, size: int) -> Segmenter:
    """A network to train. It never starts from random weights unless `model.pretrained` is false."""
    network = encoders.checked_network(
        model, size, lambda pretrained: Segmenter(model.name, model.encoder, size, model.width, pretrained)
    )
    if model.input_scaling == "mean_only":
        network.std.fill_(255)
    return network


def load_network(checkpoint: Path) -> Segmenter:
    return encoders.load_network(checkpoint, Segmenter)


def at_size(logits: Tensor, size: int) -> Tensor:
    """Logits [B, S, S] as float32 [B, size, size]."""
    logits = logits.float()
    if logits.shape[-1] == size:
        return logits
    shrinks = size < logits.shape[-1]
    return nn.functional.interpolate(logits[:, None], (size, size), mode="bilinear", antialias=shrinks)[:, 0]
