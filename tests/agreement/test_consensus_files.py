import numpy as np
import pytest
from PIL import ExifTags, Image

from lesion_agreement.agreement.consensus_files import export_consensus
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.pixels.reading import read_mask
from tests.masks.test_consensus import itk_staple


def box(left, right):
    mask = np.zeros((60, 90), bool)
    mask[10:40, left:right] = True
    return mask


MASKS = {"three": [box(10, 50), box(20, 60), box(30, 80)], "sizes": [box(20, 40)[::2, ::2], box(31, 61)]}
MASKS["one"] = [box(5, 30)]


def load(root, **keys):
    return load_dataset(DataSettings(root=root, size=32, mask_size=32, **keys), root.parent / "cache")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data"
    root.mkdir()
    for name, masks in MASKS.items():
        Image.new("RGB", (180, 120)).save(root / f"{name}.jpg")
        for number, mask in enumerate(masks):
            Image.fromarray(mask).save(root / f"{name}_segmentation_{number}.png")
    return root


def test_each_method_is_written_at_the_masks_own_size_over_the_last(root, tmp_path):
    def exported(method):
        export_consensus(load(root), method, tmp_path)
        return {
            name: np.asarray(Image.open(tmp_path / f"consensus/{name}_segmentation.png")) for name in MASKS
        }

    found = exported("majority")
    for name, expected in {"three": box(20, 60), "sizes": box(20, 61), "one": box(5, 30)}.items():
        np.testing.assert_array_equal(found[name], 255 * expected)
    np.testing.assert_array_equal(exported("soft")["three"], 85 * np.sum(MASKS["three"], axis=0))
    np.testing.assert_array_equal(exported("staple")["three"], 255 * (itk_staple(MASKS["three"]) >= 0.5))


def test_the_consensus_of_a_turned_image_lines_up_with_it(root, tmp_path):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (60, 90)).save(root / "one.jpg", exif=tags)
    dataset = load(root)
    export_consensus(dataset, "staple", tmp_path)
    drawn = dataset.mask_cache.sources[0]
    written = drawn._replace(path=tmp_path / "consensus" / "one_segmentation.png")
    np.testing.assert_array_equal(read_mask(written).lesion, np.rot90(MASKS["one"][0]))
