"""The device of a network, and the precision and workers that suit it. Imports no Lightning."""

import logging
import os
import re
import shutil
import signal
import sys
import threading
from dataclasses import dataclass

import torch
from joblib import cpu_count

from lesion_agreement.errors import UserError, counted
from lesion_agreement.runs.trainer_settings import Accelerator, Precision, TrainerSettings

log = logging.getLogger(__name__)

_MAX_WORKERS = 8
_SHARED_MEMORY, _ROOM_FOR_WORKERS = "/dev/shm", 2 * 10**9  # bytes; on Linux their batches pass through it
_FIRST_WITH_BFLOAT16 = (8, 0)  # Ampere; older cards only emulate it, slowly
_RESERVATIONS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES")  # Ray sets the last
_OTHER_BUILD = "from https://pytorch.org/get-started/locally"


def choose_device(accelerator: Accelerator, key: str = "accelerator") -> str:
    """Choose "cuda" or "cpu". `auto` takes the CPU only where no GPU was reserved."""
    if accelerator == "cpu":
        return "cpu"
    if not (obstacle := _obstacle_to_gpu()):
        return "cuda"
    reserved = [name for name in _RESERVATIONS if os.environ.get(name, "") not in ("", "-1", "NoDevFiles")]
    if accelerator == "gpu" or reserved:
        asked = f"{key}=gpu" if accelerator == "gpu" else f"{reserved[0]} reserves a GPU"
        raise UserError(f"{asked}, but {obstacle} To use the CPU, give {key}=cpu.")
    # A build without CUDA, such as pip's on Windows, counts no cards.
    if torch.cuda.device_count() or (not torch.backends.cuda.is_built() and shutil.which("nvidia-smi")):
        log.warning("Using the CPU, because %s", obstacle)
    return "cpu"


def _obstacle_to_gpu() -> str | None:
    build = f"PyTorch {torch.__version__}"
    if sys.platform == "darwin":
        return "only NVIDIA's GPUs are supported, and a Mac has none."
    if not torch.cuda.is_available():
        if not torch.backends.cuda.is_built():
            return f"{build} sees no CUDA GPU, as it was built without CUDA. Install a build {_OTHER_BUILD}."
        if not torch.cuda.device_count():  # which counts cards even if their driver is too old
            return f"{build} sees no CUDA GPU here. Check that nvidia-smi lists one."
        return (
            f"{build} cannot start CUDA {torch.version.cuda} with this machine's driver. Update the driver, "
            f"or install a build for the CUDA version that nvidia-smi shows, {_OTHER_BUILD}."
        )
    major, minor = torch.cuda.get_device_capability()
    card, built = 10 * major + minor, re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    # Binary code runs on the later cards of its generation, and intermediate code on all later cards.
    if not built or any(int(a) <= card and (kind == "compute" or int(a) // 10 == major) for kind, a in built):
        return None
    wanted = "CUDA 12.6 (cu126)" if card < min(int(a) for _, a in built) else "the newest CUDA"
    return (
        f"{build} has no code for the {torch.cuda.get_device_name()} (sm_{card}). "
        f"Install a build for {wanted} {_OTHER_BUILD}."
    )


def cpu_has_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16, which halves a step. Emulating it would be far slower."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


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
        best: Precision
        if choose_device(trainer.accelerator, "trainer.accelerator") == "cuda":
            best = "bf16-mixed" if torch.cuda.get_device_capability() >= _FIRST_WITH_BFLOAT16 else "16-mixed"
            kind, workers = "cuda", _workers_for_a_gpu() if num_workers is None else num_workers
        else:
            # Workers would take cores from the network, which is the slow part here.
            kind, workers, best = "cpu", 0, "bf16-mixed" if cpu_has_bfloat16() else "32-true"
        precision = best if trainer.precision == "auto" else trainer.precision
        return cls(kind, precision, workers if num_workers is None else num_workers)

    def describe(self) -> str:
        cpu = f"CPU, {counted(torch.get_num_threads(), 'thread')}"
        name = torch.cuda.get_device_name() if self.type == "cuda" else cpu
        return f"{name}, {self.precision}"
