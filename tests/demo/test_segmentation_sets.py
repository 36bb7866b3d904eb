from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.duplicates import perceptual_hashes, similar_pairs
from lesion_agreement.demo.sets import SEGMENTATION_SETS, DemoSet


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    demo = demo_data(cache)
    roots = {"demo": demo.root, **demo.test_sets}
    return {name: load_dataset(DataSettings(root=root, size=32), cache) for name, root in roots.items()}


@pytest.fixture
def tiny_sets(monkeypatch):
    sets = [replace(each, n_images=3) for each in SEGMENTATION_SETS[:2]]
    monkeypatch.setattr("lesion_agreement.data.demo.SEGMENTATION_SETS", sets)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_sets_have_their_names_and_counts(datasets):
    assert {name: (len(data.images), set(data.images["n_masks"])) for name, data in datasets.items()} == {
        "demo": (160, {2, 3, 4}),
        "demo_similar": (40, {1}),
        "demo_bright": (40, {1}),
        "demo_clinical": (40, {1}),
    }
    assert [data.name for data in datasets.values()] == list(datasets)
    assert set(datasets["demo"].masks["tool"]) == {"polygon", "flood_fill", "smooth_outline"}


def test_everything_is_labelled_synthetic(datasets):
    for data in datasets.values():
        assert data.synthetic
        assert data.images["image_id"].str.startswith("synthetic_").all()
        assert data.masks["annotator"].str.startswith("simulated_").all()
        for path in data.images["path"]:
            with Image.open(path) as image:
                assert image.info["comment"].startswith(b"Synthetic")
        for path in data.masks["path"]:
            with Image.open(path) as mask:
                assert mask.info["Comment"].startswith("Synthetic")


def test_annotators_mostly_agree_with_a_tail_that_selection_removes(datasets):
    kappas = datasets["demo"].kappas("none")
    assert 0.77 < np.median(kappas) < 0.85
    assert 0.15 < np.mean(kappas <= 0.5) < 0.25


def test_masks_are_distinct_and_neither_empty_nor_full(datasets):
    masks = pd.concat([data.masks for data in datasets.values()])
    assert masks["area"].between(0.002, 0.8).all()
    assert masks["digest"].is_unique


def test_reference_masks_cover_the_dark_part_of_their_image(datasets):
    data = datasets["demo_clinical"]
    pixels, masks = data.pixels(), data.conditioned("none", 32)
    assert all(pixels[i][masks[i]].mean() < pixels[i][~masks[i]].mean() - 10 for i in range(40))


def test_the_bright_set_is_brighter_with_larger_lesions(datasets):
    similar, bright = datasets["demo_similar"], datasets["demo_bright"]
    assert bright.masks["area"].mean() > 1.5 * similar.masks["area"].mean()
    assert np.percentile(bright.thumbnails(), 75) > np.percentile(similar.thumbnails(), 75) + 15


def test_no_two_images_are_near_duplicates(datasets):
    thumbnails = np.concatenate([data.thumbnails() for data in datasets.values()])
    assert len(similar_pairs(perceptual_hashes(thumbnails))) == 0


@pytest.mark.usefixtures("tiny_sets")
class TestFolders:
    def test_every_cache_gets_the_same_bytes(self, tmp_path):
        assert contents(demo_data(tmp_path / "a").root) == contents(demo_data(tmp_path / "b").root) != {}

    def test_runs_that_start_together_generate_each_set_once(self, tmp_path, monkeypatch):
        generated, files = [], DemoSet.files
        monkeypatch.setattr(DemoSet, "files", lambda self: generated.append(self.name) or files(self))
        with ThreadPoolExecutor(4) as pool:
            seen = list(pool.map(lambda _: contents(demo_data(tmp_path).root), range(4)))
        assert generated == ["demo", "demo_similar"]
        assert seen == [contents(demo_data(tmp_path).root)] * 4

    def test_an_interrupted_set_is_completed(self, tmp_path, monkeypatch):
        files = DemoSet.files

        def interrupted(self):
            yield next(files(self))
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(DemoSet, "files", interrupted)
            demo_data(tmp_path / "a")
        assert contents(demo_data(tmp_path / "a").root) == contents(demo_data(tmp_path / "b").root)

    def test_a_cache_that_cannot_be_written_is_named(self, tmp_path):
        (tmp_path / "file").touch()
        with pytest.raises(OSError, match="file"):
            demo_data(tmp_path / "file")
