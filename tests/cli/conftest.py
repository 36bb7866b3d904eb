import pytest

from tests.cli.processes import Sweep


@pytest.fixture
def launch(tiny, tmp_path):
    sweeps = []

    def start(*overrides):
        sweeps.append(Sweep(tmp_path, [*tiny, *overrides]))
        return sweeps[-1]

    yield start
    for sweep in sweeps:
        if sweep.process.poll() is None:
            for process in [*sweep.process.children(recursive=True), sweep.process]:
                process.kill()
