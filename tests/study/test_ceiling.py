import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import jaccard_score

from lesion_agreement.analyze import AnalyzeSettings, main
from lesion_agreement.scoring.ceiling import PAIR_COLUMNS, human_ceiling, left_out_scores, pair_counts
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study
from tests.study.studies import said, write_run

NAMES = [("007", "NA"), ("007", "NA", "<b>"), ("", ""), ("007", "007", "NA"), ("NA", "NA"), ("007",)] * 4


def disc(radius):
    return np.hypot(*np.mgrid[-12:12, -12:12]) < radius


def outlines(bias):
    """Simulated annotators, the same at every call, and a prediction."""
    rng = np.random.default_rng(0)
    return [([disc(rng.uniform(5, 11)) for _ in names], names, disc(8 + bias)) for names in NAMES]


def pairs_of(images):
    rows = [(f"{n:03}v1", "", *pair) for n, image in enumerate(images) for pair in pair_counts(*image)]
    return pd.DataFrame(rows, columns=["image_id", "group", *PAIR_COLUMNS])


def direct(images, annotator=None):
    """[image, (human, model)], straight from the masks."""
    scores = []
    for masks, names, prediction in images:
        turns = []
        for left_out, name in enumerate(names):
            rest = [mask for n, mask in enumerate(masks) if n != left_out and not (name and names[n] == name)]
            if rest and annotator in (None, name):
                both = masks[left_out], prediction
                turns.append(
                    [np.mean([(one & mask).sum() / (one | mask).sum() for mask in rest]) for one in both]
                )
        scores += [np.mean(turns, axis=0)] if turns else []
    return np.array(scores)


def write_annotated(study, settings, bias, pairs=True):
    folder = write_run(study, settings, n_images=len(NAMES))
    folder.write_table("counts", pd.concat([folder.read_table("counts")] * 2))
    if pairs:
        folder.write_table("pairs", pairs_of(outlines(bias)).assign(test_set="isic"))
    return folder


def test_both_sides_face_the_same_remaining_mask():
    small, large, prediction = disc(5), disc(10), disc(6)
    scores = left_out_scores(pairs_of([([small, large], ("a", "b"), prediction)]))
    between = jaccard_score(small.ravel(), large.ravel())
    against = [jaccard_score(mask.ravel(), prediction.ravel()) for mask in (large, small)]
    assert scores["human"].tolist() == pytest.approx([between] * 2)
    assert scores["model"].tolist() == pytest.approx(against)


def test_the_interval_is_a_paired_bootstrap_and_needs_enough_cases():
    scores = left_out_scores(pairs_of(images := outlines(0)))
    differences = np.diff(direct(images)).ravel()
    expected = stats.bootstrap([differences], np.mean, method="percentile", rng=0).confidence_interval
    assert human_ceiling(scores).loc[0, ["low", "high"]].tolist() == pytest.approx(expected, abs=0.006)
    assert human_ceiling(scores.assign(group="one patient"))["low"].isna().all()
    assert human_ceiling(scores[:0]).empty


def test_the_ceiling_of_a_study_equals_that_from_the_masks(tmp_path, no_figures):
    biases = {"linknet": [0, 0.5], "deeplab": [-4, -3]}
    for model, seed in ((model, seed) for model in biases for seed in range(2)):
        write_annotated(tmp_path, {"model": model, "seed": seed}, biases[model][seed])
    main(AnalyzeSettings(study=tmp_path))
    table = pd.read_csv(tmp_path / "ceiling.csv", keep_default_na=False, dtype={"annotator": str})
    assert table["annotator"].tolist() == ["(all)", "007", "<b>", "NA"] * 2
    for row in table.itertuples():
        annotator = None if row.annotator == "(all)" else row.annotator
        runs = [
            direct(outlines(bias), annotator) for bias in biases[row.configuration.removeprefix("model=")]
        ]
        human, model = np.mean(runs, axis=(0, 1))
        expected = len(runs[0]), human, model, 100 * (model - human)
        assert (row.n_images, row.human, row.model, row.difference) == pytest.approx(expected)
    page = (tmp_path / "report.html").read_text()
    assert "The human ceiling" in page and "can beat every single annotator" in page and ">&lt;b&gt;<" in page


def test_best_of_annotators_is_never_the_ceilings_score(tmp_path):
    write_annotated(tmp_path, {}, 0)
    tables = [
        analyze(load_study(tmp_path, score)).ceiling.table for score in ("jaccard", "best_jaccard", "dice")
    ]
    assert tables[0].equals(tables[1]) and (tables[2]["human"] > tables[0]["human"]).all()


def test_a_run_without_pairs_opens_and_is_named(tmp_path):
    write_annotated(tmp_path, {}, 0)
    earlier = write_annotated(tmp_path, {"seed": 1}, 0, pairs=False)
    analysis = analyze(load_study(tmp_path))
    assert set(analysis.ceiling.table["n_runs"]) == {1} and len(analysis.design.runs) == 2
    assert f"no pairs.csv for a test set ({earlier.name})" in said(analysis)
