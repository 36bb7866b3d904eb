"""The device of a training, and the precision and loader that suit it."""

from dataclasses import dataclass

import torch
from pytorch_lightning.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, Sampler

from lesion_agreement.training.prediction import choose_device, cpu_has_bfloat16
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
        best: Precision
        if choose_device(trainer.accelerator, "trainer.accelerator") == "cuda":
            best = "bf16-mixed" if torch.cuda.get_device_capability() >= _FIRST_WITH_BFLOAT16 else "16-mixed"
            kind, workers = "cuda", min(_MAX_WORKERS, suggested_max_num_workers(1))
        else:
            # Workers would take cores from the network, which is the slow part here.
            kind, workers, best = "cpu", 0, "bf16-mixed" if cpu_has_bfloat16() else "32-true"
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
