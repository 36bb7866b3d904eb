"""Folders of predictions against true masks that are read straight from their files, each once."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from lesion_agreement.data.checks import about_mask
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.io.problems import BadFile, Problem, report_problems
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.polarity import Appearance, masks_to_invert
from lesion_agreement.pixels.reading import MaskSource, read_geometry, read_mask
from lesion_agreement.scoring.counting import DrawMask, count_pixels
from lesion_agreement.scoring.evaluators.truth import SCORE_A_PART
from lesion_agreement.scoring.predictions.folders import PredictionFolder
from lesion_agreement.scoring.predictions.names import choice_of_patterns, find_candidates
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)

Record = dict[str, Any]
# From one image's rows, its predicted masks and its true masks to the further columns of each row.
Scorer = Callable[[Sequence[Record], Sequence[DrawMask], Sequence[Mask]], Sequence[Record]]


class TrueMask(NamedTuple):
    lesion: Mask
    appearance: Appearance
    image: Geometry  # or the mask's own, where the truth has no images


class Measured(NamedTuple):
    masks: pd.DataFrame  # a row for each true mask and folder (`role`), in the truth's order
    skipped: list[Problem]  # the truth's bad files
    folders: dict[str, PredictionFolder]  # by role


def _count_pixels(_: Sequence[Record], masks: Sequence[DrawMask], truths: Sequence[Mask]) -> list[Record]:
    return [count_pixels(masks[0](*truth.shape), truth) for truth in truths]


def measure_folders(
    truth: pd.DataFrame, settings: EvaluateSettings, scorer: Scorer = _count_pixels
) -> Measured:
    """Score every folder against every row of `truth`. A missing or bad prediction is never left out."""
    if not (has_mask := truth["mask"] != "").any():
        raise UserError(f"None of the images to score has a mask: {some_of(truth['image'])}. Try split=.")
    folders = {role: PredictionFolder.find(role, truth[has_mask], settings) for role in settings.folders()}
    truth = _without_predictions(truth, folders.values())
    truth = truth.assign(position=range(len(truth)), inverted=False)
    table, skipped, unusable = _measure(truth, folders.values(), settings, scorer)
    if table.empty:
        raise UserError(f"No true mask is usable:{_lines(skipped)}")

    files = table[(table["role"] == "predictions") & (table["region"] == "")]
    invert, refusals = masks_to_invert(files, settings.data.lesion_color, of_attributes="attribute" in truth)
    if unusable:
        refusals.append(
            f"Predictions that are missing or unusable ({len(unusable)}):{_lines(unusable)}\n"
            "Nothing was scored, as leaving them out would flatter the result. Write an empty mask where "
            f"a model found nothing. {SCORE_A_PART}"
        )
    report_problems(tuple(skipped), refusals, settings.data.skip_bad_files)

    # Which colour is the lesion shows only now that all files are known, so some images are scored again.
    truth = truth.assign(inverted=truth["position"].isin(files["position"][invert]))
    misread = set(files["image_id"][invert])
    for role, rows in table.groupby("role"):
        folders[role], changed = folders[role].settled(rows)
        misread |= changed
    again = truth[truth["image_id"].isin(misread) & truth["position"].isin(table["position"])]
    redone, bad_truths, unusable = _measure(again, folders.values(), settings, scorer)
    if bad_truths or unusable:
        raise UserError(f"Files changed while in use:{_lines(bad_truths + unusable)}")
    table = pd.concat([table[~table["image_id"].isin(misread)], redone]) if len(redone) else table
    for role, rows in table.groupby("role"):
        _refuse_copies_of_the_truth(rows, folders[role])
    return Measured(table.sort_values("position", kind="stable", ignore_index=True), skipped, folders)


def read_truth(row: Record, settings: EvaluateSettings) -> TrueMask:
    """Read the mask of one of the truth's rows, and no more of its image than the header. Raises BadFile."""
    if not row["mask"]:
        raise BadFile(row["image"], "has no mask")
    if row["region"] and not row["image"]:
        raise BadFile(row["mask"], "has no image")
    image = read_geometry(row["image"]) if row["image"] else None
    stated = None if row.get("has_own_frame") else settings.data.mask_orientation
    lesion, _, appearance = read_mask(
        MaskSource(
            row["mask"], image, row["region"], row["frame"], stated, row["inverted"], row.get("parts", ())
        )
    )
    return TrueMask(lesion, appearance, image or Geometry(*lesion.shape[::-1]))


def how_read(masks: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns of scores.csv that say what became of each prediction."""
    return {
        "width": masks["width"],
        "height": masks["height"],
        "empty_prediction": masks["tp"] + masks["fp"] == 0,
        "resized": masks["resized"],
        "probability_map": masks["form"] == "map",
        "prediction": masks["prediction"],
    }


def reading_counts(rows: dict[str, pd.DataFrame], settings: EvaluateSettings) -> dict[str, dict[str, Any]]:
    """Log and return the sums of `how_read`, by role."""
    counts: dict[str, dict[str, Any]] = {role: {} for role in rows}
    for role, folder in settings.folders().items():
        for key, column, remark in (
            ("n_empty", "empty_prediction", "are empty"),
            ("n_resized", "resized", "were resized to the truth's size"),
            ("n_probability_maps", "probability_map", "have grey levels, and were cut at one half"),
        ):
            counts[role][key] = count = int(rows[role][column].sum())
            if count:
                log.info("%s: %d of %d predictions %s.", folder, count, len(rows[role]), remark)
    return counts


def _measure(
    truth: pd.DataFrame, folders: Iterable[PredictionFolder], settings: EvaluateSettings, scorer: Scorer
) -> tuple[pd.DataFrame, list[Problem], list[Problem]]:
    """Return a row for each readable true mask and folder, the bad true masks, and the bad predictions."""
    bad_truths, bad_predictions = set[Problem](), set[Problem]()

    def measure_image(rows: list[Record]) -> list[Record]:
        readable, truths, records = [], [], []
        for row in rows:
            try:
                truths.append(true := read_truth(row, settings))
                height, width = true.lesion.shape
                readable.append(row | true.appearance._asdict() | {"height": height, "width": width})
            except BadFile as error:
                bad_truths.add(about_mask(error.problem, row))
        for folder in folders if truths else ():
            own = [row | {"role": folder.role} for row in readable]
            try:
                records += _score_image(own, truths, folder, scorer)
            except BadFile as error:
                bad_predictions.add(error.problem)
                records += own  # so that doubts about the truth's colours are reported too
        return records

    images = list(grouped(truth.to_dict("records"), lambda row: row["image_id"]).values())
    records = [record for own in on_all_cores(measure_image, images, "Scoring") for record in own]
    return pd.DataFrame(records), sorted(bad_truths), sorted(bad_predictions)


def _score_image(
    rows: Sequence[Record], truths: Sequence[TrueMask], folder: PredictionFolder, scorer: Scorer
) -> list[Record]:
    image_id, lesions = rows[0]["image_id"], [true.lesion for true in truths]
    predictions = folder.read(image_id, truths[0].image)
    usual, scores = predictions[0], scorer(rows, [cache(each.at) for each in predictions], lesions)
    about = {"prediction": folder.paths[image_id], "as_read": usual.appearance, "form": usual.form}
    return [
        row | own | about | {"resized": usual.values.shape != lesion.shape}
        for row, own, lesion in zip(rows, scores, lesions, strict=True)
    ]


def _without_predictions(truth: pd.DataFrame, folders: Iterable[PredictionFolder]) -> pd.DataFrame:
    """Drop the predictions from the truth, where they would be one more annotator who agrees perfectly."""
    predicted = {os.path.realpath(path) for folder in folders for path in folder.paths.values()}
    is_prediction = truth["mask"].map(os.path.realpath).isin(predicted)
    has_others = (~is_prediction).groupby(truth["image_id"]).transform("any")
    if dropped := (is_prediction & has_others).sum():
        log.info("%d masks of the data are the predictions themselves, and do not count as truth.", dropped)
    if alone := (is_prediction & ~has_others).sum():
        log.warning("%d predictions are the truth's own files, and are scored against themselves.", alone)
    return truth[~(is_prediction & has_others)]


def _refuse_copies_of_the_truth(rows: pd.DataFrame, folder: PredictionFolder) -> None:
    """Stop where the files that were scored equal the truth, and other files were passed over for them."""
    is_copy = (rows["fp"] + rows["fn"] == 0).groupby(rows["image_id"]).any()
    if not is_copy.all() or folder.settings.pattern(folder.role):
        return
    path, first = folder.settings.folders()[folder.role], is_copy.index[0]
    files = [each for each in find_candidates(path, rows) if each.image_id == first and not each.file.is_jpeg]
    if len(files) > 1:
        raise UserError(f"The topmost masks in {path} are copies of the truth. {choice_of_patterns(files)}")


def _lines(problems: list[Problem]) -> str:
    return "".join(f"\n  {problem}" for problem in problems)
