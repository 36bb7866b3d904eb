"""One table for every source of data, a row per mask. Nothing after it knows where the data came from."""

import os
from collections.abc import Container, Iterator, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path

import pandas as pd

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.pipeline import discover
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.tables.columns import ISIC_LEVELS, KNOWN_COLUMNS, VOCABULARY
from lesion_agreement.io.spreadsheets import write_csv

FILE_NAME = "manifest.csv"
FORMAT_VERSION = 1
COLUMNS = (
    *("image_id", "image", "mask", "region", "frame", "annotator", "tool", "skill"),
    *("group", "split", "synthetic", "root"),
)
_ALWAYS_WRITTEN = ("id", "image", "group", "split")  # even if empty, so that no folder's name fills them
_MOST_VALUES = 20


def load_manifest(settings: DataSettings, need_images: bool = True) -> pd.DataFrame:
    """The masks under `settings.root` (folders, manifests, lists, exports), sorted by image id.

    Every column is text, and "" is unknown, but `parts` has the further files of a mask. An image without a
    mask has `mask == ""`, and a mask without an image has `image == ""`. A listed file need not exist. For
    an annotation tool's export, `mask` is the export and `region` is what `regions.rasterize` draws.
    """
    return as_table(discover(settings, "masks", need_images))


def as_table(rows: Sequence[Row]) -> pd.DataFrame:
    table = pd.DataFrame(map(attrgetter(*COLUMNS), rows), columns=list(COLUMNS), dtype=str)
    further: dict[str, list] = {"links": [row.links + row.name_links for row in rows]}
    further |= {"parts": [row.parts for row in rows], "metadata": [row.metadata for row in rows]}
    return table.assign(**{name: pd.Series(values, dtype=object) for name, values in further.items()})


def metadata_table(rows: Sequence[Row]) -> pd.DataFrame:
    """By image id, the columns of the joined tables that have no role. "" is unknown."""
    by_id = {row.image_id: row.metadata or {} for row in rows}
    return pd.DataFrame(list(by_id.values()), pd.Index(by_id, name="image_id"), dtype=str).fillna("")


def has_few_values(cells: pd.Series, cases: pd.Series) -> bool:
    """Cases count, not images: a date of birth repeats among one patient's."""
    known = cells != ""
    return cells.nunique() > 1 and cells[known].nunique() <= min(_MOST_VALUES, cases[known].nunique() / 2)


def write_manifest(rows: Sequence[Row], skipped: Container[str], path: Path, home: Path) -> None:
    """As `data.root`, it gives these rows again, without the `skipped` files. Its paths start at `home`."""
    start = os.path.realpath(home)

    @cache
    def relative_folder(folder: str) -> str:
        return Path(os.path.relpath(os.path.realpath(folder), start)).as_posix()

    def relative(file: str) -> str:
        folder, name = os.path.split(file)
        return f"{relative_folder(folder)}/{name}".removeprefix("./") if file else ""

    is_public = any(each.public for row in rows for each in row.diagnoses)

    def lines(row: Row) -> Iterator[dict[str, str]]:
        links, names = dict(row.links), row.diagnoses[0].names if row.diagnoses else ()
        yield {
            "id": row.image_id,
            "image": relative(row.image),
            "mask": relative(row.mask),
            **{name: getattr(row, name) for name in ("annotator", "tool", "skill", "group", "split")},
            "patient_id": links.get("patient", ""),
            "lesion_id": links.get("lesion", ""),
            # Under the ISIC Archive's columns, diagnoses are read as the challenge's classes.
            **dict(zip((*ISIC_LEVELS[::-1], "diagnosis"), names[::-1], strict=False) if is_public else {}),
            "label": names[0] if names and not is_public else "",
            "synthetic": row.synthetic,
            **{kind: relative(file) for kind, file in row.files if file not in skipped},
            "mask_frame": row.frame,
            "mask_shapes": row.region,
        }
        for number, part in enumerate(row.parts, start=2):
            yield {
                "id": row.image_id,
                "image": relative(row.image),
                "mask": relative(part),
                "mask_part": str(number),
            }

    usable = [row for row in rows if row.image and row.image not in skipped and row.mask not in skipped]
    table = pd.DataFrame([line for row in usable for line in lines(row)], dtype=str).fillna("")
    kept = [name for name in table if name in _ALWAYS_WRITTEN or table[name].any()]
    if "mask" in kept and "mask_frame" not in kept:  # even if empty, so that no mask's name fills it
        kept.append("mask_frame")
    table = table[kept]
    reserved = {*KNOWN_COLUMNS, "format_version"}
    if not any(row.diagnoses for row in rows):
        reserved -= {*VOCABULARY["label"], *ISIC_LEVELS}
    metadata = metadata_table(usable).rename(columns=lambda name: f"own_{name}" if name in reserved else name)
    write_csv(table.join(metadata, on="id").assign(format_version=FORMAT_VERSION), path)


def refuse_twins(rows: Sequence[Row]) -> None:
    if twins := [row for row in rows if row.source_id]:
        raise UserError(
            f"{twins[0].root} holds {len(twins)} images that a generator made from others "
            f"({some_of((row.image_id for row in twins), 3)}). They may only be trained on, beside their "
            "sources: give their folder as data.synthetic=DIR, and keep it out of other data folders."
        )
