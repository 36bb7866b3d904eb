"""Levels, test sets and figures in words that need no knowledge of the keys."""

import re

import pandas as pd

from lesion_agreement.data.splits.test_sets import HOLDOUT, OUT_OF_FOLD
from lesion_agreement.runs.naming import BUILT_IN
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.factors import ABSENT

_OVERRIDE = re.compile(r"([\w.]+)=([^,)]*)")
_TEST_SETS = {HOLDOUT: "the held-out images", OUT_OF_FOLD: "the cross-validated images"}
_KEYS = {"optimizer.lr": "learning rate", "data.extra": "extra data", "data.synthetic": "synthetic images"}
_TRAINED_ON = {
    "training_set=all": "all images",
    "training_set=best": "the agreed images",
    "training_set=random": "a random part of the images",
    "training_set=matched": "a size-matched part of the images",
    "training_set=predicted": "the presumably agreed images",
    "training_set=random_as_predicted": "as many random images",
    "target=random": "single annotators' outlines",
    "target=majority": "the majority's outline",
    "target=soft": "the average outline",
    "target=staple": "the STAPLE consensus",
    "conditioning=none": "outlines as drawn",
    "conditioning=opening": "smoothed outlines",
    "conditioning=convex_hull": "convex outlines",
}


def method_name(analysis: Analysis, level: str, factor: str = "model") -> str:
    """Name a level of a contrast, or a whole configuration. The user's own name comes first."""
    design = analysis.design
    levels = {factor: level}
    if run := next((run for run, name in design.configurations.items() if name == level), None):
        levels = design.levels[run]
    elif design.own.factors.nested_in(factor):  # as in `best (selection.threshold=0.5)`
        levels = {factor: level.partition(" (")[0]} | dict(_OVERRIDE.findall(level))
    levels = {key: own for key, own in levels.items() if own != ABSENT} or levels
    named = {key: own for key, own in levels.items() if own != BUILT_IN} or levels
    words = ", ".join(_level_name(analysis, *each) for each in named.items())
    return _given(analysis, factor, level) or words or level


def renamed(analysis: Analysis, typed: str, key: str = "") -> str:
    """Put the user's names into levels as typed: `dice`, `loss=dice, seed=0` or `dice (loss.smooth=1)`."""

    def name(key: str, level: str) -> str:
        return "" if key in ("seed", analysis.design.replicate) else _given(analysis, key, level)

    level = typed.partition(" (")[0]
    if own := name(key, level):
        return own + renamed(analysis, typed.removeprefix(level))
    return name(key, typed) or _OVERRIDE.sub(lambda found: name(found[1], found[2]) or found[0], typed)


def unit_name(analysis: Analysis, outcome: str) -> str:
    """Name the unit of a score that is no share. That of a table made elsewhere is unknown."""
    return "pixels" if analysis.results.runs and outcome in ("hd95", "assd") else ""


def difference_unit(analysis: Analysis) -> str:
    return "points" if analysis.results.measure.is_share else unit_name(analysis, analysis.results.outcome)


def side_names(analysis: Analysis, contrasts: pd.DataFrame, side: str) -> pd.Series:
    """Name each contrast's `level` or `reference`."""
    names = [method_name(analysis, *each) for each in contrasts[[side, "factor"]].to_numpy()]
    return pd.Series(names, contrasts.index, str)


def test_set_name(analysis: Analysis, test_set: str) -> str:
    return _given(analysis, "test_set", test_set) or _TEST_SETS.get(test_set, test_set)


def _given(analysis: Analysis, key: str, level: str) -> str:
    return analysis.names.get(f"{key}.{level}") or analysis.names.get(level, "")


def _level_name(analysis: Analysis, key: str, level: str) -> str:
    name, level = _given(analysis, key, level), level.removeprefix("__main__.")  # a notebook's own part
    if name or key == "model":
        return name or level
    if trained_on := _TRAINED_ON.get(f"{key}={level}"):
        return f"training on {trained_on}"
    words = _KEYS.get(key, re.sub("[._]", " ", key.replace("source_digest", "version")))
    return {"none": f"no {words}", ABSENT: f"the default {words}"}.get(level, f"{words} {level}")


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def share_text(share: float) -> str:
    return "< 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
