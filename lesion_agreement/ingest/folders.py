"""The rows of the folders: from their pictures and exports, or as the given lists and exports choose them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.exports.drawings import rows_of
from lesion_agreement.ingest.exports.recognise import find_drawings
from lesion_agreement.ingest.listing import File, Listing, joined, split_extension
from lesion_agreement.ingest.namesakes import are_copies
from lesion_agreement.ingest.pictures.pairing import read_pictures
from lesion_agreement.ingest.pictures.sorting import BY_PATTERN
from lesion_agreement.ingest.roots import Roots
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import HOW_TO_WRITE, Search, Unexplained
from lesion_agreement.ingest.tables.lists import locate, read_list


def read_folders(
    listings: Mapping[Path, Listing], roots: Roots, search: Search, has_masks: bool
) -> list[Row]:
    """`has_masks` says that manifests gave some already."""
    pictures = [file for listing in listings.values() for file in listing.pictures]
    if not search.needs_masks and (unread := [*roots.lists, *roots.exports]):
        raise UserError(
            f"{unread[0]} lists lesion masks, which this task does not read. Give a folder or a table."
        )
    listed = [
        row
        for path in roots.lists
        for row in locate(
            read_list(path), path, pictures, lambda: _read_together([*listings.values()], search)
        )
    ]
    drawn = _read_exports(roots.exports, pictures, search)
    # A folder that a list draws on gives only what it names.
    named = {path for row in listed for path in (row.image, row.mask)}
    drawn_on = {file.root for file in pictures if file.path in named}
    rest = [listing for folder, listing in listings.items() if str(folder) not in drawn_on]
    if not roots.has_folders and (listed or drawn):
        return listed + drawn
    if drawn:  # named exports take the place of those in the folders
        rest = [replace(listing, pictures=find_drawings(listing)[1], others=[]) for listing in rest]
    rows = _read_together(rest, search)
    if drawn:
        covered, used = {row.image for row in drawn}, {row.root for row in rows if row.mask and row.image}
        homes = {file.root for file in pictures if file.path in covered} - used
        rows = [row for row in rows if row.mask or (row.image not in covered and row.root not in homes)]
    if search.needs_masks and not (
        has_masks or listed or drawn or any(row.image and row.mask for row in rows)
    ):
        rows = _last_resort(rest, search) or rows
    return listed + drawn + rows


def _read_together(listings: Sequence[Listing], search: Search) -> list[Row]:
    """Each folder by itself. Those that hold only images or only masks are read as one."""
    rows: list[Row] = []
    halves = []
    for listing in listings:
        before = search.passed_over.copy()
        found = _read(listing, search) if search.needs_masks or len(listings) == 1 else []
        if len(listings) == 1 or any(row.image and row.mask for row in found):
            rows += found
        else:
            halves.append(listing)
            search.passed_over = before
    if halves:
        rows += _read(joined(halves), search)
    return rows


def _read(listing: Listing, search: Search) -> list[Row]:
    drawings, pictures = find_drawings(listing) if search.needs_masks else ([], listing.pictures)
    by_name = read_pictures(pictures, search)
    if not drawings or any(row.layout == BY_PATTERN for row in by_name):
        return by_name
    # An export often comes with a copy of its images, which is no mask whatever its folder is called.
    paired = (row for row in by_name if row.image and row.mask and not are_copies(row.image, row.mask))
    if other := next(paired, None):
        export = drawings[0].export
        raise Unexplained(
            f"There are two readings of {other.root}: as an export of {drawings[0].layout} ({export.path}), "
            f"and as mask files ({other.mask}). They may be the same masks.",
            {
                "For the mask files": search.ignoring([f"*.{export.extension}"]),
                "For the export": {"root": [export.path]},
                "For both": {"root": [other.root, export.path]},
            },
        )
    rows = rows_of(drawings, pictures, search.settings.label)
    drawn = {row.image for row in rows}
    images = {row.image: row for row in by_name if row.image and row.image not in drawn}
    return rows + [replace(row, mask="", annotator="", layout="") for row in images.values()]


def _last_resort(listings: Sequence[Listing], search: Search) -> list[Row]:
    """Where no pairs were found: our predictions beside their images, or masks alone if they will do."""
    if any(listing.predicted for listing in listings):
        return _read_together(
            [replace(each, pictures=each.pictures + each.predicted) for each in listings], search
        )
    if search.need_images or not listings:
        return []
    pictures = joined(listings).pictures
    rows = read_pictures(pictures, search)
    if not any(row.mask for row in rows) and not any(file.is_jpeg for file in pictures):
        # No name says what they are, but they were given as the truth. The reader refuses photographs.
        rows = read_pictures(pictures, search, are_masks=True)
    return [] if any(row.image for row in rows) else rows


def _read_exports(paths: Sequence[Path], pictures: list[File], search: Search) -> list[Row]:
    files = [File(str(path), str(path), path.parent.parts, *split_extension(path.name)) for path in paths]
    drawings, _ = find_drawings(Listing(pictures, files))
    if unread := set(files) - {drawing.export for drawing in drawings}:
        raise UserError(
            f"{min(unread).path} holds no annotations in the format of COCO, CVAT, LabelMe, Label Studio "
            f"(JSON, not JSON-MIN) or ImageJ.\n{HOW_TO_WRITE}"
        )
    return rows_of(drawings, pictures, search.settings.label) if drawings else []
