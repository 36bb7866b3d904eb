"""A command called from Python: it raises where it would exit, and leaves the process as it was."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig

from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.cli.command import LOGGERS, checked, run_hydra, user_errors
from lesion_agreement.commands import COMMANDS
from lesion_agreement.errors import UserError

_HYDRA_STATE: tuple[Any, ...] = (GlobalHydra, HydraConfig, JobRuntime, VersionBase)


@contextmanager
def as_call(name: str, keys: Sequence[str]) -> Iterator[Arguments]:
    """Yield a command's arguments, and restore Hydra's state and the loggers afterwards."""
    arguments = Arguments.parse([str(key) for key in keys], name)
    if others := [flag for flag in arguments.flags if flag not in ("-m", "--multirun")]:
        raise UserError(f'{others[0]} is not a key. Give each as a string of its own: "key=value".')
    with ExitStack() as undo, user_errors(name):
        for kind in _HYDRA_STATE:  # the caller may use Hydra too
            state = kind.instance()
            undo.callback(vars(state).update, dict(vars(state)))
            kind.__init__(state)
        for logger in (logging.root, *map(logging.getLogger, LOGGERS)):
            undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, logging.root, "handlers", list(logging.root.handlers))
        try:
            yield Arguments((), arguments.overrides)
        except SystemExit as stop:  # Lightning's answer to Ctrl-C
            raise (stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop) from None


def call(name: str, keys: Sequence[str], work: Callable[[Any], Any] | None = None) -> tuple[Any, Any]:
    """Do a command's work, or this other `work`. Returns the settings and the result."""
    command = COMMANDS[name]
    with as_call(name, keys) as arguments:
        composed: list[DictConfig] = []
        run_hydra(name, arguments, composed.append)
        settings = checked(command.settings_types()[0], composed[0])
        return settings, (work or command.function())(settings)
