"""Trained networks as one function from an image to its mask."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lesion_agreement.augmentation.views import FLIPS
from lesion_agreement.data.prediction_folder import OUTLINES
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.predictor import Images, Members, Photo, Predictor, Tables
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.inference.verdicts import Assessment, judged
from lesion_agreement.io.ledger import read_ledger
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import positive_part
from lesion_agreement.masks.shape import Lesion, find_lesions
from lesion_agreement.scoring.band import band_margin, depth_map, least_cases
from lesion_agreement.segmentation import prediction_files as files
from lesion_agreement.segmentation.networks import Segmenter, at_size, load_network, mask_confidence
from lesion_agreement.segmentation.testing import choose_style
from lesion_agreement.training.batches import filled_up
from lesion_agreement.training.familiarity import noting

log = logging.getLogger(__name__)

Logits = NDArray[np.float32]

_SURE = 1e-6  # keeps the logit of a mean probability finite
_BATCH_ON_A_GPU = 16  # views
_SMALL = 192  # pixels: on a CPU, a pair of views of this side takes little longer than one
_UNCALIBRATED_KEYS = ("flips", "fill_holes", "largest_component", "style", "style_from", "onnx")


class Ensemble(nn.Module):
    """The mean probability of several networks and flips, as logits at the largest member's size."""

    def __init__(self, members: Sequence[Segmenter], flips: bool) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.member_sizes: list[int] = [member.description["size"] for member in members]
        self.sizes = sorted(set(self.member_sizes))
        self.flips = FLIPS if flips else FLIPS[:1]

    def batch_size(self, device: str) -> int:
        """Return how many images to send at once."""
        views = _BATCH_ON_A_GPU if device != "cpu" else 2 if max(self.sizes, default=0) <= _SMALL else 1
        return max(1, views // len(self.flips))

    def forward(self, images: Sequence[Tensor]) -> Tensor:
        """A batch at each of `sizes`, uint8 [B, S, S, 3], to logits [B, S, S]."""
        return mean_logits(self.votes(images)[0])

    def votes(self, images: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits [V, B, S, S]: each member's, for each flip in turn. And [B, K, S, S]: all their outlines.

        Outlines come in no order, so they cannot be averaged.
        """
        votes, outlines = [], []
        for member, size in zip(self.members, self.member_sizes, strict=True):
            batch = images[self.sizes.index(size)]
            views = torch.cat([view.show(batch) for view in self.flips])
            logits = at_size(cast(Segmenter, member).with_outlines(views), self.sizes[-1]).split(len(batch))
            votes += [view.move(own[:, 0]) for view, own in zip(self.flips, logits, strict=True)]
            outlines.append(logits[0][:, 1:])
        return torch.stack(votes), torch.cat(outlines, 1)


def mean_logits(votes: Tensor) -> Tensor:
    """Logits [V, ...] to those of their mean probability."""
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
class LesionAssessment(Assessment):
    """The `prediction` is the mask, and `lesions` has its parts' measurements in pixels."""

    lesions: list[Lesion]
    doubt: float | None  # of several networks or flips
    logits: Logits = field(repr=False)  # [S, S]
    outline_logits: Logits = field(repr=False)  # [K, S, S]


class LesionPredictor(Predictor):
    """Gives a boolean mask [H, W], over a file's stored pixels whatever its EXIF orientation."""

    task = "segmentation"
    keys = ("flips", "fill_holes", "largest_component", "coverage", "style")
    further_keys = (
        *("probabilities", "overlays", "measurements", "mm_per_pixel", "style_from", "onnx", "allow_import"),
    )
    per_image = files.PER_IMAGE
    tables = files.TABLES

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings, members: Members = ()) -> None:
        super().__init__(checkpoints, settings, members)
        self._margin = self._calibrated_margin(settings.coverage) if settings.coverage else None
        networks = [load_network(member, settings.allow_import) for member in self.members]
        self.ensemble = Ensemble([self.watched(*each) for each in enumerate(networks)], settings.flips).eval()
        self.sizes, self.batch_size = self.ensemble.sizes, self.ensemble.batch_size(self.device)
        self._examples = Seen()
        if settings.style or settings.style_from:
            style, self._examples = choose_style(networks, settings)
            self.settings = settings.model_copy(update={"style": style})
            for network in networks:
                network.draw_in(style)
        if styles := {network.style for network in networks if len(network.styles) > 1}:
            log.info("Style: %s.", some_of(sorted(styles)))

    def _calibrated_margin(self, coverage: float) -> float:
        """Take the band's margin from the checkpoint's calibration, or stop where it would not hold."""
        given = [key for key in _UNCALIBRATED_KEYS if getattr(self.settings, key)]
        if given := given + ["several checkpoints"] * (len(self.members) > 1):
            raise UserError(
                f"The band is calibrated on one network's plain output, so coverage={coverage} would not "
                f"hold with {' or '.join(given)}. Leave out one or the other."
            )
        if (table := self.calibrations[0].table) is None:
            raise UserError(
                f"{self.checkpoints[0]} is not calibrated. Repeat its train command with calibrate=true, and "
                "give the best.ckpt that this leaves in the run's folder."
            )
        if (n_cases := table["case"].nunique()) < (needed := least_cases(coverage)):
            most = 100 * n_cases // (n_cases + 1) / 100
            way_out = f"Ask for coverage={most} or less, or train" if n_cases else "Train"
            raise UserError(
                f"coverage={coverage} needs {needed} validation lesions or patients that neither the network "
                f"nor an earlier model learnt from. {self.checkpoints[0]} has {n_cases}. {way_out} with more."
            )
        log.info("The band is calibrated on %d lesions or patients, and holds for such images.", n_cases)
        return band_margin(table, coverage)

    def seen(self) -> Seen:
        return super().seen() | self._examples

    def outputs(self, images: Mapping[str, str], folder: Path) -> Outputs:
        """Also replace these images' earlier outlines, of which another model may have drawn more."""
        outputs, pattern = super().outputs(images, folder), re.compile(rf"{OUTLINES}/(.+)_\d+\.png")
        found = filter(None, map(pattern.fullmatch, read_ledger(folder)))
        return replace(outputs, names=[*(each[0] for each in found if each[1] in images), *outputs.names])

    def probability(self, image: Images) -> Any:
        """Each pixel's probability of being lesion, [H, W], before holes and components are tidied."""
        return self.take(image, lambda found: probability_map(found.logits, found.prediction.shape))

    def outlines(self, image: Images) -> Any:
        """A list of those of a network with `model.outlines`. Any other has none."""
        return self.take(image, self._outlines)

    def band(self, image: Images) -> Any:
        """The inner and the outer mask, for the predictor's `coverage`."""
        return self.take(image, self._around)

    def run(self, images: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return `Ensemble.votes`, and each image's unfamiliarity."""
        with noting() as noted:
            votes, outlines = self.ensemble.votes(images)
        return votes, outlines, self.unfamiliarity(self.ensemble.members, noted, images[-1])

    def judge(self, photos: Sequence[Photo]) -> Iterator[LesionAssessment]:
        images = [self.stacked(filled_up(photos, self.batch_size), size) for size in self.ensemble.sizes]
        with self.turn, torch.inference_mode():
            votes, outlines, unfamiliarity = (each.cpu() for each in self.run(images))
        for photo, own, drawn, score in zip(photos, votes.unbind(1), outlines, unfamiliarity, strict=False):
            logits = self.finite(mean_logits(own).numpy())
            mask = self.mask(logits, (photo.geometry.height, photo.geometry.width))
            lesions, confidence = find_lesions(mask), float(mask_confidence(torch.from_numpy(logits)))
            flaws = {
                "No lesion was found.": not lesions,
                "The mask has several lesions.": len(lesions) > 1,
                **(self.if_unsure("The mask is probably poor.", confidence) if lesions else {}),
            }
            doubted = round(doubt(own), 5) if len(own) > 1 else None
            details = lesions, doubted, logits, self.finite(drawn.numpy())
            yield LesionAssessment(*judged(confidence, float(score), flaws), mask, *details)

    def _outlines(self, found: LesionAssessment) -> list[Mask]:
        return [self.mask(logits, found.prediction.shape) for logits in found.outline_logits]

    def _around(self, found: LesionAssessment) -> tuple[Mask, Mask]:
        if self._margin is None:
            raise UserError("A band needs its coverage: load_predictor(RUN, coverage=0.9).")
        mask = found.prediction
        depth = depth_map(at_size(torch.tensor(found.logits), self.calibrations[0].mask_size).numpy())
        inner, outer = (positive_part(depth + sign * self._margin, *mask.shape) for sign in (-1, 1))
        return inner & mask, outer | mask

    def mask(self, logits: Logits, shape: tuple[int, ...]) -> Mask:
        """Upsample, cut at a probability of one half, and tidy."""
        mask = positive_part(logits, *shape)
        mask = fill_holes(mask) if self.settings.fill_holes else mask
        return largest_component(mask) if self.settings.largest_component else mask

    def write(self, folder: Path, photo: Photo, found: LesionAssessment) -> files.Row:
        mask, outlines = found.prediction, self._outlines(found)
        band = self._around(found) if self.settings.coverage else ()
        files.write_masks(folder, photo, mask, outlines, band)
        if self.settings.overlays:
            files.write_overlay(folder, photo, mask, outlines, band)
        if self.settings.probabilities:
            files.write_probability(folder, photo, probability_map(found.logits, mask.shape))
        return files.measured(photo, found.lesions, band) | {"doubt": found.doubt}

    def write_tables(self, folder: Path, rows: Mapping[str, files.Row]) -> Tables:
        return files.write_tables(folder, list(rows.values()), self.settings)


def probability_map(logits: Logits, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Logits [S, S] as probabilities [H, W]."""
    return torch.from_numpy(cv2.resize(logits, shape[::-1])).sigmoid_().numpy()
