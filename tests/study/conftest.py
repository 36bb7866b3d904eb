import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a report's time. test_analyze.py and test_tasks.py cover the figures."""
    monkeypatch.setattr("lesion_agreement.reports.study._figures", lambda *_: ())
