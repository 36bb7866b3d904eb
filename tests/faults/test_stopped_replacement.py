"""A kill or a full disk at every step of replacing a folder's results."""

import shutil
from functools import partial

import pytest

from lesion_agreement.io.ledger import LEDGER
from lesion_agreement.io.outputs import Outputs
from tests.cases.files import write
from tests.faults.commands import visible_files
from tests.faults.injection import Child, strike

OLD = {"agreement.csv": b"mask_size of the old", "figures/habits.png": b"old", "report.html": b"old"}
NEW = dict.fromkeys(("agreement.csv", "tables/tool.csv", "report.html"), b"new, and too long for a full disk")
MINE = {"figures/mine.png": b"mine"}


def audit(folder, files):
    try:
        with Outputs(folder, "audit", ["report.html"]).writing() as staging:
            for name, contents in files.items():
                write(staging / name, contents.decode())
    except OSError as error:
        raise SystemExit(error) from None


@pytest.mark.parametrize("has_ledger", [True, False])
def test_results_never_mix_and_a_repeat_completes_them(tmp_path, has_ledger):
    folder = tmp_path / "out"

    def begin():
        shutil.rmtree(folder, ignore_errors=True)
        audit(folder, OLD)
        write(folder / "figures/mine.png", "mine")
        if not has_ledger:
            (folder / LEDGER).unlink()

    begin()
    work = partial(audit, folder, NEW)
    changes = Child(work, folder).wait().changes
    faults = [("kill", at) for at in range(len(changes))]
    faults += [("full disk", at) for at, change in enumerate(changes) if change.startswith("open")]
    assert len(faults) > 15
    for fault, moment in faults:
        begin()
        strike(work, folder, fault, moment)
        found = {name: (folder / name).read_bytes() for name in OLD | NEW if (folder / name).exists()}
        assert found.items() <= OLD.items() or found.items() <= NEW.items()
        assert "report.html" not in found or found in (OLD, NEW)
        assert fault == "kill" or found == OLD
        work()
        assert {path.name for path in folder.glob(".*")} <= {LEDGER, ".replaced"}
        if not has_ledger:
            aside = {name: path.read_bytes() for name in OLD for path in folder.glob(f".replaced/*/{name}")}
            assert aside == OLD
        assert visible_files(folder) == NEW | MINE
