"""A folder of predicted masks, and what only the whole folder can tell about how to read them."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from lesion_agreement.data.prediction_folder import OUTLINES
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import match_key, scan
from lesion_agreement.io.ledger import predictions_in
from lesion_agreement.io.problems import BadFile, Problem, report_problems
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.polarity import Appearance, masks_to_invert
from lesion_agreement.scoring.predictions.masks import Prediction, read_aligned
from lesion_agreement.scoring.predictions.names import find_predictions
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictionFolder:
    role: str  # the key that names it: predictions or baseline
    settings: EvaluateSettings
    paths: Mapping[str, str]  # by image id, as are the next three
    outlines: Mapping[str, list[str]]
    unfound: Mapping[str, Problem]
    inverted: frozenset[str]
    holds_maps: bool = False

    @classmethod
    def find(cls, role: str, truth: pd.DataFrame, settings: EvaluateSettings) -> Self:
        """Find the files. Until `settled` has seen them all, they are read as the user's keys say."""
        folder = settings.folders()[role]
        paths, problems = find_predictions(folder, truth, settings.pattern(role))
        outlines = _find_outlines(folder, paths) if settings.task == "segmentation" else {}
        inverted = frozenset(paths if getattr(settings, f"{role}_color") == "black" else ())
        return cls(role, settings, paths, outlines, {each.path: each for each in problems}, inverted)

    def read(self, image_id: str, image: Geometry) -> list[Prediction]:
        """Read an image's mask and then its outlines, which have the mask's colours. Raises BadFile."""
        if problem := self.unfound.get(image_id):
            raise BadFile(problem.path, problem.cause)
        keys = self.settings.prediction_orientation, self.settings.squashed, self.holds_maps
        return [
            read_aligned(path, image, *keys)._replace(inverted=image_id in self.inverted)
            for path in (self.paths[image_id], *self.outlines.get(image_id, ()))
        ]

    def settled(self, measured: pd.DataFrame) -> tuple[Self, set[str]]:
        """Return the folder as its measured rows say it must be read, and the images that this changes.

        Unlike true masks, predictions are never inverted one by one, which would repair a model's failures.
        """
        holds_maps, rows = _holds_maps(measured), measured.drop_duplicates("image_id")
        is_faint_map = holds_maps & (rows["form"].to_numpy() == "faint")
        files = pd.DataFrame(rows["as_read"].tolist(), columns=list(Appearance._fields))
        files = files.assign(mask=rows["prediction"].to_numpy(), role=self.role)
        if holds_maps:  # a grey level is then a probability, whatever the other files hold
            files.loc[is_faint_map, "look"] = 0
            files[["skin_level", "lesion_level"]] = float("nan")
        key = f"{self.role}_color"
        is_ours = bool(predictions_in(self.settings.folders()[self.role]))  # whose lesions are white
        color = getattr(self.settings, key) or ("white" if is_ours else None)
        invert, refusals = masks_to_invert(files, color, key, ["role"], one_by_one=False)
        report_problems((), refusals, skip=False)
        inverted = frozenset(rows["image_id"][invert])
        changed = {*(inverted ^ self.inverted), *rows["image_id"][is_faint_map]}
        return replace(self, holds_maps=holds_maps, inverted=inverted), changed


def _holds_maps(rows: pd.DataFrame) -> bool:
    """Whether the folder's faint files are maps that found nothing, and not masks of 0 and 1."""
    maps, faint = (rows.loc[rows["form"] == form, "prediction"].unique() for form in ("map", "faint"))
    if not len(maps):
        return False
    if len(faint) > len(maps):
        raise UserError(
            f"{faint[0]} has two dark levels, like a mask of 0 and 1, but {some_of(maps)} have more, like "
            "probability maps or several classes. Save all as masks of 0 and 255, or all as probabilities."
        )
    if not (rows["tp"] + rows["fp"]).any():
        raise UserError(
            f"{maps[0]} has several grey levels, but no file beside it has one above half of its range. "
            "If the levels are classes, save the lesion alone; if they are probabilities, scale 1 to white; "
            "if the model really found nothing, save empty masks."
        )
    return True


def _find_outlines(folder: Path, image_ids: Collection[str]) -> dict[str, list[str]]:
    """Return the paths of the plausible outlines, `outlines/<id>_<k>.png`, by image id."""
    subfolders = [path for path in folder.iterdir() if path.name.lower() == OUTLINES and path.is_dir()]
    owners, found = {match_key(image_id): image_id for image_id in image_ids}, defaultdict(list)
    for file in (file for subfolder in subfolders for file in scan(subfolder).pictures):
        name, _, number = file.stem.rpartition("_")
        if number.isdigit() and match_key(name) in owners:
            found[owners[match_key(name)]].append(file.path)
    if not found:
        return {}
    most = max(map(len, found.values()))
    if lacking := [image_id for image_id in image_ids if len(found[image_id]) < most]:
        raise UserError(
            f"{subfolders[0]} must hold as many files <id>_<k>.png for each image, but has fewer than {most} "
            f"for {some_of(lacking)}. Write an empty mask where a model sees no lesion."
        )
    log.info("%s: the GED and the matched Jaccard are of its %d outlines an image.", folder, most)
    return found
