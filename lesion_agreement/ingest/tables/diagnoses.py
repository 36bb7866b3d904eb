"""The diagnoses in a table: the challenges', HAM10000's, the ISIC Archive's, PH2's or a user's own."""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.diagnoses import CHALLENGE_CLASSES, Diagnosis, challenge_class, name_key
from lesion_agreement.ingest.names import UNKNOWN
from lesion_agreement.ingest.questions import Question
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.tables.columns import ISIC_LEVELS, Source
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import Table, read_text

PH2_TABLE = "ph2_dataset.txt"
_PH2_ROW = re.compile(r"\|\|\s*(IMD\d+)\s*\|\|[^|]*\|\|\s*([012])\s*\|\|")  # name, histology, diagnosis
_PH2_DIAGNOSES = {"0": "common nevus", "1": "atypical nevus", "2": "melanoma"}
_ISIC_2017 = ["melanoma", "seborrheic_keratosis"]  # an image with neither shows a nevus
_NO_CLASSES = {"male", "female", "format_version"}
_NO_LABEL = UNKNOWN - {"none"} | {"unk"}
_FLAG = re.compile(r"(?P<set>true|yes|1(?:[.,]0+)?(?:e[-+]?0+)?)|false|no|0(?:[.,]0+)?(?:e[-+]?0+)?|", re.I)


class Labels(NamedTuple):
    columns: list[str]
    by_line: dict[int, tuple[Diagnosis, ...]]
    is_guess: bool = False  # from columns of 0 and 1 that no known class names


def read_ph2(path: Path) -> Table:
    lines = enumerate(map(_PH2_ROW.match, read_text(path).splitlines()), start=1)
    rows = {at: {"name": match[1], ISIC_LEVELS[0]: _PH2_DIAGNOSES[match[2]]} for at, match in lines if match}
    return Table(path, ["name", ISIC_LEVELS[0]], rows, {"name": "Name", ISIC_LEVELS[0]: "Clinical Diagnosis"})


@lru_cache(maxsize=64)
def flag(cell: str) -> bool | None:
    """`1`, `1,0`, `yes` and `TRUE` are set, and an empty cell is not. Gives None for what is no flag."""
    match = _FLAG.fullmatch(cell)
    return bool(match["set"]) if match else None


def labels_in(source: Source, search: Search) -> Labels | None:
    """Gives None for any other table, such as one of probabilities."""
    table, chosen = source.table, source.roles["label"][:1]
    levels = [name for name in ISIC_LEVELS if name in source.others]
    public = chosen == ["diagnosis"] and bool({"isic_id", "derm"} & {*table.columns})
    if levels and chosen in ([], ["diagnosis"]) and "label" not in source.stated:
        chosen, public = chosen + levels, True
    if not chosen:
        return _one_hot(source, search)
    names = {
        line: tuple(unescape_cell(cells[name]) for name in chosen if cells[name].lower() not in _NO_LABEL)
        for line, cells in table.rows.items()
    }
    # The first column of labels must not cost images that another one labels.
    for other in (
        source.roles["label"][1:] if search.need == "labels" and "label" not in source.stated else ()
    ):
        if count := sum(
            not names[line] and cells[other].lower() not in _NO_LABEL for line, cells in table.rows.items()
        ):
            first, second = source.spelled([chosen[0], other])
            what = (
                f"In {source.name}, {count} images have no {first} but a {second}. Either may be the label."
            )
            search.questions.append(
                Question(what, {f"For {each}": {"columns.label": [each]} for each in (second, first)})
            )
    stated = {each: (Diagnosis(each, source.name, public),) for each in {*names.values()} if each}
    return Labels(chosen, {line: stated.get(each, ()) for line, each in names.items()}) if stated else None


def _one_hot(source: Source, search: Search) -> Labels | None:
    """A column of 0 and 1 for each class.

    Beside columns that are named for known classes, another is a class if it is never set with them. If
    none is known, each line must have one 1.
    """
    lines, wanted = source.table.rows, set(map(name_key, search.settings.classes))
    columns = [name for name in source.others if name not in _NO_CLASSES]
    flags = [name for name in columns if all(flag(cells[name]) is not None for cells in lines.values())]
    codes = [name for name in columns if name.upper() in CHALLENGE_CLASSES]
    if len(codes) > 1 and not set(codes) <= set(flags):
        _refuse_mistyped(source, codes)
        return None
    ticked = {line: [name for name in flags if flag(cells[name])] for line, cells in lines.items()}
    known = {name for name in flags if challenge_class(name) or name_key(name) in wanted}
    is_guess, public = len(known) < 2, len(codes) == len(CHALLENGE_CLASSES) or flags == _ISIC_2017
    if is_guess and (len(flags) < 2 or any(len(names) != 1 for names in ticked.values())):
        return None
    beside_known = {
        name for names in ticked.values() if len(names) > 1 and known & {*names} for name in names
    } - known
    by_line = {}
    for line, names in ticked.items():
        names = names or (["nevus"] if flags == _ISIC_2017 else [])
        spelled = (
            source.table.spellings.get(name, name) for name in names if name not in beside_known | _NO_LABEL
        )
        by_line[line] = tuple(Diagnosis((name,), source.name, public) for name in spelled)
    return Labels(flags, by_line, is_guess) if any(by_line.values()) else None


def _refuse_mistyped(source: Source, codes: list[str]) -> None:
    """A few odd cells are mistakes. Many are a classifier's probabilities, which are no labels."""
    lines = source.table.rows
    odd = [(line, name) for line, cells in lines.items() for name in codes if flag(cells[name]) is None]
    if 2 * len({line for line, _ in odd}) <= len(lines):
        line, name = odd[0]
        raise UserError(f"{source.name}, line {line}: {name.upper()} is {lines[line][name]!r}. Write 0 or 1.")
