import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.data.twins.mark import is_marked, write_twin
from lesion_agreement.data.twins.provenance import Provenance
from lesion_agreement.diagnosis.twins import add_twins
from lesion_agreement.errors import UserError
from tests.diagnosed_lesions import write_diagnosed


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_diagnosed(tmp_path_factory.mktemp("diagnosed"))


@pytest.fixture(scope="module")
def settings(manifest):
    return SplitDataSettings(root=manifest, size=32)


@pytest.fixture(scope="module")
def data(settings, shared_cache):
    return prepare_data(settings, {}, shared_cache, need="labels")


@pytest.fixture
def add(data, settings, shared_cache):
    return lambda *roots, ratio=1, to=data: add_twins(to, roots, settings, shared_cache, ratio)


@pytest.fixture
def load(shared_cache):
    return lambda root, need="labels": load_dataset(SplitDataSettings(root=root, size=32), shared_cache, need)


def part(data, name):
    if name == "holdout":
        return data.test_sets[name].dataset
    return data.pool.subset((data.images["split"] == name).to_numpy())


def first_of(dataset):
    return dataset.subset(dataset.images.index == 0)


def write_folder(folder, seen, sources):
    """As synthesize would, with flat pictures."""
    folder.mkdir(parents=True)
    ids = sources.images["image_id"]
    for name in ids:
        write_twin(folder / f"{name}.png", np.full((24, 32, 3), 9, np.uint8), {"source_id": name})
    digests = [file_digest(folder / f"{name}.png") for name in ids]
    Provenance(Seen.of(seen), Fingerprints.of(sources), digests).write(folder)
    table = pd.DataFrame({"image": ids + ".png", "label": sources.images["label"], "source_id": ids})
    table.to_csv(folder / "manifest.csv", index=False)
    return folder


@pytest.fixture
def twins(data, tmp_path):
    return write_folder(tmp_path / "twins", part(data, "train"), part(data, "train"))


def twins_in(data):
    return data.pool.images[data.pool.images["source_id"] != ""]


def test_each_training_image_gets_its_twin_and_no_other_part_changes(add, data, twins):
    mixed, real = add(twins), part(data, "train").images
    added = twins_in(mixed)
    assert (
        added[["source_id", "label", "group"]].to_numpy().tolist()
        == real[["image_id", "label", "group"]].to_numpy().tolist()
    )
    assert set(mixed.images["split"][added.index]) == {"train"}
    assert all((mixed.pool.pixels()[row] == 9).all() for row in added.index)
    for name in ("validation", "holdout"):
        assert part(mixed, name).digest == part(data, name).digest
    assert mixed.digest != data.digest


def test_the_ratio_holds_in_every_class(add, data, twins):
    real = part(data, "train").images["label"].value_counts()
    assert twins_in(add(twins, ratio=0.5))["label"].value_counts().to_dict() == ((real + 1) // 2).to_dict()


def test_a_class_with_too_few_twins_is_refused(add, twins):
    table = pd.read_csv(twins / "manifest.csv")
    table[table["label"] != "MEL"].to_csv(twins / "manifest.csv", index=False)
    with pytest.raises(UserError, match=r"too few twins.*MEL \(0 of"):
        add(twins)


@pytest.mark.parametrize("name", ["validation", "holdout"])
def test_a_generator_that_saw_another_part_is_refused(add, data, tmp_path, name):
    leak = first_of(part(data, name))
    folder = write_folder(tmp_path / "twins", part(data, "train").joined(leak), part(data, "train"))
    with pytest.raises(UserError, match=f"(?s)of {name} .{leak.images['image_id'][0]}.*task=synthesis"):
        add(folder)


def test_a_generator_that_saw_a_test_set_is_refused(add, settings, shared_cache, load, tmp_path):
    other = write_diagnosed(tmp_path / "other", 4, seed=1, prefix="other")
    tested = prepare_data(settings, {"clinic": other}, shared_cache, need="labels")
    folder = write_folder(tmp_path / "twins", load(other), part(tested, "train"))
    with pytest.raises(UserError, match=r"(?s)4 of test set clinic"):
        add(folder, to=tested)


@pytest.mark.parametrize("disguise", ["renamed", "rescaled", "same lesion"])
def test_a_disguised_validation_image_is_found(add, data, load, tmp_path, disguise):
    leak = part(data, "validation").images.iloc[0]
    other = write_diagnosed(tmp_path / "other", 4, seed=1, prefix="other")
    assert len(twins_in(add(write_folder(tmp_path / "clean", load(other), part(data, "train")))))
    target = other.parent / "inputs" / "other000.jpg"
    if disguise == "renamed":
        shutil.copy(leak["path"], target)
    elif disguise == "rescaled":
        Image.open(leak["path"]).resize((128, 96)).save(target, quality=80)
    else:
        other.write_text(other.read_text().replace("other-lesion0", leak["group"]))
    with pytest.raises(UserError, match=f"of validation .{leak['image_id']}"):
        add(write_folder(tmp_path / "twins", load(other), part(data, "train")))


def test_twins_of_other_parts_are_never_used(add, data, load, manifest, tmp_path):
    mixed = add(write_folder(tmp_path / "twins", part(data, "train"), load(manifest)))
    assert set(twins_in(mixed)["source_id"]) == set(part(data, "train").images["image_id"])


def test_an_edited_manifest_cannot_bring_in_a_held_out_image(add, data, load, manifest, tmp_path):
    folder = write_folder(tmp_path / "twins", part(data, "train"), load(manifest))
    expected = add(folder).digest
    table = pd.read_csv(folder / "manifest.csv").assign(source_id=part(data, "train").images["image_id"][0])
    table.to_csv(folder / "manifest.csv", index=False)
    assert add(folder).digest == expected
    table.loc[0, "image"] = part(data, "holdout").images["path"][0]
    table.to_csv(folder / "manifest.csv", index=False)
    with pytest.raises(UserError, match="does not vouch"):
        add(folder)


def test_of_several_folders_each_split_takes_its_own(add, settings, shared_cache, tmp_path):
    folds = [
        prepare_data(settings.model_copy(update={"fold": fold}), {}, shared_cache, need="labels")
        for fold in (0, 1)
    ]
    folders = [
        write_folder(tmp_path / f"fold{number}", part(fold, "train"), part(fold, "train"))
        for number, fold in enumerate(folds)
    ]
    for fold, folder in zip(folds, folders, strict=True):
        for roots in (folders, [tmp_path]):
            assert all(path.startswith(str(folder)) for path in twins_in(add(*roots, to=fold))["path"])


@pytest.mark.parametrize("contents", [None, b"", b"PK\x03\x04 cut short"])
def test_twins_without_their_provenance_are_refused(add, twins, contents):
    (twins / "provenance.npz").unlink()
    if contents is not None:
        (twins / "provenance.npz").write_bytes(contents)
    with pytest.raises(UserError, match="missing or damaged"):
        add(twins)


def test_twins_with_the_thumbnails_of_version_1_are_still_checked(add, data, twins):
    def packed(dataset, names):
        file = io.BytesIO()
        texts = dataset.images[["image_id", "group", "digest"]].assign(**names).to_numpy(str)
        np.savez(
            file, texts=texts, grey=(dataset.thumbnails() @ [0.299, 0.587, 0.114]).round().astype(np.uint8)
        )
        return np.frombuffer(file.getvalue(), np.uint8)

    def store(seen, **names):
        records = {"seen": packed(seen, names), "sources": packed(part(data, "train"), {})}
        np.savez(twins / "provenance.npz", format_version=1, twins=digests, **records)

    expected, digests = add(twins).digest, Provenance.read(twins).twin_digests
    store(part(data, "train"))
    assert add(twins).digest == expected
    store(first_of(part(data, "holdout")), image_id="x", group="", digest="0")
    with pytest.raises(UserError, match="of holdout"):
        add(twins)


def test_a_manifest_saved_by_a_spreadsheet_gives_the_same_data(add, twins):
    expected = add(twins).digest
    table = pd.read_csv(twins / "manifest.csv").rename(columns=str.upper)[::-1]
    (twins / "manifest.csv").write_text("My twins\n\n" + table.to_csv(sep=";", index=False), "utf-8-sig")
    assert add(twins / "manifest.csv").digest == expected


@pytest.mark.parametrize("need", ["masks", "labels", "maps"])
def test_a_marked_file_is_refused_as_real_data(manifest, load, tmp_path, need):
    root = shutil.copytree(manifest.parent, tmp_path / "copy")
    photograph = root / "inputs" / "img003.jpg"
    write_twin(photograph, np.asarray(Image.open(photograph)), {})
    if need == "masks":
        (root / "manifest.csv").unlink()
    with pytest.raises(UserError, match=r"marked as synthetic.*img003"):
        load(root, need)


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp"])
def test_the_mark_outlasts_a_conversion_that_keeps_exif(tmp_path, suffix):
    write_twin(tmp_path / "twin.png", np.zeros((8, 8, 3), np.uint8), {})
    twin = Image.open(tmp_path / "twin.png")
    twin.save(tmp_path / f"kept{suffix}", exif=twin.getexif())
    Image.new("RGB", (8, 8)).save(tmp_path / f"real{suffix}")
    assert is_marked(tmp_path / f"kept{suffix}")
    assert not is_marked(tmp_path / f"real{suffix}")


def test_the_rare_classes_alone_can_get_twins(data, twins, settings, shared_cache):
    real = part(data, "train").images["label"].value_counts()
    added = twins_in(add_twins(data, [twins], settings, shared_cache, rare_only=True))["label"].value_counts()
    assert 0 < len(added) < len(real)
    assert added.to_dict() == real[real < real.mean()].to_dict()
