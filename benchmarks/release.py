"""The commands of 0.2.0, which the budgets are measured against."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

RELEASE = "b579102"


@contextlib.contextmanager
def in_release(work: Path, commit: str = RELEASE) -> Iterator[None]:
    """Within it, python -m finds that release first. Give paths as absolute ones."""
    (folder := work / "release").mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    shutil.copytree(folder / "conf", folder / "lesion_agreement" / "conf", dirs_exist_ok=True)
    with contextlib.chdir(folder):
        yield
