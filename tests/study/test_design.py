import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study, only_study
from tests.study.studies import grid, primary, said, write_run

MODELS = ["linknet", "deeplab"]


def study_of(folder, runs, tests=lambda run: None, gain=lambda run: 0):
    for run in runs:
        write_run(folder, run, tests(run), gain(run))
    return analyze(load_study(folder))


def test_a_swept_key_is_a_factor_and_its_aliases_are_not(tmp_path):
    runs = grid(model=MODELS, **{"optimizer.lr": [0.001, 0.01]}, seed=[0, 1])
    for run in runs:
        run |= {"model.encoder": run["model"] + "18", "trainer.max_epochs": int(1 / run["optimizer.lr"])}
    analysis = study_of(tmp_path, runs)
    assert analysis.design.factors.names == ["model", "optimizer.lr"]
    assert "optimizer.lr changed together with trainer.max_epochs" in said(analysis)
    assert "model.encoder" not in said(analysis)


def test_the_encoder_names_the_factor_of_the_keys_that_were_fitted_to_it(tmp_path):
    runs = grid(**{"data.size": [154, 160]}, seed=[0, 1])
    for run in runs:
        run["model.encoder"] = "vit" if run["data.size"] == 154 else "convnext"
    analysis = study_of(tmp_path, runs)
    assert analysis.design.factors.names == ["model.encoder"]
    assert "model.encoder changed together with data.size" in said(analysis)


def test_thresholds_are_nested_in_the_training_sets_that_use_them(tmp_path):
    selected = grid(training_set=["best", "random"], **{"selection.threshold": [0.5, 0.7]})
    runs = [run | {"seed": seed} for run in [{"training_set": "all"}, *selected] for seed in range(3)]

    def gain(run):
        return 0.05 * (run["training_set"] == "best" and run["selection.threshold"] == 0.7)

    analysis = study_of(tmp_path, runs, gain=gain)
    between = analysis.anova.query("stratum == 'run'").set_index("term")
    nested = {"selection.threshold": 1, "training_set * selection.threshold": 1}
    assert between["df"].to_dict() == {"training_set": 2, **nested, "seed": 2, "Residual": 8}
    assert analysis.anova["eta_squared"].sum() == pytest.approx(1)
    assert analysis.anova_flat["eta_squared"].sum() == pytest.approx(1)
    differences, strict = primary(analysis)["difference"], "best (selection.threshold=0.7)"
    others = ["all", "random (selection.threshold=0.7)", "best (selection.threshold=0.5)"]
    assert differences[strict].to_dict() == pytest.approx(dict.fromkeys(others, 5), abs=0.7)
    assert "no run for" not in said(analysis) and "is analysed as nested" in said(analysis)


def test_keys_that_only_pretrained_networks_have_do_not_name_the_factor(tmp_path):
    tuned = {"model.pretrained": True, "model.frozen_stages": 1, "optimizer.encoder_lr_factor": 0.1}
    analysis = study_of(tmp_path, [{"model.pretrained": False}, tuned])
    assert analysis.design.factors.names == ["model.pretrained"] and "together" not in said(analysis)


def test_one_threshold_is_no_factor(tmp_path):
    analysis = study_of(tmp_path, [{}, {"training_set": "best", "selection.threshold": 0.5}])
    assert list(primary(analysis).index) == [("best", "all")]
    assert "threshold" not in said(analysis)


def test_encoders_are_nested_in_their_model(tmp_path):
    pairs = [("linknet", "r18"), ("linknet", "r34"), ("deeplab", "r50")]
    analysis = study_of(
        tmp_path, [{"model": m, "model.encoder": e, "seed": s} for m, e in pairs for s in (0, 1)]
    )
    assert analysis.anova.query("stratum == 'run'")["df"].tolist() == [1, 1, 1, 2]
    assert len(primary(analysis)) == 3


@pytest.mark.parametrize("n_seeds", [1, 2])
def test_each_split_has_its_own_holdout(tmp_path, n_seeds):
    runs = grid(model=MODELS, **{"data.split_seed": [0, 1]}, seed=range(n_seeds))
    runs = [run | {"data.digest": f"split{run['data.split_seed']}"} for run in runs]
    analysis = study_of(
        tmp_path,
        runs,
        lambda run: {"holdout": run["data.digest"]},
        lambda run: 0.1 * run["data.split_seed"] + 0.03 * (run["model"] == "deeplab"),
    )
    assert analysis.design.factors.names == ["model", "data.split_seed"]
    (contrast,) = primary(analysis).itertuples()
    assert 1.5 < contrast.images_low < contrast.difference < contrast.images_high < 4.5
    assert "holdout has 2 versions" in said(analysis)


def test_a_split_that_follows_the_seed_is_part_of_the_block(tmp_path):
    runs = [run | {"data.split_seed": run["seed"]} for run in grid(model=MODELS, seed=range(3))]
    analysis = study_of(tmp_path, runs, lambda run: {"holdout": f"v{run['seed']}"})
    assert analysis.design.factors.names == ["model"]
    assert primary(analysis)["df"].item() == 2


def test_changed_training_data_is_never_pooled(tmp_path):
    analysis = study_of(tmp_path, grid(**{"data.digest": ["old", "new"]}, seed=[0, 1]))
    assert analysis.design.factors.names == ["data.digest"]
    assert "training data changed" in said(analysis)


def test_data_that_changed_with_a_factor_is_said_in_its_finding(tmp_path):
    analysis = study_of(tmp_path, [{"model": model, "data.digest": model} for model in MODELS])
    assert "may also be due to data.digest" in said(analysis)


def test_scores_at_different_mask_sizes_are_not_contrasted(tmp_path):
    runs = [{"data.mask_size": 128}, {"model": "deeplab", "data.mask_size": 256}]
    analysis = study_of(tmp_path, runs)
    assert analysis.contrasts.empty
    assert "Some levels of model are not contrasted" in said(analysis)


def test_a_changed_test_set_is_another_test_set(tmp_path):
    analysis = study_of(tmp_path, grid(model=MODELS), lambda run: {"isic": run["model"], "ph2": "v1"})
    assert primary(analysis)["test_set"].tolist() == analysis.design.complete.test_sets == ["ph2"]
    assert "isic@deeplab, isic@linknet" in said(analysis)
    assert len(analysis.results.table) == 8


def test_one_run_that_lacks_a_test_set_counts_on_the_other_and_is_named(tmp_path):
    write_run(tmp_path, {"seed": 9}, {"isic": "v1"})
    analysis = study_of(tmp_path, grid(model=MODELS, seed=range(3)), lambda run: {"isic": "v1", "ph2": "v1"})
    assert analysis.design.complete.scores.shape == (6, 2, 2)
    means = analysis.comparison.query("configuration == 'model=linknet'").set_index("test_set")["mean"]
    scores = analysis.results.table.query("model == 'linknet' and test_conditioning == 'none'")
    assert means.to_dict() == pytest.approx(scores.groupby("test_set")["jaccard"].mean().to_dict())
    assert "on ph2 lack 1 run with no score there (model=linknet, seed=9)" in said(analysis)


def test_only_finished_runs_and_recorded_tests_count(tmp_path):
    done = write_run(tmp_path, {}, {"isic": "v1", "stale": "v1"}, outcome="dice")
    record = done.read_record()
    done.write_record(record.model_copy(update={"test_sets": {"isic": record.test_sets["isic"]}}))
    write_run(tmp_path, {"seed": 1}, status="failed")
    write_run(tmp_path, {"model": "deeplab"}, status="failed")
    write_run(tmp_path, {"seed": 2}, status="unfinished")
    write_run(tmp_path, {"seed": 3}, {})
    (tmp_path / "planned").mkdir()
    for name in (done.name, "later"):
        (tmp_path / "planned" / name).touch()
    results = load_study(tmp_path)
    assert results.table[["run", "test_set"]].drop_duplicates().values.tolist() == [[done.name, "isic"]]
    assert results.notes == [
        "Missing, failed: 2 runs (model=deeplab, seed=0; model=linknet, seed=1).",
        "Missing, unfinished: 1 run (model=linknet, seed=2).",
        "Missing, trained but not scored: 1 run (model=linknet, seed=3).",
        "Missing, not begun: 1 run (later).",
    ]
    assert (results.outcome, load_study(tmp_path, "jaccard").outcome) == ("dice", "jaccard")


def test_truncated_counts_are_refused(tmp_path):
    run = write_run(tmp_path, {})
    run.write_table("counts", run.read_table("counts")[:-1])
    with pytest.raises(UserError, match="damaged or incomplete"):
        load_study(tmp_path)


def test_the_only_study_is_taken_and_several_are_listed(tmp_path):
    with pytest.raises(UserError, match="no study"):
        only_study(tmp_path)
    write_run(tmp_path / "first", {})
    assert only_study(tmp_path) == tmp_path / "first"
    write_run(tmp_path / "second", {})
    with pytest.raises(UserError, match=r"(?s)study=.*first.*study=.*second"):
        only_study(tmp_path)


def test_the_key_that_chose_the_data_names_its_factor_but_a_renamed_folder_is_none(tmp_path):
    for seed, root in enumerate(["here", "renamed"]):
        for digest, skill in [("aa", "expert"), ("bb", "novice")]:
            described = {"data.root": root if digest == "aa" else "here", "data.skill": skill}
            settings = {"seed": seed, "data.digest": digest}
            write_run(tmp_path, settings | {"conditioning": "none"}, data_settings=described)
    table = load_study(tmp_path).table
    assert set(table["data.skill"]) == {"expert", "novice"}
    assert "data.root" not in table
