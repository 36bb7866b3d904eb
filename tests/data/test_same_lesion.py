"""Crops and second photographs, cut from generated skin so that the true pairs are known."""

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.splits import same_lesion
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.data.splits.same_lesion import matching_pairs, same_lesion_pairs
from lesion_agreement.errors import UserError
from lesion_agreement.pixels.landmarks import POINT, landmarks_of
from tests.lesions import crop, freckled_skin, write_photographs

CHANGES = {
    "cropped": crop,
    "padded": lambda image: ImageOps.pad(image, (160, 160)),
    "turned": lambda image: image.rotate(40, Image.Resampling.BILINEAR),
    "mirrored": lambda image: ImageOps.mirror(crop(image)),
    "zoomed": lambda image: image.crop((40, 30, 120, 90)).resize(image.size),
    "recoloured": lambda image: ImageEnhance.Brightness(crop(image).convert("L").convert("RGB")).enhance(0.6),
}


def pairs_among(images):
    return matching_pairs([landmarks_of(np.asarray(image))[()] for image in images]).tolist()


def load(root, size=32):
    return load_dataset(SplitDataSettings(root=root, size=size), root.parent / "cache")


def test_each_changed_copy_is_joined_to_its_original_alone():
    originals = [freckled_skin(seed) for seed in range(len(CHANGES))]
    copies = [change(image) for change, image in zip(CHANGES.values(), originals, strict=True)]
    assert pairs_among(originals + copies) == [[at, at + len(copies)] for at in range(len(copies))]


def test_a_ruler_a_frame_and_dust_join_nothing():
    images = [freckled_skin(seed) for seed in range(12)]
    for shift, image in enumerate(images):
        pen = ImageDraw.Draw(image)
        pen.ellipse((-20, -40, 180, 160), outline="black", width=25)
        pen.text((30 + 2 * shift, 80 + shift), "|.|.|.| 10 mm", fill="black", font_size=14)
        for x, y in np.random.default_rng(0).integers(15, 105, (25, 2)).tolist():
            pen.circle((x, y), 1.5, "black")
    assert pairs_among(images) == []


def test_a_point_that_all_pictures_share_leaves_the_search():
    generator, count = np.random.default_rng(0), 2000
    points = np.zeros((count, 1), POINT)
    points["frame"], points["spot"] = 1, generator.random((count, 1))
    points["code"] = np.packbits(generator.random((count, 1, 256)) < 0.05, axis=-1).view("<u8")
    matches = same_lesion._matches(points, (count, count, 2, 1, 1))
    assert count < len(matches) < 50 * count  # of the 1,000 that each has


def test_a_crowd_of_crops_stays_one_group():
    crops = [freckled_skin(0).crop((at, at // 2, 130 + at, 100 + at // 2)) for at in range(24)]
    links = np.zeros((24, 24))
    links[*np.transpose(pairs_among(crops))] = 1
    assert connected_components(links)[0] == 1


@pytest.mark.parametrize("size", [(1, 1), (200, 1), (3, 5), (64, 64)])
def test_pictures_without_points_join_nothing(size):
    assert pairs_among([Image.new("RGB", size, color) for color in ("black", "tan")]) == []


def test_pairs_depend_neither_on_names_nor_on_the_working_size_nor_on_other_images(tmp_path):
    images = [freckled_skin(0), freckled_skin(1), crop(freckled_skin(0)), freckled_skin(2)]
    forwards = load(write_photographs(tmp_path / "one" / "data", images))
    backwards = load(write_photographs(tmp_path / "other" / "data", images[2::-1]), size=300)
    assert same_lesion_pairs([forwards]).tolist() == same_lesion_pairs([backwards]).tolist() == [[0, 2]]


def test_landmarks_do_not_depend_on_the_number_of_threads():
    pixels, before = np.asarray(freckled_skin(0)), cv2.getNumThreads()
    found = set()
    for threads in 1, 4, before:
        cv2.setNumThreads(threads)
        found.add(landmarks_of(pixels).tobytes())
    assert len(found) == 1


def test_parts_of_searched_data_are_answered_from_the_cache(tmp_path, monkeypatch):
    data = load(write_photographs(tmp_path / "data", [*map(freckled_skin, range(3)), crop(freckled_skin(1))]))
    assert find_cases([data]).tolist() == [0, 1, 2, 1]
    with monkeypatch.context() as patch:
        patch.delattr(same_lesion, "landmark_rows")
        parts = [data.subset(np.arange(4) == 3), data.subset(np.arange(4) < 2)]
        assert find_cases(parts).tolist() == [0, 1, 0]
    next((tmp_path / "cache").rglob("same-lesion/*.json")).write_text("{damaged")
    assert find_cases([data]).tolist() == [0, 1, 2, 1]


def test_splits_test_sets_and_extra_images_obey_the_pixels(tmp_path):
    originals = [freckled_skin(seed) for seed in range(10)]
    crops = [crop(image) for image in originals]
    root, others = (
        write_photographs(tmp_path / "own", originals),
        write_photographs(tmp_path / "crops", crops, "c"),
    )

    def prepare(root, tests=None, **keys):
        return prepare_data(SplitDataSettings(root=root, size=32, **keys), tests or {}, tmp_path / "cache")

    with pytest.raises(UserError, match=r"c3 ~ p3 \(the same skin in both pictures\)"):
        prepare(root, {"other": others})
    for data in prepare((root, others)), prepare(root, extra=others):
        parts = [data.part("train"), data.part("validation"), data.test_sets["holdout"].dataset]
        training, validation, holdout = (part.images["image_id"].str[1:] for part in parts)
        assert set(training.value_counts()) == {2}
        assert training.nunique() + validation.nunique() + holdout.nunique() == 10


@pytest.mark.realdata
def test_second_photographs_of_ham10000_are_found(shared_data):
    table = pd.read_csv(shared_data / "ham10000" / "HAM10000_metadata.csv")
    table = table[table.groupby("lesion_id")["dx"].transform("size") == 2].sort_values("lesion_id")
    table = table[table["lesion_id"].isin(table["lesion_id"].unique()[::20])]
    pairs = pairs_among(Image.open(shared_data / f"ham10000/images/{name}.jpg") for name in table["image_id"])
    assert all(first // 2 == second // 2 for first, second in pairs)
    assert len(pairs) > 0.75 * len(table) / 2
