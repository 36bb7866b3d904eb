"""A study's `commands/`, with the user's code that each ran, and the `reproduce.sh` that repeats them."""

import json
import logging
import re
import shlex
import sys
import time
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.cli.command import COMMAND_LINE
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.errors import UserError, if_damaged, refuse_newer
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.process import log_level
from lesion_agreement.reports.page import write_page
from lesion_agreement.runs.folder import planned_runs, run_records
from lesion_agreement.runs.own_code import CELLS, code_files, code_of
from lesion_agreement.runs.own_parts import located

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SCRIPT = "reproduce.sh"
# These say where a command worked, which is for the one who repeats it to choose.
_OF_THE_PLACE = re.compile(r"[+~]*(output_dir|study|cache_dir|launcher|hydra[./].*)(=.*)?", re.DOTALL)


def keep_command(
    study: Path,
    runs: Collection[str] = (),
    targets: Collection[str] = (),
    imported: tuple[str, Path, int] | None = None,
) -> None:
    """Note that the running command makes these runs with these parts. A failure here stops no work.

    An import is kept for one test set, folder of predictions and seed, so that a correction replaces it.
    """
    if not (current := COMMAND_LINE.get()):  # the folds of `suspects` are no study
        return
    command, arguments = current
    kept = tuple(word for word in arguments.overrides if not _OF_THE_PLACE.fullmatch(word))
    words = Arguments(arguments.flags, kept).with_paths_apart(command, lambda path: _from(study, path))
    # A repeated training keeps its place in the order, and an analysis or import replaces the one before.
    version = key_of(words, [code_of(target, located(target)) for target in sorted(targets)])[:8]
    test_set = None
    if imported:
        test_set, predictions, seed = imported
        words = [word for word in words if not re.match(r"\+*(predictions|seed)\b", word[0])]
        words += [("predictions", [_from(study, str(predictions))]), (f"seed={seed}", None)]
        version = key_of(sorted(runs), test_set)[:8]
    folder = study / "commands" / (f"{command}-{version}" if runs else command)
    try:
        files = code_files(targets)
        is_repeated = runs and not imported and (folder / "command.json").exists()
        began = _read(folder)["began"] if is_repeated else time.time()
        stored = {"format_version": FORMAT_VERSION, "command": command, "words": words, "began": began}
        stored |= {"runs": sorted(runs), "python": sys.version_info[:2], "has_cells": CELLS in files}
        stored |= {"test_set": test_set}
        for name, contents in files.items():
            write_bytes(folder / "code" / name, contents)
        write_bytes(folder / "command.json", json.dumps(stored, indent=1).encode())
        with log_level(logging.WARNING, Outputs.__module__):  # that the script was replaced is no news
            _write_script(study, runs)
    except (UserError, OSError) as error:
        log.warning("%s may lack this command. %s", study / SCRIPT, error)


def _from(study: Path, path: str) -> str:
    """Make a path absolute, unless it lies in the study and so moves with it."""
    whole, home = Path(path).expanduser().absolute(), study.absolute()
    return (whole.relative_to(home) if whole.is_relative_to(home) else whole).as_posix()


def _quoted(word: str) -> str:
    """Quote for the shell in double quotes, which keep Hydra's single ones legible."""
    return word if shlex.quote(word) == word else '"{}"'.format(re.sub(r'[\\$`"]', r"\\\g<0>", word))


def _read(folder: Path) -> dict[str, Any]:
    path = folder / "command.json"
    with if_damaged(f"{path} is damaged. Delete its folder, and repeat that command."):
        stored = json.loads(path.read_bytes())
        refuse_newer(path, stored["format_version"], FORMAT_VERSION)
    return stored | {"folder": folder.name}


def _write_script(study: Path, begun: Collection[str]) -> None:
    """Leave out the commands whose runs were taken out of the study, or failed and are not `begun` anew."""
    variables: dict[str, str] = {}  # by path

    def in_shell(key: str, value: str | list | None) -> str:
        if not isinstance(value, str):
            return "null" if value is None else f"[{','.join(in_shell(key, each) for each in value)}]"
        name = re.sub(r"[^A-Z0-9]+", "_", key.upper()).strip("_")
        free = (f"{name}_{number}" if number > 1 else name for number in count(1))
        name = next(each for each in free if each not in variables.values())
        return f"${{{variables.setdefault(value, name)}}}"

    def typed(key: str, levels: list | None) -> str:
        paths = ",".join(in_shell(key, level) for level in levels or ())
        return f'{_quoted(key)}="{paths}"' if levels else _quoted(key)

    with Outputs(study, "reproduce", [SCRIPT], key="place for your own script").writing() as staging:
        records = {run.name: record for run, record in run_records(study).items()}
        runs = planned_runs(study) | records.keys()
        runs -= {name for name, record in records.items() if record.status == "failed"}.difference(begun)
        steps = [_read(path.parent) for path in study.glob("commands/*/command.json")]
        steps = [step for step in steps if not step["runs"] or runs.intersection(step["runs"])]
        scored = {(name, test_set) for name, record in records.items() for test_set in record.test_sets}
        steps = [s for s in steps if not s.get("test_set") or (s["runs"][0], s["test_set"]) in scored]
        steps.sort(key=lambda step: (not step["runs"], step["began"]))
        steps = [step | {"words": [typed(*word) for word in step["words"]]} for step in steps]
        if any(step["runs"] for step in steps):
            lacking = sorted(runs.difference(*(step["runs"] for step in steps)))
            places = [(name, path, Path(path).is_absolute()) for path, name in variables.items()]
            gone = sorted({run for step in steps for run in step["runs"]} - runs - records.keys())
            content = {"steps": steps, "places": places, "lacking": lacking, "gone": gone}
            write_page(staging / SCRIPT, SCRIPT, quote=_quoted, **content)
