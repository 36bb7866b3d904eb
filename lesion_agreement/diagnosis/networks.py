"""Classifiers that take uint8 images, built from a timm name or from a checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from lesion_agreement.diagnosis.settings import Augmentation
from lesion_agreement.diagnosis.views import Views
from lesion_agreement.training.encoders import ImageNetwork, Weights, has_fixed_size
from lesion_agreement.training.layers import with_fast_layers
from lesion_agreement.training.probes.heads import PooledProbe


class Classifier(ImageNetwork):
    """uint8 images [B, S, S, 3] to float32 logits [B, k]. It knows the views that it is tested on."""

    favour: Tensor  # [k], added to the logits in evaluation mode
    encoder: Any  # timm's models share attributes, but no type

    def __init__(
        self,
        encoder: str,
        size: int,
        classes: Sequence[str],
        augmentation: Augmentation,
        replicas: int,
        pretrained: bool = False,
        float32_only: bool = False,
        probe: str | None = None,
    ) -> None:
        super().__init__()
        self.float32_only = float32_only
        self.classes, self.views, self.replicas = tuple(classes), Views(augmentation, size), replicas
        self.description = {"encoder": encoder, "size": size, "classes": list(classes)}
        self.description |= {"augmentation": augmentation, "replicas": replicas, "float32_only": float32_only}
        if probe:
            self.description["probe"] = probe
            self.probe = PooledProbe(probe, encoder, size, pretrained)
            width, statistics = self.probe.num_features, None
        else:
            options: dict[str, Any] = {"img_size": size} if has_fixed_size(encoder) else {}
            self.encoder = timm.create_model(encoder, pretrained, num_classes=0, **options)
            width = getattr(self.encoder, "head_hidden_size", self.encoder.num_features)
            statistics = self.encoder.pretrained_cfg
        with_fast_layers(self)
        self.head = nn.Linear(width, len(classes))
        nn.init.normal_(self.head.weight, std=0.001)  # a loud random head would unsettle the encoder
        nn.init.zeros_(self.head.bias)
        self.register_buffer("favour", torch.zeros(len(classes)))
        self.scale_inputs_for(statistics)

    def forward(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        pooled = self.probe(images, features) if self.is_probe else self.encoder(self.scaled(images))
        with torch.autocast(images.device.type, enabled=False):  # 16-bit logits would often tie
            logits = self.head(pooled.float())
        return logits if self.training else logits + self.favour

    def adapted(self, weights: Weights, first: Mapping[str, Any]) -> Weights:
        """Other classes need a new last layer."""
        new = () if tuple(first["classes"]) == self.classes else ("head.weight", "head.bias", "favour")
        return weights | {name: self.state_dict()[name] for name in new}
