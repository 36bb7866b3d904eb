"""The interface of every task's predictor. Imports no Lightning, which takes seconds to load."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from lesion_agreement.data.prediction_folder import prediction_outputs
from lesion_agreement.data.splits.duplicates import Hashes, perceptual_hashes
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen, read_seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.inference.verdicts import NO_THRESHOLDS, VERDICTS_FILE, Assessment, write_verdicts
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.problems import BadFile, Problem
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.reading import THUMBNAIL_SIZE, AnyImage, decode_in_full, squashed
from lesion_agreement.progress import Progress
from lesion_agreement.runs.checkpoints import checkpoint_identity
from lesion_agreement.training.batches import Item, in_batches
from lesion_agreement.training.calibration import read_calibration
from lesion_agreement.training.checkpoints import Checkpoint, Network
from lesion_agreement.training.device import choose_device, one_thread
from lesion_agreement.training.familiarity import Noted

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Images = AnyImage | Sequence[AnyImage]
Members = Sequence[Checkpoint]
Tables = dict[str, pd.DataFrame]  # by their names in `api.Predictions`


class Photo(NamedTuple):
    """What a predictor keeps of an image."""

    pixels: dict[int | None, NDArray[np.uint8]]  # squashed to each of the predictor's `sizes`
    geometry: Geometry
    image_id: str  # only `predict` gives this and the path
    path: str
    superpixels: Any = None  # for attributes


def read_members(paths: Sequence[Path]) -> list[Checkpoint]:
    """Read the checkpoints of an ensemble, which need one task and one list of classes."""
    members, kinds = [], {}
    for member in map(Checkpoint, paths):
        classes = member.description.get("network", {}).get("classes", ())
        kinds[member.task, *classes] = member.path
        if classes and len(paths) > 1:  # dozens of classifiers do not fit in memory
            member.give_up_weights()
        members.append(member)
    if len(kinds) > 1:
        found = " and ".join(f"{some_of(kind, 10)} ({path})" for kind, path in kinds.items())
        raise UserError(f"An ensemble needs one task and one list of classes, but holds {found}.")
    return members


class Predictor(ABC):
    """A task's trained networks. Call it with an image. A list or an array [B, H, W, 3] gives a list.

    An image is a path, a file's bytes, an open file, a Pillow image, or uint8 RGB, RGBA or grey pixels. The
    result depends neither on that form nor on the other images. Threads may share a predictor.
    """

    task: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # of `predict`: those that change a prediction
    further_keys: ClassVar[tuple[str, ...]] = ()
    per_image: tuple[str, ...] = ()  # the files that it may write, with {} for an image's id
    tables: ClassVar[tuple[str, ...]] = ()

    sizes: Sequence[int | None]  # the sides at which it takes an image; None is the image's own size
    batch_size = 1  # of images that `judge` is given at most
    has_batch_per_core: ClassVar[bool] = True  # or else `judge` spreads its own work over the cores

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings, members: Members = ()) -> None:
        """`members` are the networks' files, if they have been read or are not the checkpoints."""
        self.checkpoints, self.settings = tuple(checkpoints), settings
        self.members = members or read_members(checkpoints)
        self.device = choose_device(settings.accelerator)
        # One batch fills a GPU, and more would only take its memory.
        self.turn: AbstractContextManager = nullcontext() if self.device == "cpu" else threading.Lock()
        self.calibrations = list(map(read_calibration, self.members))
        found = [each.familiarity for each in self.calibrations if each.familiarity]
        self.familiarities = found if len(found) == len(self.calibrations) else []
        least = [each.least_confidence for each in self.calibrations]
        self.least_confidence = float(np.mean(least)) if self.familiarities else 0.0

    def if_unsure(self, reason: str, confidence: float) -> dict[str, bool]:
        """Return the flaw of too little confidence. An endless threshold says nothing of one prediction."""
        unknown = "The run had no good prediction of an unseen image to compare this with."
        return {unknown if np.isinf(self.least_confidence) else reason: confidence < self.least_confidence}

    @abstractmethod
    def judge(self, photos: Sequence[Photo]) -> Iterable[Assessment]:
        """Predict a batch."""

    def write(self, folder: Path, photo: Photo, assessment: Any) -> Any:
        """Write any files of an image's own, and return what `write_tables` needs of it."""
        return assessment

    @abstractmethod
    def write_tables(self, folder: Path, rows: Mapping[str, Any]) -> Tables:
        """Write the task's tables from the images' rows by id."""

    def __call__(self, image: Images) -> Any:
        return self.take(image, lambda found: found.prediction)

    def assess(self, image: Images) -> Any:
        """The prediction with its verdict, as an `Assessment`."""
        return self.take(image, lambda found: found)

    def take(self, image: Any, part: Callable[[Any], Any]) -> Any:
        """Return a part of an image's assessment, or a list of them for several images."""
        is_batch = isinstance(image, list | tuple) or getattr(image, "ndim", 0) == 4

        def read(at: int) -> Photo:
            try:
                return self.read(image[at] if is_batch else image)
            except UserError as error:
                if is_batch:
                    raise UserError(f"At index {at} of the {len(image)} images: {error}") from error
                raise

        batches = in_batches(range(len(image) if is_batch else 1), self.batch_size)
        parts = [part(found) for batch in batches for found in self.judge(list(map(read, batch)))]
        return parts if is_batch else parts[0]

    def read(self, image: AnyImage, image_id: str = "") -> Photo:
        picture, geometry = decode_in_full(image)
        pixels = {size: squashed(picture, size) for size in self.sizes}
        return Photo(pixels, geometry, image_id, str(image) if image_id else "")

    def stacked(self, photos: Sequence[Photo], size: int | None = None) -> Tensor:
        """Return their pixels [B, S, S, 3] on the device, by default at the largest of the sizes."""
        size = size or max(filter(None, self.sizes))
        return torch.from_numpy(np.stack([photo.pixels[size] for photo in photos])).to(self.device)

    def watched(self, member: int, network: Network) -> Network:
        """Put a member's network on the device, and let it tell what it sees, for `unfamiliarity`."""
        if self.familiarities:
            self.familiarities[member].watch(network)
        return network.to(self.device)

    def unfamiliarity(self, networks: Iterable[nn.Module], noted: Noted, images: Tensor) -> Tensor:
        """Average the members' scores of a batch. Without thresholds they are NaN."""
        pairs = zip(self.familiarities, networks, strict=False)
        scores = [each.score(network, noted, images) for each, network in pairs]
        return torch.stack(scores).mean(0) if scores else torch.full((len(images),), torch.nan)

    def seen(self) -> Seen:
        return reduce(Seen.__or__, map(Checkpoint.seen, self.members))

    def predict(self, images: Mapping[str, str], folder: Path) -> Tables:
        """Write the predictions for each id and path of `images`, and the record of what the model has seen.

        An unreadable image raises `UserError`, once all the others are written.
        """
        if not self.familiarities:
            log.warning("%s Until then, every prediction is to be checked.", NO_THRESHOLDS)
        hashes: dict[str, Hashes] = {}
        failures: list[Problem] = []

        def read(image_id: str) -> Photo | None:
            try:
                photo = self.read(images[image_id], image_id)
            except BadFile as error:
                failures.append(error.problem)
                return None
            square = Image.fromarray(photo.pixels[max(filter(None, self.sizes))])
            thumbnail = square.resize((THUMBNAIL_SIZE,) * 2, Image.Resampling.BOX)
            hashes[photo.path] = perceptual_hashes(np.asarray(thumbnail)[None])
            return photo

        def work(ids: Sequence[str]) -> list[tuple[str, Any, list]]:
            found = map(read, ids) if self.has_batch_per_core else on_all_cores(read, ids, "Reading")
            photos = list(filter(None, found))
            pairs = zip(photos, self.judge(photos) if photos else (), strict=True)
            return [(photo.image_id, self.write(staging, photo, own), own.row()) for photo, own in pairs]

        with self.outputs(images, folder).writing() as staging:
            seen, earlier = self.seen(), read_seen(folder, self.task)
            batches = in_batches(list(images), self.batch_size)
            if self.has_batch_per_core:
                done = [*chain(*side_by_side(work, batches))]
            else:
                done = [*chain(*map(work, Progress(batches, "Predicting")))]
            tables = self.write_tables(staging, {image_id: row for image_id, row, _ in done})
            replaced = list(images) if self.per_image else None
            rows = [[image_id, *row] for image_id, _, row in done]
            tables["verdicts"] = write_verdicts(rows, self.task, replaced, folder, staging)
            record = seen.with_predicted(images, earlier, hashes)
            (staging / SEEN_FILE.format(self.task)).write_bytes(record.to_bytes())
        log.info("Wrote the predictions for %d images to %s.", len(done), folder)
        if count := sum(record.predicted[image_id] for image_id in images):
            log.info("%d of the %d images are of cases that the model has seen.", count, len(images))
        if failures:
            lines = "".join(f"\n  {failure}" for failure in sorted(failures))
            raise UserError(
                f"{len(failures)} of {len(images)} images could not be read, and have no prediction:{lines}"
            )
        return tables

    def outputs(self, images: Mapping[str, str], folder: Path) -> Outputs:
        """Declare the files with all that decides a prediction, so that a folder holds one model's."""
        digests = sorted(checkpoint_identity(checkpoint)[:12] for checkpoint in self.checkpoints)
        values = {key: getattr(self.settings, key) for key in self.keys}
        chosen = {key: value for key, value in values.items() if value is not None and value is not False}
        model = " ".join([*digests, *(key if on is True else f"{key}={on}" for key, on in chosen.items())])
        outputs = prediction_outputs(folder, model, images, self.per_image, self.tables)
        return replace(outputs, names=[VERDICTS_FILE, SEEN_FILE.format(self.task), *outputs.names])

    def finite(self, values: NDArray) -> NDArray:
        """Return the values, and stop at NaN, which would pass for skin or for no attribute."""
        if not np.isfinite(values).all():
            raise UserError(
                f"The output of {some_of(self.checkpoints)} is not finite. "
                "Train again with a lower optimizer.lr."
            )
        return values


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call `work(item)` in order, an item per core."""
    with one_thread(), closing(on_all_cores(work, items, "Predicting")) as results:
        return list(results)
