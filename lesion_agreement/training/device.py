"""The device of a training, and the precision and loader that suit it."""

from dataclasses import dataclass

import torch
from pytorch_lightning.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, Sampler

from lesion_agreement.errors import UserError
from lesion_agreement.training.settings import Precision, TrainerSettings

_MAX_WORKERS = 8
_FIRST_WITH_BFLOAT16 = (8, 0)  # Ampere; older cards only emulate it, slowly


@dataclass(frozen=True)
class Device:
    type: str = "cpu"
    precision: Precision = "32-true"
    num_workers: int = 0

    @classmethod
    def choose(cls, trainer: TrainerSettings, num_workers: int | None = None) -> "Device":
        if trainer.accelerator == "gpu" and not torch.cuda.is_available():
            raise UserError("trainer.accelerator=gpu, but PyTorch sees no CUDA GPU here.")
        best: Precision
        if trainer.accelerator != "cpu" and torch.cuda.is_available():
            best = "bf16-mixed" if torch.cuda.get_device_capability() >= _FIRST_WITH_BFLOAT16 else "16-mixed"
            kind, workers = "cuda", min(_MAX_WORKERS, suggested_max_num_workers(1))
        else:
            # Workers would take cores from the network, which is the slow part here.
            kind, workers, best = "cpu", 0, "bf16-mixed" if _cpu_has_bfloat16() else "32-true"
        precision = best if trainer.precision == "auto" else trainer.precision
        return cls(kind, precision, workers if num_workers is None else num_workers)

    def describe(self) -> str:
        name = (
            torch.cuda.get_device_name() if self.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
        )
        return f"{name}, {self.precision}"

    def loader(self, batches: Dataset, sampler: Sampler[int] | None = None) -> DataLoader:
        """A loader of a data set whose items are whole batches."""
        return DataLoader(
            batches,
            batch_size=None,
            sampler=sampler,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=self.type == "cuda",
            # Without its own generator a loader draws from the one that dropout uses.
            generator=torch.Generator(),
        )


def _cpu_has_bfloat16() -> bool:
    """With these instructions a step takes about half the time; without them bfloat16 is far slower."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
