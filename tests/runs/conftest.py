import pytest

from tests.runs.releases import unpack_data


@pytest.fixture(scope="session")
def released_data(tmp_path_factory):
    return unpack_data(tmp_path_factory.mktemp("released"))
