import sys

import pytest
import torch

from lesion_agreement.runs.folder import run_folders
from lesion_agreement.training import callbacks

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")]

ON_GPU = [
    *("trainer.accelerator=gpu", "trainer.max_epochs=3", "trainer.steps_per_epoch=6", "data.num_workers=0"),
    *("trainer.precision=32-true", "trainer.cuda_graphs=true"),
]


def losses(train, folder, *overrides):
    train(*ON_GPU, *overrides, f"output_dir={folder}")
    [run] = run_folders(folder)
    return run.read_table("metrics")["train_loss"].tolist()


def assert_alike(ours, ordinary):
    """Rounding grows with the steps: two ordinary runs of SGD have ended 5% apart."""
    assert ours[0] == pytest.approx(ordinary[0], rel=0.01)
    assert ours == pytest.approx(ordinary, rel=0.1)
    assert ours[-1] < 0.97 * ours[0]


@pytest.mark.parametrize(
    "optimizer",
    [
        ["optimizer.name=adamw"],
        ["optimizer.name=sgd", "optimizer.lr=0.05"],
        ["+trainer.accumulate_grad_batches=2", "+trainer.gradient_clip_val=1", "trainer.steps_per_epoch=12"],
    ],
)
def test_a_replayed_step_learns_as_an_ordinary_one(train, tmp_path, optimizer):
    ordinary = losses(train, tmp_path / "ordinary", *optimizer, "trainer.cuda_graphs=false")
    assert_alike(losses(train, tmp_path / "graph", *optimizer), ordinary)


def test_each_run_of_a_sweep_records_its_own_graphs(train):
    runs = train(*ON_GPU, "seed=0,1", "jobs=1")
    assert [run.read_table("metrics")["train_loss"].is_monotonic_decreasing for run in runs] == [True, True]


@pytest.mark.parametrize("accelerator", ["gpu", "cpu"])
def test_a_run_from_a_gpu_resumes_anywhere(train, tmp_path, monkeypatch, accelerator):
    seed = callbacks.epoch_seed
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(callbacks, "epoch_seed", lambda s, e: sys.exit(1) if e == 1 else seed(s, e))
        losses(train, tmp_path / "resumed")
    resumed = losses(train, tmp_path / "resumed", f"trainer.accelerator={accelerator}")
    assert_alike(resumed, losses(train, tmp_path / "whole"))


def test_float16_trains_with_its_loss_scaler(train, tmp_path):
    first, *_, last = losses(
        train, tmp_path / "half", "trainer.precision=16-mixed", "trainer.steps_per_epoch=12"
    )
    assert last < first
