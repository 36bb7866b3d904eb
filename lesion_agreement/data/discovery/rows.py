"""A row of the manifest, as the layouts return it."""

from dataclasses import dataclass
from typing import NamedTuple


class Diagnosis(NamedTuple):
    names: tuple[str, ...]  # as written, from the most specific to the widest
    source: str
    public: bool  # from a public data set whose diagnoses are read as the seven classes


@dataclass(slots=True)
class Row:
    image_id: str
    image: str = ""
    mask: str = ""
    region: str = ""
    frame: str = ""
    annotator: str = ""
    tool: str = ""
    skill: str = ""
    group: str = ""
    split: str = ""
    synthetic: str = ""
    root: str = ""
    layout: str = ""  # what was recognised, for the log
    links: tuple[tuple[str, str], ...] = ()  # such as ("lesion", "HAM_01"); a shared one joins two groups
    source_id: str = ""  # of the image that a generator made this one from
    diagnoses: tuple[Diagnosis, ...] = ()
    files: tuple[tuple[str, str], ...] = ()  # such as ("streaks", path) and ("superpixels", path)
