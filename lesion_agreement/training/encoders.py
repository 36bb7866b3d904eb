"""What the networks of all tasks share: timm's names and weights, and input scaling."""

import difflib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from unittest.mock import patch

import timm
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from lesion_agreement.errors import UserError
from lesion_agreement.runs.settings import NetworkSettings
from lesion_agreement.training.checkpoints import Network
from lesion_agreement.training.layers import SafePooling, freeze

Weights = dict[str, Tensor]
Made = TypeVar("Made")


class ImageNetwork(nn.Module):
    """Takes uint8 images [B, H, W, 3], which are channels-last as they stand."""

    mean: Tensor
    std: Tensor
    description: dict[str, Any]  # the constructor's arguments, but for `pretrained`

    @property
    def is_probe(self) -> bool:
        """Whether it has a `probe`, and so takes cached features beside its images."""
        return hasattr(self, "probe")

    def scale_inputs_for(self, pretrained_cfg: Mapping[str, Any] | None) -> None:
        statistics = pretrained_cfg or {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
        self.register_buffer("mean", 255 * torch.tensor(statistics["mean"]))
        self.register_buffer("std", 255 * torch.tensor(statistics["std"]))

    def scaled(self, images: Tensor) -> Tensor:
        """Normalise the images as float32 [B, 3, H, W]."""
        return ((images - self.mean) / self.std).permute(0, 3, 1, 2)

    def adapted(self, weights: Weights, first: Mapping[str, Any]) -> Weights:
        """Fit the weights of the network that `first` describes to this one's outputs, for `init`."""
        return weights


def checked_network(model: NetworkSettings, size: int, make: Callable[[bool], Network]) -> Network:
    """Call `make(pretrained)`, and try the network on one image. It never falls back on random weights."""
    if model.encoder:
        check_timm_name(model.encoder)
    try:
        network = from_cached_weights(lambda: make(model.pretrained))
        with torch.no_grad(), SafePooling() as pooling:
            network.eval()(torch.zeros(1, size, size, 3, dtype=torch.uint8))
    except Exception as error:  # the hub, timm and smp share no narrower type
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        if model.encoder and model.pretrained:  # this raises if the weights are not the cause
            checked_network(model.model_copy(update={"pretrained": False}), size, make)
            otherwise = "choose another model.encoder, or start from random weights: model.pretrained=false"
            raise missing_weights(f"model.encoder={model.encoder}", cause, otherwise) from error
        advice = f"Try another than model.encoder={model.encoder}, such as a ResNet, or larger images."
        raise UserError(
            f"model={model.name} fails at data.size={size} ({cause}). {advice if model.encoder else ''}"
        ) from error
    if pooling.was_needed:
        pooling.guard(network)
    if model.can_freeze:
        freeze(next(part for part in network.modules() if hasattr(part, "pretrained_cfg")), model)
    return network.train()


def from_cached_weights(make: Callable[[], Made]) -> Made:
    """Ask the hub only for weights that are not cached, since a hub that does not answer costs 10 seconds."""
    random_state = torch.get_rng_state()
    with suppress(LocalEntryNotFoundError), patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
        return make()
    torch.set_rng_state(random_state)  # a download must not change the first weights of the other layers
    return make()


def missing_weights(name: str, cause: str, otherwise: str) -> UserError:
    return UserError(
        f"The pretrained weights of {name} cannot be had ({cause}). Fetch them with dry_run=true on a "
        f"machine that reaches huggingface.co and shares HF_HOME with this one, {otherwise}."
    )


def has_fixed_size(name: str) -> bool:
    """Whether timm builds this model, such as a transformer, for one size of image."""
    return getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)


def check_timm_name(name: str) -> None:
    known = timm.list_models(include_tags=True)
    if not (timm.is_model(name) and ("." not in name or name in known)):
        similar = ", ".join(difflib.get_close_matches(name, known, cutoff=0.4)) or "resnet18.tv_in1k"
        raise UserError(f"model.encoder={name} is not a timm model. Similar names: {similar}.")
