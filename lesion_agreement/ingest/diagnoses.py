"""The challenge's seven classes, and the table that maps other diagnoses to them."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import yaml

from lesion_agreement.io.tables import plain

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
