import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.evaluate import evaluate
from lesion_agreement.scoring.settings import EvaluateSettings
from tests.official_scorer import official_diagnosis

CLASSES = ["MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]
LABELS = "image,label,group,split\na,mole,L1,test\nb,mole,L1,test\nc,wart,L2,test\nd,wart,L3,train\n"
PREDICTIONS = "image,mole,wart\na,0.9,0.1\nb,0.4,0.6\nc,0.2,0.8\nd,0.7,0.3\n"


def guesses(one_hot, seed, skill=2):
    odds = np.exp(np.random.default_rng(seed).normal(skill * one_hot))
    return pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), one_hot.index, one_hot.columns)


@pytest.fixture
def challenge(tmp_path):
    ids = pd.Index([f"ISIC_{35000 + number:07}" for number in range(140)], name="image")
    one_hot = pd.DataFrame(np.eye(7)[np.arange(140) % 7], ids, CLASSES)
    one_hot.to_csv(tmp_path / "truth.csv")
    return one_hot


@pytest.fixture
def score(tmp_path):
    """Without the report, whose figures would take most of the time."""

    def run(predictions=PREDICTIONS, labels=LABELS, **keys):
        for name, text in ("predictions.csv", predictions), ("truth.csv", labels):
            if text:
                (tmp_path / name).write_text(text)
        given = {
            "report": False,
            "task": "diagnosis",
            "predictions": tmp_path / "predictions.csv",
            "data": {"root": tmp_path / "truth.csv"},
            "output_dir": tmp_path / "out",
        }
        return evaluate(EvaluateSettings(**given | keys))

    return run


def test_equals_the_official_scorer_with_ties_and_the_unscored_image(challenge, score, tmp_path):
    weights = np.arange(140) % 20 > 0
    challenge.assign(score_weight=weights * 1.0, validation_weight=1.0).to_csv(tmp_path / "truth.csv")
    table = guesses(challenge, 0).round(1)
    table.loc["ISIC_0035068"] = challenge.loc["ISIC_0035068"]
    summary = score(table.sample(frac=1, random_state=0)[CLASSES[::-1]].to_csv(), labels=None)
    official = official_diagnosis(tmp_path / "truth.csv", tmp_path / "predictions.csv")
    assert summary["n_ties"] > 0
    assert summary["n_images"] == 132
    assert summary["balanced_accuracy"] == pytest.approx(official.overall, abs=1e-12)
    assert [summary[f"auc_{name}"] for name in CLASSES] == pytest.approx(list(official.per_category["auc"]))


@pytest.mark.realdata
def test_ham10000s_table_gives_the_official_score_and_its_lesions(shared_data, score, tmp_path):
    one_hot = pd.read_csv(shared_data / "tables" / "ISIC2018_Task3_Training_GroundTruth.csv", index_col=0)[
        ::20
    ]
    one_hot.to_csv(tmp_path / "truth.csv")
    (tmp_path / "ids.txt").write_text("\n".join(one_hot.index))
    table = shared_data / "ham10000" / "HAM10000_metadata.csv"
    summary = score(guesses(one_hot, 0).to_csv(), None, data={"root": table}, ids=tmp_path / "ids.txt")
    official = official_diagnosis(tmp_path / "truth.csv", tmp_path / "predictions.csv")
    assert summary["balanced_accuracy"] == pytest.approx(official.overall, abs=1e-12)
    assert summary["n_groups"] == pd.read_csv(table, index_col=1).loc[one_hot.index, "lesion_id"].nunique()


def test_own_classes_splits_and_groups(score):
    summary = score()
    assert (summary["split"], summary["n_images"], summary["n_groups"]) == ("test", 3, 2)
    assert (summary["balanced_accuracy"], summary["confusion"]) == (0.75, [[1, 1, 0], [0, 1, 0]])
    assert summary["intervals"]["recall_mole"] == [0.5, 0.5]  # its two images are drawn together
    assert score(split="all")["balanced_accuracy"] == 0.5
    alone = score(split="train")
    assert (alone["balanced_accuracy"], alone["recall_mole"], alone["mean_auc"]) == (0, None, None)


@pytest.mark.parametrize(
    "text",
    [
        "Results\n\nImage;WART;Mole\nA.JPG;0,1;0,9\n\nb.jpg;0,6;0,4\nimages/c.png;0,8;0,2\n",
        "test_set,image_id,group,label,p_mole,p_wart\nx,a,,mole,1,0\nx,b,,mole,0,1\nx,c,,wart,0,1\ny,c,,wart,0,1\n",
        "id,mole,wart,confidence,note\na,0.9,0.1,0.9,x\nb,0.4,0.6,0.6,\nc,0.2,0.8,0.8,y\n",
        "image,mole,wart,scar\na,0.9,0.1,0\nb,0.3,0.1,0.6\nc,0.2,0.8,0\n",
        "image,p_mole,p_wart,p_scar,fold\na,0.9,0.1,0,1\nb,0.3,0.1,0.9,1\nc,0.2,0.8,0,1\n",
    ],
    ids=["spreadsheet", "a run's", "other columns", "a class that the truth lacks", "the same, prefixed"],
)
def test_tables_of_other_tools(score, text):
    assert score(text)["balanced_accuracy"] == 0.75


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PREDICTIONS.replace("b,0.4,0.6\n", ""), "no row for 1 of the 3 images: b"),
        (PREDICTIONS + "A,0.1,0.9\n", "several different rows for A"),
        (PREDICTIONS.replace("0.4", "-2.5"), "line 3: mole is '-2.5'"),
        (PREDICTIONS.replace("0.4", "nan"), "line 3: mole is 'nan'"),
        (PREDICTIONS.replace("b,", ","), "line 3: the image's name is missing"),
        ("image,mole\na,1\nb,1\nc,0\n", "no column for wart"),
        ("image,label\na,x\n", "one column of probabilities for each class: mole, wart"),
        ("image,mole,wart\n", "no rows"),
        ("image,mole,wart,scar\na,0.9,0.1,0\nb,0.3,0.1,0.6\nc,0.2,0.8,\n", "line 4: scar is ''"),
        ("image,mole,wart,x\na,0.9,0.9,1\nb,0.1,0.1,1\nc,0.2,0.2,1\n", "columns x, which are no class"),
    ],
)
def test_bad_tables_are_named_and_nothing_is_written(score, tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        score(text)
    assert not (tmp_path / "out").exists()


def test_a_forgotten_task_is_named(score, tmp_path):
    score(split="all")
    with pytest.raises(UserError, match="set task=diagnosis"):
        evaluate(
            EvaluateSettings(predictions=tmp_path / "predictions.csv", data={"root": tmp_path / "truth.csv"})
        )


def test_a_key_of_another_task_is_refused(score):
    with pytest.raises(ValidationError, match=r"data\.annotator is a key of task=segmentation"):
        score(data={"root": "x", "annotator": "a"})


def test_auc_is_compared_by_rank_not_by_scale(challenge, score, tmp_path):
    (guesses(challenge, 1, skill=0.5) / 1000).to_csv(tmp_path / "old.csv")
    summary = score((guesses(challenge, 0) / 10 + 0.9).to_csv(), None, baseline=tmp_path / "old.csv")
    assert summary["difference"]["p_values"]["mean_auc"] == 1 / 2001


def test_the_command_compares_two_tables_and_writes_a_report(challenge, tmp_path, monkeypatch):
    for name, skill in ("new", 3), ("old", 1):
        (tmp_path / name).mkdir()
        guesses(challenge, 0, skill).to_csv(tmp_path / name / "predictions.csv")
    monkeypatch.chdir(tmp_path)
    keys = ["task=diagnosis", "predictions=new", "baseline=old/predictions.csv", "data.root=truth.csv"]
    monkeypatch.setattr("sys.argv", ["evaluate", *keys])
    run_command("evaluate")

    folder = tmp_path / "outputs" / "truth" / "evaluation-diagnosis" / "new_vs_old"
    summary, scores = json.loads((folder / "summary.json").read_text()), pd.read_csv(folder / "scores.csv")
    by_class = scores.groupby("label")[["correct", "baseline_correct"]].mean().mean()
    assert list(by_class) == pytest.approx(
        [part["balanced_accuracy"] for part in (summary, summary["baseline"])]
    )
    low, high = summary["difference"]["intervals"]["balanced_accuracy"]
    assert 0 < low < by_class["correct"] - by_class["baseline_correct"] < high
    page = (folder / "report.html").read_text()
    assert f"Balanced accuracy is {summary['balanced_accuracy']:.3f}" in page
    assert page.count("<img") == 4
    comparison = pd.read_csv(folder / "tables" / "comparison.csv").set_index("score")
    assert comparison.at["balanced_accuracy", "difference"].endswith(f"[{low:.4f}, {high:.4f}]")
    assert (
        f"than the baseline&#39;s: the difference is {summary['difference']['balanced_accuracy']:.3f}" in page
    )
