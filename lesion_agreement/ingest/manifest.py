"""One table for every source of data, a row per mask. Nothing after it knows where the data came from."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.exports.recognise import find_drawings, rows_of
from lesion_agreement.ingest.guesses import with_guessed_groups
from lesion_agreement.ingest.listing import File, Listing, id_of
from lesion_agreement.ingest.patients import name_cases
from lesion_agreement.ingest.pipeline import discover
from lesion_agreement.ingest.questions import Question, ask
from lesion_agreement.ingest.search import Row, Search, TextColumns
from lesion_agreement.ingest.settings import IngestSettings, Need
from lesion_agreement.ingest.tables.columns import ISIC_LEVELS, KNOWN_COLUMNS, STANDARD_COLUMNS
from lesion_agreement.io.spreadsheets import write_csv

FORMAT_VERSION = 1
COLUMNS = tuple(column.name for column in fields(TextColumns))
_OBJECT_COLUMNS = ("parts", "metadata", "diagnoses", "files")
_ALWAYS_WRITTEN = ("id", "image", "group", "split")
_GUESSED = "kept_together"


def ingest(
    settings: IngestSettings,
    need: Need = "masks",
    need_images: bool = True,
    all_roots: Sequence[Path] = (),
    masks_optional: bool = False,
) -> tuple[pd.DataFrame, list[Question]]:
    """What lies under `settings.root`: a row for each mask and for each image without one, sorted by id.

    The `COLUMNS` are text, in which "" is unknown. A mask without an image has no `image`, and a listed file
    need not exist. For a tool's export, `mask` is the export and `region` is what `rasterize` draws.

    `parts` has the further files of a mask, `files` pairs such as ("streaks", path), `diagnoses` what sources
    state, and `metadata` the tables' other columns. `has_truth` is false for an unlabelled image.

    No split divides a `group`. It is the `stated_group`, which `links` such as ("lesion", "HAM_01") make,
    widened by what could be a patient. `levels`, `scope` and `has_patient` serve `question_patients`.

    `all_roots` are those of the command's data sets, `data.root` first. Their tables may name these images.
    The questions that come with the manifest are for a command that trains or tests to ask.
    """
    search = Search(settings, need, need_images)
    rows = discover(search, all_roots, masks_optional)
    if twins := [row for row in rows if row.source_id]:
        raise UserError(
            f"{twins[0].root} holds {len(twins)} images that a generator made from others "
            f"({some_of((row.image_id for row in twins), 3)}). They may only be trained on, beside their "
            "sources: give their folder as data.synthetic=DIR, and keep it out of other data folders."
        )
    table = _as_table(rows).join(name_cases(rows, search)).assign(has_truth=list(map(search.has_truth, rows)))
    return with_guessed_groups(table), search.split_questions


def load_manifest(settings: IngestSettings, need: Need = "masks", need_images: bool = True) -> pd.DataFrame:
    """The manifest of `ingest`, for a command that must know which images are test data."""
    manifest, split_questions = ingest(settings, need, need_images)
    ask(split_questions)
    return manifest


def read_exports(listing: Listing, settings: IngestSettings) -> tuple[pd.DataFrame, list[File]]:
    """The outlines in tools' exports, without images, and the pictures that no export holds or names."""
    drawings, pictures = find_drawings(listing)
    named = {id_of(name) for drawing in drawings for name in drawing.image_names}
    rows = rows_of(drawings, [], Search(settings, "masks"))
    return _as_table(rows), [file for file in pictures if file.stem not in named]


def _as_table(rows: Sequence[Row]) -> pd.DataFrame:
    table = pd.DataFrame(map(attrgetter(*COLUMNS), rows), columns=list(COLUMNS), dtype=str)
    objects = {name: pd.Series(map(attrgetter(name), rows), dtype=object) for name in _OBJECT_COLUMNS}
    return table.assign(**objects)


def metadata_table(manifest: pd.DataFrame) -> pd.DataFrame:
    """By image id, the columns of the joined tables that have no role. "" is unknown."""
    images = manifest.drop_duplicates("image_id", keep="last")
    table = pd.DataFrame([own or {} for own in images["metadata"]], pd.Index(images["image_id"]), dtype=str)
    return table.drop(columns=[_GUESSED, "format_version"], errors="ignore").fillna("")


def write_manifest(manifest: pd.DataFrame, skipped: Container[str], path: Path, home: Path) -> None:
    """As `data.root`, it gives the labelled images again, but for the `skipped`. Paths start at `home`."""
    start = os.path.realpath(home)

    @cache
    def relative_folder(folder: str) -> str:
        return Path(os.path.relpath(os.path.realpath(folder), start)).as_posix()

    def relative(file: str) -> str:
        folder, name = os.path.split(file)
        return f"{relative_folder(folder)}/{name}".removeprefix("./") if file else ""

    is_public = any(each.public for diagnoses in manifest["diagnoses"] for each in diagnoses)
    provenance = [name for name in STANDARD_COLUMNS["provenance"] if name in manifest]

    def lines(row: Any) -> Iterator[dict[str, str]]:
        links, names = dict(row.links[::-1]), row.diagnoses[0].names if row.diagnoses else ()
        image = {"id": row.image_id, "image": relative(row.image)}
        yield image | {
            "mask": relative(row.mask),
            **{name: getattr(row, name) for name in ("annotator", "tool", "skill", "origin")},
            "group": row.stated_group,
            _GUESSED: row.group if row.group != row.stated_group else "",
            "split": row.split,
            "patient_id": links.get("patient", "") if row.stated_group else "",
            "lesion_id": links.get("lesion", ""),
            # Under the ISIC Archive's columns, diagnoses are read as the challenge's classes.
            **dict(zip((*ISIC_LEVELS[::-1], "diagnosis"), names[::-1], strict=False) if is_public else {}),
            "label": names[0] if names and not is_public else "",
            "synthetic": row.synthetic,
            **{kind: relative(file) for kind, file in row.files if file not in skipped},
            "mask_frame": row.frame,
            "mask_shapes": row.region,
            **{name: getattr(row, name) for name in provenance},
        }
        for number, part in enumerate(row.parts, start=2):
            yield image | {"mask": relative(part), "mask_part": str(number)}

    usable = manifest[manifest["has_truth"] & (manifest["image"] != "")]
    rows = (row for row in usable.itertuples() if row.image not in skipped and row.mask not in skipped)
    table = pd.DataFrame([line for row in rows for line in lines(row)], dtype=str).fillna("")
    kept = [name for name in table if name in (*_ALWAYS_WRITTEN, *provenance) or table[name].any()]
    if "mask" in kept and "mask_frame" not in kept:  # even if empty, so that no mask's name fills it
        kept.append("mask_frame")
    has_labels = manifest["diagnoses"].map(bool).any()
    reserved = KNOWN_COLUMNS if has_labels else KNOWN_COLUMNS - {*STANDARD_COLUMNS["label"], *ISIC_LEVELS}
    metadata = metadata_table(usable).rename(columns=lambda name: f"own_{name}" if name in reserved else name)
    write_csv(table[kept].join(metadata, on="id").assign(format_version=FORMAT_VERSION), path)
