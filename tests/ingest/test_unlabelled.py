"""Images without a mask are normal, but not in a test set. Nothing changes a study's split in silence."""

from pathlib import Path

import pytest

from lesion_agreement import api
from lesion_agreement.errors import UserError
from tests.cases.files import outline, photograph, write, write_pairs

SHORT = "recipe=demo", "model.pretrained=false", "model.encoder=test_resnet", "data.size=32", "jobs=1"
STUDY = *SHORT, "trainer.max_epochs=1", "trainer.steps_per_epoch=1", "cache_dir=cache", "output_dir=study"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(*keys):
    return api.load_dataset("data.root=d", "cache_dir=cache", "data.size=32", *keys)


def test_unlabelled_images_are_counted_and_change_nothing():
    write_pairs("d", range(6))
    before = load()
    for n in range(6):
        write(f"d/images/y{n}.jpg", photograph(10 + n))
        write(f"d/thumbs/x{n}.jpg", photograph(n)[::2, ::2])
    write("d/docs/logo.png", outline(0))
    after = load()
    assert (after.digest, after.notes) == (before.digest, ("Left out 13 unlabelled images, with no mask",))


def test_a_patients_folder_without_masks_holds_none():
    for n in range(6):
        write(f"d/patient_{n // 2}/{n % 2}.jpg", photograph(n))
        if n < 4:
            write(f"d/patient_{n // 2}/{n % 2}_mask.png", outline(n))
    assert len(load().masks) == 4


def test_a_mask_under_a_wrong_name_stops():
    write_pairs("d", range(4))
    Path("d/masks/x3.png").rename("d/masks/x_3.png")
    with pytest.raises(UserError, match=r"x_3\.png: has no image"):
        load()


@pytest.mark.parametrize(
    ("keys", "n_masked"),
    [(["data.root=d"], 0), (["data.root=d"], 1), (["data.root=d/train", "+test_sets.t=d/test"], 1)],
)
def test_a_test_image_without_a_mask_stops_a_training_but_no_audit(keys, n_masked):
    write_pairs("d/train", range(6))
    write_pairs("d/test", range(6, 6 + n_masked))
    write("d/test/images/x9.jpg", photograph(9))
    with pytest.raises(UserError, match=r"x9\.jpg: has no mask, though it is in the test set"):
        api.train(*STUDY, *keys, "dry_run=true")
    api.audit(*keys, "report=false", "cache_dir=cache")
    api.train(*STUDY, *keys, "dry_run=true", "data.skip_bad_files=true")


def test_an_added_column_does_not_change_a_studys_split_in_silence():
    write_pairs("d", range(24))
    first = api.train(*STUDY, "data.root=d").runs["folder"].tolist()
    write("d/m.csv", ["image,Akte", *(f"x{n},K{n // 2}" for n in range(24))])
    with pytest.raises(UserError, match="split these images otherwise"):
        api.train(*STUDY, "data.root=d")
    assert api.train(*STUDY, "data.root=d", "data.ignore=Akte").runs["folder"].tolist() == first
