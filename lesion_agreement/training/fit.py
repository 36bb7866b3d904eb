"""Train a module in a run folder, from its last epoch where there is one."""

import logging
import signal
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError
from lesion_agreement.study.run_folder import RunFolder
from lesion_agreement.training.checkpoints import DamagedCheckpointError, read_checkpoint, write_checkpoint
from lesion_agreement.training.device import Device
from lesion_agreement.training.epochs import EpochKeeper
from lesion_agreement.training.memory import reusing_freed_memory
from lesion_agreement.training.module import TaskModule
from lesion_agreement.training.settings import TrainerSettings

log = logging.getLogger(__name__)


class _CheckpointFiles(TorchCheckpointIO):
    """Makes Lightning save and resume through our own writer and reader."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class _PlainValidation(Callback):
    """Compiling the network again for validation, and for its last batch, would take longer than it saves."""

    def on_validation_start(self, *_: Any) -> None:
        self.stance = torch.compiler.set_stance("force_eager")

    def on_validation_end(self, *_: Any) -> None:
        self.stance.__exit__(None, None, None)


def fit(
    module: TaskModule,
    datamodule: LightningDataModule,
    folder: RunFolder,
    settings: TrainerSettings,
    device: Device,
    seed: int,
    loggers: Sequence[Logger] = (),
    seen: Seen | None = None,
) -> tuple[int, float | None]:
    """Return the best epoch and its validation score. Its weights are then in `best.ckpt`."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    best = _best_so_far(folder)
    keeper = EpochKeeper(module, folder, seed, settings.patience, best, seen or Seen(complete=False))
    if settings.compile:
        for learner in module.learners():
            learner.compile()  # in place, so that the weights keep their names
    # With float16, the loss scaler decides on the host whether to step.
    module.use_graph = settings.cuda_graphs and device.type == "cuda" and device.precision != "16-mixed"
    with warnings.catch_warnings(), reusing_freed_memory():
        warnings.simplefilter("ignore", PossibleUserWarning)  # advice on workers and devices, which we set
        warnings.filterwarnings("ignore", "You passed in a `val_dataloader`")  # an empty one
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            precision=device.precision,
            max_epochs=settings.max_epochs,
            benchmark=device.type == "cuda",
            callbacks=[keeper, *[_PlainValidation()] * settings.compile],
            logger=list(loggers) or False,
            # Naming the environment turns off Lightning's Slurm handling: the launcher owns the requeue.
            plugins=[_CheckpointFiles(), LightningEnvironment()],
            default_root_dir=folder.path,
            num_sanity_val_steps=0,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        try:
            trainer.fit(module, datamodule=datamodule, ckpt_path=folder.last_checkpoint if best else None)
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning's own exit status says success
    return keeper.best_epoch, keeper.best_score


def make_loggers(config: dict[str, Any] | None, folder: Path) -> list[Logger]:
    """The Lightning logger that the key `logger` describes, writing under `folder`."""
    try:
        return [instantiate(config, save_dir=str(folder))] if config else []
    except InstantiationException as error:
        hint = 'logger=tensorboard needs pip install ".[tensorboard]".'
        raise UserError(f"Cannot make the logger: {error}\n{hint}") from error


def _best_so_far(folder: RunFolder) -> tuple[int, float | None] | None:
    """The best epoch and score of a run that can be resumed."""
    if not folder.last_checkpoint.exists():
        return None
    try:
        last, best = read_checkpoint(folder.last_checkpoint), read_checkpoint(folder.best_checkpoint)
    except DamagedCheckpointError as error:
        log.warning("%s The training starts again.", error)
        folder.last_checkpoint.unlink()  # or a second kill could leave it beside the new training's best
        return None
    log.info("  resuming after epoch %d", last["epoch"] + 1)
    return best["epoch"], best["score"]
