"""`methods.md`: what was done, in prose. Every sentence on a training comes from the records of its runs."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from lesion_agreement.grouping import grouped
from lesion_agreement.reports.comparison import intervals_cover, score_name
from lesion_agreement.reports.page import render, write_page
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.verdicts import covered
from lesion_agreement.study.wording import method_name, test_set_name

_FURTHER = "Further settings of lesion_agreement: "


def write_methods(analysis: Analysis, folder: Path) -> Path:
    """State what holds for all trained methods, and name the methods wherever they differ."""
    design, results, comparison = analysis.design, analysis.results, analysis.comparison
    folders = {
        _plain(method_name(analysis, name)): [each for run in runs for each in results.folders[run]]
        for name, runs in grouped(
            design.runs.index if results.runs else [], design.configurations.__getitem__
        ).items()
    }
    trained = {
        name: _sentences(analysis, own) for name, own in folders.items() if not results.runs[own[0]].imported
    }
    holders = grouped(
        [(line, name) for name, lines in trained.items() for line in lines], lambda pair: pair[0]
    )
    by_methods = grouped(holders, lambda line: tuple(name for _, name in holders[line]))
    return write_page(
        folder / "methods.md",
        "methods.md",
        analysis=analysis,
        records=[record for record in results.runs.values() if not record.imported],
        imported=[name for name in folders if name not in trained],
        trained=list(trained),
        common=by_methods.pop(tuple(trained), []),
        differing=by_methods,
        tests={_plain(test_set_name(analysis, name)): rows for name, rows in design.rows.groupby("test_set")},
        n_runs=comparison.loc[~comparison["imported"], "runs"].tolist(),
        scores=[_plain(score_name(analysis, outcome)) for outcome in comparison["outcome"].unique()],
        intervals=intervals_cover(analysis, comparison),
        covered=covered(analysis),
        joined=_joined,
        listed=_listed,
        span=_span,
    )


def _sentences(analysis: Analysis, folders: list[RunFolder]) -> list[str]:
    """Describe one method's runs. The template takes the settings that it words, and lists the others."""
    records = [analysis.results.runs[folder] for folder in folders]
    splits = [folder.read_table("split") for folder in folders if folder.table_path("split").is_file()]
    learnt = [split.query("split == 'train' and selected") for split in splits]
    levels = pd.DataFrame([record.data_settings | record.settings for record in records], dtype=object)
    left = {
        key: _span(values.dropna()) if values.nunique() > 1 else values.dropna().iloc[0]
        for key, values in levels.items()
    }
    notes = [note for record in records for note in record.left_out]
    notes += [note for record in records for test in record.test_sets.values() for note in test.left_out]
    text = render(
        "method.md",
        records=records,
        left=left,
        n_masks=[count for rows in learnt for count in rows["n_masks"].tolist()],
        named=lambda level: _plain(analysis.names.get(level, level)),
        further=_FURTHER,
        take=lambda key: left.pop(key, None),
        has_dropped=any(note.startswith("Dropped from") for note in notes),
        has_callbacks=any(key.startswith("callbacks.") for key in left),
        plain=_plain,
        span=_span,
    )
    return [" ".join(sentence.split()) for sentence in str(text).split("\n\n") if sentence.strip()]


def _joined(sentences: list[str]) -> str:
    """Make one list of the further settings, which come last."""
    worded, opening, settings = " ".join(sentences).partition(_FURTHER)
    return worded + opening + settings.replace(f". {_FURTHER}", ", ")


def _span(values: Iterable[Any]) -> str:
    """Write one value, the range of several counts, or else all the values."""
    found = sorted(set(values))
    if isinstance(found[0], int):
        return f"{found[0]:,}" + f" to {found[-1]:,}" * (len(found) > 1)
    return " or ".join(map(str, found))


def _listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def _plain(text: object) -> str:
    """Keep a user's text from being read as Markdown."""
    return re.sub(r"[\\`*<>\[\]&$]|\b_|_\b", r"\\\g<0>", " ".join(str(text).split()))
