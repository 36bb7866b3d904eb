import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from lesion_agreement.errors import UserError
from lesion_agreement.reports.study import write_report
from lesion_agreement.runs.checkpoints import find_checkpoints
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study
from lesion_agreement.study.run_scores import from_means
from tests.annotated_lesions import write_annotated
from tests.budgets import tiny_budget
from tests.diagnosed_lesions import write_diagnosed
from tests.diagnosis.test_twins import write_folder
from tests.training.plans import planned


@pytest.fixture
def plans(shared_cache, tmp_path):
    def folds(root, *keys, task="segmentation"):
        keys = (f"task={task}", *tiny_budget(task), f"data.root={root}", f"cache_dir={shared_cache}", *keys)
        return planned(tmp_path, "cross_validation=3", *keys)

    return folds


@pytest.fixture(scope="module")
def diagnosed(tmp_path_factory):
    return write_diagnosed(tmp_path_factory.mktemp("diagnosed") / "data", 36)


def left_out(plan):
    return plan.data.test_sets["out_of_fold"].dataset


def ids(dataset):
    return set(dataset.images["image_id"])


def test_each_case_is_tested_once_and_the_classes_are_spread(plans, diagnosed):
    folds = plans(diagnosed, task="diagnosis")
    assert pd.concat(left_out(plan).images for plan in folds)["image_id"].is_unique
    for plan in folds:
        parts = plan.part("train"), plan.part("validation"), left_out(plan)
        groups = [set(part.images["group"]) for part in parts]
        assert sum(map(len, groups)) == len(set().union(*groups)) == 18
        assert sorted(left_out(plan).images["label"].value_counts()) == [4, 8]
        assert list(plan.data.test_sets) == ["out_of_fold"]


def test_only_the_split_seed_changes_the_folds(plans, lesions, other_lesions):
    def folds(*keys):
        return [left_out(plan).digest for plan in plans(lesions, *keys)]

    others = "seed=1", "training_set=best", "data.fold=1", f"+test_sets.other={other_lesions}"
    assert folds() == folds(*others) != folds("data.split_seed=1")


def test_a_selection_leaves_the_folds_one_configuration(plans, lesions, tmp_path):
    (tmp_path / "ids.txt").write_text("".join(f"img{n:03}\n" for n in range(24) if n % 6))
    folds = plans(lesions, "training_set=best", f"selection.ids={tmp_path / 'ids.txt'}")
    assert len({str(plan.new_record.settings | {"left_out_fold": 0}) for plan in folds}) == 1
    assert len({plan.folder for plan in folds}) == 3


def test_extra_data_of_a_tested_lesion_is_left_out_of_that_run(plans, diagnosed, tmp_path):
    extra = write_diagnosed(tmp_path / "extra", 36, seed=5, prefix="more")
    table = pd.read_csv(extra)
    table["group"] = pd.read_csv(diagnosed)["group"]
    table.to_csv(extra, index=False)
    for plan in plans(diagnosed, f"data.extra={extra}", task="diagnosis"):
        training = plan.part("train").images
        assert training["image_id"].str.startswith("more").sum() == len(training) / 2
        assert not set(training["group"]) & set(left_out(plan).images["group"])


def test_twins_need_a_generator_of_other_data(plans, diagnosed, tmp_path):
    first = plans(diagnosed, task="diagnosis")[0]
    everything = first.data.pool.joined(left_out(first))
    write_folder(tmp_path / "own", first.part("train"), everything)
    with pytest.raises(UserError, match=r"(?s)test set out_of_fold.*must learn from other data"):
        plans(diagnosed, f"data.synthetic={tmp_path / 'own'}", task="diagnosis")

    other = write_diagnosed(tmp_path / "other", 24, seed=5, prefix="more")
    write_folder(tmp_path / "foreign", plans(other, task="diagnosis")[0].data.pool, everything)
    for plan in plans(diagnosed, f"data.synthetic={tmp_path / 'foreign'}", task="diagnosis"):
        sources = set(plan.data.pool.images["source_id"]) - {""}
        assert len(sources) == len(ids(plan.part("train"))) / 2
        assert not sources & (ids(left_out(plan)) | ids(plan.part("validation")))


@pytest.mark.parametrize(
    ("key", "named"),
    [("cross_validation=25", "too few"), ("left_out_fold=3", "none of the 3"), ("folds=2", "of suspects")],
)
def test_impossible_folds_are_refused(plans, lesions, key, named):
    with pytest.raises(UserError, match=named):
        plans(lesions, key)


def stored(runs, table):
    return pd.concat(run.read_table(table).assign(run=run.name) for run in runs)


def test_segmentation_from_training_to_the_report(train, other_lesions, tmp_path):
    study = tmp_path / "study"
    runs = train("cross_validation=2", "seed=0,1", "jobs=1", f"+test_sets.other={other_lesions}")
    assert len(find_checkpoints([study])) == len(runs) == 4

    analysis = analyze(load_study(study))
    assert analysis.design.factors.names == []
    assert list(analysis.design.runs["seed"]) == ["0", "1"]
    scores = analysis.results.table.query("seed == '0' and test_conditioning == 'none'").set_index("test_set")
    counts = stored(runs[:2], "counts").query("test_conditioning == 'none'")
    jaccards = counts.eval("tp / (tp + fp + fn)").groupby(counts["test_set"].to_numpy()).mean()
    assert scores["jaccard"].to_dict() == pytest.approx(jaccards.to_dict())
    assert scores["n_images"].to_dict() == {"out_of_fold": 24, "other": 6}
    assert analysis.ceiling.table["n_images"].max() == 24
    page = write_report(analysis, tmp_path / "report").read_text()
    assert "is pooled over all images" in page
    assert "seed=1, fold 1" in page

    shutil.rmtree(runs[3].path)
    results = load_study(study)
    assert set(results.table["seed"]) == {"0"}
    assert any("seed1" in note and "lacks fold 1 of its 2" in note for note in results.notes)
    shutil.rmtree(runs[0].path)
    with pytest.raises(UserError, match="lacks fold 0"):
        load_study(study)


@pytest.fixture
def two_folds(train, shared_cache, tmp_path):
    def run(task):
        write_annotated(tmp_path / "data", 18)
        write_annotated(tmp_path / "other", 6, seed=3, prefix="other")
        keys = "cross_validation=2", "jobs=1", "data.root=data", "+test_sets.other=other", "output_dir=study"
        return train(*keys, base=[f"task={task}", *tiny_budget(task), f"cache_dir={shared_cache}"])

    return run


def test_diagnoses_are_pooled_before_they_are_scored(two_folds, tmp_path):
    rows = stored(two_folds("diagnosis"), "predictions").query("test_set == 'out_of_fold'")
    analysis = analyze(load_study(tmp_path / "study"))
    scores = analysis.results.table.set_index("test_set").loc["out_of_fold"]
    decided = rows.filter(regex="^p_").reset_index(drop=True).idxmax(axis=1).str[2:]
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(rows["label"], decided))
    aucs = [roc_auc_score(rows["label"] == name, rows[f"p_{name}"]) for name in set(rows["label"])]
    assert scores["mean_auc"] == pytest.approx(np.mean(aucs))
    assert "on 18 images" in write_report(analysis, tmp_path / "report").read_text()


def test_attributes_are_pooled_out_of_fold_and_averaged_elsewhere(two_folds, tmp_path):
    runs, rng = two_folds("attributes"), np.random.default_rng(0)
    for run, most in zip(runs, (30, 300), strict=True):  # a tiny network would find nothing
        rows = run.read_table("counts")
        drawn = dict(zip(["tp", "fp", "fn"], rng.integers(1, [most, 50, 50], (len(rows), 3)).T, strict=True))
        run.write_table("counts", rows.assign(**drawn).eval("tn = 1000 - tp - fp - fn"))

    def jaccard(rows):
        return rows["tp"].sum() / rows[["tp", "fp", "fn"]].to_numpy().sum()

    counts = dict(list(stored(runs, "counts").groupby("test_set")))
    expected = {
        "out_of_fold": jaccard(counts["out_of_fold"]),
        "other": np.mean([jaccard(rows) for _, rows in counts["other"].groupby("run")]),
    }
    results = load_study(tmp_path / "study")
    assert len(results.table) == 2
    for row in results.table.itertuples():
        terms = results.tests[row.run, row.test_set, "none"].terms.mean().to_numpy()
        assert [row.pooled_jaccard, from_means("pooled_jaccard", terms)] == pytest.approx(
            [expected[row.test_set]] * 2
        )
