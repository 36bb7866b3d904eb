import shutil

import pandas as pd
import pytest
from PIL import Image

from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.errors import UserError


@pytest.fixture
def prepare(lesions, shared_cache):
    def run(root=lesions, tests=None, **settings):
        settings = SplitDataSettings(root=root, size=32, mask_size=64, **settings)
        return prepare_data(settings, tests or {}, shared_cache)

    return run


def copy_lesion(source, name, target, new_name):
    """Renamed, rescaled and recompressed."""
    Image.open(source / "inputs" / f"{name}.jpg").resize((96, 96)).save(target / "inputs" / f"{new_name}.jpg")
    mask = f"{name}_segmentation_0.png"
    shutil.copy(source / "targets" / mask, target / "targets" / mask.replace(name, new_name))


def manifest(root, path, **columns):
    masks = sorted((root / "targets").glob("*_0.png"))
    images = [root / "inputs" / f"{mask.name.split('_')[0]}.jpg" for mask in masks]
    pd.DataFrame({"image": images, "mask": masks, **columns}).to_csv(path, index=False)
    return path


def ids(dataset):
    return set(dataset.images["image_id"])


def parts(data):
    held_out = ids(data.test_sets["holdout"].dataset) if "holdout" in data.test_sets else ()
    return dict(data.images[["image_id", "split"]].to_numpy()) | dict.fromkeys(held_out, "holdout")


@pytest.fixture
def leaky(lesions, other_lesions, tmp_path):
    root = shutil.copytree(other_lesions, tmp_path / "leaky")
    copy_lesion(lesions, "img003", root, "renamed")
    return {"clinic": root}


def test_a_part_is_held_out_only_without_a_test_set(prepare, other_lesions):
    alone, tested = prepare(), prepare(tests={"other": other_lesions})
    assert (len(alone.images), len(ids(alone.test_sets["holdout"].dataset))) == (19, 5)
    assert not ids(alone.pool) & ids(alone.test_sets["holdout"].dataset)
    assert (len(tested.images), list(tested.test_sets)) == (24, ["other"])
    assert list(prepare(tests={"other": other_lesions}, always_hold_out=True).test_sets) == [
        "holdout",
        "other",
    ]


def test_the_digest_follows_contents_and_not_paths(prepare, lesions, tmp_path):
    moved = shutil.copytree(lesions, tmp_path / "moved")
    first = prepare()
    assert prepare(moved).digest == first.digest != prepare(split_seed=1).digest
    Image.new("L", (64, 64)).save(moved / "targets" / f"{first.images['image_id'][0]}_segmentation_0.png")
    assert prepare(moved).digest != first.digest


def test_copies_stay_on_one_side(prepare, lesions, tmp_path):
    root = shutil.copytree(lesions, tmp_path / "copies")
    for index in range(8):
        copy_lesion(root, f"img{index:03}", root, f"copy{index}")
    for seed in range(3):
        side = parts(prepare(root, split_seed=seed))
        assert all(side[f"img{index:03}"] == side[f"copy{index}"] for index in range(8))


def test_a_patient_stays_on_one_side(prepare, lesions, tmp_path):
    side = parts(prepare(manifest(lesions, tmp_path / "m.csv", group=[f"p{i // 3}" for i in range(24)])))
    assert all(side[f"img{index:03}"] == side[f"img{index // 3 * 3:03}"] for index in range(24))


def test_a_test_image_in_the_training_data_stops_and_is_named(prepare, leaky):
    with pytest.raises(UserError, match=r"(?s)renamed ~ img003.*drop_from_training.*drop_from_test.*keep"):
        prepare(tests=leaky)


@pytest.mark.parametrize(
    ("overlap", "trained", "tested"),
    [("drop_from_training", False, True), ("drop_from_test", True, False), ("keep", True, True)],
)
def test_each_choice_is_applied_and_recorded(prepare, leaky, other_lesions, overlap, trained, tested):
    data = prepare(tests=leaky, overlap=overlap)
    assert ("img003" in ids(data.pool), "renamed" in ids(data.test_sets["clinic"].dataset)) == (
        trained,
        tested,
    )
    assert overlap in data.test_sets["clinic"].left_out[0]
    assert bool(data.test_sets["clinic"].overlapping) == (overlap == "keep")
    assert parts(data).items() <= parts(prepare(tests={"other": other_lesions})).items()


def test_a_patient_shared_with_a_test_set_stops(prepare, lesions, other_lesions, tmp_path):
    training = manifest(lesions, tmp_path / "a.csv", group=[f"p{i}" for i in range(24)])
    test = manifest(other_lesions, tmp_path / "b.csv", group=["p5", "", "", "", "", ""])
    with pytest.raises(UserError, match=r"other000 ~ img005 \(group p5\)"):
        prepare(training, {"clinic": test})


def test_a_published_split_is_respected_and_checked(prepare, lesions, tmp_path):
    named = ["train"] * 16 + ["validation"] * 4 + ["test"] * 4
    data = prepare(manifest(lesions, tmp_path / "a.csv", split=named))
    assert data.images["split"].tolist() == named[:20]
    assert list(data.test_sets) == ["test"]

    crossing = manifest(lesions, tmp_path / "b.csv", split=named, group=["p", *[""] * 15, "p", *[""] * 7])
    with pytest.raises(UserError, match=r"(?s)validation split.*img016 ~ img000"):
        prepare(crossing)
    assert prepare(crossing, overlap="keep").images["split"].tolist() == named[:20]


def test_filters_do_not_reach_the_test_sets(prepare, other_lesions):
    assert len(ids(prepare(tests={"other": other_lesions}, min_masks=2).test_sets["other"].dataset)) == 6


def test_filters_change_neither_the_holdout_nor_a_named_test_part(prepare, lesions, tmp_path):
    rows = pd.concat(
        pd.read_csv(
            manifest(lesions, tmp_path / "m.csv", annotator=name, split=["train"] * 18 + ["test"] * 6)
        )
        .replace("_0.png", f"_{number}.png", regex=True)
        .head(count)
        for number, (name, count) in enumerate([("ann", 24), ("bob", 18)])
    )
    rows.to_csv(tmp_path / "m.csv", index=False)
    runs = [
        prepare(tmp_path / "m.csv", always_hold_out=True, **only)
        for only in ({}, {"min_masks": 2}, {"annotator": "bob"})
    ]
    for name in ("holdout", "test"):
        assert len({data.test_sets[name].dataset.digest for data in runs}) == 1
    assert set(runs[2].pool.masks["annotator"]) == {"bob"}
    assert parts(runs[2]) == parts(runs[0])
