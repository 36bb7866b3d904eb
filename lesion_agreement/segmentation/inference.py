"""Trained networks as one function from an image to its mask."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lesion_agreement.augmentation.views import FLIPS
from lesion_agreement.data.prediction_folder import OUTLINES
from lesion_agreement.data.splits.duplicates import Hashes, perceptual_hashes
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.inference.predictor import ImageOrPath, Predictor, Written, for_each_image
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.io.ledger import read_ledger
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import positive_part
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.reading import Picture, read_image
from lesion_agreement.runs.checkpoints import run_of
from lesion_agreement.scoring.band import band_margin, depth_map, least_cases
from lesion_agreement.segmentation import prediction_files as files
from lesion_agreement.segmentation.networks import Segmenter, at_size, load_network

__all__ = ["Ensemble", "LesionPredictor", "load_predictor"]

log = logging.getLogger(__name__)

Logits = NDArray[np.float32]

_SURE = 1e-6  # keeps the logit of a mean probability finite
_UNCALIBRATED_KEYS = ("flips", "fill_holes", "largest_component", "style", "style_from", "onnx")


class Band(NamedTuple):
    margin: float
    side: int  # of the square on which the depths were measured


class Ensemble(nn.Module):
    """The mean probability of several networks and flips, as logits at the largest member's size."""

    def __init__(self, members: Sequence[Segmenter], flips: bool) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.member_sizes: list[int] = [member.description["size"] for member in members]
        self.sizes = sorted(set(self.member_sizes))
        self.flips = FLIPS if flips else FLIPS[:1]
        self.n_votes = len(members) * len(self.flips)

    def forward(self, images: Sequence[Tensor]) -> Tensor:
        """One image at each of `sizes`, uint8 [S, S, 3], to logits [S, S]."""
        return mean_logits(self.votes(images)[0])

    def votes(self, images: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits [V, S, S]: each member's, for each flip in turn. And [K, S, S]: all members' outlines.

        Outlines come in no order, so they cannot be averaged.
        """
        votes, outlines = [], []
        for member, size in zip(self.members, self.member_sizes, strict=True):
            image = images[self.sizes.index(size)][None]
            views = torch.cat([view.show(image) for view in self.flips])
            logits = at_size(cast(Segmenter, member).with_outlines(views), self.sizes[-1])
            votes += [view.move(logits[at : at + 1, 0])[0] for at, view in enumerate(self.flips)]
            outlines.append(logits[0, 1:])
        return torch.stack(votes), torch.cat(outlines)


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


class LesionPredictor(Predictor):
    """Gives a boolean mask [H, W], over a file's stored pixels whatever its EXIF orientation."""

    task = "segmentation"
    keys = ("flips", "fill_holes", "largest_component", "coverage", "style")
    further_keys = ("probabilities", "overlays", "measurements", "style_from", "onnx", "allow_import")
    per_image = files.PER_IMAGE
    tables = files.TABLES

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings) -> None:
        super().__init__(checkpoints, settings)
        self._band = _calibrated_band(checkpoints, settings) if settings.coverage else None
        members = [load_network(path, settings.allow_import) for path in checkpoints]
        self.ensemble = Ensemble(members, settings.flips).to(self.device).eval()
        self._examples = Seen()
        if settings.style or settings.style_from:
            from lesion_agreement.segmentation.testing import choose_style  # it loads Lightning

            style, self._examples = choose_style(members, settings)
            self.settings = settings.model_copy(update={"style": style})
            for member in members:
                member.draw_in(style)
        if styles := {member.style for member in members if len(member.styles) > 1}:
            log.info("Style: %s.", some_of(sorted(styles)))

    def seen(self) -> Seen:
        return super().seen() | self._examples

    def outputs(self, images: Mapping[str, str], folder: Path) -> Outputs:
        """Also replace these images' earlier outlines, of which another model may have drawn more."""
        outputs, pattern = super().outputs(images, folder), re.compile(rf"{OUTLINES}/(.+)_\d+\.png")
        found = filter(None, map(pattern.fullmatch, read_ledger(folder)))
        return replace(outputs, names=[*(each[0] for each in found if each[1] in images), *outputs.names])

    def __call__(self, image: ImageOrPath) -> Mask:
        return self.mask(*self.logits(image))

    def probability(self, image: ImageOrPath) -> NDArray[np.float32]:
        """Each pixel's probability of being lesion, [H, W], before holes and components are tidied."""
        return probability_map(*self.logits(image))

    def outlines(self, image: ImageOrPath) -> list[Mask]:
        """Those of a network with `model.outlines`. Any other has none."""
        _, outlines, picture = self.votes(image)
        return [self.mask(logits, picture.geometry) for logits in outlines]

    def band(self, image: ImageOrPath) -> tuple[Mask, Mask]:
        """The inner and the outer mask, for the predictor's `coverage`."""
        logits, geometry = self.logits(image)
        return self._around(self.mask(logits, geometry), logits)

    def logits(self, image: ImageOrPath) -> tuple[Logits, Geometry]:
        """The ensemble's output [S, S], and the size and orientation of the image."""
        votes, _, picture = self.votes(image)
        return mean_logits(votes).numpy(), picture.geometry

    @torch.inference_mode()
    def votes(self, image: ImageOrPath) -> tuple[Tensor, Logits, Picture]:
        """Logits [V, S, S] on the CPU, before members and flips are averaged, and the outlines'."""
        read = [read_image(image, size) for size in self.ensemble.sizes]
        votes, outlines = self.ensemble.votes(
            [torch.tensor(each.pixels, device=self.device) for each in read]
        )
        self.finite((votes := votes.cpu()).numpy())
        return votes, self.finite(outlines.cpu().numpy()), read[-1]

    def _around(self, mask: Mask, logits: Logits) -> tuple[Mask, Mask]:
        if not self._band:
            raise UserError("A band needs its coverage: load_predictor(RUN, coverage=0.9).")
        depth = depth_map(at_size(torch.from_numpy(logits), self._band.side).numpy())
        inner, outer = (positive_part(depth + sign * self._band.margin, *mask.shape) for sign in (-1, 1))
        return inner & mask, outer | mask

    def mask(self, logits: Logits, geometry: Geometry) -> Mask:
        """Upsample, cut at a probability of one half, and tidy."""
        mask = positive_part(logits, geometry.height, geometry.width)
        mask = fill_holes(mask) if self.settings.fill_holes else mask
        return largest_component(mask) if self.settings.largest_component else mask

    def write(self, images: Mapping[str, str], folder: Path, hashes: dict[str, Hashes]) -> Written:
        def write(image_id: str) -> dict[str, object]:
            votes, outlines, (_, thumbnail, geometry) = self.votes(path := images[image_id])
            hashes[path] = perceptual_hashes(thumbnail[None])
            logits = mean_logits(votes).numpy()
            drawn = files.Drawn(
                mask := self.mask(logits, geometry),
                [self.mask(each, geometry) for each in outlines],
                self._around(mask, logits) if self._band else (),
                probability_map(logits, geometry) if self.settings.probabilities else None,
            )
            files.write_pictures(folder, image_id, drawn, geometry, path if self.settings.overlays else None)
            doubted = round(doubt(votes), 5) if len(votes) > 1 else None
            measured = files.measures(drawn, self.settings.measurements)
            return {"image_id": image_id, **measured, "doubt": doubted}

        lesions, failures = for_each_image(write, images)
        has_doubt = self.ensemble.n_votes > 1
        return files.write_tables(folder, lesions, self.settings.measurements, has_doubt), failures


def probability_map(logits: Logits, geometry: Geometry) -> NDArray[np.float32]:
    """Logits [S, S] as probabilities at the image's size."""
    return torch.from_numpy(cv2.resize(logits, (geometry.width, geometry.height))).sigmoid_().numpy()


def _calibrated_band(checkpoints: Sequence[Path], settings: PredictSettings) -> Band:
    """Take the band for `coverage` from the run's `calibration.csv`, or stop where it would not hold."""
    assert settings.coverage
    if given := [key for key in _UNCALIBRATED_KEYS if getattr(settings, key)]:
        raise UserError(
            f"The band was calibrated on the network's plain output, so coverage={settings.coverage} would "
            f"not hold with {' or '.join(given)}. Leave out one or the other."
        )
    if len(checkpoints) > 1:
        raise UserError(
            f"Each run is calibrated alone, so coverage={settings.coverage} would not hold for the mean of "
            f"{len(checkpoints)}. Give one, such as checkpoint={checkpoints[0].parent}."
        )
    run = run_of(checkpoints[0])
    if not run or not (record := run.read_record()) or (table := run.calibration()) is None:
        raise UserError(
            f"{checkpoints[0]} is not calibrated. Give the whole folder of its run, and if that has no "
            "calibration.csv, repeat its train command with calibrate=true."
        )
    if (n_cases := table["case"].nunique()) < (needed := least_cases(settings.coverage)):
        most = 100 * n_cases // (n_cases + 1) / 100
        way_out = f"Ask for coverage={most} or less, or train" if n_cases else "Train"
        raise UserError(
            f"coverage={settings.coverage} needs {needed} validation lesions or patients that the network, "
            f"and any init, did not learn from. {run.path} has {n_cases}. {way_out} with more of them."
        )
    log.info(
        "The band is calibrated on %d lesions or patients of %s. Its promise is for images like those.",
        n_cases,
        record.data_name,
    )
    return Band(band_margin(table, settings.coverage), int(record.settings["data.mask_size"]))
