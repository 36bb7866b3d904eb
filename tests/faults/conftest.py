import shutil
from functools import cache

import pytest

from lesion_agreement.runs.folder import run_folders
from tests.attributes.chequers import write_chequers
from tests.diagnosed_lesions import write_diagnosed
from tests.faults.commands import Trainer


@pytest.fixture(scope="session")
def trainer(tmp_path_factory, lesions, other_lesions, shared_cache):
    folder = tmp_path_factory.mktemp("faults")
    diagnosed = write_diagnosed(folder / "a", 24), write_diagnosed(folder / "b", 6, seed=1, prefix="other")
    chequers = write_chequers(folder / "c", 12), write_chequers(folder / "d", 4, 1, prefix="ISIC_000000")
    data = {
        "segmentation": (lesions, other_lesions),
        "diagnosis": diagnosed,
        "attributes": chequers,
        "synthesis": diagnosed,
    }
    return lambda task: Trainer(task, *data[task], shared_cache)


@pytest.fixture(scope="session")
def undisturbed(trainer, tmp_path_factory):
    """A task's run that met no fault, trained in this process so that forks find all imported. Read only."""

    @cache
    def run(task):
        study = tmp_path_factory.mktemp(task)
        trainer(task)(study)
        return run_folders(study)[0]

    return run


@pytest.fixture
def finished(undisturbed, tmp_path):
    """A copy of that run in `tmp_path / "study"`, to damage."""

    def copy(task):
        return run_folders(shutil.copytree(undisturbed(task).path.parents[1], tmp_path / "study"))[0]

    return copy
