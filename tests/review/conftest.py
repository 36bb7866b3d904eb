import pytest

from tests.review.panel import Panel


@pytest.fixture
def panel(tmp_path, shared_cache):
    return Panel(tmp_path, shared_cache)
