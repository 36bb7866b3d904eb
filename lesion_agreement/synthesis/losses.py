"""pix2pixHD's losses: least squares, feature matching and VGG features."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from lesion_agreement.training.encoders import ImageNetwork, Weights, from_cached_weights, missing_weights

Outputs = list[list[Tensor]]  # of the discriminators: by scale, then by layer

VGG = "vgg16.tv_in1k"
_VGG_WEIGHTS = {1: 1 / 32, 6: 1 / 16, 11: 1 / 8, 18: 1 / 4, 25: 1.0}  # by position: each block's first ReLU


def least_squares(outputs: Outputs, target: float) -> Tensor:
    """The verdicts' mean squared distance from `target`, summed over the scales."""
    return torch.stack([(layers[-1].float() - target).square().mean() for layers in outputs]).sum()


def feature_matching(fake: Outputs, real: Outputs) -> Tensor:
    """Mean absolute differences, summed over the inner layers and averaged over the scales."""
    differences = [
        l1_loss(ours, theirs.detach())
        for scale in zip(fake, real, strict=True)
        for ours, theirs in list(zip(*scale, strict=True))[:-1]
    ]
    return torch.stack(differences).sum() / len(fake)


class VggLoss(ImageNetwork):
    """The weighted mean absolute difference of two batches [B, 3, H, W], in -1 to 1, at five depths."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        with torch.device("meta"):  # its classifier's 120 million weights are never made
            vgg = timm.create_model(VGG)
        self.features: nn.Sequential = vgg.features[: max(_VGG_WEIGHTS) + 1].to_empty(device="cpu")  # type: ignore[index, union-attr]
        if pretrained:
            self._load(vgg.pretrained_cfg)  # type: ignore[arg-type]
        else:
            for layer in self.features:
                if isinstance(layer, nn.Conv2d):
                    layer.reset_parameters()
        self.scale_inputs_for(None)
        self.features.requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, fake: Tensor, real: Tensor) -> Tensor:
        fake, real = (self.scaled((images.permute(0, 2, 3, 1) + 1) * 127.5) for images in (fake, real))
        terms = []
        for position, layer in enumerate(self.features):
            fake, real = layer(fake), layer(real)
            if position in _VGG_WEIGHTS:
                terms.append(_VGG_WEIGHTS[position] * l1_loss(fake, real))
        return torch.stack(terms).sum()

    def _load(self, source: dict) -> None:
        def ours(weights: Weights, _: object) -> Weights:
            return {name: weights[name] for name in self.state_dict()}

        try:
            from_cached_weights(lambda: timm.models.load_pretrained(self, source, filter_fn=ours))
        except Exception as error:  # the hub and timm share no narrower type
            otherwise = "or train without them: loss.vgg_weight=0"
            raise missing_weights(VGG, type(error).__name__, otherwise) from error
