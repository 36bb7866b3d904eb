"""One case on two sides of a split, and scores on images that a model has seen."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.training.checkpoints import Checkpoint
from tests.cases.files import outline, photograph, write, write_pairs


def two_sets(header, line, other_header, other_line):
    for root, first, columns, cells in ("a", 0, header, line), ("b", 50, other_header, other_line):
        write_pairs(root, range(first, first + 6))
        write(f"{root}/metadata.csv", [columns, *(f"x{first + n},{cells.format(n)}" for n in range(6))])


def parts(study="study"):
    (path,) = Path(study).glob("runs/*/split.csv")
    return pd.read_csv(path, index_col="image_id")["split"]


def test_lesions_without_patients(command):
    two_sets("image_id,patient_id,lesion_id", "P{0},L{0}", "image_id,lesion_id", "L{0}")
    with pytest.raises(SystemExit, match=r"(?s)6 of the images.*x53 ~ x3 \(lesion L3\)"):
        command("train", "data.root=a", "+test_sets.t=b")


def test_patient_letter_case(command):
    two_sets("image_id,patient_id", "P{}", "image_id,patient_id", "p{}")
    with pytest.raises(SystemExit, match=r"(?s)6 of the images.*x53 ~ x3 \(patient p3\)"):
        command("train", "data.root=a", "+test_sets.t=b")


@pytest.mark.parametrize("clue", ["name", "picture"])
def test_augmented_copies(command, clue):
    for n in range(12):
        source = photograph(n)
        changed = [source, (source[:, ::-1] * 0.7).astype(np.uint8), np.rot90(source) + np.uint8(10)]
        for copy, pixels in enumerate(
            changed if clue == "picture" else [source, source[20:], source[:, 25:]]
        ):
            name = f"x{n}_jpg.rf.{copy:032x}.jpg" if clue == "name" else f"x{n}_{copy}.png"
            write(f"d/{('benign', 'malignant')[n % 2]}/{name}", pixels)
    command("train", "task=diagnosis", "data.root=d", "output_dir=study")
    split = parts()
    assert (len(split), split.nunique()) == (36, 3)
    assert (split.groupby(split.index.str.extract(r"(x\d+)_", expand=False)).nunique() == 1).all()


def write_data(task, root="d", numbers=range(10)):
    if task == "diagnosis":
        for n in numbers:
            write(f"{root}/images/x{n}.jpg", photograph(n))
        write(f"{root}/labels.csv", ["image,label", *(f"x{n},{'ab'[n % 2]}" for n in numbers)])
    else:
        names = ["segmentation"] if task == "segmentation" else [f"attribute_{name}" for name in ATTRIBUTES]
        for name in names:
            write_pairs(root, numbers, mask=f"masks/x{{}}_{name}.png")


def train_and_predict(command, task="segmentation"):
    write_data(task)
    command("train", f"task={task}", "data.root=d", "data.size=64", "output_dir=study")
    command("predict", "checkpoint=study", "images=d", "output_dir=p")
    return set(parts().index[parts() == "holdout"])


def scored(command, *words):
    command("evaluate", "output_dir=e", *words)
    return set(pd.read_csv("e/scores.csv")["image_id"]), json.loads(Path("e/summary.json").read_text())


@pytest.mark.parametrize("task", ["segmentation", "diagnosis", "attributes"])
def test_scoring_training_images(command, task):
    held_out = train_and_predict(command, task)
    keys = f"task={task}", "predictions=p", "data.root=d"
    with pytest.raises(SystemExit, match=r"(?s)8 of the 10 images.*overlap=drop"):
        command("evaluate", *keys)
    assert scored(command, *keys, "overlap=drop")[0] == held_out
    ids, summary = scored(command, *keys, "overlap=keep")
    assert (len(ids), summary["n_seen"], summary["seen_is_known"]) == (10, 8, True)


def test_seen_images_are_known_under_any_name_and_without_pictures(command):
    held_out = {name[1:] for name in train_and_predict(command)}
    for n in range(10):
        write(f"new/images/y{n}.png", photograph(n)[::-1])
        write(f"new/masks/y{n}_segmentation.png", outline(n)[::-1])
    for batch in "y[0-4]*", "y[5-9]*":
        files = ",".join(map(str, Path("new/images").glob(batch)))
        command("predict", "checkpoint=study", f"images=[{files}]", "output_dir=q")
    assert scored(command, "predictions=q", "data.root=new/masks", "overlap=drop")[0] == {
        f"y{n}" for n in held_out
    }

    for path in Path("p").glob("x*"):
        path.rename(path.with_name("y" + path.name[1:]))
    assert scored(command, "predictions=p", "data.root=new", "overlap=drop")[0] == {f"y{n}" for n in held_out}

    write_pairs("other", range(30, 40))  # other pictures under the training images' names
    for path in list(Path("other").rglob("x3*")):
        path.rename(path.with_name("x" + path.name[2:]))
    command("predict", "checkpoint=study", "images=other", "output_dir=r")
    assert scored(command, "predictions=r", "data.root=other")[1]["n_seen"] == 0
    with pytest.raises(SystemExit, match="baseline="):
        command("evaluate", f"predictions={shutil.copytree('d/masks', 'plain')}", "baseline=p", "data.root=d")


def test_a_seen_patient_is_found_though_the_checkpoint_names_nobody(command):
    two_sets("image_id,patient_id", "Miller{}", "image_id,patient_id", "MILLER{}")
    for seed in 0, 3:
        command("train", "data.root=a", f"data.split_seed={seed}", f"output_dir=study{seed}")
    command("predict", "checkpoint=study0", "images=b", "output_dir=p")
    with pytest.raises(SystemExit, match=r"(?s)5 of the 6.*x5\d \(patient MILLER\d"):
        command("evaluate", "predictions=p", "data.root=b")
    with np.load("p/.seen-segmentation.npz") as arrays:
        assert not any(b"iller" in arrays[name].tobytes().replace(b"\0", b"").lower() for name in arrays)
        assert arrays["pictures"].shape == (5, 32)

    assert not parts("study0").eq("holdout").equals(parts("study3").eq("holdout"))
    command("predict", "checkpoint=[study0,study3]", "images=b", "output_dir=both")
    with pytest.raises(SystemExit, match="6 of the 6"):
        command("evaluate", "predictions=both", "data.root=b")


def test_a_checkpoint_of_version_1_is_known_by_its_runs_split(command):
    held_out = train_and_predict(command)
    (path,) = Path("study").glob("runs/*/best.ckpt")
    contents = torch.load(path, weights_only=True)
    del contents["seen"]
    torch.save(contents | {"format_version": 1}, path)
    command("predict", "checkpoint=study", "images=d", "output_dir=p")
    ids, summary = scored(command, "predictions=p", "data.root=d", "overlap=drop")
    assert (ids, summary["seen_is_known"]) == (held_out, False)

    command("predict", f"checkpoint={shutil.copy(path, 'alone.ckpt')}", "images=d", "output_dir=p")
    ids, summary = scored(command, "predictions=p", "data.root=d")
    assert (len(ids), summary["n_seen"], summary["seen_is_known"]) == (10, 0, False)


def test_an_ensemble_has_seen_the_part_that_fitted_it(command):
    write_data("diagnosis", numbers=range(30))
    command("train", "task=diagnosis", "data.root=d", "output_dir=study")
    command("ensemble", "study=study", "method=best", "output_dir=best")
    command("predict", "checkpoint=best", "images=d", "output_dir=p")
    with pytest.raises(SystemExit, match="30 of the 30"):
        command("evaluate", "task=diagnosis", "predictions=p/predictions.csv", "data.root=d")


def test_twins_check_the_model_behind_their_masks(command):
    write_data("diagnosis")

    def train_on_twins(name, numbers):
        write_data("segmentation", name, numbers)
        command("train", f"data.root={name}", f"output_dir={name}_model")
        command("predict", f"checkpoint={name}_model", "images=d", f"output_dir={name}_masks")
        for n in range(10):  # an untrained network's masks are noise
            write(f"{name}_masks/x{n}_segmentation.png", outline(n))
        roots = f"data.root=[d,{name}_masks]"
        command("train", "task=synthesis", roots, "model.width=4", f"output_dir={name}_generator")
        command("synthesize", f"checkpoint={name}_generator", roots, f"output_dir={name}_twins")
        command("train", "task=diagnosis", "data.root=d", f"data.synthetic={name}_twins", "output_dir=study")

    with pytest.raises(SystemExit, match=r"(?s)A model that predicted masks.*Predict the masks again"):
        train_on_twins("same", range(20))
    train_on_twins("other", range(40, 50))
    (checkpoint,) = Path("study").glob("runs/*/best.ckpt")
    assert len(Checkpoint(checkpoint).seen().images) == 8 + 6 + 8  # its own, the twins, and the segmenter's
