"""One job of a sweep, as a launcher calls it: in this process, or in another on any machine."""

import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_original_cwd
from omegaconf import DictConfig, OmegaConf

from lesion_agreement.cli.command import LOGGERS, checked, log_to_console
from lesion_agreement.cli.shared_data import prepared_once
from lesion_agreement.errors import UserError
from lesion_agreement.process import log_level
from lesion_agreement.runs.plan import RunPlan, plan_run
from lesion_agreement.runs.settings import RunSettings, settings_of

log = logging.getLogger(__name__)

KILLED = "Its process was killed, by a user or for lack of memory."
_LONGEST_GRACE_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Job:
    overrides: Sequence[str]
    plan: RunPlan
    label: str  # its levels of the swept keys, else its folder's name


@dataclass(frozen=True)
class Outcome:
    """How a job ended. It holds no exception, whose traceback would keep the network in memory."""

    error: str | None = None
    may_pass_alone: bool = False


def titled(label: str, folder_name: str) -> str:
    return label if label == folder_name else f"{label} ({folder_name})"


def job_keys(config: DictConfig) -> DictConfig:
    """Return a job's config without Hydra's own keys."""
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def run_settings(config: DictConfig) -> RunSettings:
    return checked(settings_of(config.task), job_keys(config))


def run_job(config: DictConfig) -> Outcome:
    """Complete one run. A failure is logged and returned, so that the other jobs go on."""
    log_to_console()
    try:
        os.chdir(get_original_cwd())  # Ray's workers start elsewhere, and paths may be relative
        _complete(run_settings(config))
    except (UserError, OSError) as error:
        log.error("  FAILED: %s", error)
        return Outcome(error=str(error))
    except Exception as error:
        log.exception("  FAILED")
        # torch, cuBLAS and cuDNN report a lack of memory as a RuntimeError.
        crowded = isinstance(error, MemoryError | RuntimeError)
        return Outcome(error=f"{type(error).__name__}: {error}", may_pass_alone=crowded)
    except SystemExit as stop:
        terminated = stop.code == 128 + signal.SIGTERM
        if terminated and "SUBMITIT_FOLDER" in os.environ:
            time.sleep(_LONGEST_GRACE_SECONDS)  # pre-empted: submitit requeues at a later signal
        elif terminated and multiprocessing.parent_process():  # joblib would end the whole sweep
            log.error("  FAILED: %s", KILLED)
            return Outcome(error=KILLED)
        raise
    finally:
        gc.collect()  # a trainer and its module refer to each other
    return Outcome()


def _complete(settings: RunSettings) -> None:
    from lesion_agreement.training.run import complete_run  # loads torch

    assert settings.output_dir, "the sweep names the study"
    with log_level(logging.ERROR, *LOGGERS):  # the sweep has said all about the data
        plan = plan_run(settings, prepared_once(settings, settings.output_dir), settings.output_dir)
    log.info("Run %s", titled(HydraConfig.get().job.name, plan.folder.name))
    complete_run(plan)
