"""The one search for data, for every task: roots, pictures, folder levels, tables, and an account of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest import account, levels
from lesion_agreement.ingest.combine import combine
from lesion_agreement.ingest.folders import read_folders
from lesion_agreement.ingest.groups import fill_groups
from lesion_agreement.ingest.labels import add_diagnoses
from lesion_agreement.ingest.listing import File, Listing, joined
from lesion_agreement.ingest.names import ATTRIBUTES, SUPERPIXELS
from lesion_agreement.ingest.pictures.annotators import unify_spellings
from lesion_agreement.ingest.pictures.attribute_files import (
    AttributeFile,
    add_attribute_files,
    set_aside,
)
from lesion_agreement.ingest.roots import Roots
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import HOW_TO_WRITE, Search
from lesion_agreement.ingest.settings import Need
from lesion_agreement.ingest.tables.joining import (
    join_tables,
    refuse_unexplained_tables,
    rows_of_labels,
)
from lesion_agreement.ingest.tables.manifests import read_manifest
from lesion_agreement.ingest.tables.sources import Place

_HOW_TO_PAIR = f"""\
A mask is recognised by a name such as a_mask.png for a.jpg, or by a folder such as masks/ beside images/.
For other names, give patterns: 'data.images=photos/{{id}}.jpg' 'data.masks={{annotator}}/{{id}}_x.png'.
{HOW_TO_WRITE}"""
_HOW_TO_LABEL = """\
Labels come from a folder per class, or from a table in the folder or among the roots:
  image,label,lesion_id
  a.jpg,melanoma,lesion 1
For columns of other names, set data.columns.id=NAME and data.columns.label=NAME."""
_HOW_TO_NAME = (
    f"An attribute mask of a.jpg is named a_attribute_NAME.png, with NAME among {', '.join(ATTRIBUTES)}. "
    "A manifest may instead have the column image and a column of paths for each NAME."
)


def discover(
    settings: DataSettings,
    need: Need = "masks",
    need_images: bool = True,
    others: Sequence[Path] = (),
    masks_optional: bool = False,
) -> list[Row]:
    """A row for each mask under `settings.root`, or for each image where the task reads no lesion masks.

    `others` are the roots of the command's other data sets, whose tables may name these images too.
    """
    search, paths = Search(settings, need, need_images), existing_roots(settings.root)
    others = [path for path in map(_absolute, others) if path not in paths and path.exists()]
    roots = Roots(paths, others, search)
    sources = [*roots.manifests, *roots.tables]
    rows = _find_files(roots, search)
    search.refuse_idle_keys()
    if not rows and need == "labels" and not need_images:
        rows = rows_of_labels(sources)
    if not (masks_optional and rows and not any(row.mask for row in rows)):
        _require_files(rows, roots, search)

    rows = levels.without_unlabelled_test(rows, search)
    levels.splits_by_name(rows, [*roots.folders, *(Path(each.root) for each in roots.manifests)])
    levels.cases_by_name(rows)
    join_tables(sources, rows, search)
    if search.needs_labels:
        add_diagnoses(rows, sources, search)
    if need == "labels":
        _require_labels(rows, roots)
    levels.refuse_unexplained_levels([row for row in rows if row.mask or row.diagnoses or row.files], search)
    refuse_unexplained_tables(sources, rows, search)

    unify_spellings(rows)
    account.log_roots(rows, search)
    rows = combine(rows)
    fill_groups(rows)
    rows.sort(key=attrgetter("image_id", "annotator", "mask", "region"))
    search.log_passed_over()
    account.log_groups(rows)
    return rows


def existing_roots(roots: Sequence[Path]) -> list[Path]:
    """Absolute, and each once."""
    paths = list(dict.fromkeys(map(_absolute, roots)))
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a data folder or a manifest.")
    return paths


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _find_files(roots: Roots, search: Search) -> list[Row]:
    """The manifests' rows, and those of the pictures that no manifest names."""
    for source in roots.manifests:
        found = read_manifest(source.columns, Path(source.root), search)
        source.lines = {line: [row] for line, row in found.items()}
    listed = [row for source in roots.manifests for row in source.rows]
    masks = {path for row in listed for path in (row.mask, *row.parts, *dict(row.files).values())}
    settled = {row.image for row in listed if row.mask or not search.needs_masks}
    listings, attribute_files = {}, []
    for folder, listing in roots.folders.items():
        search.note_matches(listing.pictures)
        listings[folder], found_files = _unlisted(listing, masks, settled, roots, search)
        attribute_files += found_files

    rows = read_folders(listings, roots, search, has_masks=any(row.mask for row in listed))
    if listed and not (roots.has_folders or roots.lists or roots.exports):
        named = masks | {row.image for row in listed}
        rows = [row for row in rows if row.image in named]
    rows = listed + [row for row in rows if row.mask or row.image not in settled]
    add_attribute_files(rows, attribute_files, images_are_listed=bool(listed) and len(listed) == len(rows))
    return rows


def _unlisted(
    listing: Listing, masks: set[str], images: set[str], roots: Roots, search: Search
) -> tuple[Listing, list[AttributeFile]]:
    """What the manifests, which list these `masks` and `images`, leave open. Attribute files are apart."""

    def undescribed(files: Iterable[File]) -> list[File]:
        return [file for file in files if not roots.manifest_of(file.path)]

    def is_open(each: AttributeFile) -> bool:
        manifest = roots.manifest_of(each.file.path)
        return not manifest or not manifest.with_roles(*ATTRIBUTES)

    unlisted = [file for file in listing.pictures if file.path not in masks and file.path not in images]
    pictures, attribute_files = set_aside(unlisted, listing.wrappers(), search)
    if search.need == "maps":
        attribute_files += set_aside(listing.predicted, 0, search)[1]
    kept = undescribed(pictures)
    search.passed_over["pictures that manifest.csv does not list"] += len(pictures) - len(kept)
    if search.needs_masks and kept:  # a listed image may have further masks
        kept += undescribed(file for file in listing.pictures if file.path in images)
    rest = replace(listing, pictures=kept, others=undescribed(listing.others))
    return rest, list(filter(is_open, attribute_files))


def _require_files(rows: Sequence[Row], roots: Roots, search: Search) -> None:
    masked, pictured = {row.image_id for row in rows if row.mask}, {row.image_id for row in rows if row.image}
    in_use = {*(row.root for row in rows), *(source.root for source in roots.tables)}
    empty = [at for at, listing in roots.folders.items() if not listing.pictures and str(at) not in in_use]
    if empty and roots.has_folders and not search.passed_over.total():
        raise _nothing_fits("images or masks", roots, _HOW_TO_PAIR, empty[0])
    if search.needs_masks:
        if not masked:
            raise _nothing_fits("lesion masks", roots, _HOW_TO_PAIR)
        if not pictured and (search.need_images or any(row.region for row in rows)):
            raise _nothing_fits("images", roots, _HOW_TO_PAIR)
        if pictured and search.need_images and not masked & pictured:
            raise _nothing_fits("pairs of an image and its mask", roots, _HOW_TO_PAIR)
    elif search.need_images and not pictured:
        raise _nothing_fits("images", roots, "Add the images' folder: 'data.root=[IMAGES,LABELS]'.")
    if search.need == "attributes" and not any(kind != SUPERPIXELS for row in rows for kind, _ in row.files):
        raise _nothing_fits("attribute masks", roots, _HOW_TO_NAME)


def _require_labels(rows: Sequence[Row], roots: Roots) -> None:
    for source in roots.tables:
        columns = source.columns
        is_of_use = source.labels or columns.with_roles("patient", "lesion", "group", "split")
        if source.place == Place.GIVEN and source.lines and not is_of_use:
            raise UserError(
                f"{columns.path} gives no image a label. It has {columns.describe()}.\n{_HOW_TO_LABEL}"
            )
    if not any(row.diagnoses for row in rows):
        raise _nothing_fits("images with a label", roots, _HOW_TO_LABEL)


def _nothing_fits(lacks: str, roots: Roots, way_out: str, place: Path | None = None) -> UserError:
    found = [joined([*roots.folders.values()]).describe()] if roots.folders else []
    for source in (*roots.manifests, *roots.tables)[:5]:
        found.append(f"  {source.columns.path} has the columns {source.columns.describe()}")
    where = place or some_of(roots.paths)
    return UserError("\n".join([f"No {lacks} were recognised in {where}. Found:", *found, way_out]))
