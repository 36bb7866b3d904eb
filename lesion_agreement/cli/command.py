"""Run a function as a Hydra command whose config is checked and whose errors are short."""

import atexit
import difflib
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.commands import COMMANDS
from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.process import collecting_rarely, environment
from lesion_agreement.settings import S

LOGGERS = ("lesion_agreement", "__main__")
COMMAND_LINE: ContextVar[tuple[str, Arguments] | None] = ContextVar("command_line", default=None)
_NO_KEY = re.compile(r"\[|^(\d+|bool|constrained-int)$")  # how pydantic names an item, or a union's form
# In these, a user names the keys.
_OPEN_GROUPS = "test_sets.", "encoders.", "logger.", "callbacks.", "where.", "names."


def run_command(name: str, work: Callable[[Any], object] | None = None) -> None:
    """Compose `conf/<name>.yaml` with the command line, and do the command's work, or this other `work`."""
    command = COMMANDS[name]

    def task(config: DictConfig) -> None:
        with short_errors(name):  # before Hydra adds its own heading
            (work or command.function())(checked(command.settings_types()[0], config))

    with short_errors(name), running(name, sys.argv[1:]) as arguments:
        run_hydra(name, arguments, task)


@contextmanager
def running(command: str, words: Sequence[str]) -> Iterator[Arguments]:
    """Read a command line, and make it `COMMAND_LINE` within the block, so that a study can keep it."""
    token = COMMAND_LINE.set((command, arguments := Arguments.parse(words, command)))
    try:
        yield arguments
    finally:
        COMMAND_LINE.reset(token)


def run_hydra(name: str, arguments: Arguments, task: Callable[[DictConfig], object]) -> None:
    log_to_console()
    typed, sys.argv = sys.argv, [sys.argv[0], *arguments.for_hydra()]
    # An OpenMP thread that waits by spinning takes the core from the one it waits for, if cores are scarce.
    waiting = {} if {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys() else {"GOMP_SPINCOUNT": "1000"}
    try:
        with environment(**waiting), collecting_rarely():
            hydra.main("pkg://lesion_agreement.conf", name, version_base="1.3")(task)()
    finally:
        sys.argv = typed


def composed(name: str, arguments: Arguments) -> DictConfig:
    """Return the config of a command line that sweeps nothing."""
    configs: list[DictConfig] = []
    run_hydra(name, arguments, configs.append)
    return configs[0] if configs else sys.exit()  # Hydra only printed, as for --cfg


def log_to_console(prefix: str = "") -> None:
    """Show this package's progress, and other packages' warnings. A `prefix` replaces any earlier one."""
    line = f"%(asctime)s {prefix.replace('%', '%%')}%(message)s"
    logging.basicConfig(format=line, datefmt="%H:%M:%S", stream=sys.stdout, force=bool(prefix))
    for logger in map(logging.getLogger, LOGGERS):
        logger.setLevel(logger.level or logging.INFO)


def checked(settings_type: type[S], config: DictConfig) -> S:
    """Return the config as typed settings, or raise an error that names each wrong key and its value."""
    if missing := OmegaConf.missing_keys(config):
        raise UserError(f"Give a value for {', '.join(sorted(missing))}.")
    try:
        return settings_type.model_validate(OmegaConf.to_container(config, resolve=True))
    except ValidationError as error:
        by_key = grouped(error.errors(), _key_of)
        raise UserError("\n".join(_describe(*each) for each in by_key.items())) from None


@contextmanager
def user_errors(command: str) -> Iterator[None]:
    """Raise whatever the user can fix as a `UserError`."""
    try:
        with environment(HYDRA_FULL_ERROR="1"):  # Hydra then raises, where it would print and exit
            yield
    except (HydraException, OmegaConfBaseException) as error:  # first: a missing config is an OSError too
        raise UserError(_hydra_message(error, command)) from None
    except OSError as error:
        raise UserError(str(error)) from error


@contextmanager
def short_errors(command: str) -> Iterator[None]:
    """Turn what the user can fix into a message and a non-zero exit."""
    atexit.register(gc.freeze)  # searching the libraries' objects for garbage would slow the exit
    try:
        with user_errors(command):
            yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def _key_of(problem: Any) -> str:
    return ".".join(part for part in problem["loc"] if not _NO_KEY.search(str(part)))


def _describe(key: str, problems: Sequence[Any]) -> str:
    """Say what is wrong with a key. One that takes several forms has a problem for each."""
    if problems[0]["type"] == "extra_forbidden":
        return f"There is no key {key}; --help lists the keys."
    value = problems[0]["input"]
    causes = ". Or: ".join(dict.fromkeys(each["msg"].removeprefix("Value error, ") for each in problems))
    return causes if isinstance(value, dict) else f"{key}={value}: {causes}."


def _hydra_message(error: Exception, command: str) -> str:
    message = str(error).partition("Config search path:")[0].strip()
    if message.startswith("Could not override '") and "To append to your config" in message:
        key = message.split("'")[1]
        if key.startswith(_OPEN_GROUPS) or "_target_" in key:
            return f"{key} is added with a plus sign: +{key}=..."
        keys = [known for known, _ in COMMANDS[command].key_types()]
        if key in keys:
            return f"{key} is a key of another task or model. task=NAME --help lists a task's keys."
        similar = difflib.get_close_matches(key, keys, n=1)
        hint = f"Did you mean {similar[0]}?" if similar else "--help lists them."
        return f"There is no key {key}. {hint}"
    if lacking := re.search(r"'recipe/(\w+)/(\w+)'", message):
        return f"task={lacking[1]} has no recipe={lacking[2]}. Choose default, quick, paper or demo."
    for plugin, extra in (("hydra/launcher/submitit", "slurm"), ("hydra/launcher/ray", "ray")):
        if f"Could not find '{plugin}" in message:
            return f'launcher={extra} needs an extra. In the project\'s folder: pip install ".[{extra}]"'
    return message
