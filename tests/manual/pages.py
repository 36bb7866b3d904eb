"""The code blocks of the manual."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

FENCE = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$", re.MULTILINE)
_HEADING_OR_FENCE = re.compile(rf"^#+ (?P<heading>.+)$|{FENCE.pattern}", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    section: str  # as in a link: clusters.md#slurm
    language: str
    code: str


def blocks_of(page):
    blocks, section = [], page
    for part in _HEADING_OR_FENCE.finditer(PAGES[page].read_text(encoding="utf-8")):
        if heading := part["heading"]:
            section = page + "#" + re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        elif part["language"] in ("sh", "python"):
            blocks.append(Block(section, part["language"], dedent(part["code"])))
    return blocks
