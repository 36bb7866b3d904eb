"""The Lightning logger that the key `logger` describes."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger

from lesion_agreement.errors import UserError
from lesion_agreement.process import environment
from lesion_agreement.runs.own_parts import TARGET, build, located


@contextmanager
def logging_to(config: dict[str, Any] | None, run: Path) -> Iterator[list[Logger]]:
    """Unless `config` says otherwise, it writes in the run's folder and under the run's name."""
    if not config:
        yield []
        return
    # MLflow otherwise reports on its use to its makers, and refuses a plain folder.
    with environment(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true"):
        takes = inspect.signature(located(config.get(TARGET))).parameters
        ours = {key: value for key, value in (("save_dir", str(run)), ("run_name", run.name)) if key in takes}
        try:
            logger = build(ours | config)
        except UserError as error:
            raise UserError(f"Cannot make the logger, whose package may be missing. {error}") from error
        yield [logger]
