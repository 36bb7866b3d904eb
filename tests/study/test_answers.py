"""What a study's report is asked, and what it answers first."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

from lesion_agreement.reports.study import write_report
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.findings import findings
from lesion_agreement.study.image_facts import CASE, read_test_images
from lesion_agreement.study.results import load_study
from tests.study.studies import PAPER, analyzed, averaged, grid, primary, said, score_table, write_run


def test_each_test_set_has_its_own_answer_in_plain_words(tmp_path):
    def effect(rows):
        return (rows["target"] == "soft") * rows["test_set"].map({"a": 0.06, "b": -0.06, "c": 0})

    table = score_table(grid(target=["random", "soft"], seed=range(5)), effect, spread=0.001)
    on_a, on_b, on_c, *_ = findings(analyzed(table, tmp_path, factors=["target"]))
    average, single = "training on the average outline", "training on single annotators' outlines"
    assert on_a.startswith(f"On a, {average} is better than {single} by ")
    assert on_b.startswith(f"On b, {single} is better than {average} by ")
    assert on_c.startswith("On c, there is no clear winner")


def test_the_winner_is_stated_with_its_narrowest_win_under_the_users_name(tmp_path):
    gains = {"a": 0, "b": 0.05, "c": 0.08}
    table = score_table(grid(model=gains, seed=range(4)), lambda rows: rows["model"].map(gains), 0.00001)
    analysis = analyze(analyzed(table, tmp_path).results, names={"c": "Ours"})
    assert (
        findings(analysis)[0]
        == "On a, Ours is better than b by 3.00 points of Jaccard, and than 1 other by more."
    )


@pytest.mark.parametrize(
    ("gain", "answer"),
    [
        (
            0,
            r"there is no clear winner.* apart.* However, 3 methods are each better than weak by",
        ),
        (
            0.05,
            r"c is better than [ab] by [45]\.\d\d points of Jaccard, and than 2 others by more\. In 1 of 6",
        ),
    ],
)
def test_beating_a_weak_baseline_makes_no_winner(tmp_path, gain, answer):
    gains = {"a": 0, "b": 0, "c": gain, "weak": -0.2}
    table = score_table(grid(model=gains, seed=range(4)), lambda rows: rows["model"].map(gains), 0.002)
    assert re.match(f"On a, {answer}", findings(analyzed(table, tmp_path))[0])


@pytest.mark.parametrize(("experiment", "n_rows"), [("mine", 3), ("less_is_more", 9)])
def test_only_the_papers_experiments_ask_about_every_conditioning(tmp_path, experiment, n_rows):
    table = score_table(grid(model="ab", seed=range(4)), lambda rows: 0.03 * (rows["model"] == "b"))
    asked = primary(analyzed(table.assign(experiment=experiment), tmp_path))
    assert len(asked) == n_rows and set(asked["test_set"]) == set("abc")
    assert asked["p_holm"].min() == pytest.approx(n_rows * asked["p"].min())


def test_the_summary_asks_for_the_seeds_of_the_hardest_contrast(tmp_path):
    analysis = analyzed(
        score_table(grid(**PAPER, seed=range(3)), spread=0.02).query("test_set == 'a'"), tmp_path
    )
    needed = primary(analysis)["seeds_needed"]
    assert needed.max() > needed.min() and f"about {needed.max():.0f} trainings" in said(analysis)


@pytest.mark.parametrize(("on_large", "flips"), [(-0.08, True), (0, False)])
def test_a_sentence_says_where_the_sign_flips(tmp_path, on_large, flips):
    sizes, gains = np.repeat([1000, 2000, 3000], 12), np.repeat([0.15, 0, on_large], 12)
    for run in grid(model="ab", seed=range(3)):
        folder = write_run(tmp_path, run, gain=gains * (run["model"] == "b"), n_images=36)
        counts = folder.read_table("counts")  # the same Jaccards, on lesions of three sizes
        counts = counts.assign(fn=counts["fp"], fp=0, tn=1000 * 9000 // np.tile(sizes, 2) - 1000)
        folder.write_table("counts", counts)
    analysis = analyze(load_study(tmp_path))
    rows = analysis.subgroup_contrasts.set_index("subgroup")
    truth = pd.Series({"small": 15, "medium": 0, "large": 100 * on_large})
    assert rows["difference"].to_dict() == pytest.approx(truth.to_dict(), abs=1)
    assert ((rows["high"] - rows["low"]).between(0.3, 4)).all()
    small, large = rows["difference"][["small", "large"]].abs()
    flip = f"b leads by {small:.2f} points on small lesions, but a leads by {large:.2f} points on large"
    assert (flip in findings(analysis)[1]) == ("depends on size" in said(analysis)) == flips


def test_one_imported_run_on_one_test_set_is_contrasted_with_every_method(tmp_path):
    for run in grid(target=["random", "soft"], seed=range(3)):
        write_run(tmp_path, run, {"out_of_fold": "v1", "clinic": "v2"}, 0.1 * (run["target"] == "soft"))
    before = analyze(load_study(tmp_path))
    write_run(tmp_path, {"model": "theirs"}, {"clinic": "v2"}, 0.05, imported=True)
    analysis = analyze(load_study(tmp_path))
    ours, theirs = (primary(analysis).query("factor == @name") for name in ("target", "model"))
    pd.testing.assert_frame_equal(ours[["test_set", "low", "p"]], primary(before)[["test_set", "low", "p"]])
    pd.testing.assert_frame_equal(analysis.anova, before.anova)
    scores = analysis.results.table.query("test_set == 'clinic' and test_conditioning == 'none'")
    methods = scores["target"].where(scores["model"] != "theirs", "theirs")
    fit = ols("jaccard ~ C(method, Treatment('soft'))", scores.assign(method=methods)).fit()
    expected = [100 * fit.params.iloc[-1], fit.pvalues.iloc[-1]]
    assert theirs.loc[("theirs", "target=soft"), ["difference", "p_seeds"]].tolist() == pytest.approx(
        expected
    )
    assert theirs["established"].tolist() == [True, True]
    assert not any(words in said(analysis) for words in ("Left out", "unbalanced", "no run for", "together"))


@pytest.mark.slow
def test_a_renamed_copy_of_a_test_set_narrows_no_interval(train, other_lesions, tmp_path, no_figures):
    again = shutil.copytree(other_lesions, tmp_path / "again")
    for path in list(again.glob("*/*")):
        path.rename(path.with_name(f"x{path.name}"))
    tests = f"+test_sets.first={other_lesions}", f"+test_sets.again={again}"
    train("cross_validation=2", "optimizer.lr=1e-3,1e-1", "jobs=1", *tests)
    study = tmp_path / "study"
    cases = read_test_images(study).query(f"by == {CASE!r}").groupby("value")["test_set"].agg(sorted)
    assert cases.tolist() == [["again", "first"]] * 6
    analysis = analyze(load_study(study))
    write_report(analysis, tmp_path / "report")
    assert "the cross-validated images (24 images)" in (tmp_path / "report/report.html").read_text()

    for run in analysis.results.runs:  # so that the mean is that of the two copies
        record = run.read_record()
        record.settings.pop("cross_validation")
        del record.test_sets["out_of_fold"]
        run.write_record(record)
    analysis = analyze(load_study(study))
    both, one = averaged(analysis).iloc[0], primary(analysis).iloc[0]
    assert both["images_high"] - both["images_low"] == pytest.approx(
        one["images_high"] - one["images_low"], rel=0.1
    )
