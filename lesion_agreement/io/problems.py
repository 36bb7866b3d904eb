"""What is wrong with a file."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from lesion_agreement.errors import UserError, counted, some_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Problem:
    path: str
    cause: str

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class BadFile(UserError):
    """One file cannot be used. The check collects these, so that it can name them all at once."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.problem = Problem(str(path), cause)

    def __str__(self) -> str:
        return str(self.problem)


def cannot_open(path: object, error: OSError) -> BadFile:
    missing = isinstance(error, FileNotFoundError)
    return BadFile(path, "is missing" if missing else f"cannot be read ({error.strerror})")


def report_problems(problems: tuple[Problem, ...], refusals: list[str], skip: bool) -> None:
    files = counted(len({problem.path for problem in problems}), "bad file")
    listing = "".join(f"\n  {problem}" for problem in problems)
    if problems and not skip:
        way_out = (
            "Fix what is listed, move it out of the data, or set data.skip_bad_files=true to leave it out."
        )
        refusals = [f"Found {files}:{listing}\n{way_out}", *refusals]
    if refusals:
        raise UserError("\n".join(refusals))
    if problems:
        logger.warning("Leaving out %s: %s", files, some_of(problems))


def left_out_note(image_ids: Collection[str], reason: str) -> str:
    """Warns of images that are not used, and returns a sentence for the run's record that names them all."""
    summary = f"Left out {counted(len(image_ids), 'image')} {reason}"
    logger.warning("%s: %s", summary, some_of(image_ids))
    return f"{summary}: {', '.join(image_ids)}"
