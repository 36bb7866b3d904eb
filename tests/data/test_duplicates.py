from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from lesion_agreement.data.demo.lesions import grow_lesion
from lesion_agreement.data.demo.looks import DERMOSCOPE
from lesion_agreement.data.demo.photographs import photograph
from lesion_agreement.data.pixels.reading import read_image
from lesion_agreement.data.splits.duplicates import _close_pairs, near_duplicates


def thumbnails(paths):
    return np.stack([read_image(path, 32).thumbnail for path in paths])


def as_set(pairs):
    return {tuple(sorted(pair)) for pair in pairs.tolist()}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("originals"), np.random.default_rng(0)
    for index in range(20):
        pixels = photograph(rng, grow_lesion(rng, DERMOSCOPE), DERMOSCOPE).pixels
        Image.fromarray(pixels).save(folder / f"{index:02d}.bmp")
    return sorted(folder.iterdir())


@pytest.mark.parametrize(
    ("size", "quality"), [((256, 256), 20), ((100, 100), 75), ((600, 400), 50), ((90, 160), 90)]
)
def test_each_copy_is_joined_to_its_original_and_nothing_else(originals, tmp_path, size, quality):
    copies = [tmp_path / f"{path.stem}.jpg" for path in originals]
    for path, copy in zip(originals, copies, strict=True):
        with Image.open(path) as image:
            image.resize(size).save(copy, quality=quality)
    assert near_duplicates(thumbnails(originals + copies)).tolist() == [[i, i + 20] for i in range(20)]


def test_a_pair_depends_on_its_two_images_alone(originals):
    rng = np.random.default_rng(1)
    # Ever stronger changes, so that pairs lie on both sides of the thresholds.
    changes = rng.normal(0, np.linspace(0, 7, 12)[:, None, None, None], (12, 32, 32, 1))
    pictures = (thumbnails(originals[:1]) + changes).clip(0, 255).astype(np.uint8)
    one_by_one = {pair for pair in combinations(range(12), 2) if len(near_duplicates(pictures[list(pair)]))}
    assert 5 < len(one_by_one) < 60

    with_others = np.concatenate([pictures, thumbnails(originals[1:])])
    order = rng.permutation(len(with_others))
    assert as_set(order[near_duplicates(with_others[order])]) == one_by_one


def test_the_index_finds_what_a_kd_tree_finds():
    rng = np.random.default_rng(2)
    points = rng.normal(0, 2, (1000, 16))
    points = np.concatenate([points, points + rng.normal(0, 0.25, points.shape)]).astype(np.float32)
    exact, found = KDTree(points).query_pairs(1), as_set(_close_pairs(points))
    assert 400 < len(exact) < 700
    assert found <= exact
    assert len(found) >= 0.995 * len(exact)


def test_small_lesions_inside_one_rim_are_told_apart():
    pictures = np.zeros((2, 32, 32, 3), np.uint8)
    for picture, left in zip(pictures, (13, 16), strict=True):
        cv2.circle(picture, (16, 16), 14, (220, 190, 180), cv2.FILLED)
        picture[15:17, left : left + 2] = (170, 130, 110)
    assert len(near_duplicates(pictures)) == 0


@pytest.mark.parametrize("grain", [0, 1, 4])
def test_blank_images_are_not_joined(grain):
    noise = np.random.default_rng(3).integers(0, 2 * grain + 1, (3000, 32, 32, 3), dtype=np.uint8)
    assert near_duplicates(180 + noise).shape == (0, 2)


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_images_for_a_pair(originals, count):
    pairs = near_duplicates(thumbnails(originals[:1])[:count])
    assert (pairs.shape, pairs.dtype) == ((0, 2), np.intp)


def test_a_crowd_of_copies_is_linked_by_a_linear_number_of_pairs(originals):
    pairs = near_duplicates(np.repeat(thumbnails(originals[:2]), 400, axis=0))
    assert len(pairs) <= 32 * 800
    _, cases = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (800, 800)), directed=False)
    assert cases.tolist() == [0] * 400 + [1] * 400


@pytest.mark.realdata
def test_all_full_size_images_meet_their_reduced_copies(shared_data):
    full_size = sorted(shared_data.glob("isic_fullsize/images/*.jpg"))
    paths = full_size + sorted(shared_data.glob("isic_*/inputs/*.jpg"))
    pairs = [(paths[i], paths[j]) for i, j in near_duplicates(thumbnails(paths))]
    assert len(full_size) == 16
    assert [first for first, second in pairs if first.stem == second.stem] == full_size
    assert all(
        first.read_bytes() == second.read_bytes() for first, second in pairs if first.stem != second.stem
    )


@pytest.mark.realdata
def test_different_lesions_of_ham10000_stay_apart(shared_data):
    table = pd.read_csv(shared_data / "ham10000" / "HAM10000_metadata.csv")
    pairs = near_duplicates(
        thumbnails(shared_data / f"ham10000/images/{name}.jpg" for name in table["image_id"])
    )
    first, second = table["lesion_id"].to_numpy()[pairs.T]
    assert len(pairs) > 0
    assert (first == second).all()
