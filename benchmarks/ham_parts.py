"""Two parts of HAM10000 that share no lesion: one for choosing, and one for reported figures."""

from hashlib import sha256
from pathlib import Path

import pandas as pd

_PARTS = {"choosing": slice(300), "reporting": slice(300, 1300)}


def write_ham_part(ham: Path, part: str, folder: Path) -> Path:
    """A manifest with each lesion's first image. The lesions are ordered by the hashes of their ids."""
    table = pd.read_csv(ham / "HAM10000_metadata.csv").sort_values("image_id").drop_duplicates("lesion_id")
    table = table.sort_values(
        "lesion_id", key=lambda ids: ids.map(lambda name: sha256(name.encode()).hexdigest())
    )
    ids, path = table["image_id"].iloc[_PARTS[part]], folder / f"ham_{part}.csv"
    files = {
        "image": f"{ham.resolve()}/images/" + ids + ".jpg",
        "mask": f"{ham.resolve()}/masks/" + ids + "_segmentation.png",
    }
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(files).to_csv(path, index=False)
    return path
