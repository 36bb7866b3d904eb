"""The two ways from an image to probabilities for each of its superpixels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from lesion_agreement.attributes.tiles import lines_around
from lesion_agreement.augmentation.views import Replica
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import MAX_SUPERPIXELS, Superpixels, squash, survey
from lesion_agreement.runs.settings import HEADS
from lesion_agreement.training.batches import Batch, stacked
from lesion_agreement.training.encoders import ImageNetwork
from lesion_agreement.training.layers import convolution, with_fast_layers
from lesion_agreement.training.probes.heads import DenseProbe

Sized = Mapping[int | None, np.ndarray]  # an image at a network's size, and under None at its own

_NEVER = -1e4  # a logit that half precision can hold
_WIDTH = 64
_FINEST_STRIDE = 4
_RARE = -3.0  # the first logits: most superpixels have no attribute
_SMOOTHING = 1e-3  # of the soft Jaccard, in images
_PATCHES_AT_ONCE = {"cpu": 32, "cuda": 256}


class SuperpixelNetwork(ImageNetwork):
    """`learnt` says which attributes the training data had an example of. The others are never predicted."""

    learnt: Tensor
    encoder: Any  # of timm
    probe: DenseProbe

    def __init__(self, kind: str, encoder: str, size: int) -> None:
        super().__init__()
        self.size = size
        self.description = {"kind": kind, "encoder": encoder, "size": size}
        self.register_buffer("learnt", torch.ones(len(ATTRIBUTES), dtype=torch.bool))

    def loss(self, batch: Batch, positives: Tensor, jaccard_weight: float) -> Tensor:
        """`positives` [5] weighs each attribute's presence against its absence."""
        raise NotImplementedError

    def read(self, image: Sized, superpixels: Superpixels) -> Batch:
        """What `probabilities` needs of an image and its full-size map."""
        raise NotImplementedError

    def probabilities(self, scenes: Sequence[Batch], replicas: Sequence[Replica]) -> Tensor:
        """float32 [scene, MAX_SUPERPIXELS, classes], the mean over the replicas. Unused numbers have 0."""
        raise NotImplementedError


class PooledNetwork(SuperpixelNetwork):
    """Sees the image once, and averages five independent logits over each superpixel."""

    def __init__(self, kind: str, encoder: str, size: int, pretrained: bool, max_stride: int | None) -> None:
        super().__init__(kind, encoder, size)
        self.description |= {"max_stride": max_stride} if max_stride else {}
        if kind in HEADS:
            self.probe = DenseProbe(kind, encoder, size, pretrained, len(ATTRIBUTES))
            self.probe.coarse.bias = nn.Parameter(torch.full((len(ATTRIBUTES),), _RARE))
            return
        options: dict[str, Any] = {"out_indices": _levels_up_to(encoder, max_stride)} if max_stride else {}
        self.encoder = timm.create_model(encoder, pretrained=pretrained, features_only=True, **options)
        levels = self.encoder.feature_info
        self.first_level = sum(stride < _FINEST_STRIDE for stride in levels.reduction())
        self.laterals = nn.ModuleList(
            convolution(width, _WIDTH, 1) for width in levels.channels()[self.first_level :]
        )
        output = nn.Conv2d(_WIDTH, len(ATTRIBUTES), 1)
        output.bias = nn.Parameter(torch.full((len(ATTRIBUTES),), _RARE))
        self.head = nn.Sequential(convolution(_WIDTH, _WIDTH), output)
        self.scale_inputs_for(self.encoder.pretrained_cfg)

    def forward(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        """Images [B, S, S, 3] to float32 logits [B, 5, S, S]."""
        if self.is_probe:
            return self.probe(images, features).contiguous()
        levels = self.encoder(self.scaled(images))[self.first_level :]
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for level in reversed(finer):
            merged = level + interpolate(merged, level.shape[2:], mode="bilinear")
        return interpolate(self.head(merged).float().contiguous(), images.shape[1:3], mode="bilinear")

    def loss(self, batch: Batch, positives: Tensor, jaccard_weight: float) -> Tensor:
        logits, areas = pool(self(batch["image"], batch.get("features")), batch["superpixels"])
        weights = areas[..., None] * batch["known"][:, None]
        return overlap_loss(logits, batch["share"], weights, positives, jaccard_weight)

    def read(self, image: Sized, superpixels: Superpixels) -> Batch:
        return pooled_scene(image[self.size], squash(superpixels, self.size, self.size))

    def probabilities(self, scenes: Sequence[Batch], replicas: Sequence[Replica]) -> Tensor:
        """Scenes with a probe's `features` are for the plain replica alone."""
        images, maps = (torch.stack([scene[name] for scene in scenes]) for name in ("image", "superpixels"))
        features = torch.cat([scene["features"] for scene in scenes]) if "features" in scenes[0] else None
        votes = []
        for replica in replicas:
            logits, areas = pool(self(replica.show(images), features), replica.move(maps))
            votes.append(logits.sigmoid() * (areas[..., None] > 0) * self.learnt)
        return torch.stack(votes).mean(0)


class PatchNetwork(SuperpixelNetwork):
    """RECOD Titans': classifies the patch around a superpixel as one of the attributes or, last, absent."""

    def __init__(self, encoder: str, size: int, pretrained: bool = False) -> None:
        super().__init__("patches", encoder, size)
        self.encoder = timm.create_model(encoder, pretrained=pretrained, num_classes=0)
        self.head = nn.Linear(self.encoder.head_hidden_size, len(ATTRIBUTES) + 1)
        self.scale_inputs_for(self.encoder.pretrained_cfg)

    def forward(self, patches: Tensor) -> Tensor:
        """Patches [B, S, S, 3] to float32 logits [B, 6]."""
        possible = nn.functional.pad(self.learnt, (0, 1), value=True)
        return self.head(self.encoder(self.scaled(patches))).float().masked_fill(~possible, _NEVER)

    def loss(self, batch: Batch, *_: Any) -> Tensor:
        """Cross-entropy, unweighted as the classes take turns. Several allowed classes count together."""
        chances = self(batch["image"]).log_softmax(1)
        return -chances.masked_fill(~batch["allowed"], _NEVER).logsumexp(1).mean()

    def read(self, image: Sized, superpixels: Superpixels) -> Batch:
        return patch_scene(image[None], *survey(superpixels), self.size)

    def probabilities(self, scenes: Sequence[Batch], replicas: Sequence[Replica]) -> Tensor:
        (scene,) = scenes  # its patches fill the batches
        image, count = scene["image"], len(scene["numbers"])
        at_once = _PATCHES_AT_ONCE[image.device.type]
        votes = torch.zeros(MAX_SUPERPIXELS, len(ATTRIBUTES) + 1, device=image.device)
        # The last batch is filled up from the first, since cuDNN tunes its kernels anew for each shape.
        for chosen in (torch.arange(count + -count % at_once, device=image.device) % count).split(at_once):
            patches = image[scene["rows"][chosen, :, None], scene["columns"][chosen, None, :]]
            chances = torch.stack([self(replica.show(patches)).softmax(1) for replica in replicas])
            votes[scene["numbers"][chosen]] = chances.mean(0)
        return votes[None]


def make_network(
    kind: str, encoder: str, size: int, pretrained: bool = False, max_stride: int | None = None
) -> SuperpixelNetwork:
    """`size` is the side of the squashed image, or of a patch."""
    parts = encoder, size, pretrained
    network = PatchNetwork(*parts) if kind == "patches" else PooledNetwork(kind, *parts, max_stride)
    return with_fast_layers(network)


def pooled_scene(image: np.ndarray, superpixels: Superpixels) -> Batch:
    return stacked(image=image, superpixels=superpixels.view(np.int16))


def patch_scene(image: np.ndarray, areas: np.ndarray, centres: np.ndarray, side: int) -> Batch:
    """The full-size image, and where each superpixel's patch lies. They are cut on the network's device."""
    numbers = np.flatnonzero(areas)
    rows, columns = (lines_around(centres[numbers, axis], side, image.shape[axis]) for axis in (0, 1))
    return stacked(image=image, numbers=numbers, rows=rows, columns=columns)


def pool(logits: Tensor, superpixels: Tensor) -> tuple[Tensor, Tensor]:
    """Logits [B, C, S, S] and maps [B, S, S] to each number's mean [B, K, C] and share of the map [B, K]."""
    values = torch.cat([logits, torch.ones_like(logits[:, :1])], 1).flatten(2)
    numbers = superpixels.flatten(1).long()[:, None].expand_as(values)
    sums = values.new_zeros(*values.shape[:2], MAX_SUPERPIXELS).scatter_add(2, numbers, values).mT
    pixels = sums[..., -1].detach()
    return sums[..., :-1] / pixels.clamp(min=1)[..., None], pixels / values.shape[2]


def overlap_loss(
    logits: Tensor,
    shares: Tensor,
    weights: Tensor,
    positives: Tensor | None = None,
    jaccard_weight: float = 1,
) -> Tensor:
    """Cross-entropy, plus one minus the soft pooled Jaccard.

    All are [B, K, 5]: `shares` is the marked part of a superpixel, and `weights` its part of the image, or
    0 where the attribute is unknown.
    """
    entropy = binary_cross_entropy_with_logits(logits, shares, weights, reduction="sum", pos_weight=positives)
    predicted = logits.sigmoid() * weights
    both = (predicted * shares).sum()
    either = predicted.sum() + (shares * weights).sum() - both
    return entropy / weights.sum() + jaccard_weight * (1 - (both + _SMOOTHING) / (either + _SMOOTHING))


def _levels_up_to(encoder: str, stride: int) -> list[int]:
    with torch.device("meta"):
        whole: Any = timm.create_model(encoder, features_only=True)
    return [level for level, own in enumerate(whole.feature_info.reduction()) if own <= stride]
