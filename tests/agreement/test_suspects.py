import shutil

import pandas as pd
import pytest

from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.suspects import main
from tests.lesions import write_lesions

KEYS = (
    "model.encoder=test_resnet",
    "model.pretrained=false",
    "trainer.accelerator=cpu",
    "trainer.max_epochs=1",
)
SIZES = "data.size=32", "data.mask_size=64", "data.batch_size=4"


def suspects(*overrides):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["suspects", *KEYS, *SIZES, *overrides])
        main()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, shared_cache):
    """30 images with one mask, two of each lesion, and what the command makes of them."""
    folder = tmp_path_factory.mktemp("suspects")
    write_lesions(folder, 30, n_masks=1)
    rows = [(f"inputs/img{n:03}.jpg", f"targets/img{n:03}_segmentation_0.png", n // 2) for n in range(30)]
    pd.DataFrame(rows, columns=["image", "mask", "group"]).to_csv(folder / "list.csv", index=False)
    suspects(
        f"data.root={folder / 'list.csv'}",
        f"cache_dir={shared_cache}",
        f"output_dir={folder / 'out'}",
        "folds=2",
    )
    return folder


@pytest.fixture
def table(folder):
    return read_csv(folder / "out" / "suspects.csv")


@pytest.fixture
def predicted(train, folder):
    keys = f"data.root={folder / 'list.csv'}", "training_set=predicted", "selection.keep_fraction=0.75"
    table = f"selection.table={folder / 'out'}", "selection.allow_unreliable=true"
    return lambda *overrides: train(*keys, *table, *overrides)


def test_poor_networks_give_a_table_to_inspect_and_no_advice(folder, shared_cache, tmp_path, caplog):
    shutil.copytree(folder / "out", tmp_path / "out")
    keys = f"data.root={folder / 'list.csv'}", f"cache_dir={shared_cache}", "folds=2"
    with caplog.at_level("INFO"):
        suspects(*keys, f"output_dir={tmp_path / 'out'}")
    assert "too poor to judge" in caplog.text
    assert "training_set=predicted" not in caplog.text and "most suspect" not in caplog.text


def test_training_takes_a_table_only_from_good_networks_or_from_elsewhere(predicted, table):
    strict = "selection.allow_unreliable=false", "dry_run=true"
    with pytest.raises(SystemExit, match=r"too unreliable.*median kappa.*allow_unreliable=true"):
        predicted(*strict)
    table.assign(model_kappa=0.9).to_csv("good.csv", index=False)
    table[["image_id", "predicted_kappa", "held_out"]].to_csv("elsewhere.csv", index=False)
    for name in "good.csv", "elsewhere.csv":
        predicted(*strict, f"selection.table={name}")


def test_no_lesion_is_judged_by_a_network_that_trained_or_validated_on_it(folder, table):
    assert sorted(table["image_id"]) == [f"img{n:03}" for n in range(30)]
    lesion = table["image_id"].str[3:].astype(int) // 2
    runs = run_folders(folder / "out")
    assert len(runs) == 2
    for run in runs:
        split = run.read_table("split")
        seen = split.query("selected")["image_id"].str[3:].astype(int) // 2
        judged = lesion[table["fold"] == run.read_record().settings["left_out_fold"]]
        assert len(seen) == 12 and not set(seen) & set(judged)
        assert set(split.query("split == 'holdout'")["image_id"]) == set(
            table.query("held_out == 1")["image_id"]
        )


def test_predicted_drops_the_lowest_estimates_and_its_control_as_many(predicted, table):
    runs = predicted("training_set=predicted,random_as_predicted")
    kept, control = (run.read_table("split").query("selected") for run in runs)
    ranked = table.query("held_out == 0").sort_values(
        ["predicted_kappa", "image_id"], ascending=[False, True]
    )
    assert set(kept["image_id"]) == set(ranked["image_id"][:18]) != set(control["image_id"])
    assert kept["split"].value_counts().equals(control["split"].value_counts())


def test_a_table_from_a_spreadsheet_names_the_same_run(predicted, table, tmp_path, caplog):
    saved = table.sort_values("mask").rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "saved.csv").write_text(f"Suspects\n\n{saved}", encoding="utf-8-sig")
    with caplog.at_level("INFO"):
        predicted("dry_run=true", "-m", "selection.table=saved.csv,saved.csv")
        predicted("dry_run=true")
    first, second = (message for message in caplog.messages if "to train" in message)
    assert first == second


def test_a_table_that_saw_the_holdout_is_refused(predicted):
    with pytest.raises(SystemExit, match=r"rests on \d+ images that this run holds out"):
        predicted("data.split_seed=1")


def test_a_corrected_mask_is_not_dropped_for_its_old_fault(predicted, folder, table, tmp_path):
    shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("out"))
    first, second = table.query("held_out == 0")["mask"][:2]
    shutil.copy(folder / "targets" / second, tmp_path / "copy" / "targets" / first)
    with pytest.raises(SystemExit, match=f"for the present masks of {first[:6]}"):
        predicted(f"data.root={tmp_path / 'copy' / 'list.csv'}")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table[5:], "lacks a single estimate"),
        (lambda table: table.drop(columns="predicted_kappa"), "no column predicted_kappa"),
        (lambda table: table.assign(predicted_kappa=82), "line 2: predicted_kappa is '82'"),
        (lambda table: pd.concat([table, table.assign(predicted_kappa=0.123)]), "lacks a single estimate"),
        (lambda table: table.assign(format_version=2), "Upgrade"),
    ],
)
def test_a_wrong_table_is_explained(predicted, table, spoil, message):
    spoil(table.sort_values("held_out")).to_csv("wrong.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        predicted("selection.table=wrong.csv")


@pytest.mark.parametrize(
    ("override", "message"),
    [("seed=0,1", "cannot sweep seed"), ("training_set=best", "does not take"), ("folds=50", "too few")],
)
def test_what_the_command_cannot_do(lesions, shared_cache, tmp_path, override, message):
    with pytest.raises(SystemExit, match=message):
        suspects(f"data.root={lesions}", f"cache_dir={shared_cache}", f"output_dir={tmp_path}", override)
