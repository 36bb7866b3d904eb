import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lesion_agreement.attributes.decisions import count_pixels
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.masks import (
    attribute_masks,
    known_attributes,
    superpixel_sources,
    superpixel_tallies,
)
from tests.attributes.chequers import grid, load, read, write_chequers


def test_bits_and_tallies_hold_the_masks(tmp_path):
    root = write_chequers(tmp_path / "data", 1)
    data = load(root, tmp_path)
    bits, tallies = attribute_masks(data, 48, 72)[0], superpixel_tallies(data)[0]
    assert known_attributes(data).tolist() == [[True, True, True, True, False]]
    assert not (bits >> 4).any()

    chosen = np.zeros((len(tallies), 5), bool)
    chosen[:24] = np.random.default_rng(0).random((24, 5)) < 0.5
    counts = count_pixels(chosen, tallies, known_attributes(data)[0]).set_index("attribute")
    assert list(counts.index) == list(ATTRIBUTES[:4])
    for bit, name in enumerate(ATTRIBUTES[:4]):
        truth, mask = read(root / f"lesion0_attribute_{name}.png"), chosen[grid(4, 6), bit]
        assert np.array_equal(bits >> bit & 1, truth)
        expected = [part.sum() for part in (mask & truth, mask & ~truth, ~mask & truth, ~mask & ~truth)]
        assert counts.loc[name, ["tp", "fp", "fn", "tn"]].tolist() == expected


def test_a_changed_mask_is_read_again(tmp_path):
    root = write_chequers(tmp_path / "data", 1)
    assert superpixel_tallies(load(root, tmp_path))[0]["marked"][:, 0].any()
    Image.new("L", (72, 48)).save(root / f"lesion0_attribute_{ATTRIBUTES[0]}.png")
    assert not superpixel_tallies(load(root, tmp_path))[0]["marked"][:, 0].any()


@pytest.mark.parametrize("orientation", [6, 7])
def test_masks_follow_the_stored_pixels_of_a_tagged_tiff(tmp_path, orientation):
    root = write_chequers(tmp_path / "data", 1)
    photograph = Path(load(root, tmp_path).images["path"][0])
    with Image.open(photograph) as image:
        image.save(photograph.with_suffix(".tif"), tiffinfo={274: orientation})
    photograph.unlink()
    bits = attribute_masks(load(root, tmp_path), 48, 72)[0]
    assert np.array_equal(bits & 1, read(root / f"lesion0_attribute_{ATTRIBUTES[0]}.png"))


@pytest.mark.realdata
@pytest.mark.parametrize("computed", [False, True])
def test_real_masks_survive_the_way_through_superpixels(shared_data, tmp_path, computed):
    ignored = shutil.ignore_patterns("*_superpixels.png") if computed else None
    data = load(shutil.copytree(shared_data / "isic_attributes", tmp_path / "data", ignore=ignored), tmp_path)
    tallies, scores = superpixel_tallies(data), []
    for row, source in enumerate(superpixel_sources(data)):
        assert bool(source.file) != computed
        rebuilt = (2 * tallies[row]["marked"][:, 0] > tallies[row]["area"])[source.load(tmp_path)]
        truth = read(data.images["pigment_network"][row])
        scores.append((rebuilt & truth).sum() / (rebuilt | truth).sum())
    assert len(scores) == 6
    assert min(scores) >= 0.98
