"""What a cache folder holds. Other files in that folder are none of its entries."""

import re
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

FEATURES = "features"

_OURS = re.compile(r"(arrays|files)-v\d+|demo-[0-9a-f]{8}")  # of any release


class Entry(NamedTuple):
    folder: Path
    n_bytes: int

    @property
    def is_features(self) -> bool:
        return self.folder.name.startswith(f"{FEATURES}-")


def entries(cache_dir: Path) -> list[Entry]:
    """The largest first."""
    homes = [home for home in cache_dir.glob("*") if _OURS.fullmatch(home.name)]
    folders = [folder for home in homes for folder in home.glob("*/") if not folder.is_symlink()]
    found = [Entry(folder, sum(file.stat().st_size for file in folder.rglob("*"))) for folder in folders]
    return sorted(found, key=lambda entry: (-entry.n_bytes, entry.folder))


def in_units(n_bytes: int) -> str:
    return re.sub(r"(?=[a-zA-Z]?B$)", " ", tqdm.format_sizeof(n_bytes, "B"), count=1)
