import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lesion_agreement.agreement.annotators import level_effects


def simulate(rng, meetings, biases=None, repeats=1, noise=1.0):
    """`meetings` has each lesion's annotators. A lesion's `repeats` images share most of their errors."""
    rows = []
    for lesion, levels in enumerate(meetings):
        errors = noise * rng.normal(size=len(levels)) * rng.uniform(0.3, 2)
        for image in range(lesion * repeats, (lesion + 1) * repeats):
            size = 10 * ("C" in levels) + rng.normal()  # C is given the large lesions
            for level, error in zip(levels, errors, strict=True):
                value = size + (biases or {}).get(level, 0) + error + 0.1 * noise * rng.normal()
                rows.append((image, lesion, level, value))
    return pd.DataFrame(rows, columns=["image", "lesion", "level", "value"])


def effects_of(masks):
    return level_effects(masks).set_index("level")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_two_annotators_get_the_paired_t_interval(rng):
    masks = simulate(rng, ["AB"] * 12, {"A": 1})
    wide = masks.pivot(index="image", columns="level", values="value")
    interval = stats.ttest_rel(wide["A"], wide["B"]).confidence_interval()
    found = effects_of(masks)
    assert list(found.loc["A"]) == pytest.approx([12, (wide["A"] - wide["B"]).mean(), *interval])
    assert found.loc["B", "effect"] == pytest.approx(-found.loc["A", "effect"])


def test_neither_images_nor_partners_confound_an_effect(rng):
    # C has no bias, but meets only B, who outlines large.
    masks = simulate(rng, ["AB"] * 10 + ["BC"] * 10, {"B": 3}, noise=0)
    assert effects_of(masks)["effect"].to_dict() == pytest.approx({"A": -2, "B": 3, "C": -2})


def test_the_closed_form_equals_refitting_without_each_lesion(rng):
    masks = simulate(rng, ["AB", "BC", "AC"] * 4, repeats=2)

    def refit(rows):
        design = pd.get_dummies(rows[["level", "image"]].astype(str), dtype=float)
        return np.linalg.lstsq(design, rows["value"], rcond=None)[0][:3] @ [1, -0.5, -0.5]

    shifts = np.array([refit(masks[masks["lesion"] != lesion]) - refit(masks) for lesion in range(12)])
    found = effects_of(masks).loc["A"]
    # Only the 8 lesions that A outlined bear on A against the mean of B and C.
    margin = stats.t.ppf(0.975, 7) * np.sqrt(7 / 8 * np.square(shifts).sum())
    assert (found["effect"], found["high"] - found["effect"]) == pytest.approx((refit(masks), margin))


def test_intervals_cover_zero_without_a_bias_though_lesions_have_several_images(rng):
    meetings = ["AB"] * 20 + ["BC"] * 6 + ["ABD"] * 8 + ["CD"] * 3
    found = pd.concat([level_effects(simulate(rng, meetings, repeats=3)) for _ in range(120)])
    covered = (found["low"] < 0) & (found["high"] > 0)
    assert len(found) == 480
    assert 0.93 <= covered.mean() <= 0.99


def test_teams_that_never_meet_are_not_compared(rng):
    masks = simulate(rng, ["AB"] * 6 + ["CD"] * 6, {"A": 1, "C": 50, "D": 52}, noise=0)
    assert effects_of(masks)["effect"].to_dict() == pytest.approx({"A": 1, "B": -1, "C": -2, "D": 2})


def test_one_link_between_teams_gives_no_interval(rng):
    found = effects_of(simulate(rng, ["AB"] * 30 + ["CD"] * 30 + ["BC"]))
    assert found["effect"].notna().all()
    assert found["low"].isna().all()


def test_rare_annotators_count_together_among_the_others(rng):
    found = effects_of(simulate(rng, [("A", f"worker{n}") for n in range(40)], {"A": 3}))
    assert list(found.index) == ["A"]
    assert 2 < found.loc["A", "low"] < 3 < found.loc["A", "high"] < 4


@pytest.mark.parametrize("meetings", [["AB"] * 4, ["A"] * 9 + ["B"] * 9, ["AA"] * 9, [("A", "")] * 9])
def test_too_little_to_compare_gives_no_rows(rng, meetings):
    assert level_effects(simulate(rng, meetings)).empty
