"""Who won and by how much, where that turns round, and how small a difference the study could have found."""

import numpy as np
import pandas as pd

from lesion_agreement.errors import counted, some_of
from lesion_agreement.scoring.subgroups import SIZE, UNKNOWN
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.statistics.anova import MIN_DF
from lesion_agreement.study.wording import difference_unit, side_names, test_set_name
from lesion_agreement.tasks import POINTS


def answers(analysis: Analysis) -> list[str]:
    """Write a sentence for each test set that has a contrast."""
    by_test_set = _with_winners(analysis, analysis.stated).groupby("test_set", sort=False)
    return [f"On {test_set_name(analysis, name)}, {_winners(analysis, rows)}" for name, rows in by_test_set]


def reservations(analysis: Analysis) -> list[str]:
    """Say what the answers leave open."""
    return [*_reversals(analysis), *_resolution(analysis)]


def covered(analysis: Analysis) -> str:
    """Name the sources of chance that the contrasts' intervals cover, or nothing if there are none."""
    if analysis.contrasts["low"].isna().all():
        return ""
    images = " and test images" if analysis.contrasts["images_low"].notna().any() else ""
    return f"{analysis.design.replicate}s{images}"


def _with_winners(analysis: Analysis, contrasts: pd.DataFrame) -> pd.DataFrame:
    """Add who is `ahead` and `behind`, in plain words, and by what `margin`."""
    level, reference = (side_names(analysis, contrasts, side) for side in ("level", "reference"))
    is_gain = (contrasts["difference"] > 0) == (analysis.results.measure.better != "lower")
    ahead, behind = np.where(is_gain, [level, reference], [reference, level])
    return contrasts.assign(is_gain=is_gain, ahead=ahead, behind=behind, margin=contrasts["difference"].abs())


def _winners(analysis: Analysis, rows: pd.DataFrame) -> str:
    """Name each unbeaten method with its narrowest win. Where none leads alone, say that first."""
    clear = rows[rows["established"]].sort_values("margin")
    unbeaten = clear[~clear["ahead"].isin(clear["behind"])]
    tied = rows[~rows[["ahead", "behind"]].isin({*clear["behind"]}).any(axis=1)]
    wins, alone, shared = clear if unbeaten.empty else unbeaten, list[str](), list[str]()
    for _, alike in wins.drop_duplicates("ahead").groupby("behind", sort=False):
        if len(alike) > 1:  # as all trained methods beat one weak baseline
            shared.append(_lead(analysis, alike, f"{len(alike)} methods are each"))
            continue
        others = sum(wins["ahead"] == (name := alike["ahead"].item())) - 1
        clause = _lead(analysis, alike, f"{name} is")
        clause += f", and than {counted(others, 'other')} by more" * (others > 0)
        (shared if name in {*tied["ahead"], *tied["behind"]} else alone).insert(0, clause)
    won = some_of([*alone, *shared], 3, "; ")
    if alone or tied.empty:
        rest = f" In {len(rows) - len(clear)} of {len(rows)} comparisons, the methods cannot be told apart."
        return f"{won}.{rest * (len(clear) < len(rows))}"
    widest = tied.nlargest(1, "margin")
    gap = _lead(analysis, widest, f"{widest['ahead'].item()} scored")
    if not widest["margin"].item():
        answer = "the leading methods tied."
    elif widest["p_holm"].isna().item():
        answer = f"{gap}, but these runs cannot tell a difference from chance."
    else:
        gap = f"at the widest, {gap}" if len(tied) > 1 else gap
        answer = f"there is no clear winner. The leading methods cannot be told apart: {gap}."
    return answer + f" However, {won}." * bool(won)


def _lead(analysis: Analysis, rows: pd.DataFrame, subject: str) -> str:
    """Word the lead over one method. The rows are sorted by their margin."""
    measure, first = analysis.results.measure, rows.iloc[0]
    sizes = " to ".join(dict.fromkeys(map(measure.size, rows["margin"].iloc[[0, -1]])))
    unit = difference_unit(analysis)
    margin = f"{sizes} {f'{unit} of' if unit else 'in'} {measure.label}"
    together = analysis.design.own.factors.confounded_with(first.factor)
    doubt = f" (which may also be due to {some_of(together)})" if together else ""
    return f"{subject} {'better' if measure.better else 'higher'} than {first.behind} by {margin}{doubt}"


def _reversals(analysis: Analysis) -> list[str]:
    """Name the contrasts that are established with one sign in a subgroup, and with the other in another."""
    rows, sentences = analysis.subgroup_contrasts, []
    if rows.empty:
        return []
    clear = _with_winners(analysis, rows[rows["established"] & (rows["subgroup"] != UNKNOWN)])
    for (test_set, by, *_), own in clear.groupby(["test_set", "by", "factor", "level", "reference"]):
        if own["is_gain"].nunique() == 2:
            largest = own.sort_values("margin", ascending=False).drop_duplicates("is_gain")
            leads = ", but ".join(
                f"{row.ahead} leads by {_size(analysis, row.margin)} "
                + (f"on {row.subgroup} lesions" if by == SIZE else f"where {by} is {row.subgroup}")
                for row in largest.itertuples()
            )
            sentences.append(f"On {test_set_name(analysis, test_set)} the winner depends on {by}: {leads}.")
    return sentences


def _resolution(analysis: Analysis) -> list[str]:
    """Say how small a difference the least precise contrast could detect, and what it needs for one point."""
    rows, noun = analysis.contrasts.dropna(subset="detectable"), analysis.design.replicate
    if rows.empty:
        return []
    row = _with_winners(analysis, rows.nlargest(1, "detectable")).iloc[0]
    which = f"{row.ahead} against {row.behind}, on {test_set_name(analysis, row.test_set)}"
    who = f"The least precise comparison ({which})" if len(rows) > 1 else "This study"
    sentence = f"{who} would find a true difference of {_size(analysis, row.detectable)} four times in five."
    if row.detectable > POINTS and analysis.results.measure.is_share:
        sentence = f"{who} is too imprecise to find even the largest possible difference four times in five."
    if row.detectable > 1 and analysis.results.measure.is_share:
        trainings = f"{row.seeds_needed:,.0f} {noun.replace('seed', 'training')}s of each method"
        images = "" if np.isnan(row.images_needed) else f" and {row.images_needed:,.0f} test images"
        sentence += f" To find one of 1 point, it would need about {trainings}{images}."
        if (most := rows["images_needed"].max()) > row.images_needed:
            sentence += f" Another comparison would need {most:,.0f} images."
    if row.df_seeds < MIN_DF:
        sentence += (
            f" With only {counted(int(row.df_seeds), 'degree')} of freedom between {noun}s, such a figure "
            f"can be several times too large or too small, so add {noun}s before planning by it."
        )
    return [sentence]


def _size(analysis: Analysis, difference: float) -> str:
    return f"{analysis.results.measure.size(difference)} {difference_unit(analysis)}".strip()
