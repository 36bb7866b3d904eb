"""One job of a sweep, and how it ends: in this process, in a worker, or on another machine."""

import gc
import logging
import os
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_original_cwd
from omegaconf import DictConfig, OmegaConf

from lesion_agreement.cli.command import LOGGERS, checked, log_to_console
from lesion_agreement.cli.planning import plan_runs
from lesion_agreement.errors import UserError
from lesion_agreement.process import log_level
from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.tasks import described

log = logging.getLogger(__name__)

_LONGEST_GRACE_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Job:
    overrides: Sequence[str]  # from which another machine makes the same plan
    plan: RunPlan
    label: str  # its levels of the swept keys, else its folder's name

    @property
    def title(self) -> str:
        name = self.plan.folder.name
        return name if self.label == name else f"{self.label} ({name})"


@dataclass(frozen=True)
class Outcome:
    """How a job ended. It holds no exception, whose traceback would keep the network in memory."""

    error: str | None = None
    may_pass_alone: bool = False


def job_keys(config: DictConfig) -> DictConfig:
    """Return a job's config without Hydra's own keys."""
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def run_settings(config: DictConfig) -> RunSettings:
    return checked(described(config.task).load("settings"), job_keys(config))


def run_job(job: Job | DictConfig) -> Outcome:
    """Complete one run. A failure is logged and returned, so that the other jobs go on."""
    try:
        from lesion_agreement.training.run import complete_run  # loads torch

        job = job if isinstance(job, Job) else _planned_on_cluster(job)
        log.info("Run %s", job.title)
        if job.plan.settings.effective().items() - job.plan.new_record.settings.items():
            raise UserError("Your part's code, or init, changed after the run was named. Repeat the command.")
        complete_run(job.plan)
    except (UserError, OSError) as error:
        log.error("  FAILED: %s", error)
        return Outcome(error=str(error))
    except Exception as error:
        log.exception("  FAILED")
        # torch, cuBLAS and cuDNN report a lack of memory as a RuntimeError.
        crowded = isinstance(error, MemoryError | RuntimeError)
        return Outcome(error=f"{type(error).__name__}: {error}", may_pass_alone=crowded)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGTERM and "SUBMITIT_FOLDER" in os.environ:
            time.sleep(_LONGEST_GRACE_SECONDS)  # pre-empted: submitit requeues at a later signal
        raise
    finally:
        gc.collect()  # a trainer and its module refer to each other
    return Outcome()


def _planned_on_cluster(config: DictConfig) -> Job:
    log_to_console()
    os.chdir(get_original_cwd())  # Ray's workers start elsewhere, and paths may be relative
    with log_level(logging.ERROR, *LOGGERS):  # the sweep has said all about the data
        [plan] = plan_runs([run_settings(config)], Path(config.output_dir))
    return Job((), plan, HydraConfig.get().job.name)
