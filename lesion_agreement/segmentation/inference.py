"""Trained networks as one function from an image to its mask."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from lesion_agreement.data.pixels.orientation import Geometry
from lesion_agreement.data.pixels.reading import read_image
from lesion_agreement.data.splits.duplicates import Hashes, perceptual_hashes
from lesion_agreement.errors import UserError
from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.segmentation.networks import Segmenter, at_size, load_network
from lesion_agreement.training.device import choose_device
from lesion_agreement.training.ensembles import find_checkpoints
from lesion_agreement.training.settings import Accelerator

AnyPath = str | PathLike[str]
Logits = NDArray[np.float32]

_FLIPS = ((), (1,), (2,), (1, 2))
_SURE = 1e-6  # keeps the logit of a mean probability finite


class Ensemble(nn.Module):
    """The mean probability of several networks and flips, as logits at the largest member's size."""

    def __init__(self, members: Sequence[Segmenter], flips: bool) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.member_sizes: list[int] = [member.description["size"] for member in members]
        self.sizes = sorted(set(self.member_sizes))
        self.flips = _FLIPS if flips else _FLIPS[:1]
        self.n_votes = len(members) * len(self.flips)

    def forward(self, images: Sequence[Tensor]) -> Tensor:
        """One image at each of `sizes`, uint8 [S, S, 3], to logits [S, S]."""
        return mean_logits(self.votes(images))

    def votes(self, images: Sequence[Tensor]) -> Tensor:
        """Logits [V, S, S]: each member's, for each flip in turn."""
        votes = []
        for member, size in zip(self.members, self.member_sizes, strict=True):
            image = images[self.sizes.index(size)][None]
            views = torch.cat([_flip(image, axes) for axes in self.flips])
            logits = at_size(member(views), self.sizes[-1])
            votes += [_flip(logits[at : at + 1], axes)[0] for at, axes in enumerate(self.flips)]
        return torch.stack(votes)


def mean_logits(votes: Tensor) -> Tensor:
    """Logits [V, S, S] to those of their mean probability, [S, S]."""
    return votes[0] if len(votes) == 1 else votes.sigmoid().mean(0).logit(_SURE)


def doubt(votes: Tensor) -> float:
    """How far logits [V, S, S] disagree: 1 - soft Jaccard of each pixel's lowest and highest probability.

    Every image shows a lesion, so finding none is as doubtful as can be, 1.
    """
    probabilities = votes.sigmoid()
    if not (probabilities.mean(0) > 0.5).any():
        return 1.0
    return 1 - float(probabilities.amin(0).sum() / probabilities.amax(0).sum())


@dataclass(frozen=True)
class Predictor:
    """Call it with a path, or with uint8 RGB pixels [H, W, 3], for a boolean mask [H, W].

    A file's mask follows its stored pixels, as Pillow gives them, whatever its EXIF orientation.
    """

    ensemble: Ensemble
    checkpoints: tuple[Path, ...]
    device: str = "cpu"
    fill_holes: bool = False
    largest_component: bool = False

    def __call__(self, image: AnyPath | NDArray[np.uint8]) -> Mask:
        return self.mask(*self.logits(image))

    def probability(self, image: AnyPath | NDArray[np.uint8]) -> NDArray[np.float32]:
        """Each pixel's probability of being lesion, [H, W], before holes and components are tidied."""
        return probability_map(*self.logits(image))

    def logits(self, image: AnyPath | NDArray[np.uint8]) -> tuple[Logits, Geometry]:
        """The ensemble's output [S, S], and the size and orientation of the image."""
        votes, geometry = self.votes(image)
        return mean_logits(votes).numpy(), geometry

    @torch.inference_mode()
    def votes(
        self, image: AnyPath | NDArray[np.uint8], hashes: dict[str, Hashes] | None = None
    ) -> tuple[Tensor, Geometry]:
        """As `logits`, before members and flips are averaged: [V, S, S], on the CPU.

        A file's perceptual hash is entered in `hashes`.
        """
        read = [_squashed(image, size, hashes) for size in self.ensemble.sizes]
        votes = self.ensemble.votes([torch.tensor(pixels, device=self.device) for pixels, _ in read]).cpu()
        if not np.isfinite(votes.numpy()).all():  # NaN would pass for skin
            names = ", ".join(map(str, self.checkpoints))
            raise UserError(f"The output of {names} is not finite. Train again with a lower optimizer.lr.")
        return votes, read[0][1]

    def mask(self, logits: Logits, geometry: Geometry) -> Mask:
        """Upsample, cut at a probability of one half, and tidy."""
        mask = _positive_part(logits, geometry.height, geometry.width)
        mask = fill_holes(mask) if self.fill_holes else mask
        return largest_component(mask) if self.largest_component else mask


def load_predictor(
    checkpoint: AnyPath | Sequence[AnyPath],
    *,
    flips: bool = False,
    fill_holes: bool = False,
    largest_component: bool = False,
    accelerator: Accelerator = "auto",
    allow_import: str | Collection[str] = (),
) -> Predictor:
    """`checkpoint` is a file, a run, a study of replicates, or a list of these. Several are averaged.

    A user's own network is loaded only if `allow_import` names its module.
    """
    allowed = [allow_import] if isinstance(allow_import, str) else allow_import
    given = [checkpoint] if isinstance(checkpoint, str | PathLike) else checkpoint
    checkpoints = tuple(find_checkpoints([Path(path) for path in given]))
    device = choose_device(accelerator)
    ensemble = Ensemble([_member(path, allowed) for path in checkpoints], flips).to(device).eval()
    return Predictor(ensemble, checkpoints, device, fill_holes, largest_component)


def probability_map(logits: Logits, geometry: Geometry) -> NDArray[np.float32]:
    """Logits [S, S] as probabilities at the image's size."""
    return torch.from_numpy(cv2.resize(logits, (geometry.width, geometry.height))).sigmoid_().numpy()


def _positive_part(logits: Logits, height: int, width: int) -> Mask:
    """Where the bilinear resize is above 0. Only between rows of opposite sign must it be worked out."""
    above = cv2.resize(logits, (width, len(logits)))
    below = np.concatenate([above[1:], above[-1:]])
    positions = ((np.arange(height) + 0.5) * len(logits) / height - 0.5).clip(0)
    sources = positions.astype(np.intp)
    mask = (above > 0)[sources]
    rows, columns = np.divmod(np.flatnonzero(((above > 0) != (below > 0))[sources]), width)
    start, end = above[sources[rows], columns], below[sources[rows], columns]
    mask[rows, columns] = start + (end - start) * (positions - sources)[rows] > 0
    return mask


def _member(checkpoint: Path, allow_import: Collection[str]) -> Segmenter:
    try:
        return load_network(checkpoint, allow_import)
    except (KeyError, TypeError, RuntimeError) as error:
        raise UserError(
            f"{checkpoint} holds no segmentation network that this release can load. Give a run's best.ckpt."
        ) from error


def _flip(batch: Tensor, axes: tuple[int, ...]) -> Tensor:
    return batch.flip(axes) if axes else batch


def _squashed(
    image: AnyPath | NDArray[np.uint8], size: int, hashes: dict[str, Hashes] | None
) -> tuple[NDArray[np.uint8], Geometry]:
    if isinstance(image, str | PathLike):
        picture = read_image(Path(image), size)
        if hashes is not None:
            hashes[str(image)] = perceptual_hashes(picture.thumbnail[None])
        return picture.pixels, picture.geometry
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise UserError(
            f"An image is a path or uint8 RGB [H, W, 3], not {pixels.dtype} {list(pixels.shape)}."
        )
    squashed = Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC, reducing_gap=2)
    return np.asarray(squashed), Geometry(pixels.shape[1], pixels.shape[0])
