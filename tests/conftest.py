from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")


@pytest.fixture(scope="session")
def shared_data():
    return SHARED_DATA
