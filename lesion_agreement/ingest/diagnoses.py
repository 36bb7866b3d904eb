"""The challenge's seven classes, and the tables that map other diagnoses to classes."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import yaml

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import plain, read_rows

CHALLENGE_CLASSES = ("MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC")


class Diagnosis(NamedTuple):
    names: tuple[str, ...]  # as written, from the most specific to the widest
    source: str
    public: bool = False  # from a public data set whose diagnoses are read as the seven classes


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Equal for `Melanoma, NOS` and `melanoma_nos`, and for `1` and `1.0`. `A+` and `A-` stay apart."""
    return re.sub(r"[\s_,]+|(?<=\w)-(?=\w)", " ", re.sub("['\u2019]", "", plain(name))).strip().rstrip(".")


@cache
def _shipped(kind: str) -> dict[str, str]:
    table = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return {name_key(name): code for code in CHALLENGE_CLASSES for name in (code, *table[code][kind])}


def means_whole_class(name: str) -> str:
    """The one of the seven classes that this is another name of, or "". A subtype is not."""
    return _shipped("names").get(name_key(name), "")


def challenge_class(name: str) -> str:
    """The one of the seven classes that a diagnosis belongs to, or ""."""
    return means_whole_class(name) or _shipped("subtypes").get(name_key(name), "")


def read_label_map(path: Path | None) -> dict[str, str]:
    """The user's classes by the `name_key` of a diagnosis. An empty class leaves the diagnosis out."""
    if path is None:
        return {}
    table = read_rows(path.expanduser(), ("diagnosis", "class", "label"))
    columns = [name for name in ("diagnosis", "label", "class") if name in table.columns]
    if len(columns) != 2:
        raise UserError(f"{path} needs the columns diagnosis and class. Found: {some_of(table.columns, 20)}.")
    mapping: dict[str, str] = {}
    for line, cells in table.rows.items():
        diagnosis, target = (cells[column] for column in columns)
        if not diagnosis:
            raise UserError(f"{path}, line {line} names no diagnosis. Fill it in or delete it.")
        if name_key(earlier := mapping.setdefault(name_key(diagnosis), target)) != name_key(target):
            raise UserError(
                f"{path}, line {line} maps {diagnosis!r} to {target!r}, and an earlier line to {earlier!r}. "
                "Keep one."
            )
    return mapping
