"""Segmentation networks that take uint8 images, built from a name or from a checkpoint."""

import difflib
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from lesion_agreement.errors import UserError
from lesion_agreement.segmentation.fusionnet import FusionNet
from lesion_agreement.segmentation.settings import ModelSettings
from lesion_agreement.training.checkpoints import read_checkpoint

_ARCHITECTURES = {"linknet": smp.Linknet, "deeplab": smp.DeepLabV3Plus, "unet": smp.Unet}


class Segmenter(nn.Module):
    """uint8 images [B, S, S, 3] to logits [B, S, S]. The input's layout is channels-last as it stands."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        architecture: str,
        encoder: str | None,
        size: int,
        width: int | None = None,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.description: dict[str, Any] = {
            "architecture": architecture,
            "encoder": encoder,
            "size": size,
            "width": width,
        }
        self.body: nn.Module
        if width:
            self.body = FusionNet(width)
            statistics = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
        else:
            # Any value but None downloads weights, False too.
            self.body = body = _ARCHITECTURES[architecture](
                f"tu-{encoder}", encoder_weights=pretrained or None
            )
            statistics = body.encoder.model.pretrained_cfg
        self.body.to(memory_format=torch.channels_last)
        self.register_buffer("mean", 255 * torch.tensor(statistics["mean"]))
        self.register_buffer("std", 255 * torch.tensor(statistics["std"]))

    def forward(self, images: Tensor) -> Tensor:
        return self.body(((images - self.mean) / self.std).permute(0, 3, 1, 2)).squeeze(1)


def build_network(model: ModelSettings, size: int) -> Segmenter:
    """A network to train. It never starts from random weights unless `model.pretrained` is false."""
    if model.encoder:
        _check_encoder_name(model.encoder)
    try:
        network = Segmenter(model.name, model.encoder, size, model.width, model.pretrained)
        with torch.no_grad():
            network.eval()(torch.zeros(1, size, size, 3, dtype=torch.uint8))
    except Exception as error:  # the hub, timm and smp share no narrower type
        raise _build_error(model, size, error) from error
    if model.input_scaling == "mean_only":
        network.std.fill_(255)
    return network.train()


def load_network(checkpoint: Path) -> Segmenter:
    """The network of a `best.ckpt`, ready to predict. Nothing is downloaded."""
    contents = read_checkpoint(checkpoint)
    network = Segmenter(**contents["description"]["network"])
    network.load_state_dict(contents["state_dict"])
    return network.eval()


def at_size(logits: Tensor, size: int) -> Tensor:
    """Logits [B, S, S] as float32 [B, size, size]."""
    logits = logits.float()
    if logits.shape[-1] == size:
        return logits
    shrinks = size < logits.shape[-1]
    return nn.functional.interpolate(logits[:, None], (size, size), mode="bilinear", antialias=shrinks)[:, 0]


def _check_encoder_name(encoder: str) -> None:
    known = timm.list_models(include_tags=True)
    if not (timm.is_model(encoder) and ("." not in encoder or encoder in known)):
        similar = ", ".join(difflib.get_close_matches(encoder, known, cutoff=0.4)) or "resnet18.tv_in1k"
        raise UserError(f"model.encoder={encoder} is not a timm model. Similar names: {similar}.")


def _build_error(model: ModelSettings, size: int, error: Exception) -> UserError:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    if model.pretrained:
        build_network(model.model_copy(update={"pretrained": False}), size)  # raises if it is not the weights
        return UserError(
            f"The pretrained weights of model.encoder={model.encoder} cannot be had ({cause}). Fetch them "
            "with dry_run=true on a machine that reaches huggingface.co and shares HF_HOME with this one, "
            "choose another model.encoder, or start from random weights with model.pretrained=false."
        )
    return UserError(
        f"model={model.name} cannot use model.encoder={model.encoder} at data.size={size} ({cause}). "
        "ResNets and EfficientNets suit every model."
    )
