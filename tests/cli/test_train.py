import gc
import re
import shutil
from itertools import cycle
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import segmentation_models_pytorch as smp
import torch
import yaml
from PIL import Image
from sklearn.metrics import jaccard_score

from lesion_agreement import api, conf
from lesion_agreement.audit import AuditSettings, audit
from lesion_agreement.cli.job import run_settings
from lesion_agreement.reports.study_tables import runs_table
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.runs.settings import HEADS
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.segmentation.networks import Segmenter, load_network
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study
from lesion_agreement.tasks import TASKS
from lesion_agreement.training.encoders import check_timm_name
from tests.annotated_lesions import write_annotated
from tests.budgets import composed, tiny_budget
from tests.segmentation.test_other_losses import LOSSES


def stamps(runs):
    return {run.name: run.best_checkpoint.stat().st_mtime_ns for run in runs}


def planned(tiny, *keys):
    """The runs that these keys would train."""
    return api.train(*tiny, *keys, "dry_run=true").runs


def test_a_run_learns_and_its_counts_are_those_of_its_best_checkpoint(train, other_lesions):
    [run] = train(
        *(f"+test_sets.other={other_lesions}", "data.size=64", "trainer.precision=32-true"),
        *("model.width=8", "trainer.max_epochs=8", "optimizer.lr=0.01"),
    )
    counts = run.read_table("counts")
    assert counts.groupby("test_conditioning").size().to_dict() == {"none": 6, "opening": 6, "convex_hull": 6}
    assert (counts[["tp", "fp", "fn", "tn"]].sum(axis=1) == 64 * 64).all()
    network = load_network(run.best_checkpoint)
    scores = image_scores(counts).query("test_conditioning == 'none'")
    for image in scores.itertuples():
        pixels = np.array(Image.open(other_lesions / "inputs" / f"{image.image_id}.jpg"))
        truth = np.array(Image.open(other_lesions / "targets" / f"{image.image_id}_segmentation_0.png"))
        predicted = network(torch.from_numpy(pixels)[None]) > 0
        assert image.jaccard == pytest.approx(jaccard_score(truth.ravel(), predicted.ravel()), abs=0.005)
    assert scores["jaccard"].mean() > 0.6


def test_all_runs_are_scored_on_one_holdout_that_none_has_seen(train):
    runs = train("training_set=best,random", "seed=0,1", "test_conditionings=[none]")
    assert len({frozenset(run.read_table("counts")["image_id"]) for run in runs}) == 1
    for run in runs:
        split = run.read_table("split")
        assert set(run.read_table("counts")["image_id"]) == set(split.query("split == 'holdout'")["image_id"])
        assert not split.query("split == 'holdout'")["selected"].any()
        if "-best-" in run.name:
            assert split.query("selected")["kappa"].min() > 0.5 > split["kappa"].min()
    gc.collect()
    assert not any(type(thing) is Segmenter for thing in gc.get_objects())


def test_a_repeated_command_trains_nothing_whatever_has_no_effect(train, lesions, tmp_path):
    before = stamps(train("-m", "seed=0,1"))
    moved = shutil.copytree(lesions, tmp_path / "moved, café = 1")
    without_effect = [
        f"data.root={moved}",
        "selection.threshold=0.9",
        "data.num_workers=1",
        "data.min_masks=2",
    ]
    assert stamps(train("seed=1", *without_effect, f"cache_dir={tmp_path / 'new cache'}")) == before


def test_a_swept_key_gets_folders_only_where_it_has_an_effect(tiny):
    runs = planned(tiny, "training_set=all,best", "selection.threshold=0.5,0.92", "optimizer.lr=0.001,0.002")
    assert sorted(runs["selection.threshold"].fillna(0)) == [0, 0, 0.5, 0.5, 0.92, 0.92]


def test_changed_data_is_a_new_run(tiny, lesions, tmp_path):
    root = shutil.copytree(lesions, tmp_path / "edited")
    [before] = planned(tiny, f"data.root={root}")["run"]
    assert list(planned(tiny)["run"]) == [before]
    (root / "targets" / "img001_segmentation_1.png").unlink()
    assert list(planned(tiny, f"data.root={root}")["run"]) != [before]


def test_a_test_set_added_later_needs_no_training(train, other_lesions, tmp_path):
    runs = train()
    before, held_out = stamps(runs), runs[0].read_table("counts")
    root = shutil.copytree(other_lesions, tmp_path / "late")
    [run] = train(f"+test_sets.late={root}")
    assert stamps([run]) == before
    assert run.read_table("counts").query("test_set == 'holdout'").equals(held_out)

    for path in root.glob("*/other000*"):
        path.unlink()
    [run] = train(f"+test_sets.late={root}", "test_conditionings=[closing]")
    late = run.read_table("counts").query("test_set == 'late'")
    assert (late["image_id"].nunique(), late["test_conditioning"].nunique()) == (5, 4)
    assert stamps([run]) == before

    run.table_path("counts").unlink()
    assert train()[0].read_table("counts").equals(held_out)


def test_failed_jobs_are_listed_and_the_others_go_on(train, tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)1 of 2 runs failed.*linknet-all-none-seed0.*diverged"):
        train("optimizer.lr=1e30,0.001")
    records = {run.read_record().status: run for run in run_folders(tmp_path / "study")}
    assert set(records) == {"failed", "trained"}
    assert not (records["failed"].path / "counts.csv").exists()


def test_a_dry_run_lists_the_papers_60_trainings_and_starts_none(train, tiny, tmp_path, caplog):
    base = [override for override in tiny if not override.startswith("model.encoder")]
    train("experiment=less_is_more", "dry_run=true", base=base)
    assert caplog.text.count(": to train") == 60
    assert [path.name for path in (tmp_path / "study").glob("[!.]*")] == ["manifest.csv"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], {"data.size": 96, "model.encoder": "resnet18.tv_in1k"}),
        (["trainer.max_epochs=3", "data.root=null"], {"data.size": 96, "trainer.max_epochs": 3}),
        (
            ["data.root=x"],
            {"data.size": 256, "model.encoder": "convnext_tiny.fb_in22k_ft_in1k"},
        ),
        (
            ["recipe=paper"],
            {
                "model.encoder": "resnet50.tv_in1k",
                "trainer.max_epochs": 100,
                "optimizer.lr": 0.003,
                "loss.jaccard_weight": 8,
            },
        ),
        (
            ["experiment=less_is_more", "data.root=x"],
            {"model.encoder": "resnet101.tv_in1k", "data.batch_size": 8},
        ),
        (["experiment=less_is_more", "recipe=demo"], {"model.encoder": "resnet18.tv_in1k", "data.size": 96}),
        (
            ["experiment=less_is_more_as_run", "data.root=x", "optimizer.lr=1"],
            {
                "loss.jaccard_weight": 0,
                "model.input_scaling": "mean_only",
                "augmentation": "paper",
                "optimizer.lr": 1,
            },
        ),
    ],
)
def test_the_printed_config_is_the_one_that_would_run(train, capsys, overrides, expected):
    train("-m", "--cfg", "job", "--resolve", "model=deeplab,linknet", *overrides, base=[])
    printed = yaml.safe_load(capsys.readouterr().out)
    for key, value in expected.items():
        group, _, name = key.rpartition(".")
        assert (printed[group] if group else printed)[name] == value


def test_a_users_own_config_can_give_the_data(train, capsys, tmp_path):
    (tmp_path / "mine" / "site").mkdir(parents=True)
    (tmp_path / "mine" / "site" / "lab.yaml").write_text("# @package _global_\ndata: {root: somewhere}\n")
    train("--config-dir", "mine", "+site=lab", "--cfg", "job", base=[])
    assert yaml.safe_load(capsys.readouterr().out)["data"]["size"] == 256


CONF = Path(conf.__file__).parent
PAPERS_ARCHITECTURES = "linknet", "deeplab", "unet", "fusionnet"


def recipes_with_models(task):
    """Each recipe of the task once, with its models in turn."""
    model = TASKS[task].load("settings").model_fields["model"].annotation
    names = model.model_fields["name"].annotation
    models = (
        PAPERS_ARCHITECTURES if task == "segmentation" else [n for n in get_args(names) if n not in HEADS]
    )
    recipes = sorted(path.stem for path in CONF.glob(f"recipe/{task}/*.yaml"))
    pairs = list(zip([recipe for recipe in recipes if recipe != "probe"], cycle(models)))
    pairs += [("probe", HEADS[task == "diagnosis"])] if "probe" in recipes else []
    return [f"task={task} recipe={recipe} model={model}" for recipe, model in pairs]


SHIPPED = [
    *(choice for task in TASKS for choice in recipes_with_models(task)),
    *(f"experiment={path.stem}" for path in sorted(CONF.glob("experiment/*.yaml"))),
    "logger=tensorboard",
]


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return write_annotated(tmp_path_factory.mktemp("annotated"), 20)


@pytest.mark.parametrize("choice", SHIPPED)
def test_every_shipped_config_trains(train, annotated, shared_cache, tmp_path, choice):
    keys = [*choice.split(), f"data.root={annotated}", f"cache_dir={shared_cache}", "output_dir=study"]
    if "as_run" in choice:
        (tmp_path / "ids.txt").write_text("\n".join(f"img{index:03}" for index in range(12)))
        keys.append("selection.ids=ids.txt")
    if "suspect" in choice:
        (tmp_path / "suspects.csv").write_text("image_id,predicted_kappa,held_out\nimg000,0.5,1")
        keys.append("selection.table=suspects.csv")
    config = composed("train", keys)
    keys += [f"{key}={levels.split(',')[-1]}" for key, levels in (config.hydra.sweeper.params or {}).items()]
    keys += ["left_out_fold=0"] if config.cross_validation else []
    shipped = run_settings(composed("train", keys))  # before the budget replaces its sizes and its encoder
    if shipped.model.encoder:
        check_timm_name(shipped.model.encoder)

    [run] = train(*keys, *tiny_budget(shipped.task), base=[])
    record, tested = run.read_record(), "out_of_fold" if config.cross_validation else "holdout"
    assert (record.status, record.settings["model"]) == ("trained", shipped.model.name)
    assert set(run.read_table(TASKS[shipped.task].score_table)["test_set"]) == {tested}
    assert bool(list(run.path.glob("tensorboard/events*"))) == (choice == "logger=tensorboard")


def test_no_shipped_config_is_left_untrained():
    chosen = [key for choice in SHIPPED for key in choice.split()]
    chosen += ["data=default", "data=recod"]  # by the experiments
    tried = {key.replace("=", "/") for key in chosen}
    files = {f"{path.parent.name}/{path.stem}" for path in CONF.glob("*/*.yaml")}
    tried |= {"keys/files", "keys/filters", "keys/selection"}  # included by the others
    tried |= {f"model/{name}" for name in smp.MODEL_ARCHITECTURES_MAPPING}  # in test_own_parts.py
    tried |= {f"loss/{name}" for name in LOSSES}  # in test_other_losses.py
    # test_launchers.py has the launchers. MLflow is no dependency.
    assert files - tried == {"launcher/ray", "launcher/slurm", "logger/mlflow"}
    assert {path.name for path in CONF.glob("recipe/*/")} == set(TASKS)


@pytest.mark.realdata
def test_the_authors_lists_give_their_split_and_selection(train, shared_data):
    lists = shared_data / "tables" / "less_is_more"
    [run] = train(
        *(
            "experiment=less_is_more_as_run",
            f"paper_lists={lists}",
            f"data.root={shared_data / 'isic_multi'}",
        ),
        *("model=linknet", "seed=0", "training_set=best", "conditioning=none", "trainer.steps_per_epoch=1"),
        *(f"+test_sets.isic={shared_data / 'isic_test'}", "data.skip_bad_files=true"),
        "data.overlap=drop_from_test",
    )
    split = run.read_table("split").set_index("image_id")
    reference = pd.read_csv(shared_data / "reference" / "isic_multi_kappa.csv", index_col="image_id")
    assert split["selected"].to_dict() == reference["in_papers_best_set"].to_dict()
    assert split["split"].value_counts().to_dict() == {"train": 160, "validation": 46}


def test_results_inside_the_data_folder_are_not_taken_for_data(train, tiny, lesions, tmp_path):
    root = shutil.copytree(lesions, tmp_path / "project")
    inside = [f"data.root={root}", f"output_dir={root / 'outputs' / 'study'}"]
    train(*inside)
    data = {"root": root, "size": 32, "mask_size": 64}
    audit(AuditSettings(data=data, output_dir=root / "outputs" / "audit", cache_dir=tmp_path / "cache"))
    assert planned(tiny, *inside)["work_left"].isna().all()


def test_an_earlier_holdout_stays_out_of_every_later_run(train, other_lesions):
    train("data.fold=0")
    runs = train("data.fold=0,1", f"+test_sets.other={other_lesions}")
    assert len(runs) == 2
    assert len({run.read_record().test_sets["holdout"].digest for run in runs}) == 1


def test_a_mistyped_encoder_leaves_no_trace_and_the_others_go_on(train, tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)1 of 2 runs failed.*resnet81"):
        train("model.encoder=resnet81,test_resnet")
    [run] = run_folders(tmp_path / "study")
    assert run.read_record().status == "trained"
    assert [marker.name for marker in (tmp_path / "study" / "planned").iterdir()] == [run.name]


def test_the_log_and_the_report_name_a_run_by_its_swept_keys(train, tmp_path, caplog):
    swept = "training_set=all,best", "selection.threshold=0.5,0.92"
    labels = ["training_set=all", *(f"training_set=best selection.threshold={at}" for at in (0.5, 0.92))]
    train(*swept, "dry_run=true")
    assert re.findall(r"(?m)^  (.*) \(linknet-\S+\): to train", "\n".join(caplog.messages)) == labels
    train("optimizer.lr=0.001,0.002", "test_conditionings=[none]")
    labels = [f"optimizer.lr={rate}" for rate in (0.001, 0.002)]
    assert re.findall(r"Run (.*) \(linknet-", caplog.text) == labels
    table = runs_table(analyze(load_study(tmp_path / "study")), {})
    assert sorted(table.iloc[:, 0]) == [f"{label}, seed=0" for label in labels]
