"""What helped, in plain words, and how small a difference the study could have found."""

from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.errors import counted, some_of
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.statistics.split_plot import ALPHA

MAX_CONTRASTS = 6


def verdicts(analysis: Analysis) -> list[str]:
    """Write a headline, then the differences: those beyond chance first, then the largest."""
    primary = analysis.contrasts[analysis.contrasts["primary"]]
    if primary.empty:
        return []
    primary = primary.assign(established=is_established(analysis, primary), size=primary["difference"].abs())
    told = primary.sort_values(["established", "size"], ascending=False).head(MAX_CONTRASTS)
    sentences = [_headline(analysis, primary), *(_contrast(analysis, row) for row in told.itertuples())]
    if more := len(primary) - len(told):
        sentences.append(f"The table of contrasts has {counted(more, 'further difference')}.")
    return sentences + _resolution(analysis, primary.dropna(subset="detectable"))


def is_established(analysis: Analysis, contrasts: pd.DataFrame) -> pd.Series:
    """Flag the contrasts that pass Holm's test, and also the test by seed where seeds form blocks."""
    consistent = (contrasts["p_by_seed"] < ALPHA) | (not analysis.design.model.blocked)
    return (contrasts["p_holm"] < ALPHA) & consistent


def covered(analysis: Analysis) -> str:
    """Name the sources of chance that the contrasts' intervals cover, or nothing if there are none."""
    if analysis.contrasts["low"].isna().all():
        return ""
    images = " and test images" if analysis.contrasts["images_low"].notna().any() else ""
    return f"{analysis.design.replicate}s{images}"


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_equals(p: float) -> str:
    return f"p {p_text(p)}" if p < 0.001 else f"p = {p_text(p)}"


def share_text(share: float) -> str:
    return "< 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _headline(analysis: Analysis, primary: pd.DataFrame) -> str:
    if not (over := covered(analysis)):
        return "These runs cannot tell a difference from chance in training."
    if not (factors := primary.loc[primary["established"], "factor"].unique().tolist()):
        return f"No difference is established, allowing for chance in {over}."
    return f"The choice of {' and of '.join(factors)} makes a difference beyond chance in {over}."


def _contrast(analysis: Analysis, row: Any) -> str:
    measure, noun = analysis.results.measure, analysis.design.replicate
    is_gain = (row.difference > 0) == (measure.better != "lower")
    words = ("worse", "better") if measure.better else ("lower", "higher")
    if row.established:
        verdict = f"{row.level} is {words[is_gain]} than {row.reference}"
    elif np.isnan(row.p_holm):
        verdict = f"{row.level} scored {words[is_gain]} than" if row.difference else f"{row.level} tied with"
        verdict += f" {row.reference} in these runs"
    else:
        verdict = f"{row.level} and {row.reference} cannot be told apart"
    evidence = ""
    if not np.isnan(row.low):
        ends = f"{measure.signed(row.low)} to {measure.signed(row.high)}"
        evidence = f" (95% interval {ends}; adjusted {p_equals(row.p_holm)})"
    sentence = f"{row.factor}: {verdict}, at {measure.signed(row.difference)}{measure.unit}{evidence}."
    if row.p_holm < ALPHA and not row.established:
        sentence += f" That is suggestive, but it does not hold {noun} by {noun}."
    if together := analysis.design.factors.confounded_with(row.factor):
        sentence += f" It may also be due to {some_of(together)}."
    return sentence


def _resolution(analysis: Analysis, contrasts: pd.DataFrame) -> list[str]:
    """Say how small a difference the least precise contrast could detect."""
    if contrasts.empty:
        return []
    measure, worst = analysis.results.measure, contrasts.loc[contrasts["detectable"].idxmax()]
    sentence = f"The smallest difference that this study could detect is {measure.size(worst['detectable'])}"
    sentence += measure.unit + (" for its least precise contrast." if len(contrasts) > 1 else ".")
    if worst["detectable"] > 1 and not np.isnan(worst["seeds_needed"]):
        needs = counted(int(worst["seeds_needed"]), analysis.design.replicate)
        images = "" if np.isnan(worst["images_needed"]) else f" and {worst['images_needed']:,.0f} test images"
        sentence += f" One point would need about {needs}{images}."
    return [sentence]
