"""From the generator's training to a classifier's, through the real commands."""

import runpy
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from pydantic import ValidationError

from lesion_agreement.data.splits.fingerprints import NAME, Fingerprints
from lesion_agreement.data.twins.mark import MARK
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.training import callbacks
from lesion_agreement.training.checkpoints import Checkpoint, read_checkpoint
from tests.diagnosed_lesions import write_diagnosed
from tests.faults.commands import visible_files
from tests.training.plans import planned, trained

SMALL = [
    *("model.encoder=test_resnet", "model.pretrained=false", "data.size=32", "data.batch_size=4"),
    *(
        "trainer.accelerator=cpu",
        "trainer.precision=32-true",
        "trainer.max_epochs=2",
        "trainer.steps_per_epoch=2",
    ),
]
GENERATOR = [
    "task=synthesis",
    "recipe=demo",
    *SMALL,
    "model.width=4",
    "model.blocks=1",
    "data.superpixels=12",
    "data.mask_size=192",  # a multiple of both sides, so that no pixel of a mask is rounded
]
CLASSIFIER = ["task=diagnosis", "recipe=demo", *SMALL]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_diagnosed(tmp_path_factory.mktemp("my lesions")).parent


@pytest.fixture(scope="module")
def command(root, shared_cache):
    def run(name, *keys):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [name, f"data.root={root}", f"cache_dir={shared_cache}", *keys])
            patch.delitem(sys.modules, f"lesion_agreement.{name}", raising=False)
            runpy.run_module(f"lesion_agreement.{name}", run_name="__main__")

    return run


@pytest.fixture(scope="module")
def generator(command, tmp_path_factory):
    study = tmp_path_factory.mktemp("generator")
    command("train", *GENERATOR, f"output_dir={study}")
    return run_folders(study)[0]


@pytest.fixture(scope="module")
def twins(command, generator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    command("synthesize", f"checkpoint={generator.path}", f"output_dir={folder}")
    return folder


def ids_of(run, part):
    split = run.read_table("split")
    return split.loc[split["split"] == part, "image_id"].tolist()


def test_a_run_keeps_its_last_epoch_its_samples_and_what_it_saw(generator):
    assert read_checkpoint(generator.best_checkpoint)["epoch"] == 1
    assert Image.open(generator.path / "samples.jpg").info["comment"] == MARK.encode()
    stored = Checkpoint(generator.best_checkpoint)
    names = Fingerprints.of_table(pd.DataFrame({"image_id": ids_of(generator, "train")})).keys[:, NAME]
    assert sorted(stored.seen().images.keys[:, NAME]) == sorted(names)
    assert [stored.description["form"][key] for key in ("classes", "attributes")] == [("MEL", "NV"), ()]
    [row] = generator.read_table("distances").to_dict("records")
    assert (row["test_set"], row["n_images"]) == ("holdout", len(ids_of(generator, "holdout")))
    assert len({row["distance"], row["untrained_distance"], row["real_distance"]}) == 3


def test_a_resumed_run_ends_with_the_same_weights(
    root, shared_cache, generator, tmp_path, monkeypatch, caplog
):
    seed, keys = callbacks.epoch_seed, (*GENERATOR, f"data.root={root}", f"cache_dir={shared_cache}")
    caplog.set_level("INFO")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(callbacks, "epoch_seed", lambda s, epoch: sys.exit(1) if epoch else seed(s, epoch))
        trained(tmp_path, *keys)
    [run] = run_folders(tmp_path)
    assert [bool(each["state"]) for each in read_checkpoint(run.last_checkpoint)["optimizer_states"]] == [
        1,
        1,
    ]
    trained(tmp_path, *keys)
    assert "resuming after epoch 1" in caplog.text
    ours, theirs = (read_checkpoint(each.best_checkpoint)["state_dict"] for each in (run, generator))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_the_generator_learns_to_follow_its_maps(command, tmp_path):
    keys = ("trainer.max_epochs=1", "trainer.steps_per_epoch=40", "optimizer.lr=0.01")
    command("train", *GENERATOR, *keys, "data.height=16", f"output_dir={tmp_path / 'study'}")
    command("synthesize", f"checkpoint={tmp_path / 'study'}", f"output_dir={tmp_path / 'twins'}")
    for row in pd.read_csv(tmp_path / "twins" / "manifest.csv").itertuples():
        image, lesion = (np.asarray(Image.open(tmp_path / "twins" / name)) for name in (row.image, row.mask))
        assert image.shape == (16, 21, 3)  # the source's shape, without the canvas's padding
        assert image[lesion].mean() + 50 < image[~lesion].mean()


def test_twins_are_marked_and_carry_their_sources(root, generator, twins):
    manifest = pd.read_csv(twins / "manifest.csv")
    sources = pd.read_csv(root / "manifest.csv")
    sources.index = sources["image"].str[7:-4]
    assert manifest["source_id"].tolist() == ids_of(generator, "train")
    assert manifest["synthetic"].all()
    for row in manifest.itertuples():
        source, image = sources.loc[row.source_id], Image.open(twins / row.image)
        assert [row.label, row.group] == [source["label"], source["group"]]
        assert [image.text[key] for key in ("Description", "source_id", "label")] == [
            MARK,
            row.source_id,
            row.label,
        ]
        drawn = np.asarray(Image.open(root / source["mask"]).convert("L").reduce(2)) >= 127
        assert (np.asarray(Image.open(twins / row.mask)) == drawn).all()


def test_a_sweep_compares_diagnosis_with_and_without_twins(command, generator, twins, tmp_path):
    command("train", *CLASSIFIER, f"data.synthetic=null,{twins}", f"output_dir={tmp_path}")
    plain, mixed = sorted(run_folders(tmp_path), key=lambda run: run.read_record().n_train)
    real = ids_of(generator, "train")
    assert ids_of(plain, "train") == real
    assert ids_of(mixed, "train") == sorted(real + [f"{name}_synthetic" for name in real])
    for part in ("validation", "holdout"):
        assert ids_of(plain, part) == ids_of(mixed, part) == ids_of(generator, part)


def test_another_split_is_refused(command, twins, tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)of validation.*task=synthesis"):
        command("train", *CLASSIFIER, "data.fold=1", f"output_dir={tmp_path}", f"data.synthetic={twins}")


def test_a_study_of_folds_gives_each_split_its_own_twins(command, tmp_path):
    command("train", *GENERATOR, "data.fold=0,1", f"output_dir={tmp_path / 'generators'}")
    command("synthesize", f"checkpoint={tmp_path / 'generators'}", f"output_dir={tmp_path / 'twins'}")
    keys = ("data.fold=0,1", f"data.synthetic={tmp_path / 'twins'}", f"output_dir={tmp_path / 'study'}")
    command("train", *CLASSIFIER, *keys)
    first, second = (set(ids_of(run, "train")) for run in run_folders(tmp_path / "study"))
    assert first != second
    for ids in first, second:
        assert {f"{name}_synthetic" for name in ids if "_" not in name} == {
            name for name in ids if "_" in name
        }


@pytest.mark.parametrize("key", ["data.root", "data.extra", "+test_sets.fake"])
def test_twins_are_refused_as_real_data(command, twins, tmp_path, key):
    with pytest.raises(SystemExit, match=r"data\.synthetic"):
        command("train", *CLASSIFIER, f"{key}={twins}", f"output_dir={tmp_path}")


def test_images_with_only_a_diagnosis_get_twins_through_predicted_masks(
    command, generator, tmp_path, monkeypatch
):
    from lesion_agreement.inference.settings import PredictSettings
    from lesion_agreement.predict import predict

    photos = write_diagnosed(tmp_path / "photos", 6, seed=1, prefix="new").parent
    shutil.rmtree(photos / "targets")
    pd.read_csv(photos / "manifest.csv").drop(columns="mask").to_csv(photos / "manifest.csv", index=False)
    command("train", "recipe=demo", *SMALL, f"output_dir={tmp_path / 'segmenter'}")
    predict(PredictSettings(checkpoint=tmp_path / "segmenter", images=photos, output_dir=tmp_path / "masks"))
    roots = f"data.root=[{photos},{tmp_path / 'masks'}]"
    command(
        "synthesize", f"checkpoint={generator.path}", roots, "part=all", f"output_dir={tmp_path / 'twins'}"
    )
    manifest = pd.read_csv(tmp_path / "twins" / "manifest.csv")
    assert manifest["label"].tolist() == ["MEL"] * 2 + ["NV"] * 4
    assert manifest["group"].nunique() == 3
    with pytest.raises(SystemExit, match="holds no generator"):
        command("synthesize", f"checkpoint={tmp_path / 'segmenter'}")


def test_a_class_that_the_generator_never_saw_is_refused(command, generator, tmp_path):
    other = write_diagnosed(tmp_path / "other", 4)
    other.write_text(other.read_text().replace("NV", "BCC"))
    with pytest.raises(SystemExit, match=r"draws the classes MEL, NV, but .* has BCC"):
        command("synthesize", f"checkpoint={generator.path}", f"data.root={other}", "part=all")


def test_other_twins_take_the_place_of_the_last_but_of_nothing_else(command, generator, twins, tmp_path):
    folder = tmp_path / "twins"
    keys = f"checkpoint={generator.path}", f"output_dir={folder}"
    command("synthesize", *keys, "part=all")
    assert visible_files(folder).keys() > visible_files(twins).keys()
    (folder / ".outputs.json").rename(folder / ".twins")  # as 0.2.0 marked them
    command("synthesize", *keys)
    assert visible_files(folder) == visible_files(twins)
    assert list(folder.glob(".replaced/*/images/*_synthetic.png"))
    (folder / "manifest.csv").write_text("with a twin dropped")
    with pytest.raises(SystemExit, match=r"changed since synthesize wrote them: manifest\.csv"):
        command("synthesize", *keys)
    with pytest.raises(SystemExit, match="holds other files: twins"):
        command("synthesize", f"checkpoint={generator.path}", f"output_dir={tmp_path}")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.height=30", "multiple of 4"),
        ("data.height=64", "above the width"),
        ("trainer.patience=2", "validation"),
        ("model.frozen_stages=1", "no pretrained encoder to freeze"),
    ],
)
def test_settings_that_cannot_work_are_named(tmp_path, key, message):
    with pytest.raises((UserError, ValidationError), match=message):
        planned(tmp_path, *GENERATOR, key)
