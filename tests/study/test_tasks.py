import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import balanced_accuracy_score

from lesion_agreement.analyze import AnalyzeSettings, main
from lesion_agreement.errors import UserError
from lesion_agreement.reports.study_tables import study_tables
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.imported import load_table
from lesion_agreement.study.results import load_study
from lesion_agreement.study.samples import image_terms
from tests.study.studies import grid, primary, said, write_run
from tests.study.task_runs import CLASSES, write_task_run

GAINS = {"diagnosis": 2.5, "attributes": 0.2, "synthesis": 9}


def two_models(study, task, replicates=range(3)):
    for model, seed in ((model, seed) for model in ("a", "b") for seed in replicates):
        write_task_run(study, task, {"model": model, "seed": seed}, GAINS[task] * (model == "b"))
    return study


def balanced_accuracy(rows):
    return balanced_accuracy_score(rows["label"], rows.filter(like="p_").idxmax(axis=1).str[2:])


def pooled_jaccard(rows):
    pixels = rows[["tp", "fp", "fn", "tn"]].sum(axis=1)
    return (rows["tp"] / pixels).sum() / ((pixels - rows["tn"]) / pixels).sum()


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize(
    ("task", "table", "oracle"),
    [("diagnosis", "predictions", balanced_accuracy), ("attributes", "counts", pooled_jaccard)],
)
def test_the_outcome_is_recomputed_on_each_resample_of_lesions(tmp_path, task, table, oracle):
    analysis = analyze(load_study(two_models(tmp_path, task, [0])))
    [terms] = image_terms(analysis.results, analysis.design).values()
    resampled = terms.resampled.scores
    for place, folder in enumerate(analysis.results.runs):
        rows = folder.read_table(table)
        assert analysis.design.scores[place].item() == pytest.approx(oracle(rows))
        lesions = [part for _, part in rows.groupby("group")]
        draws = np.random.default_rng(0).integers(len(lesions), size=(100, len(lesions)))[:8]
        expected = [oracle(pd.concat(lesions[number] for number in drawn)) for drawn in draws]
        assert resampled[:8, place].ravel() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("diagnosis", ["Confusion matrix", "Recall of each class", ">recall of 007<", "not for diagnosing"]),
        ("attributes", ["pooled Jaccard", "Jaccard of each attribute", "streaks"]),
        (
            "synthesis",
            [
                "Lower is better",
                "Synthetic samples",
                "image/jpeg",
                "Before training",
                "It fell in 2 of 2 runs",
            ],
        ),
    ],
)
def test_the_report_fits_the_task(tmp_path, task, words):
    for seed in range(2):
        write_task_run(tmp_path, task, {"seed": seed})
    main(AnalyzeSettings(study=tmp_path))
    page = (tmp_path / "report.html").read_text()
    assert [word for word in words if word not in page] == []
    assert [word for word in ("conditioning", "annotator", ">nan<") if word in page] == []


def test_each_classifier_has_its_tables_and_the_best_comes_first(tmp_path, no_figures):
    main(AnalyzeSettings(study=two_models(tmp_path, "diagnosis", [0])))
    best, worst = (pd.read_csv(tmp_path / "tables" / f"classifier{rank}_classes.csv") for rank in (1, 2))
    means = pd.read_csv(tmp_path / "results.csv").set_index("model")["balanced_accuracy"]
    assert [best["recall"].mean(), worst["recall"].mean()] == pytest.approx([means["b"], means["a"]])


@pytest.mark.parametrize("task", GAINS)
def test_results_read_back(tmp_path, task):
    first = analyze(load_study(two_models(tmp_path, task)))
    first.results.table.to_csv(tmp_path / "results.csv", index=False)
    again = analyze(load_table(tmp_path / "results.csv"))
    assert again.results.task == task and not again.results.notes
    assert again.results.table.to_csv(index=False) == (tmp_path / "results.csv").read_text()
    pd.testing.assert_frame_equal(again.anova, first.anova)
    assert primary(again)["p"].item() == primary(first)["p_seeds"].item() < 0.05


def test_a_distance_keeps_its_units_and_is_better_when_lower(tmp_path):
    analysis = analyze(load_study(two_models(tmp_path, "synthesis")))
    assert primary(analysis)["difference"].item() == pytest.approx(-9, abs=0.7)
    assert "b is better than a by 9.21 in feature distance" in said(analysis) and "points" not in said(
        analysis
    )
    assert "does not say that they are medically right" in said(analysis)


def test_distances_in_other_features_are_not_contrasted(tmp_path):
    for encoder in ("resnet18", "vgg16"):
        write_task_run(tmp_path, "synthesis", {"model.encoder": encoder})
    analysis = analyze(load_study(tmp_path))
    assert analysis.contrasts.empty and "model.encoder differs between runs" in said(analysis)


def test_a_table_made_elsewhere_names_its_task_by_its_score(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Model;Distance\na;12,5\nb;\N{MINUS SIGN}0,01\nTotal;12,49\n", encoding="utf-8"
    )
    results = load_table(tmp_path / "t.csv")
    assert (results.task, results.table["distance"].tolist()) == ("synthesis", [12.5, -0.01])


@pytest.mark.parametrize(("key", "noun"), [("data.fold", "fold"), ("data.split_seed", "split")])
def test_splits_are_replicates_of_a_comparison_of_data(tmp_path, key, noun):
    for split in range(4):
        write_task_run(tmp_path, "diagnosis", {}, 0, {key: split})
        write_task_run(tmp_path, "diagnosis", {}, 2, {key: split, "data.extra": "archive"})
    analysis = analyze(load_study(tmp_path))
    scores = analysis.results.table.pivot(index=key, columns="data.extra", values="balanced_accuracy")
    contrast = primary(analysis).loc["archive", "none"]
    assert contrast["p_seeds"] == pytest.approx(ttest_rel(scores["archive"], scores["none"]).pvalue)
    assert contrast["images_low"] < contrast["difference"] < contrast["images_high"]
    assert analysis.anova["term"].tolist() == ["data.extra", "replicate", "Residual"]
    assert f"{noun}s of each method" in said(analysis) and "data.digest" not in said(analysis)
    assert analyze(analysis.results, "seeds").design.factors.names == ["data.extra", key]


def test_segmentation_takes_folds_as_replicates_on_request(tmp_path):
    for run in grid(model=["linknet", "deeplab"], **{"data.fold": range(3)}):
        write_run(tmp_path, run | {"data.digest": str(run["data.fold"])})
    results = load_study(tmp_path)
    assert all(words in said(analyze(results)) for words in ("replicates=splits", "is a fixed factor"))
    assert analyze(results, "splits").anova["df_error"].iloc[0] == 2


@pytest.mark.parametrize("missing", [0, 1])
def test_more_seeds_for_each_fold_are_not_more_folds(tmp_path, missing):
    for run in list(grid(model="ab", fold=range(3), seed=range(3)))[missing:]:
        settings = {"model": run["model"], "seed": run["seed"]}
        write_task_run(tmp_path, "attributes", settings, data={"data.fold": run["fold"]})
    analysis = analyze(load_study(tmp_path), "splits")
    means = analysis.results.table.pivot_table("pooled_jaccard", "data.fold", "model")
    oracle, contrast = ttest_rel(means["b"], means["a"]), primary(analysis).loc["b", "a"]
    assert contrast[["df", "p", "p_by_seed"]].tolist() == pytest.approx([2, oracle.pvalue, oracle.pvalue])
    ends = [100 * end for end in oracle.confidence_interval()]
    assert contrast[["seeds_low", "seeds_high"]].tolist() == pytest.approx(ends)
    term = analysis.anova.set_index("term").loc["model"]
    assert term["df_error"] == 2 and (missing or term["p"] == pytest.approx(oracle.pvalue))
    assert "only 2 degrees of freedom" in said(analysis)


def test_data_that_changed_unexplained_is_not_hidden_by_the_folds(tmp_path):
    for model, fold in ((model, fold) for model in "ab" for fold in range(2)):
        settings = {"model": model, "data.digest": f"{model}{fold}"}
        write_task_run(tmp_path, "diagnosis", settings, data={"data.fold": fold})
    assert "training data changed" in said(analyze(load_study(tmp_path)))


@pytest.mark.parametrize("folder", ["twins", "twins{}"])
def test_twins_are_contrasted_with_none_even_from_a_folder_per_split(tmp_path, folder):
    for split in range(3):
        write_task_run(tmp_path, "diagnosis", {}, data={"data.split_seed": split})
        data = {"data.split_seed": split, "data.synthetic": folder.format(split)}
        write_task_run(tmp_path, "diagnosis", {"data.synthetic_ratio": 1.0}, data=data)
    analysis = analyze(load_study(tmp_path))
    assert analysis.anova["df_error"].iloc[0] == 2
    assert primary(analysis).reset_index()[["factor", "reference"]].values.tolist() == [
        ["data.synthetic", "none"]
    ]
    assert "together" not in said(analysis) and "due to" not in said(analysis)


def test_another_root_has_another_holdout_and_the_way_out_is_named(tmp_path):
    for run in grid(root=["ham", "ham-archive"], seed=range(2)):
        write_task_run(tmp_path, "diagnosis", {"seed": run["seed"]}, data={"data.root": run["root"]})
    analysis = analyze(load_study(tmp_path))
    assert analysis.contrasts.empty
    assert "keep data.root" in said(analysis) and "data.extra=DIR" in said(analysis)


def test_unrecorded_defaults_are_the_reference_levels(tmp_path):
    predicted = {"training_set": "predicted", "selection.keep_fraction": 0.9}
    for levels in [{}, {"target": "majority"}, {"target": "staple"}, {"weighting": "kappa"}, predicted]:
        for seed in range(2):
            write_run(tmp_path, levels | {"seed": seed})
    analysis = analyze(load_study(tmp_path))
    assert set(primary(analysis).index) == {
        *[("majority", "random"), ("staple", "random"), ("staple", "majority")],
        *[("kappa", "none"), ("predicted", "all")],
    }
    assert "Two masks barely identify it" in said(analysis) and "together" not in said(analysis)


def test_tasks_that_share_a_folder_are_analysed_apart(tmp_path, no_figures):
    write_run(tmp_path, {})
    write_task_run(tmp_path, "attributes", {})
    with pytest.raises(UserError, match="task=attributes or task=segmentation"):
        load_study(tmp_path)
    with pytest.raises(UserError, match="not a score of attributes"):
        load_study(tmp_path, "dice", "attributes")
    assert load_study(tmp_path, "dice").task == "segmentation"
    main(AnalyzeSettings(study=tmp_path, task="attributes"))
    assert len(pd.read_csv(tmp_path / "attributes" / "results.csv")) == 1


def test_predictions_that_lack_an_image_are_refused(tmp_path):
    folder = write_task_run(tmp_path, "diagnosis", {})
    recalls = study_tables(analyze(load_study(tmp_path)), {})["parts"].columns[2:]
    assert list(recalls) == [f"recall of {name}" for name in CLASSES]
    folder.write_table("predictions", folder.read_table("predictions")[:-1])
    with pytest.raises(UserError, match=r"predictions\.csv .* incomplete"):
        load_study(tmp_path)
