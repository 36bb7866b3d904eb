"""Train a module in a run folder, from its last epoch where there is one."""

import logging
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2
import torch
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from lesion_agreement.errors import UserError
from lesion_agreement.process import environment, log_level
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.runs.trainer_settings import TrainerSettings
from lesion_agreement.training import callbacks as ours
from lesion_agreement.training.checkpoints import DamagedCheckpointError, read_checkpoint, write_checkpoint
from lesion_agreement.training.device import Device
from lesion_agreement.training.memory import reusing_freed_memory
from lesion_agreement.training.migration import migrated
from lesion_agreement.training.module import TaskModule

log = logging.getLogger(__name__)

_TALKATIVE = "pytorch_lightning.utilities", "pytorch_lightning.accelerators", "lightning_fabric"


class _CheckpointFiles(TorchCheckpointIO):
    """Makes Lightning save and resume through our own writer and reader."""

    def __init__(self, migrate: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        self.migrate = migrate

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return self.migrate(read_checkpoint(Path(path)))


def fit(
    module: TaskModule,
    datamodule: LightningDataModule,
    folder: RunFolder,
    settings: TrainerSettings,
    device: Device,
    seed: int,
    contents: Callable[[], dict[str, Any]] = dict,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
) -> tuple[int, float | None]:
    """Return the best epoch and its validation score. `best.ckpt` then has its weights and `contents`."""
    resumes, score = _progress(folder)
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    flags: dict[str, Any] = {
        "benchmark": device.type == "cuda" and not settings.flags.get("deterministic"),
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "enable_progress_bar": has_bar,
    } | settings.flags
    user_decides = has_bar or "enable_progress_bar" in settings.flags
    chain: list[Callback] = [] if user_decides else [ours.EpochProgress()]
    chain += [ours.EpochSeed(seed), ours.DivergenceCheck(), *callbacks]
    chain += [ours.BestWeights(folder.best_checkpoint, contents, score), ours.MetricsTable(folder)]
    stopper = None
    if settings.patience and module.monitor:
        chain.append(stopper := EarlyStopping(module.monitor, patience=settings.patience, mode=module.mode))
    graphs = settings.cuda_graphs and device.type == "cuda"
    with _training_process() as stack:
        if settings.compile or graphs:
            torch.compiler.reset()  # an earlier run's CUDA graphs would be replayed on its weights
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            chain.append(ours.CompiledSteps())
            for network in module.children():  # in place, so that the weights keep their names
                network.compile(mode="reduce-overhead" if graphs else None)
        files = _CheckpointFiles(lambda last: migrated(last, module, datamodule, stopper))
        try:
            Trainer(
                accelerator=device.type,
                devices=1,
                precision=device.precision,
                max_epochs=settings.max_epochs,
                callbacks=[*chain, ours.LastCheckpoint(folder.last_checkpoint)],
                logger=list(loggers) or False,
                # Naming the environment turns off Lightning's Slurm handling: the launcher owns the requeue.
                plugins=[files, LightningEnvironment()],
                default_root_dir=folder.path,
                **flags,
            ).fit(module, datamodule=datamodule, ckpt_path=folder.last_checkpoint if resumes else None)
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning's own exit status says success
        except MisconfigurationException as error:
            raise UserError(f"Lightning refuses a flag or callback: {error}") from error
    if not folder.best_checkpoint.exists():
        raise UserError(
            f"No epoch gave {module.monitor}, which chooses the weights. Check the trainer's flags."
        )
    best = read_checkpoint(folder.best_checkpoint)
    return best["epoch"], best["score"]


@contextmanager
def _training_process() -> Iterator[ExitStack]:
    """Restores all that a training, or Lightning for it, sets for the whole process."""
    with ExitStack() as stack, warnings.catch_warnings(), reusing_freed_memory():
        warnings.simplefilter("ignore", PossibleUserWarning)  # advice on workers and devices, which we set
        warnings.filterwarnings("ignore", "You passed in a `val_dataloader`|Total length of `list`")  # empty
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        stack.enter_context(log_level(logging.WARNING, *_TALKATIVE))
        stack.enter_context(environment())  # Lightning adds to it for deterministic=True
        stack.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # its threads would not survive the fork of a loader's workers
        yield stack


def _progress(folder: RunFolder) -> tuple[bool, float | None]:
    """Whether the run can be resumed, and its best score so far."""
    if not folder.last_checkpoint.exists():
        return False, None
    try:
        last, best = read_checkpoint(folder.last_checkpoint), read_checkpoint(folder.best_checkpoint)
    except DamagedCheckpointError as error:
        log.warning("%s The training starts again.", error)
        folder.last_checkpoint.unlink()  # or a second kill could leave it beside the new training's best
        return False, None
    log.info("  resuming after epoch %d", last["epoch"] + 1)
    return True, best["score"]
