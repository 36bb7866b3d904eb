import pytest
from playwright.sync_api import sync_playwright

from benchmarks.browser import CHROMIUM, LAUNCH
from tests.review.panel import Panel
from tests.review.tabs import Tab


@pytest.fixture
def panel(tmp_path, shared_cache):
    return Panel(tmp_path, shared_cache)


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium


@pytest.fixture(scope="module")
def browser(chromium):
    return chromium.launch(**LAUNCH)


@pytest.fixture
def tab_of(browser):
    """Opens a page. With `stranger`, it is in a browser that has stored nothing. No page may log or fetch."""
    contexts, faults = [], []

    def opened(file, context=None, stranger=False):
        if not context and (stranger or not contexts):
            contexts.append(browser.new_context(viewport={"width": 1100, "height": 600}))
        return Tab(context or contexts[-1], file, faults)

    yield opened
    for context in contexts:
        context.close()
    assert not faults
