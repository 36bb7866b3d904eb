import shutil

import numpy as np
import pytest
from PIL import Image

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen
from lesion_agreement.errors import UserError
from tests.lesions import write_lesions


def describe(root, lesion_of):
    ids = sorted(path.stem for path in (root / "inputs").iterdir())
    lines = [f"{name},{lesion_of(name)},{('nv', 'mel')[at % 2]}" for at, name in enumerate(ids)]
    (root / "metadata.csv").write_text("\n".join(["image_id,lesion_id,dx", *lines]))
    return root


@pytest.fixture
def root(tmp_path):
    return describe(write_lesions(tmp_path / "own", 20), lambda name: f"of {name}")


@pytest.fixture
def prepare(root, tmp_path):
    def prepare(need="masks", **keys):
        return prepare_data(SplitDataSettings(root=root, size=32, **keys), {}, tmp_path / "cache", need=need)

    return prepare


def ids(data, part):
    if part == "holdout":
        return data.test_sets[part].dataset.images["image_id"].tolist()
    return data.images["image_id"][data.images["split"] == part].tolist()


@pytest.mark.parametrize("need", ["masks", "labels", "maps"])
def test_extra_images_only_add_what_is_new_to_training(root, prepare, tmp_path, need):
    alone = prepare(need)
    first = {part: ids(alone, part)[0] for part in ("train", "validation", "holdout")}
    extra = write_lesions(tmp_path / "more", 4, n_masks=1, seed=1, prefix="new")
    for part, name in first.items():
        Image.open(root / f"inputs/{name}.jpg").resize((128, 128)).save(extra / f"inputs/copy_{part}.jpg")
        shutil.copy(root / f"targets/{name}_segmentation_0.png", extra / f"targets/copy_{part}_mask.png")
    lesions = {f"new00{at}": f"of {name}" for at, name in enumerate(first.values())}
    data = prepare(need, extra=describe(extra, lambda name: lesions.get(name, "")))

    assert ids(data, "validation") == ids(alone, "validation")
    assert data.test_sets["holdout"].dataset.digest == alone.test_sets["holdout"].dataset.digest
    assert ids(data, "train") == [*ids(alone, "train"), "new000", "new003"]
    assert [note.rpartition(": ")[2] for note in data.left_out] == [
        "copy_holdout, copy_validation, new001, new002",
        "copy_train",
    ]
    assert (data.extra_name, data.pool.name, alone.extra_name) == ("more", "own", None)
    assert data.digest != alone.digest
    assert data.source_digest == alone.source_digest


def test_equal_ids_stay_apart_with_their_own_pixels_and_masks(prepare, tmp_path):
    extra = write_lesions(tmp_path / "more", 20, n_masks=1, seed=1)
    pool = prepare(extra=extra).pool
    alone = load_dataset(SplitDataSettings(root=extra, size=32), tmp_path / "cache")
    rows = pool.images[pool.images["image_id"].str.startswith("extra_")]
    assert rows["image_id"].tolist() == [f"extra_img{at:03}" for at in range(20)]
    for own, (row, mask) in enumerate(rows["first_mask"].items()):
        assert np.array_equal(pool.pixels()[row], alone.pixels()[own])
        assert np.array_equal(pool.conditioned("none")[mask], alone.conditioned("none")[own])


def test_extra_data_that_adds_nothing_is_refused(root, prepare):
    with pytest.raises(UserError, match="adds nothing"):
        prepare(extra=root)


def test_predicted_masks_bring_in_nothing_that_their_model_saw_of_the_test_data(root, prepare, tmp_path):
    extra = write_lesions(tmp_path / "more", 4, n_masks=1, seed=1, prefix="new")
    record, alone = extra / "targets" / SEEN_FILE.format("segmentation"), prepare()
    holdout = ids(alone, "holdout")

    record.write_bytes(Seen.of(alone.pool).to_bytes())
    assert ids(prepare(extra=extra), "holdout") == holdout
    with pytest.raises(UserError, match=r"predicted training masks has seen .* test set out_of_fold"):
        prepare_data(SplitDataSettings(root=root, extra=extra, size=32), {}, tmp_path / "cache", folds=3)

    first = alone.test_sets["holdout"].dataset.subset(np.arange(len(holdout)) == 0)
    record.write_bytes((Seen.of(alone.pool) | Seen.of(first)).to_bytes())
    with pytest.raises(UserError, match=f"1 images of test set holdout: {holdout[0]}"):
        prepare(extra=extra)
    assert ids(prepare(extra=extra, overlap="drop_from_test"), "holdout") == holdout[1:]
    assert prepare(extra=extra, overlap="keep").test_sets["holdout"].overlapping == holdout[:1]
