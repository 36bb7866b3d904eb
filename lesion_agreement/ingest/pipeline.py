"""The one search for data, for every task: the files, then the tables, then the split and the patients."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest import splits
from lesion_agreement.ingest.annotators import name_by_root, unify_spellings
from lesion_agreement.ingest.combine import combine
from lesion_agreement.ingest.files import find_files
from lesion_agreement.ingest.labels import add_diagnoses, rows_of_labels
from lesion_agreement.ingest.names import ATTRIBUTES, SUPERPIXELS
from lesion_agreement.ingest.patients import PLACE_NAME
from lesion_agreement.ingest.questions import ask
from lesion_agreement.ingest.roots import Roots
from lesion_agreement.ingest.search import HOW_TO_WRITE, Row, Search, by_root
from lesion_agreement.ingest.tables.columns import Source
from lesion_agreement.ingest.tables.joining import join_tables
from lesion_agreement.io.tables import bare_name

logger = logging.getLogger(__name__)

_HOW_TO_PAIR = f"""\
A mask is recognised by a name such as a_mask.png for a.jpg, or by a folder such as masks/ beside images/.
For other names, give patterns: 'data.images=photos/{{id}}.jpg' 'data.masks={{annotator}}/{{id}}_x.png'.
{HOW_TO_WRITE}"""
_HOW_TO_LABEL = """\
Labels come from a folder per class, or from a table in the folder or among the roots:
  image,label,lesion_id
  a.jpg,melanoma,lesion 1
For columns of other names, set data.columns.id=NAME and data.columns.label=NAME."""
_HOW_TO_NAME = f"""\
An attribute mask of a.jpg is named a_attribute_NAME.png, with NAME among {", ".join(ATTRIBUTES)}.
A manifest may instead have the column image and a column of paths for each NAME."""
_TRUTHS = {
    "masks": ("lesion masks", _HOW_TO_PAIR),
    "maps": ("lesion masks", _HOW_TO_PAIR),
    "labels": ("images with a label", _HOW_TO_LABEL),
    "attributes": ("attribute masks", _HOW_TO_NAME),
}


def discover(search: Search, all_roots: Sequence[Path], masks_optional: bool) -> list[Row]:
    """A row for each mask under the roots, and for each image that has none."""
    paths, everything = existing_roots(search.settings.root), list(map(absolute_path, all_roots))
    roots = Roots(paths, [path for path in everything if path not in paths and path.exists()], search)
    roots.refuse_idle_patterns()
    rows = find_files(roots, search)
    if not rows and search.need == "labels" and not search.need_images:
        rows = rows_of_labels(roots.sources, search)
    search.is_main = not everything or everything[0] in paths
    if search.is_main:
        _refuse_idle_columns(roots.sources, rows, search)

    splits.split_by_names(rows)
    tables = join_tables(roots.sources, rows, search)
    splits.split_by_tables(tables, len(rows), search)
    if search.needs_labels:
        add_diagnoses(rows, tables, search)
    ask(search.questions)

    unify_spellings(rows)
    rows = combine(rows, search)
    _require_files(rows, roots, search, masks_optional)
    name_by_root(rows)
    labelled = list(filter(search.has_truth, rows))
    splits.drop_lone_split(labelled)
    if search.settings.columns.split != ("none",) and not search.images:
        splits.question_unmarked(labelled, search)
    rows.sort(key=attrgetter("image_id", "annotator", "mask", "region"))
    _log_roots(rows, search)
    search.log_passed_over()
    return rows


def existing_roots(roots: Sequence[Path]) -> list[Path]:
    """The roots as absolute paths, each once."""
    paths = list(dict.fromkeys(map(absolute_path, roots)))
    if missing := [path for path in paths if not path.exists()]:
        raise UserError(f"{missing[0]} does not exist. Give a data folder or a manifest.")
    return paths


def absolute_path(path: Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _refuse_idle_columns(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    present = {name for source in sources for name in source.table.columns}
    present |= {name for row in rows for name in row.metadata}  # an export's fields
    allowed = {"none", *map(bare_name, present)}
    for role, name in ((role, name) for role, names in search.settings.columns for name in names):
        if bare_name(name) not in allowed and not PLACE_NAME.fullmatch(name):
            found = some_of(sorted(present), 30) or "none"
            raise UserError(f"data.columns.{role}={name} is no column of any table. They have: {found}.")


def _require_files(rows: Sequence[Row], roots: Roots, search: Search, masks_optional: bool) -> None:
    """Stops at a root that holds nothing, or if no image has what the task learns from."""
    in_use = {root for row in rows for root in (row.root, row.mask_root)} | {at.root for at in roots.sources}
    in_use |= {
        str(folder) for folder, own in roots.folders.items() if own.pictures or own.passed_over.total()
    }
    empty = [path for path in roots.paths if path.is_dir() and str(path) not in in_use]
    usable = [row for row in rows if row.image or not (search.need_images or row.region)]
    labelled = (row for row in usable if row.mask or dict(row.files).keys() != {SUPERPIXELS})
    if empty or not any(masks_optional or search.has_truth(row) for row in labelled):
        truth, way_out = _TRUTHS[search.need]
        lacks = "images that fit the masks or labels" if any(map(search.has_truth, rows)) else truth
        found = [listing.describe() for listing in roots.folders.values()][:5]
        found += [f"  {source.describe()}" for source in roots.sources[:5]]
        where = some_of(empty or roots.paths)
        what = f"No {'images or masks' if empty else lacks} were recognised in {where}. Found:"
        raise UserError("\n".join([what, *found, way_out]))


def _log_roots(rows: Sequence[Row], search: Search) -> None:
    for root, found in list(by_root(rows).items())[:10]:
        splits = {row.key: row.split for row in found if row.image or not row.mask}
        parts = [f"{len(splits)} images"]
        if n_unlabelled := sum(not search.has_truth(row) for row in found):
            parts[0] += f", of which {n_unlabelled} are unlabelled"
        layouts = Counter(row.layout for row in found if row.mask)
        parts += [f"{count} masks ({layout})" for layout, count in layouts.items()]
        if files := {file for row in found for file in row.files}:
            parts.append(f"{len(files)} attribute masks and superpixel maps")
        for name, values in ("annotators", (row.annotator for row in found)), ("splits", splits.values()):
            if counts := Counter(filter(None, values)):
                parts.append(f"{name} {some_of((f'{key} ({n})' for key, n in sorted(counts.items())), 8)}")
        logger.info("%s: %s", root, "; ".join(parts))
