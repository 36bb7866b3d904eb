import logging
import sys
import time

from lesion_agreement import progress


def work(items):
    for _ in items:
        time.sleep(0.02)


def test_a_file_gets_lines_of_the_log_and_no_bar(monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "SECONDS_A_LINE", 0.03)
    with caplog.at_level(logging.INFO):
        work(progress.Progress(range(6), "Caching"))
    assert 1 <= len(caplog.messages) <= 6
    assert all(line.startswith("  Caching: ") and " of 6, " in line for line in caplog.messages)
    assert capsys.readouterr().err == ""


def test_short_work_shows_nothing(capsys, caplog):
    with caplog.at_level(logging.INFO):
        assert list(progress.Progress(range(3), "Caching")) == [0, 1, 2]
    assert not caplog.messages
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_a_bar(monkeypatch, capsys, caplog):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with caplog.at_level(logging.INFO), progress.Progress(None, "Caching", 4) as bar:
        bar.update(2)
        bar.refresh()
    assert "Caching:  50%|" in capsys.readouterr().err
    assert not caplog.messages
