"""How many of a sweep's runs this machine trains at once, on how many threads, and on which cards."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from joblib import cpu_count

from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.training.device import choose_device
from lesion_agreement.training.probes.heads import SHRINK

# Generous guesses at a run's memory: the libraries and weights, and what a batch's backward pass keeps.
_BYTES_PER_RUN, _BYTES_PER_PIXEL = 2 * 10**9, 6000
_RUNS_PER_CARD = 4
_FEWEST_PIXELS = 2 * 10**7  # a sweep that trains on fewer ends before workers would pay for their start
_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Placement:
    workers: int
    threads: int  # of each
    cards: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them


def place(plans: Sequence[RunPlan]) -> Placement | None:
    """Choose the workers of a sweep, or None to train one run after another in this process.

    The threads decide the last digits of a result. So they follow from the whole sweep and the machine, and
    not from what is left or free today: a resumed sweep ends as an unbroken one would.
    """
    jobs, accelerator = plans[0].settings.jobs, plans[0].settings.trainer.accelerator
    cards = _cards() if choose_device(accelerator, "trainer.accelerator") == "cuda" else {}
    cores, memory = cpu_count(), psutil.virtual_memory()
    threads = torch.get_num_threads() if "OMP_NUM_THREADS" in os.environ and not cards else None
    if jobs == "auto":
        if sum(map(_pixels_trained_on, plans)) < _FEWEST_PIXELS:
            return None
        need = max(_BYTES_PER_RUN + _BYTES_PER_PIXEL * _batch_pixels(plan) for plan in plans)
        if cards:
            on_each = max(1, min(_RUNS_PER_CARD, min(cards.values()) // need))
            fitting = min(len(cards) * on_each, max(len(cards), cores // 2))  # a core to step, one to load
            need = 2 * _BYTES_PER_RUN  # of the machine's own memory, with CUDA's libraries
        else:
            fitting = cores // (threads or 1)
        jobs = min(fitting, _within_container(memory.total) // need)
        free = max(1, memory.available // need)
    else:
        free = jobs
    workers = min(jobs, len(plans))
    if workers < 2:
        return None
    return Placement(min(workers, free), threads or max(1, cores // workers), tuple(cards))


def _cards() -> dict[str, int]:
    """The memory of each visible card. Asking what is free would take some of it, until the sweep ends."""
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else map(str, range(count))
    return {name.strip(): torch.cuda.get_device_properties(at).total_memory for at, name in enumerate(names)}


def _within_container(memory: int) -> int:
    with suppress(OSError, ValueError):  # no container, or "max"
        return min(memory, int(_CONTAINER_MEMORY.read_text()))
    return memory


def _batch_pixels(plan: RunPlan) -> int:
    side = plan.settings.data.size // (SHRINK if plan.settings.model.is_probe else 1)
    return plan.settings.data.batch_size * side**2


def _pixels_trained_on(plan: RunPlan) -> float:
    trainer = plan.settings.trainer
    steps = trainer.steps_per_epoch or plan.new_record.n_train / plan.settings.data.batch_size
    return trainer.max_epochs * steps * _batch_pixels(plan)
