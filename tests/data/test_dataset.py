import json
import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage.morphology import convex_hull_image, opening
from sklearn.metrics import cohen_kappa_score

from lesion_agreement.agreement.worklist import oddities
from lesion_agreement.data.cache import arrays as cache
from lesion_agreement.data.cache import digests
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError

ANNOTATORS = {"a": ["ann", "bob"], "b": ["ann", "bob"], "c": ["ann"]}


def lesion(image_id, annotator):
    mask = np.zeros((64, 64), bool)
    top, left = 10 + 2 * "abc".index(image_id), 12 if annotator == "ann" else 16
    mask[top:40, left:48] = mask[top:52, left:30] = mask[2, 2] = True
    return mask


def write_set(folder):
    folder.mkdir()
    lines = ["id,image,mask,annotator"]
    for number, (image_id, annotators) in enumerate(ANNOTATORS.items()):
        Image.new("RGB", (64, 64), (50 * number, 9, 9)).save(folder / f"{image_id}.bmp")
        for annotator in annotators:
            save_mask(folder / f"{image_id}_{annotator}.png", lesion(image_id, annotator))
            lines.append(f"{image_id},{image_id}.bmp,{image_id}_{annotator}.png,{annotator}")
    (folder / "set.csv").write_text("\n".join(lines))
    return folder


def save_mask(path, mask):
    Image.fromarray(mask).save(path)


def invert(paths):
    for path in paths:
        save_mask(path, ~np.asarray(Image.open(path)))


@pytest.fixture
def root(tmp_path):
    return write_set(tmp_path / "data")


@pytest.fixture
def load(root, tmp_path):
    def load(folder=root, **settings):
        settings = {"root": folder / "set.csv", "size": 32, "mask_size": 64} | settings
        return load_dataset(DataSettings(**settings), tmp_path / "cache")

    return load


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get decoded."""
    names = []
    read_image, read_mask = cache.read_image, cache.read_mask
    monkeypatch.setattr(cache, "read_image", lambda p, size: names.append(p[-5:]) or read_image(p, size))
    monkeypatch.setattr(cache, "read_mask", lambda s: names.append(s.path[-9:]) or read_mask(s))
    return names


CLEAN = [lesion(image_id, name) for image_id, names in ANNOTATORS.items() for name in names]


def test_tables_rows_and_kappas(load):
    dataset = load()
    assert dataset.images[["image_id", "n_masks", "first_mask", "width"]].to_numpy().tolist() == [
        ["a", 2, 0, 64],
        ["b", 2, 2, 64],
        ["c", 1, 4, 64],
    ]
    assert dataset.masks["area"].tolist() == [mask.mean() for mask in CLEAN]
    assert [pixels[5, 5, 0] for pixels in dataset.pixels()] == [0, 50, 100]
    assert dataset.thumbnails()[:, 5, 5, 0].tolist() == [0, 50, 100]
    assert np.array_equal(list(dataset.conditioned("none")), CLEAN)
    hulls = np.array([convex_hull_image(opening(mask, np.ones((5, 5)))) for mask in CLEAN])
    assert np.array_equal(list(dataset.conditioned("convex_hull")), hulls)
    halved = hulls.reshape(5, 32, 2, 32, 2).mean(axis=(2, 4)) >= 0.5
    assert np.array_equal(list(dataset.conditioned("convex_hull", 32)), halved)
    kappas = [cohen_kappa_score(hulls[at].ravel(), hulls[at + 1].ravel()) for at in (0, 2)]
    np.testing.assert_allclose(dataset.kappas("convex_hull"), [*kappas, np.nan])


def test_a_subset_keeps_images_and_masks_together(load):
    dataset = load()
    subset = dataset.subset(np.array([False, True, True]))
    assert subset.images["first_mask"].tolist() == [0, 2]
    assert [pixels[0, 0, 0] for pixels in subset.pixels()] == [50, 100]
    assert np.array_equal(list(subset.conditioned("none")), CLEAN[2:])
    assert subset.digest != dataset.digest
    nothing = dataset.subset(np.zeros(3, bool))
    assert len(nothing.pixels()) == len(nothing.kappas("opening")) == len(nothing.thumbnails()) == 0


def test_the_digest_follows_contents_and_not_places_or_sizes(load, root, tmp_path, decoded):
    digest = load().digest
    copy = shutil.copytree(root, tmp_path / "copy")
    header, *lines = (copy / "set.csv").read_text().splitlines()
    (copy / "set.csv").write_text("\n".join([header, *reversed(lines)]))
    decoded.clear()
    assert load(copy).digest == digest
    assert decoded == []
    assert load(size=64, mask_size=16, mask_orientation="displayed", lesion_color="black").digest == digest
    save_mask(copy / "c_ann.png", CLEAN[0])
    assert load(copy).digest != digest


@pytest.mark.parametrize("settled_seconds", [0, 2])
def test_a_changed_file_refreshes_only_itself(load, root, decoded, monkeypatch, settled_seconds):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", settled_seconds)
    load()
    before = (root / "b.bmp").stat()
    Image.new("RGB", (64, 64), (77, 9, 9)).save(root / "b.bmp")  # the same length, and the same date
    os.utime(root / "b.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    decoded.clear()
    assert load().pixels()[1][0, 0, 0] == 77
    assert decoded == ["b.bmp"]


def test_a_cached_load_opens_no_picture_and_nothing_is_written_to_the_data(load, root, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 0)
    before = {path: path.stat().st_ctime_ns for path in [root, *root.iterdir()]}
    kappas = load().kappas("opening")
    for name in ("read_image", "read_mask", "condition"):
        monkeypatch.delattr(cache, name)
    monkeypatch.setattr("lesion_agreement.data.dataset.mean_pairwise_kappa", None)
    monkeypatch.delattr(digests, "file_digest")
    np.testing.assert_array_equal(load().kappas("opening"), kappas)
    assert {path: path.stat().st_ctime_ns for path in [root, *root.iterdir()]} == before


def test_the_cache_may_be_deleted_while_in_use(load, root, tmp_path):
    dataset = load(size=128)
    pixels, masks = dataset.pixels(), dataset.conditioned("opening", 32)
    pickled = pickle.dumps((dataset, pixels, masks))
    assert len(pickled) < pixels[0].nbytes / 4
    shutil.rmtree(tmp_path / "cache")
    _, pixels_again, masks_again = pickle.loads(pickled)
    assert np.array_equal(list(pixels_again), list(pixels))
    assert np.array_equal(list(masks_again), list(masks))

    shutil.rmtree(tmp_path / "cache")
    save_mask(root / "a_ann.png", CLEAN[4])
    with pytest.raises(UserError, match=r"a_ann\.png: changed while in use"):
        dataset.conditioned("none")


def test_one_check_names_every_bad_file_and_skipping_records_them(load, root):
    (root / "a.bmp").write_bytes((root / "a.bmp").read_bytes()[:500])
    for name in ("a_ann.png", "b_bob.png"):
        (root / name).write_text("the same text")
    (root / "a_bob.png").unlink()
    save_mask(root / "c_ann.png", np.eye(64, 32, dtype=bool))
    with (root / "set.csv").open("a") as file:
        file.write("\nd,d.bmp,,\ne,,e.png,ann")
    expected = {
        "a.bmp": "is truncated",
        "a_ann.png": "is unreadable",
        "a_bob.png": "is missing",
        "b_bob.png": "is unreadable",
        "c_ann.png": "is 32x64, another shape",
        "e.png": "has no image",
    }
    with pytest.raises(UserError, match=r"data\.skip_bad_files=true") as refusal:
        load()
    for name, cause in expected.items():
        assert f"{root / name}: {cause}" in str(refusal.value)
    dataset = load(skip_bad_files=True)
    assert [problem.path for problem in dataset.skipped] == [str(root / name) for name in expected]
    assert np.array_equal(list(dataset.conditioned("none")), [CLEAN[2]])
    with pytest.raises(UserError, match="min_masks=2 leaves no image"):
        load(skip_bad_files=True, min_masks=2)


def test_skipping_everything_is_an_error(load, root):
    for path in [*root.glob("*.png"), *root.glob("*.bmp")]:
        path.unlink()
    with pytest.raises(UserError, match="No usable image"):
        load(skip_bad_files=True)


def test_filters(load, root):
    (root / "c.bmp").unlink()  # what is filtered out is not checked
    assert load(annotator="BOB").masks["annotator"].tolist() == ["bob", "bob"]
    assert load(min_masks=2).images["image_id"].tolist() == ["a", "b"]
    with pytest.raises(UserError, match=r"data\.annotator=eve matches no mask.*ann, bob"):
        load(annotator=["ann", "eve"])
    with pytest.raises(UserError, match="No tool is known"):
        load(tool="T1")


@pytest.mark.parametrize("pattern", ["*.png", "*_bob.png", "a_ann.png"])
def test_masks_that_look_inverted_need_the_users_word(load, root, tmp_path, pattern):
    invert(root.glob(pattern))
    with pytest.raises(UserError, match=r"look inverted.*data\.lesion_color=black"):
        load(skip_bad_files=True)
    black, white = load(lesion_color="black"), load(lesion_color="white")
    assert np.array_equal(list(black.conditioned("none")), CLEAN)
    assert white.masks["area"].max() > 0.5
    assert black.digest != white.digest
    ordinary_test_set = load(write_set(tmp_path / "test"), lesion_color="black")
    assert np.array_equal(list(ordinary_test_set.conditioned("none")), CLEAN)


def test_a_blank_white_mask_in_a_black_set_is_empty(load, root):
    save_mask(root / "c_ann.png", np.zeros((64, 64), bool))
    invert(root.glob("*.png"))
    assert load(lesion_color="black").masks["area"].iloc[-1] == 0


def test_oddities(load, root):
    assert oddities(load()) == []
    save_mask(root / "a_ann.png", np.zeros((64, 64), bool))
    save_mask(root / "a_bob.png", np.ones((64, 64), bool))
    save_mask(root / "b_bob.png", ~CLEAN[3])
    Image.fromarray(CLEAN[2].astype(np.uint8)).save(root / "c_ann.png")
    assert [problem.cause for problem in oddities(load(lesion_color="white"))] == [
        "the mask of a is empty",
        "the mask of a fills the frame",
        "the mask of b looks inverted: it surrounds the skin",
        "the mask of c repeats b_ann.png of b",
    ]


def test_an_export_drawn_on_the_displayed_image_lines_up(tmp_path):
    root = tmp_path / "labelme"
    root.mkdir()
    exif = Image.Exif()
    exif[274] = 6  # the stored left side is displayed on top
    Image.new("RGB", (128, 64)).save(root / "a.jpg", exif=exif)
    top = {"label": "lesion", "shape_type": "polygon", "points": [[0, 0], [64, 0], [64, 32], [0, 32]]}
    export = {"shapes": [top], "imagePath": "a.jpg", "imageWidth": 64, "imageHeight": 128}
    (root / "a.json").write_text(json.dumps(export))
    [mask] = load_dataset(DataSettings(root=root, mask_size=16), tmp_path / "cache").conditioned("none")
    assert np.array_equal(mask, np.tile(np.arange(16) < 4, (16, 1)))


@pytest.mark.realdata
def test_kappas_equal_the_reference(shared_data, tmp_path):
    dataset = load_dataset(DataSettings(root=shared_data / "isic_multi", size=32), tmp_path)
    reference = pd.read_csv(shared_data / "reference/isic_multi_kappa.csv")
    assert dataset.images["image_id"].tolist() == reference["image_id"].tolist()
    for conditioning in ("none", "opening", "convex_hull"):
        np.testing.assert_allclose(dataset.kappas(conditioning), reference[conditioning], rtol=0, atol=1e-9)
