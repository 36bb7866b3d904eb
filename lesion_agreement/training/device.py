"""The device of a network, and the precision and workers that suit it. Imports no Lightning."""

import logging
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import cv2
import torch
from joblib import cpu_count

from lesion_agreement.errors import UserError, counted
from lesion_agreement.runs.trainer_settings import Accelerator, Precision, TrainerSettings

log = logging.getLogger(__name__)

_MAX_WORKERS = 8
_SHARED_MEMORY, _ROOM_FOR_WORKERS = "/dev/shm", 2 * 10**9  # bytes; on Linux their batches pass through it
_FIRST_WITH_BFLOAT16 = (8, 0)  # Ampere; older cards only emulate it, slowly
_RESERVATIONS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES")  # Ray sets the last


def choose_device(accelerator: Accelerator, key: str = "accelerator") -> str:
    """Choose "cuda" or "cpu". `auto` takes the CPU only where no GPU was reserved."""
    if accelerator == "cpu":
        return "cpu"
    if torch.cuda.is_available() and _has_code_for_the_card():
        return "cuda"
    obstacle = (
        f"PyTorch {torch.__version__} finds no CUDA GPU that it can use. If nvidia-smi lists one, update its "
        "driver, or install a build that suits the driver and the card from "
        "https://pytorch.org/get-started/locally. Cards from before 2018 need one for CUDA 12.6 (cu126)."
    )
    reserved = [name for name in _RESERVATIONS if os.environ.get(name, "") not in ("", "-1", "NoDevFiles")]
    if accelerator == "gpu" or reserved:
        asked = f"{key}=gpu" if accelerator == "gpu" else f"{reserved[0]} reserves a GPU"
        raise UserError(f"{asked}, but {obstacle} To use the CPU, give {key}=cpu.")
    # A build without CUDA, such as pip's on Windows, counts no cards.
    if torch.cuda.device_count() or (not torch.backends.cuda.is_built() and shutil.which("nvidia-smi")):
        log.warning("Using the CPU, because %s", obstacle)
    return "cpu"


def _has_code_for_the_card() -> bool:
    """Binary code runs on the later cards of its generation, and intermediate code on all later cards."""
    major, minor = torch.cuda.get_device_capability()
    card, built = 10 * major + minor, re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    fits = [int(a) <= card and (kind == "compute" or int(a) // 10 == major) for kind, a in built]
    return any(fits) or not built


def cpu_has_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16, which halves a step. Emulating it would be far slower."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def one_thread() -> Iterator[None]:
    """For work in which each core takes an image. The libraries' own threads would only contend."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        yield


def _workers_for_a_gpu() -> int:
    if sys.platform == "linux" and shutil.disk_usage(_SHARED_MEMORY).total < _ROOM_FOR_WORKERS:
        log.info("Shared memory is too small for loader workers. In Docker, give it more with --shm-size=2g.")
        return 0
    return min(_MAX_WORKERS, max(1, cpu_count() - 1))


def leave_signals_to_parent(_worker: int) -> None:
    """Make a loader's worker ignore signals that its parent did not send.

    Slurm signals every process of a job, and a worker that died first would fail the run.
    """
    if not hasattr(signal, "sigwaitinfo"):  # no Linux, and so no Slurm
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2})

    def end_when_parent_asks() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=end_when_parent_asks, daemon=True).start()


@dataclass(frozen=True)
class Device:
    type: str = "cpu"
    precision: Precision = "32-true"
    num_workers: int = 0

    @classmethod
    def choose(cls, trainer: TrainerSettings, num_workers: int | None = None) -> "Device":
        kind = choose_device(trainer.accelerator, "trainer.accelerator")
        best: Precision
        if kind == "cuda":
            best = "bf16-mixed" if torch.cuda.get_device_capability() >= _FIRST_WITH_BFLOAT16 else "16-mixed"
        else:
            best = "bf16-mixed" if cpu_has_bfloat16() else "32-true"
        if num_workers is None:  # on a CPU they would take cores from the network, which is the slow part
            num_workers = _workers_for_a_gpu() if kind == "cuda" else 0
        return cls(kind, best if trainer.precision == "auto" else trainer.precision, num_workers)

    def describe(self) -> str:
        cpu = f"CPU, {counted(torch.get_num_threads(), 'thread')}"
        name = torch.cuda.get_device_name() if self.type == "cuda" else cpu
        return f"{name}, {self.precision}"
