import numpy as np
import pytest
import SimpleITK
from PIL import Image

from lesion_agreement.masks.consensus import majority, midway, soft_mean, staple
from tests.lesions import disk


def itk_staple(masks):
    images = [SimpleITK.GetImageFromArray(mask.astype(np.uint8)) for mask in masks]
    return SimpleITK.GetArrayFromImage(SimpleITK.STAPLE(images))


def rows(*texts):
    return [np.array([[sign == "#" for sign in text]]) for text in texts]


def test_a_tie_is_lesion():
    assert majority(rows("##..", "#.#.")).tolist() == [[True, True, True, False]]
    assert majority(rows("###.", "##..", "#...")).tolist() == [[True, True, False, False]]
    assert majority(rows("###.", "##..", "#...", "....")).tolist() == [[True, True, False, False]]


def test_the_soft_mean_is_the_share_of_votes():
    mean = soft_mean(rows("###.", "##..", "#..."))
    assert mean.dtype == np.float32
    assert mean[0] == pytest.approx([1, 2 / 3, 1 / 3, 0])
    assert soft_mean(rows(*["#."] * 300)).tolist() == [[1, 0]]


@pytest.mark.parametrize("method", [majority, soft_mean, staple])
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("radius", [0, 9, 99])
def test_identical_masks_come_back_unchanged(method, count, radius):
    mask = disk(30, 30, radius) & (radius > 0)
    np.testing.assert_array_equal(method([mask] * count), mask)


@pytest.mark.parametrize("count", [2, 3, 4, 7, 70])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_staple_equals_simpleitk(count, noise):
    rng = np.random.default_rng(count)
    masks = [disk(*rng.integers(26, 38, 2), rng.integers(8, 20))[:50] for _ in range(count)]
    masks = [np.asfortranarray(mask ^ (rng.random(mask.shape) < noise)) for mask in masks]
    assert staple(masks).dtype == np.float32
    np.testing.assert_allclose(staple(masks), itk_staple(masks), atol=1e-6)


@pytest.mark.parametrize(
    "texts",
    [("##..", "...."), ("##..", "####"), ("####", "...."), ("#...", "...#"), ("##..", "###.", "....")],
)
def test_staple_equals_simpleitk_on_empty_full_and_disjoint_masks(texts):
    np.testing.assert_allclose(staple(rows(*texts)), itk_staple(rows(*texts)), atol=1e-6, equal_nan=False)


def test_staple_is_undecided_between_two_nested_masks():
    inner, outer = disk(30, 30, 7), disk(31, 30, 19)
    np.testing.assert_array_equal(staple([inner, outer]), soft_mean([inner, outer]))


@pytest.mark.realdata
def test_staple_equals_simpleitk_on_real_masks(shared_data):
    for image in sorted((shared_data / "isic_multi" / "inputs").iterdir())[::20]:
        paths = (shared_data / "isic_multi" / "targets").glob(f"{image.stem}_*")
        masks = [np.asarray(Image.open(path).convert("L")) > 127 for path in paths]
        np.testing.assert_allclose(staple(masks), itk_staple(masks), atol=1e-6)


@pytest.mark.parametrize(
    ("radii", "middle"),
    [((8, 24), 16), ((6, 10, 20, 30), 15), ((8, 12, 30), 12), ((9, 9), 9), ((10, 99), 22)],
)
def test_midway_lies_between_the_middle_outlines(radii, middle):
    found = midway([disk(32, 32, radius) for radius in radii])
    assert np.sqrt(found.sum() / np.pi) == pytest.approx(middle, abs=0.5 if max(radii) < 99 else 1.5)
    assert found[disk(32, 32, middle - 2)].all()


def test_midway_between_two_shifted_masks_is_the_one_in_the_middle():
    found, middle = midway([disk(28, 32, 20), disk(36, 32, 20)]), disk(32, 32, 20)
    assert (found & middle).sum() / (found | middle).sum() > 0.96
    assert not midway([disk(12, 12, 8), disk(50, 50, 8)]).any()
