"""How unlike its training data a picture is, judged by a network's own features.

A picture is described by the mean inputs of the network's widest layers, which costs no further pass and
needs no knowledge of the architecture. Familiar pictures lie near the training pictures' principal axes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Noted = dict[nn.Module, list[Tensor]]  # for each call of a watched layer, its mean input [B, C]

_AXES = 96
_PICTURES_PER_AXIS = 4  # with fewer, the axes would span single pictures
_FAMILIAR_SHARE, _ALLOWANCE = 0.98, 1.2  # the limit is this quantile of unseen pictures, times this
_FEWEST_UNSEEN, _FOLDS = 20, 5
_PALEST = 0.25  # of the colourfulness of the palest familiar pictures
_noted: ContextVar[Noted | None] = ContextVar("noted", default=None)  # each thread has its own


@contextmanager
def noting() -> Iterator[Noted]:
    """Collect what the watched layers of any network receive within the block."""
    noted: Noted = defaultdict(list)
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def _note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    if (noted := _noted.get()) is not None and inputs and inputs[0].ndim > 1:
        values = inputs[0].float().movedim(1 if isinstance(layer, nn.Conv2d) else -1, -1)
        noted[layer].append(values.reshape(len(values), -1, values.shape[-1]).mean(1))


def colourfulness(images: Tensor) -> Tensor:
    """Return 1 plus the mean spread of a pixel's channels: [..., H, W, 3] to [...]. Grey pictures have 1."""
    return 1 + (images.amax(-1) - images.amin(-1)).float().mean((-2, -1))


@dataclass(frozen=True)
class Familiarity:
    """All that a checkpoint keeps of the pictures: a mean, some directions and two limits."""

    layers: list[str]
    centre: Tensor  # [C]
    axes: Tensor  # [K, C]
    farthest: float  # of a familiar picture's distance from the axes
    palest: float  # of its colourfulness, since a network that learnt from jittered colours overlooks grey

    def watch(self, network: nn.Module) -> None:
        """Call this once for a network."""
        for name in self.layers:
            network.get_submodule(name).register_forward_pre_hook(_note)

    def score(self, network: nn.Module, noted: Noted, images: Tensor) -> Tensor:
        """Score the first images [B, S, S, 3] that the network saw. Above 1, they are unfamiliar."""
        rows = _described(network, self.layers, noted)[: len(images)]
        distances = _distances(rows, self.centre.to(rows.device), self.axes.to(rows.device))
        return torch.maximum(distances / self.farthest, self.palest / colourfulness(images))


@torch.inference_mode()
def fit_familiarity(network: nn.Module, batches: Iterable[Iterable[Tensor]], unseen: Tensor) -> Familiarity:
    """`batches` has the network's arguments, the images first. It keeps hooks, which only `noting` wakes.

    The pictures that are `unseen` set the limit, and the others the axes. If too few are unseen, each fifth
    of the pictures is measured against the axes of the rest.
    """
    # The layers that read an encoder receive its results. Those inside it hold only half-done work.
    inner = {
        layer for part in network.modules() if hasattr(part, "pretrained_cfg") for layer in part.modules()
    }
    candidates = {
        name: layer
        for name, layer in network.named_modules()
        if layer is network or (isinstance(layer, nn.Conv2d | nn.Linear) and layer not in inner)
    }
    for layer in candidates.values():
        layer.register_forward_pre_hook(_note)
    colours = []
    with noting() as noted:
        for images, *others in batches:
            network(images, *others)
            colours.append(colourfulness(images))
    shapes = {name: torch.cat(noted[layer]).shape for name, layer in candidates.items() if layer in noted}
    widths = {name: width for name, (n_rows, width) in shapes.items() if n_rows == len(unseen)}
    layers = [name for name, width in widths.items() if 2 * width >= max(widths.values())]
    rows = _described(network, layers, noted).cpu()

    has_unseen = unseen.sum() >= _FEWEST_UNSEEN
    folds = [unseen] if has_unseen else [torch.arange(len(rows)) % _FOLDS == fold for fold in range(_FOLDS)]
    distances = torch.cat([_distances(rows[own], *_summary(rows[~own])) for own in folds])
    return Familiarity(
        layers,
        *_summary(rows[~unseen] if has_unseen else rows),
        farthest=max(_ALLOWANCE * float(distances.quantile(_FAMILIAR_SHARE)), 1e-6),
        palest=_PALEST * float(torch.cat(colours).quantile(1 - _FAMILIAR_SHARE)),
    )


def _described(network: nn.Module, layers: Sequence[str], noted: Noted) -> Tensor:
    """[view, C]: the layers' inputs side by side, each scaled to a length of 1."""
    inputs = (torch.cat(noted[network.get_submodule(name)]) for name in layers)
    return torch.cat([nn.functional.normalize(each) for each in inputs], 1)


def _summary(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the first principal axes of [picture, C]."""
    count = min(_AXES, len(rows) // _PICTURES_PER_AXIS, rows.shape[1] // 2)
    return rows.mean(0), torch.linalg.svd(rows - rows.mean(0), full_matrices=False).Vh[:count].clone()


def _distances(descriptions: Tensor, centre: Tensor, axes: Tensor) -> Tensor:
    offsets = descriptions - centre
    return (offsets - offsets @ axes.T @ axes).norm(dim=-1)
