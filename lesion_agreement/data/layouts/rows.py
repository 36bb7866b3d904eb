"""A row of the manifest, as the layouts return it."""

from dataclasses import dataclass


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
