import numpy as np
import pytest
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.synthesis.datamodule import SynthesisDataModule
from lesion_agreement.synthesis.maps import (
    LABELS,
    Canvases,
    MapFormat,
    edges_of,
    semantic_map,
)
from tests.diagnosed_lesions import write_diagnosed


def form(width, height, attributes=()):
    return MapFormat(width=width, height=height, superpixels=12, attributes=attributes, classes=("MEL", "NV"))


@pytest.mark.parametrize(
    ("shape", "rows", "columns"),
    [
        ((600, 450), (0, 512), (170, 853)),
        ((300, 600), (0, 512), (384, 640)),
        ((400, 100), (128, 384), (0, 1024)),
    ],
)
def test_an_image_keeps_its_shape_in_the_middle_of_the_canvas(shape, rows, columns):
    assert form(1024, 512).box(*shape) == (slice(*rows), slice(*columns))


def test_overlapping_attributes_have_a_fixed_priority():
    network, cyst = (1 << ATTRIBUTES.index(name) for name in ("pigment_network", "milia_like_cyst"))
    lesion, bits = np.array([[0, 1, 1, 1]], bool), np.array([[0, 0, network, network | cyst]], np.uint8)
    for attributes in (ATTRIBUTES, ATTRIBUTES[::-1]):
        names = [LABELS[label] for label in semantic_map(lesion, bits, attributes)[0]]
        assert names == ["skin", "lesion", "pigment_network", "milia_like_cyst"]
    assert semantic_map(lesion, bits, ()).tolist() == [[1, 2, 2, 2]]


def test_edges_lie_between_superpixels():
    superpixels = np.array([[0, 0, 1], [0, 0, 1], [2, 2, 1]], np.uint16)
    assert edges_of(superpixels).tolist() == [[0, 1, 0], [1, 1, 0], [0, 1, 0]]


def test_image_and_maps_line_up_also_when_mirrored(tmp_path):
    manifest = write_diagnosed(tmp_path / "data", 6)
    for mask in tmp_path.glob("data/targets/*"):
        Image.open(mask).save(str(mask).replace("segmentation_0", "attribute_globules"))
    dataset = load_dataset(DataSettings(root=manifest.parent, size=64), tmp_path / "cache", "maps")
    batch = Canvases(dataset, form(64, 24, ("globules",))).batch(range(6), np.random.default_rng(0))
    assert batch["class"].tolist() == [0, 0, 1, 1, 1, 1]
    for name in ("image", "labels", "edges"):
        assert not batch[name][:, :, :16].any()
        assert not batch[name][:, :, 48:].any()
    dark, labels = batch["image"][:, :, 16:48].amax(-1) < 105, batch["labels"][:, :, 16:48]
    assert (dark == (labels == LABELS.index("globules"))).float().mean() > 0.96


def test_training_draws_every_class_equally_often(tmp_path):
    manifest = write_diagnosed(tmp_path / "data", 6)
    dataset = load_dataset(DataSettings(root=manifest.parent, size=64), tmp_path / "cache", "maps")
    batch = SynthesisDataModule(Canvases(dataset, form(64, 24))).batch_at(0)
    assert sorted(batch["class"].tolist()) == [0] * 4 + [1] * 4
