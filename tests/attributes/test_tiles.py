import numpy as np
import pytest
from PIL import Image

from lesion_agreement.attributes import tiles


@pytest.mark.parametrize("side", [128, 299, 700])
def test_a_patch_is_a_crop_of_the_mirrored_image_without_decoding_it(side, tmp_path, monkeypatch):
    coarse = np.random.default_rng(0).integers(256, size=(30, 41, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((410, 300)).save(tmp_path / "image.png")
    padded = np.pad(Image.open(tmp_path / "image.png"), [(side // 2, side)] * 2 + [(0, 0)], "symmetric")
    image = tiles.TiledImage(str(tmp_path / "image.png"), "digest", 410, 300, tmp_path)
    image.file()
    monkeypatch.setattr(tiles, "read_image", None)
    for row, column in (0, 0), (150, 200), (299, 409), (128, 383):
        expected = padded[row : row + side, column : column + side].astype(int)
        assert np.abs(image.patch(row, column, side) - expected).mean() < 1.5
