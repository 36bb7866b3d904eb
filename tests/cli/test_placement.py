"""Where runs go, on mocked machines, and what follows when they crowd each other out."""

from concurrent.futures import BrokenExecutor, Future
from types import SimpleNamespace

import pytest
import torch

from lesion_agreement.cli import worker
from lesion_agreement.cli.job import Job, Outcome, run_settings
from lesion_agreement.cli.launch import side_by_side
from lesion_agreement.training import placement
from lesion_agreement.training.placement import Placement, place
from tests.budgets import composed

GB = 10**9


@pytest.fixture
def placed(monkeypatch, tmp_path):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(placement, "_CONTAINER_MEMORY", tmp_path / "memory.max")

    def on(*keys, runs=12, cores=8, memory=64, free=None, cards=()):
        """Runs of 8 images of 256 pixels a step, for which the guess is 5.1 GB."""
        ram = SimpleNamespace(total=memory * GB, available=(free or memory) * GB)
        monkeypatch.setattr(placement, "cpu_count", lambda: cores)
        monkeypatch.setattr(placement.psutil, "virtual_memory", lambda: ram)
        monkeypatch.setattr(placement, "choose_device", lambda *_: "cuda" if cards else "cpu")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(
            torch.cuda, "get_device_properties", lambda at: SimpleNamespace(total_memory=cards[at] * GB)
        )
        settings = run_settings(composed("train", ["data.size=256", "data.batch_size=8", *keys]))
        return place([SimpleNamespace(settings=settings, new_record=SimpleNamespace(n_train=1000))] * runs)

    return on


def test_the_runs_share_the_cores(placed):
    assert placed() == Placement(8, 1)
    assert placed(runs=2) == Placement(2, 4)
    assert placed("jobs=4") == Placement(4, 2)
    assert placed("jobs=16", memory=8) == Placement(12, 1)


def test_no_worker_is_started_where_it_would_not_pay(placed):
    assert placed(runs=1) is placed(cores=1) is placed(memory=8) is placed("jobs=1") is None
    assert placed("trainer.max_epochs=1", "trainer.steps_per_epoch=2") is None


def test_a_users_number_of_threads_holds(placed, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert placed() == Placement(2, 4)


def test_memory_bounds_the_workers_and_what_is_free_today_leaves_the_threads_alone(placed, tmp_path):
    assert placed(memory=16) == Placement(3, 2)
    assert placed(memory=16, free=2) == Placement(1, 2)
    (tmp_path / "memory.max").write_text("max\n")
    assert placed().workers == 8
    (tmp_path / "memory.max").write_text(f"{11 * GB}\n")
    assert placed() == Placement(2, 4)


def test_several_runs_go_to_each_card(placed, monkeypatch):
    assert placed(cards=[80, 80], cores=32) == Placement(8, 4, ("0", "1"))
    assert placed(cards=[80, 12], cores=32) == Placement(4, 8, ("0", "1"))
    assert placed(cards=[80], cores=4) == Placement(2, 2, ("0",))
    assert placed(cards=[8]) is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,GPU-a1")
    assert placed(cards=[4, 4]) == Placement(2, 4, ("3", "GPU-a1"))


def test_the_workers_take_the_cards_in_turn(monkeypatch):
    monkeypatch.setattr(worker, "ProcessPoolExecutor", lambda *_, env, **__: env)
    assert [worker.new_worker(seat, 2, "ab")["CUDA_VISIBLE_DEVICES"] for seat in range(3)] == [*"aba"]
    assert "CUDA_VISIBLE_DEVICES" not in worker.new_worker(0, 2, ())


@pytest.mark.parametrize("value", ["0", "-1", "all", "1.5", "true"])
def test_a_wrong_number_of_jobs_is_refused(train, value):
    with pytest.raises(SystemExit, match=r"jobs=.*Or: Input should be 'auto'"):
        train(f"jobs={value}")


@pytest.mark.parametrize(
    ("endings", "tried", "failed"),
    [
        ([Outcome("out of memory", may_pass_alone=True), Outcome()], "abcdeb", []),
        ([BrokenExecutor(), BrokenExecutor()], "abcdeb", ["b"]),
        ([Outcome("diverged")], "abcde", ["b"]),
        ([SystemExit(143)], "abcde", ["b"]),
    ],
)
def test_only_a_run_that_may_have_lacked_memory_is_tried_again_alone(monkeypatch, endings, tried, failed):
    endings, submitted = iter(endings), []

    def submit(_, job):
        submitted.append(job.label)
        future, ending = Future(), next(endings) if job.label == "b" else Outcome()
        (future.set_result if isinstance(ending, Outcome) else future.set_exception)(ending)
        return future

    pool = SimpleNamespace(submit=submit, shutdown=lambda **_: None)
    monkeypatch.setattr("lesion_agreement.cli.launch.new_worker", lambda *_: pool)
    outcomes = side_by_side([Job((), None, name) for name in "abcde"], Placement(2, 1))
    assert "".join(submitted) == tried and len(outcomes) == 5
    assert [job.label for job, outcome in outcomes.items() if outcome.error] == failed
