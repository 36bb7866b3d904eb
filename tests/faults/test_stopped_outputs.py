"""Kills and full disks while the cache, predictions and twins are written."""

import shutil
from functools import partial

import numpy as np
import pytest

from lesion_agreement.data.attributes.masks import attribute_masks, superpixel_maps
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.diagnosis.twins import add_twins
from lesion_agreement.errors import UserError
from tests.faults.commands import command, leftovers, slow, visible_files
from tests.faults.injection import Child, draw_faults, strike

THOROUGHNESS = pytest.mark.parametrize(("count", "seed"), [(1, 0), slow(5, 1)])


def faults_of(work, folder, count, seed):
    ending = Child(work, folder).wait()
    assert not ending.error, ending.error
    return draw_faults(ending.changes, count, seed)


def cached_arrays(root, cache_dir, need):
    data = load_dataset(DataSettings(root=root, size=32, mask_size=32), cache_dir, need)
    if need == "masks":
        rows = data.pixels(), data.conditioned("convex_hull"), data.kappas("opening")
    else:
        rows = data.pixels(), superpixel_maps(data, 32, 32), attribute_masks(data, 32, 32)
    return [np.stack([each[row] for row in range(len(each))]) for each in rows]


@THOROUGHNESS
@pytest.mark.parametrize(("task", "need"), [("segmentation", "masks"), ("attributes", "attributes")])
def test_a_stopped_cache_is_completed_to_the_same_arrays(
    trainer, tmp_path, monkeypatch, task, need, count, seed
):
    # Neither the files' age nor the machine's speed may change the number of writes.
    monkeypatch.setattr("lesion_agreement.data.cache.digests._SETTLED_SECONDS", 0)
    monkeypatch.setattr("lesion_agreement.data.cache.store._FIRST_SHARD_SECONDS", 1000)
    root, cache = trainer(task).root, tmp_path / "cache"
    expected = cached_arrays(root, tmp_path / "undisturbed", need)

    def fill():
        try:
            cached_arrays(root, cache, need)
        except UserError as error:
            raise SystemExit(error) from None

    for fault, moment in faults_of(fill, cache, count, seed):
        shutil.rmtree(cache)
        strike(fill, cache, fault, moment)
        kept = set(cache.rglob("*.shard"))
        np.testing.assert_equal(cached_arrays(root, cache, need), expected)
        assert kept <= set(cache.rglob("*.shard"))
        assert len(list(cache.rglob("*.shard"))) == len(list(tmp_path.glob("undisturbed/**/*.shard")))


@THOROUGHNESS
@pytest.mark.parametrize("task", ["segmentation", "diagnosis", "attributes"])
def test_stopped_predictions_are_not_scored_and_a_repeat_completes_them(
    trainer, undisturbed, tmp_path, task, count, seed
):
    data, folder = trainer(task), tmp_path / "predictions"
    keys = f"checkpoint={undisturbed(task).path}", f"images={data.other}", f"cache_dir={data.cache}"
    predict = partial(command, "predict", *keys, f"output_dir={folder}")
    predict()
    expected = visible_files(folder)
    shutil.rmtree(folder)
    truth = f"task={task}", f"data.root={data.other}", f"output_dir={tmp_path / 'scores'}"
    for fault, moment in faults_of(predict, folder, count, seed):
        shutil.rmtree(folder, ignore_errors=True)
        strike(predict, folder, fault, moment)
        written = visible_files(folder)
        assert written.items() <= expected.items()
        # The fifth attribute has no truth here.
        if any("globules" not in name for name in expected.keys() - written.keys()):
            with pytest.raises(SystemExit, match="Error: "):
                command("evaluate", f"predictions={folder}", *truth)
            assert not (tmp_path / "scores" / "summary.json").exists()
        predict()
        assert visible_files(folder) == expected
        assert not leftovers(folder)


@THOROUGHNESS
def test_stopped_twins_are_not_trained_on_and_a_repeat_completes_them(
    trainer, undisturbed, tmp_path, count, seed
):
    data, folder = trainer("synthesis"), tmp_path / "twins"
    keys = f"checkpoint={undisturbed('synthesis').path}", f"data.root={data.root}", f"cache_dir={data.cache}"
    synthesize = partial(command, "synthesize", *keys, f"output_dir={folder}")
    settings = SplitDataSettings(root=data.root, size=32)
    real = prepare_data(settings, {}, data.cache, need="labels")

    def digest_with_twins():
        return add_twins(real, [folder], settings, data.cache).digest

    synthesize()
    expected = digest_with_twins()
    strike(synthesize, folder, "full disk", 0)
    assert digest_with_twins() == expected, "a repeat that cannot begin leaves the finished twins alone"
    shutil.rmtree(folder)
    for fault, moment in faults_of(synthesize, folder, count, seed):
        shutil.rmtree(folder, ignore_errors=True)
        strike(synthesize, folder, fault, moment)
        with pytest.raises(UserError, match=r"holds no manifest\.csv"):
            digest_with_twins()
        synthesize()
        assert digest_with_twins() == expected
        assert not leftovers(folder)
