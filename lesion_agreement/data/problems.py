"""What is wrong with a file."""

from dataclasses import dataclass

from lesion_agreement.errors import UserError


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
