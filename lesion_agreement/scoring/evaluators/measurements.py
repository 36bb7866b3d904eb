"""Every prediction against every true mask of its image, at that mask's size."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.checks import about_mask
from lesion_agreement.io.problems import BadFile, Problem
from lesion_agreement.io.tables import bare_name
from lesion_agreement.masks import contrast
from lesion_agreement.masks.boundary import surface_distances
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.overlap import confusion_counts
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.polarity import Appearance
from lesion_agreement.pixels.reading import (
    MaskSource,
    load_stored,
    opened,
    orientation_of,
    read_image,
    read_mask,
)
from lesion_agreement.scoring.ceiling import pair_counts
from lesion_agreement.scoring.outlines import outline_scores
from lesion_agreement.scoring.predictions.masks import Prediction, read_aligned
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.scoring.subgroups import CONTRAST

Record = dict[str, Any]


class Drawing(NamedTuple):
    image: NDArray[np.uint8]
    truths: list[Mask]
    prediction: Mask


@dataclass(frozen=True)
class Measurer:
    settings: EvaluateSettings
    paths: Mapping[str, Mapping[str, str]]  # by role (predictions or baseline), then by image id
    outlines: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)  # likewise
    among_maps: frozenset[str] = frozenset()  # the roles whose folders hold probability maps
    inverted: Mapping[str, set[str]] = field(default_factory=dict)  # the predictions' paths, by role

    def measure(self, truth: pd.DataFrame) -> list[Record]:
        """A record per row of `truth` and role. Of pixels, each core holds one image's at a time.

        A record has the row's `position`, the `role`, and what could be found out: the truth's Appearance
        or its `bad_truth`, and the measurements or the `bad_prediction`. An image with several masks has
        their `pairs`, for the human ceiling, in one of its records.
        """
        images: dict[str, list[Record]] = {}
        for row in truth.assign(position=truth.index).to_dict("records"):
            images.setdefault(row["image_id"], []).append(row)
        with closing(on_all_cores(self._image, list(images.values()), "Scoring")) as results:
            return [record for records in results for record in records]

    def probability(self, row: Record, side: int) -> NDArray[np.float32]:
        """[1 + K, side, side]: the prediction for a measured row, and any outlines. A mask gives 0 and 1."""
        path, image = row["prediction"], _geometry(row["image"]) if row["image"] else self._truth(row)[2]
        paths = path, *self.outlines.get("predictions", {}).get(row["image_id"], ())
        maps = [
            self._prediction(each, image, "predictions" in self.among_maps).probability(side)
            for each in paths
        ]
        return 1 - np.stack(maps) if path in self.inverted["predictions"] else np.stack(maps)

    def drawing(self, rows: Sequence[Record], side: int) -> Drawing:
        """Of the measured rows of one image."""
        truths = [resize_mask(self._truth(row)[0], side, side) for row in rows]
        pixels = _pixels(rows[0]["image"], side)
        grey = np.full((side, side, 3), 64, np.uint8)
        return Drawing(grey if pixels is None else pixels, truths, self.probability(rows[0], side)[0] > 0.5)

    def _image(self, rows: Sequence[Record]) -> list[Record]:
        records = []
        predictions: dict[str, Prediction] = {}
        annotated: list[tuple[str, Mask]] = []
        for row in rows:
            about = {role: {"position": row["position"], "role": role} for role in self.paths}
            try:
                truth, appearance, image = self._truth(row)
            except BadFile as error:
                problem = about_mask(error.problem, row)
                records += [record | {"bad_truth": problem} for record in about.values()]
                continue
            annotated.append((row["annotator"], truth))
            for role, record in about.items():
                record |= appearance._asdict() | {"height": truth.shape[0], "width": truth.shape[1]}
                records.append(record)
                if path := self.paths[role].get(row["image_id"]):
                    try:
                        if role not in predictions:
                            predictions[role] = self._prediction(path, image, role in self.among_maps)
                    except BadFile as error:
                        record["bad_prediction"] = error.problem
                    else:
                        record |= self._compare(predictions[role], truth, role, path)
        names, masks = [name for name, _ in annotated], _at_one_size([mask for _, mask in annotated])
        if self.settings.task == "segmentation":
            for role, prediction in predictions.items():
                found = self._as_a_set(rows[0]["image_id"], role, prediction, masks, image)
                records = [record | found if record["role"] == role else record for record in records]
        if len(annotated) > 1 and "predictions" in predictions:
            measured = next(record for record in records if "prediction" in record)
            path = self.paths["predictions"][rows[0]["image_id"]]
            lesion = self._lesion(predictions["predictions"], "predictions", path, masks[0].shape)
            measured["pairs"] = pair_counts(masks, names, lesion)
        if annotated and CONTRAST in map(bare_name, self.settings.by):
            pixels, drawn = _pixels(rows[0]["image"], contrast.SIDE), [mask for _, mask in annotated]
            value = nan if pixels is None else contrast.lesion_contrast(pixels, drawn)
            records = [record | {CONTRAST: value} for record in records]
        return records

    def _truth(self, row: Record) -> tuple[Mask, Appearance, Geometry]:
        if not row["mask"]:
            raise BadFile(row["image"], "has no mask")
        if row["region"] and not row["image"]:
            raise BadFile(row["mask"], "has no image")
        image = _geometry(row["image"]) if row["image"] else None
        stated = None if row.get("has_own_frame") else self.settings.data.mask_orientation
        source = MaskSource(
            row["mask"], image, row["region"], row["frame"], stated, row["inverted"], row.get("parts", ())
        )
        truth, _, appearance = read_mask(source)
        return truth, appearance, image or Geometry(truth.shape[1], truth.shape[0])

    def _prediction(self, path: str, image: Geometry, among_maps: bool) -> Prediction:
        settings = self.settings
        return read_aligned(path, image, settings.prediction_orientation, settings.squashed, among_maps)

    def _lesion(self, prediction: Prediction, role: str, path: str, shape: tuple[int, ...]) -> Mask:
        lesion, inverted = prediction.at(*shape), self.inverted.get(role)
        if inverted is None:  # the folder is not judged yet, and will mostly be as its key says
            return ~lesion if getattr(self.settings, f"{role}_color") == "black" else lesion
        return ~lesion if path in inverted else lesion

    def _as_a_set(
        self, image_id: str, role: str, prediction: Prediction, masks: list[Mask], image: Geometry
    ) -> Record:
        """Outlines have the colours of the prediction beside them."""
        paths = self.outlines.get(role, {}).get(image_id, ())
        try:
            outlines = [self._prediction(path, image, role in self.among_maps) for path in paths] or [
                prediction
            ]
        except BadFile as error:
            return {"bad_prediction": error.problem}
        drawn = [self._lesion(each, role, self.paths[role][image_id], masks[0].shape) for each in outlines]
        return outline_scores(drawn, masks)._asdict()

    def _compare(self, prediction: Prediction, truth: Mask, role: str, path: str) -> Record:
        lesion = self._lesion(prediction, role, path, truth.shape)
        return {
            **dict(zip(("tp", "fp", "fn", "tn"), confusion_counts(lesion, truth), strict=True)),
            **(surface_distances(lesion, truth)._asdict() if self.settings.task == "segmentation" else {}),
            "prediction": path,
            "prediction_appearance": prediction.appearance,
            "form": prediction.form,
            "resized": prediction.values.shape != truth.shape,
        }


def _at_one_size(masks: list[Mask]) -> list[Mask]:
    """That of the smallest mask, which has no detail that the others lack."""
    shape = min((mask.shape for mask in masks), default=())
    return [resize_mask(mask, *shape) for mask in masks]


def _pixels(image: str, side: int) -> NDArray[np.uint8] | None:
    """The scores need no more of an image than its header."""
    with suppress(BadFile):
        return read_image(image, side).pixels if image else None
    return None


def _geometry(image: str) -> Geometry:
    """A JPEG's header is enough, and saves most of the time that scoring would take."""
    with opened(image) as file:
        return (
            Geometry(*file.size, orientation_of(file))
            if file.format in ("JPEG", "MPO")
            else load_stored(file)[1]
        )


def problems_in(table: pd.DataFrame, column: str) -> set[Problem]:
    return set(table[column].dropna()) if column in table else set()
