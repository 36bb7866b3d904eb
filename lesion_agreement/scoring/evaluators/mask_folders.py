"""Measure folders of predictions, and decide what only a whole folder can tell. No failure is left out."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.problems import Problem, report_problems
from lesion_agreement.pixels.polarity import Appearance, masks_to_invert
from lesion_agreement.scoring.evaluators.measurements import Measurer, problems_in
from lesion_agreement.scoring.evaluators.truth import SCORE_A_PART
from lesion_agreement.scoring.predictions.names import find_predictions
from lesion_agreement.scoring.predictions.outline_files import find_outlines
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)


def measure_folders(
    truth: pd.DataFrame, settings: EvaluateSettings
) -> tuple[pd.DataFrame, list[Problem], Measurer]:
    """A row per true mask and folder (`role`), the truth's skipped files, and what reads them all alike."""
    if not (truth["mask"] != "").any():
        raise UserError(f"None of the images to score has a mask: {some_of(truth['image'])}. Try split=.")
    paths, outlines, unfound = {}, {}, set()
    for role, folder in settings.folders().items():
        paths[role], problems = find_predictions(folder, truth[truth["mask"] != ""])
        unfound.update(problems)
        if settings.task == "segmentation":
            outlines[role] = find_outlines(folder, paths[role])
    truth = _without_predictions(truth, paths).assign(inverted=False)
    measurer = Measurer(settings, paths, outlines)
    table = pd.DataFrame(measurer.measure(truth)).join(truth, on="position")

    skipped = sorted(problems_in(table, "bad_truth"))
    if "look" not in table:
        raise UserError("No true mask is usable:" + _lines(skipped))
    table = table[table["look"].notna()]
    files = table[(table["role"] == "predictions") & (table["region"] == "")]
    invert, refusals = masks_to_invert(files, settings.data.lesion_color, of_attributes="attribute" in truth)
    scored = set(table["image_id"])
    bad = {problem for problem in unfound if problem.path in scored} | problems_in(table, "bad_prediction")
    if bad:
        refusals.append(
            f"Predictions that are missing or unusable ({len(bad)}):{_lines(sorted(bad))}\n"
            "Nothing was scored, as leaving them out would flatter the result. Write an empty mask where "
            f"a model found nothing. {SCORE_A_PART}"
        )
    report_problems(tuple(skipped), refusals, settings.data.skip_bad_files)

    truth.loc[files.loc[invert, "position"], "inverted"] = True
    among_maps = frozenset(role for role, rows in table.groupby("role") if _holds_maps(rows))
    again = table["position"].isin(truth.index[truth["inverted"]])
    inverted = {}
    for role, rows in table.groupby("role"):
        color = getattr(settings, f"{role}_color")
        inverted[role] = _predictions_to_invert(rows, role, color, role in among_maps)
        again.loc[rows.index] |= rows["prediction"].isin(inverted[role]) != (color == "black")
    again |= table["role"].isin(among_maps) & (table["form"] == "faint")
    measurer = replace(measurer, among_maps=among_maps, inverted=inverted)
    if again.any():
        whole_images = table["image_id"].isin(table.loc[again, "image_id"])  # their masks are compared too
        positions = table.loc[whole_images, "position"].unique()
        redone = pd.DataFrame(measurer.measure(truth.loc[positions])).join(truth, on="position")
        if changed := problems_in(redone, "bad_truth") | problems_in(redone, "bad_prediction"):
            raise UserError("Files changed while in use:" + _lines(sorted(changed)))
        table = pd.concat([table[~table["position"].isin(positions)], redone], ignore_index=True)
    return table.sort_values("position", kind="stable", ignore_index=True), skipped, measurer


def how_read(masks: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of scores.csv that say what became of each prediction."""
    return {
        "width": masks["width"].astype(int),
        "height": masks["height"].astype(int),
        "empty_prediction": masks["tp"] + masks["fp"] == 0,
        "resized": masks["resized"].astype(bool),
        "probability_map": masks["form"] == "map",
        "prediction": masks["prediction"],
    }


def reading_counts(rows: dict[str, pd.DataFrame], settings: EvaluateSettings) -> dict[str, dict[str, Any]]:
    """Logs and returns the sums of `how_read`, by role."""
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


def _without_predictions(truth: pd.DataFrame, paths: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """Predictions that lie in the data's folder look like one more annotator, who agrees perfectly."""
    predicted = {os.path.realpath(path) for by_id in paths.values() for path in by_id.values()}
    is_prediction = truth["mask"].map(os.path.realpath).isin(predicted)
    has_others = (~is_prediction).groupby(truth["image_id"]).transform("any")
    if dropped := (is_prediction & has_others).sum():
        log.info("%d masks of the data are the predictions themselves, and do not count as truth.", dropped)
    if alone := (is_prediction & ~has_others).sum():
        log.warning(
            "%d predictions are the very files of the truth, and are scored against themselves.", alone
        )
    return truth[~(is_prediction & has_others)]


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


def _predictions_to_invert(rows: pd.DataFrame, role: str, color: str | None, among_maps: bool) -> set[str]:
    """Unlike the truth, predictions are never turned one by one: that would repair a model's failures."""
    rows = rows.drop_duplicates("prediction")
    files = pd.DataFrame(rows["prediction_appearance"].tolist(), columns=list(Appearance._fields))
    files = files.assign(mask=rows["prediction"].to_numpy(), role=role)
    if among_maps:  # a grey level is then a probability, whatever the other files hold
        files.loc[rows["form"].to_numpy() == "faint", "look"] = 0
        files[["skin_level", "lesion_level"]] = float("nan")
    invert, refusals = masks_to_invert(files, color, f"{role}_color", ["role"], one_by_one=False)
    report_problems((), refusals, skip=False)
    return set(files["mask"][invert])


def _lines(problems: list[Problem]) -> str:
    return "".join(f"\n  {problem}" for problem in problems)
