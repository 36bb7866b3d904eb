"""Ensembles of made-up runs that have no checkpoints: only their stored predictions are read."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from lesion_agreement.cli.command import run_command
from lesion_agreement.diagnosis.combiners import read_ensemble
from lesion_agreement.diagnosis.ensembling import EnsembleSettings, build_ensemble
from lesion_agreement.errors import UserError
from lesion_agreement.runs import folder as run_folder

CLASSES = ("a", "b", "c")


def images(lesions, copies=1):
    return pd.DataFrame(
        {"image_id": f"i{lesion}_{copy}", "group": f"g{lesion}", "label": "abcaa"[lesion % 5]}
        for lesion in lesions
        for copy in range(copies)
    )


def write_run(study, seed, tests, skill=0.0, shift=0, learnt=("x",), kept=(), status="trained", **levels):
    """Without `skill` its answers are noise, the same for all images of a lesion."""
    run = run_folder.RunFolder(study / "runs" / f"run{seed:02d}")
    run.path.mkdir(parents=True)
    table = pd.concat(tests, names=["test_set"]).reset_index(level=0).reset_index(drop=True)
    lesions = table["group"].str[1:].astype(int)
    logits = np.random.default_rng(seed).normal(size=(lesions.max() + 1, 3))[lesions]
    odds = np.exp(logits + skill * np.eye(3)[(table["label"].map(CLASSES.index) + shift) % 3])
    table[[f"p_{name}" for name in CLASSES]] = odds / odds.sum(axis=1, keepdims=True)
    run.write_table("predictions", table.sample(frac=1, random_state=seed))
    run.write_table("split", pd.DataFrame({"image_id": list(learnt), "split": "train"}))
    scored = {"digest": "", "synthetic": True, "conditionings": ["none"], "examples": {}, "overlapping": kept}
    run.write_record(
        run_folder.RunRecord(
            status=status,
            settings={"task": "diagnosis", "seed": seed, **levels},
            resolved={"model.frozen_stages": 0, **levels},
            data_name="made up",
            synthetic=True,
            n_train=1,
            n_validation=1,
            test_sets={name: {"n_images": len(rows), **scored} for name, rows in tests.items()},
        )
    )
    return run


@pytest.fixture
def ensemble(tmp_path, monkeypatch):
    monkeypatch.setattr("lesion_agreement.diagnosis.ensembling.diagnosis_section", lambda *_: "")

    def build(**keys):
        settings = EnsembleSettings(study=tmp_path, **keys)
        scores = build_ensemble(settings).set_index("test_set")
        checkpoints, _ = read_ensemble(settings.output_folder() / "ensemble.json")
        return scores, [int(path.parent.name[3:]) for path in checkpoints]

    return build


@pytest.mark.parametrize(("method", "keys"), [("best", {"k": 1}), ("stack", {})])
def test_noise_stays_at_chance_though_it_looks_good_on_what_fitted_it(method, keys, ensemble, tmp_path):
    holdout = images(range(60), copies=4)
    tables = [write_run(tmp_path, seed, {"holdout": holdout}).read_table("predictions") for seed in range(40)]
    honest = np.mean(
        [
            ensemble(method=method, seed=seed, output_dir=tmp_path / "e", **keys)[0]["balanced_accuracy"]
            for seed in range(2)
        ]
    )
    checkpoints, combiner = read_ensemble(tmp_path / "e" / "ensemble.json")
    chosen = [tables[int(path.parent.name[3:])].sort_values("image_id") for path in checkpoints]
    decided = combiner(np.stack([table.filter(regex="^p_") for table in chosen], axis=1)).argmax(axis=1)
    flattered = balanced_accuracy_score(chosen[0]["label"].map(CLASSES.index), decided)
    assert honest < 0.43 < flattered


def test_best_finds_the_skilled_runs_and_the_mean_takes_all(ensemble, tmp_path):
    tests = {"holdout": images(range(100)), "other": images(range(100, 200))}
    runs = [write_run(tmp_path, seed, tests, skill=3.0 * (seed in (1, 4))) for seed in range(6)]
    scores, members = ensemble(method="best", k=2)
    assert members == [1, 4]
    assert scores["balanced_accuracy"].min() > 0.9
    assert (scores["gain_low"] > 0.2).all() and scores["gain"].between(
        *scores[["gain_low", "gain_high"]].T.values
    ).all()
    assert scores["cross_fitted"].to_dict() == {"holdout": True, "other": False}

    rows = pd.concat(run.read_table("predictions") for run in runs).query("test_set == 'other'")
    mean = rows.groupby(["image_id", "label"]).mean(numeric_only=True)
    expected = balanced_accuracy_score(mean.index.get_level_values("label"), mean.idxmax(axis=1).str[2:])
    assert ensemble()[0].loc["other", "balanced_accuracy"] == pytest.approx(expected)


def test_a_stacker_learns_what_no_mean_can_and_is_stored_as_json(ensemble, tmp_path):
    for seed in range(3):
        write_run(tmp_path, seed, {"holdout": images(range(100))}, skill=4.0, shift=1)
    assert ensemble()[0].loc["holdout", "balanced_accuracy"] < 0.1
    assert ensemble(method="stack")[0].loc["holdout", "balanced_accuracy"] > 0.9
    assert "learner" in json.loads((tmp_path / "ensembles" / "stack" / "stacker.json").read_bytes())


@pytest.mark.parametrize(
    ("validated", "test_set", "fitted_on"),
    [([0] * 5, "holdout", None), (range(5), "holdout", "holdout"), (range(5), "other", None)],
)
def test_the_mean_is_calibrated_on_common_validation_images_or_else_on_the_holdout(
    validated, test_set, fitted_on, ensemble, tmp_path, caplog
):
    for seed, fold in enumerate(validated):
        tests = {
            test_set: images(range(600)),
            "validation": images(range(600 + 300 * fold, 900 + 300 * fold)),
        }
        run = write_run(tmp_path, seed, tests, skill=0.7)
        rows, record = run.read_table("predictions"), run.read_record()
        run.write_table("validation", rows.query("test_set == 'validation'"))
        shares = np.array([0.6, 0.2, 0.2])  # with these and the scale, each run alone follows Bayes' rule
        run.write_table(
            "calibration", pd.DataFrame({"share": shares, "scale": 0.7, "offset": np.log(shares)})
        )
        del record.test_sets["validation"]
        run.write_record(record.model_copy(update={"rows": {"calibration": 3}}))
    ensemble(output_dir=tmp_path / "e")
    rows = pd.read_csv(tmp_path / "e" / "predictions.csv")
    probabilities = rows.filter(like="calibrated_").to_numpy()
    assert json.loads((tmp_path / "e" / "ensemble.json").read_text())["fitted_on"] == fitted_on
    if test_set == "other":
        assert not probabilities.size and "not calibrated" in caplog.text
    else:
        right = probabilities.argmax(1) == rows["label"].map(CLASSES.index)
        assert probabilities.max(1).mean() == pytest.approx(right.mean(), abs=0.04)
        assert read_ensemble(tmp_path / "e" / "ensemble.json")[1].calibration["scale"][0] > 2


def test_a_class_that_a_stacker_never_saw_is_named(ensemble, tmp_path, caplog):
    write_run(tmp_path, 0, {"holdout": images(range(20)).query("label != 'b'")})
    ensemble(method="stack")
    assert "holdout has no image of b" in caplog.text


@pytest.mark.parametrize("method", ["mean", "best"])
def test_images_that_a_member_learnt_from_are_left_out(method, ensemble, tmp_path):
    other = images(range(100, 120))
    write_run(tmp_path, 0, {"holdout": images(range(30)), "other": other}, kept=["i100_0", "i101_0"])
    write_run(tmp_path, 1, {"holdout": images(range(10, 40)), "other": other}, learnt=["i5_0", "i29_0"])
    ensemble(method=method)
    used = pd.read_csv(tmp_path / "ensembles" / method / "predictions.csv")["image_id"]
    assert set(used) == set(images([*range(10, 29), *range(102, 120)])["image_id"])


def test_another_test_set_loses_the_lesions_that_fitted_the_ensemble(ensemble, tmp_path):
    other = images(range(25, 40)).assign(image_id=lambda rows: "other_" + rows["image_id"])
    write_run(tmp_path, 0, {"holdout": images(range(30)), "other": other})
    assert ensemble(method="best")[0]["n_images"].to_dict() == {"holdout": 30, "other": 10}
    assert ensemble(method="best", fit_on="other")[0]["n_images"].to_dict() == {"holdout": 25, "other": 15}
    assert ensemble()[0]["n_images"].to_dict() == {"holdout": 30, "other": 15}


def test_filters_choose_runs_by_their_settings(ensemble, tmp_path):
    tests = {"holdout": images(range(10))}
    write_run(tmp_path, 0, tests, model="a", **{"optimizer.lr": 0.001})
    write_run(tmp_path, 1, tests, model="b", **{"optimizer.lr": 0.001, "data.extra": "more_images"})
    write_run(tmp_path, 2, tests, model="c", **{"optimizer.lr": 1.0, "data.extra": "other"})
    for where, members in [
        ({"model": ["a", "c"]}, [0, 2]),
        ({"data": {"extra": None}}, [0]),
        ({"data": {"extra": "any"}}, [1, 2]),
        ({"data.extra": "/some/more images"}, [1]),
        ({"data.synthetic": None, "optimizer.lr": 1}, [2]),
    ]:
        assert ensemble(where=where)[1] == members
    assert len(list((tmp_path / "ensembles").iterdir())) == 5
    with pytest.raises(UserError, match=r"where\.model=d matches none.*a, b, c"):
        ensemble(where={"model": ["a", "d"]})
    with pytest.raises(UserError, match=r"where\.modle"):
        ensemble(where={"modle": None})


def test_the_table_of_runs_says_how_they_differ(ensemble, tmp_path):
    tests = {"holdout": images(range(10))}
    write_run(tmp_path, 0, tests, **{"data.size": 160, "balance": "mixed"})
    write_run(tmp_path, 1, tests, **{"data.size": 154, "balance": "mixed", "model.frozen_stages": 3})
    ensemble()
    table = (tmp_path / "ensembles/mean/tables/members.csv").read_text("utf-8-sig").splitlines()
    settings = [line.split(",")[3:] for line in table]
    assert settings == [["data.size", "model.frozen_stages"], ["160", "0"], ["154", "3"]]


@pytest.mark.parametrize(
    ("second_seed", "key", "value"), [(1, "data.split_seed", 0), (0, "data.digest", "a0")]
)
def test_runs_without_a_common_test_image_are_told_a_filter_that_works(
    second_seed, key, value, ensemble, tmp_path
):
    for seed, split_seed in enumerate([0, second_seed]):
        levels = {"data.split_seed": split_seed, "data.digest": f"a{seed}"}
        write_run(tmp_path, seed, {"holdout": images(range(10 * seed, 10 * seed + 10))}, **levels)
    with pytest.raises(UserError, match=rf"\+where\.{key}={value}\.$"):
        ensemble()
    assert ensemble(where={key: value})[1] == [0]


def test_refusals_name_the_way_out(ensemble, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="no run of task=diagnosis"):
        ensemble()
    run = write_run(tmp_path, 0, {"holdout": images(range(10))})
    monkeypatch.setitem(sys.modules, "xgboost", None)
    for keys, message in [
        ({"method": "stack"}, r"\.\[stacking\]"),
        ({"method": "best", "k": 2}, "Lower k"),
        ({"method": "best", "fit_on": "other"}, "Choose from holdout"),
        ({"output_dir": run.path}, "did not write: predictions.csv"),
    ]:
        with pytest.raises(UserError, match=message):
            ensemble(**keys)
    write_run(tmp_path, 1, {"holdout": images(range(10, 20))})
    with pytest.raises(UserError, match="No test image is left"):
        ensemble()
    write_run(tmp_path, 2, {"holdout": images(range(10))}, status="failed")
    with pytest.raises(UserError, match="not finished: run02"):
        ensemble()


def test_the_command_writes_a_report(tmp_path, monkeypatch, capsys):
    for seed in range(3):
        write_run(tmp_path, seed, {"holdout": images(range(20))}, skill=9.0, **{"data.fold": seed})
    monkeypatch.setattr(
        "sys.argv", ["ensemble", f"study={tmp_path}", "method=best", "+where.data.fold=[0,1]"]
    )
    run_command("ensemble")
    assert "1.0000" in capsys.readouterr().out
    page = (tmp_path / "ensembles" / "best-data.fold_0_1" / "report.html").read_text()
    assert all(words in page for words in ("1 best of 2 runs", "cross-fitted", "Confusion", "synthetic"))


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format_version": 2}', "Upgrade")])
def test_an_unreadable_ensemble_is_refused(text, message, tmp_path):
    (tmp_path / "ensemble.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_ensemble(tmp_path / "ensemble.json")
