import numpy as np
import pytest
from PIL import Image
from skimage.measure import regionprops

from lesion_agreement.data.attributes import superpixels
from lesion_agreement.data.attributes.masks import superpixel_maps
from lesion_agreement.data.attributes.superpixels import read_superpixels, squash, survey
from lesion_agreement.errors import UserError
from lesion_agreement.io.problems import BadFile
from tests.attributes.chequers import grid, load, save_map, write_chequers


def test_the_archives_colours_grey_levels_and_scaled_maps_are_read_alike(tmp_path):
    numbers = grid(20, 30)
    save_map(numbers, tmp_path / "colours.png")
    save_map(numbers[::2, ::2], tmp_path / "half.png")
    Image.fromarray(numbers.astype(np.uint16)).save(tmp_path / "grey.png")
    Image.open(tmp_path / "colours.png").convert("RGBA").save(tmp_path / "alpha.png")
    for file in tmp_path.iterdir():
        assert np.array_equal(read_superpixels(file, 360, 240), numbers), file.name


def test_a_photograph_is_no_map(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(80, 80, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "map.png")
    with pytest.raises(BadFile, match="from 0 to at most 4095"):
        read_superpixels(tmp_path / "map.png", 80, 80)


def test_a_map_of_another_shape_is_named(tmp_path):
    root = write_chequers(tmp_path / "data", 2)
    save_map(grid(6, 4), root / "lesion0_superpixels.png")
    with pytest.raises(UserError, match=r"lesion0_superpixels.png: is 48x72, another shape"):
        superpixel_maps(load(root, tmp_path), 8, 8)


def test_survey_agrees_with_scikit_image():
    numbers = np.random.default_rng(0).choice([1, 2, 700], size=(9, 7)).repeat(3, 1).astype(np.uint16)
    areas, centres = survey(numbers)
    assert areas.sum() == numbers.size
    for region in regionprops(numbers):
        assert areas[region.label] == region.area
        assert centres[region.label] == pytest.approx(region.centroid, abs=0.5)


def test_squash_agrees_with_pillow():
    numbers = np.random.default_rng(0).integers(256, size=(37, 53), dtype=np.uint8)
    expected = Image.fromarray(numbers).resize((21, 64), Image.Resampling.NEAREST)
    assert np.array_equal(squash(numbers, 64, 21), expected)


def test_a_given_map_is_read_and_another_count_is_computed_once(tmp_path, monkeypatch):
    data = load(write_chequers(tmp_path / "data", 2), tmp_path)
    assert np.array_equal(superpixel_maps(data, 24, 36)[0], grid(4, 6)[::2, ::2])
    computed = superpixel_maps(data, 48, 72, count=6)[0]
    assert 3 <= len(np.unique(computed)) <= 9

    monkeypatch.setattr(superpixels, "compute_superpixels", None)
    assert np.array_equal(superpixel_maps(data, 16, 24, count=6)[0], computed[1::3, 1::3])
