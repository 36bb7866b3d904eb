"""The record, in an output folder, of which command wrote each file."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.format_versions import refuse_newer

FORMAT_VERSION = 1
LEDGER = ".outputs.json"
_PREDICTION_LEDGER, _TWINS_MARKER = ".predicted.jsonl", ".twins"  # up to 0.2.0


class Entry(NamedTuple):
    command: str
    digest: str | None = None  # the first 16 digits of its SHA-256; None if it was never recorded
    source: str = ""  # what it was made from, where a folder gathers the results of several commands


class _Unlisted(NamedTuple):
    """Files that no ledger lists. They are known by a `marker` beside them, with `text` near its start."""

    command: str
    marker: str
    text: bytes
    patterns: str


def _report(figures: str, tables: str) -> str:
    paths = [f"figures/{name}.{kind}" for name in figures.split() for kind in ("png", "pdf")]
    paths += [f"tables/{name}.{kind}" for name in tables.split() for kind in ("csv", "tex")]
    return " ".join([" report.html", *paths])


def _classifier(*prefixes: str) -> str:
    names = " ".join(
        f"{p}{name}" for p in prefixes for name in ("scores", "classes", "confusion", "calibration")
    )
    return _report(names, names)


# What releases up to 0.2.0 wrote. The list is closed: new files are entered in the ledger.
_OF_EARLIER_RELEASES = (
    _Unlisted(
        *("audit", "agreement.csv", b"mask_size"),
        "agreement.csv pairs.csv worklist.csv problems.csv"
        + _report(
            "conditionings kappas thresholds habits",
            "mask_counts training_sets percentiles thresholds pair_percentiles habits "
            "annotator tool skill annotator_pairs tool_pairs skill_pairs",
        ),
    ),
    _Unlisted(
        *("analyze", "anova_flat.csv", b"eta_squared"),
        "results.csv anova.csv anova_flat.csv contrasts.csv ceiling.csv"
        + _classifier("classifier[0-9]_")
        + _report(
            "contrasts interaction selection conditioning learning_curves residuals ceiling",
            "contrasts contrasts_by_test means shares anova anova_flat published checks runs settings "
            "ceiling ceiling_by_annotator parts",
        ),
    ),
    _Unlisted("evaluate", "summary.json", b"format_version", "summary.json scores.csv ceiling.csv"),
    _Unlisted(
        *("evaluate", "summary.json", b'"task": "diagnosis"'),
        _classifier("", "baseline_") + _report("", "comparison"),
    ),
    _Unlisted(
        *("ensemble", "ensemble.json", b"format_version"),
        "ensemble.json stacker.json predictions.csv scores.csv"
        + _classifier("test_*_")
        + _report("", "members"),
    ),
    _Unlisted("suspects", "suspects.csv", b"mask_digest", "suspects.csv"),
    _Unlisted(
        *("synthesize", _TWINS_MARKER, b""),
        "manifest.csv provenance.npz sheet.jpg images/*_synthetic.png masks/*_synthetic_segmentation.png",
    ),
    _Unlisted(
        "download", "multi.csv", b"id,image,mask,annotator,tool,skill", "multi.csv test.csv manifest.csv"
    ),
)
# Files that need no ledger: a run is named by its settings, and a download only adds what is missing.
_NEVER_LISTED = (
    _Unlisted(
        *("train", "run.json", b"format_version"),
        "run.json config.yaml best.ckpt last.ckpt split.csv metrics.csv counts.csv pairs.csv predictions.csv "
        "distances.csv calibration.csv samples.jpg samples/epoch-*.jpg examples/*-best.jpg "
        "examples/*-median.jpg examples/*-worst.jpg tensorboard lightning_logs",
    ),
    _Unlisted("train", "runs/*/run.json", b"format_version", "runs/*/run.json launcher_logs test_images.csv"),
    _Unlisted(
        "train", "planned/*-seed*-????????", b"", "planned/*-seed*-???????? launcher_logs test_images.csv"
    ),
    _Unlisted(
        *("download", ".download", b""),
        "TERMS_*.md seg_metadata.csv img_metadata.csv images/ISIC_*.jpg masks/ISIC_*.png "
        "*_isic_titans_*.txt test_dermofit.txt test_ph2.txt "
        "ISIC2018_Task3_Training_LesionGroupings.csv IS[IB][CI]*/IS[IB][CI]* "
        "IS[IB][CI]*/LICENSE.txt IS[IB][CI]*/ATTRIBUTION.txt",
    ),
)
# A folder that has none of these names holds nothing of ours, unless it is a subfolder of one that has.
MARKERS = frozenset(
    [
        LEDGER,
        _PREDICTION_LEDGER,
        *(each.marker.partition("/")[0] for each in _OF_EARLIER_RELEASES + _NEVER_LISTED),
    ]
)


def read_ledger(folder: Path, command: str = "") -> dict[str, Entry]:
    """By path from `folder`, with what earlier releases wrote. What two commands wrote is `command`'s."""
    listed = _read(folder / LEDGER)
    commands = {entry.command for entry in listed.values()}
    for prefix, writer in _earlier_ledgers(folder).items():
        found = _read(folder / prefix / _PREDICTION_LEDGER)
        listed = {prefix + name: entry._replace(command=writer) for name, entry in found.items()} | listed
    earlier = [each for each in _OF_EARLIER_RELEASES if each.command not in commands]
    return _find(folder, sorted(earlier, key=lambda each: each.command == command)) | listed


def write_ledger(folder: Path, entries: Mapping[str, Entry]) -> None:
    stored = {"format_version": FORMAT_VERSION, "files": dict(sorted(entries.items()))}
    write_bytes(folder / LEDGER, json.dumps(stored).encode())
    for name in (_TWINS_MARKER, *(prefix + _PREDICTION_LEDGER for prefix in _earlier_ledgers(folder))):
        (folder / name).unlink(missing_ok=True)


def _earlier_ledgers(folder: Path) -> dict[str, str]:
    """The subfolders in which one may lie, each with its command."""
    return {"": "predict"} | ({"consensus/": "audit"} if (folder / "agreement.csv").is_file() else {})


def writers(folder: Path) -> dict[str, str]:
    """The command behind each of our files, listed or not, by its path from `folder`."""
    return {
        name: entry.command for name, entry in (_find(folder, _NEVER_LISTED) | read_ledger(folder)).items()
    }


def predictions_in(folder: Path) -> set[str]:
    """The files that `predict` wrote. Unlike `writers`, this lists no folder."""
    entries = _read(folder / _PREDICTION_LEDGER) | _read(folder / LEDGER)
    return {name for name, entry in entries.items() if entry.command == "predict"}


def _find(folder: Path, kinds: Iterable[_Unlisted]) -> dict[str, Entry]:
    return {
        path.relative_to(folder).as_posix(): Entry(kind.command)
        for kind in kinds
        if any(kind.text in _beginning(marker) for marker in folder.glob(kind.marker))
        for pattern in kind.patterns.split()
        for path in folder.glob(pattern)
    }


def _beginning(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1024)
    except OSError:  # such as a folder
        return b""


def _read(path: Path) -> dict[str, Entry]:
    if not path.is_file():
        return {}
    try:
        if path.name == _PREDICTION_LEDGER:
            lines = path.read_bytes().split(b"\n")[:-1]  # a full disk cut the last
            return {name: Entry("predict", digest, model) for name, digest, model in map(json.loads, lines)}
        stored = json.loads(path.read_bytes())
        refuse_newer(path, stored["format_version"], FORMAT_VERSION)
        return {name: Entry(*entry) for name, entry in stored["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged, so nothing tells your files in that folder from results. Restore it, or "
            "move the folder out of the data and choose another output_dir."
        ) from error
