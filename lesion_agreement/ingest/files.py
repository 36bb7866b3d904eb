"""The rows of all roots' files: from manifests, lists, exports, and the pictures that these leave open."""

import os
from collections.abc import Sequence
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.exports.recognise import find_drawings, rows_of
from lesion_agreement.ingest.listing import File, Listing, are_copies, split_extension
from lesion_agreement.ingest.names import ATTRIBUTES, UNREVIEWED
from lesion_agreement.ingest.pictures.attribute_files import AttributeFile, add_attribute_files, set_aside
from lesion_agreement.ingest.pictures.pairing import read_pictures
from lesion_agreement.ingest.pictures.sorting import BY_PATTERN
from lesion_agreement.ingest.roots import Roots
from lesion_agreement.ingest.search import HOW_TO_WRITE, Row, Search
from lesion_agreement.ingest.tables.manifests import MANIFEST, locate, read_list
from lesion_agreement.ingest.unread import question_unread


def find_files(roots: Roots, search: Search) -> list[Row]:
    """A row for each mask and for each image without one. A file that is reached twice may have two."""
    if not search.needs_masks and (unread := [*roots.lists, *roots.exports]):
        raise UserError(f"{unread[0]} lists lesion masks, which this task does not read. Give a folder.")
    listed = [row for source in roots.manifests for row in source.rows]
    listings, attribute_files = _unlisted(roots, listed, search)
    pictures = [file for listing in listings.values() for file in listing.pictures]

    # A list, or a manifest with another machine's paths, chooses among the folders' files by their names.
    lists = list(map(read_list, roots.lists))
    for source in roots.manifests if roots.has_folders and pictures else ():
        is_given = source.root == str(source.path)
        if is_given and source.rows and not any(Path(row.image or row.mask).is_file() for row in source.rows):
            lists.append(source.rows)
    chosen = [row for own in lists for row in locate(own, pictures, lambda: read_pictures(pictures, search))]
    used = {row.image for row in chosen}
    drawn_on = {file.root for file in pictures if file.path in used}
    rows = listed + [row for row in chosen if row.layout != MANIFEST]

    drawn = _read_given_exports(roots.exports, pictures, search)
    if roots.has_folders or not (chosen or drawn):
        rest = [listing for folder, listing in listings.items() if folder not in drawn_on]
        rows += _new_rows(_read_folders(rest, roots, search), rows, drawn)
    rows += drawn
    if attribute_files:
        add_attribute_files(rows, attribute_files, images_are_listed=0 < len(listed) == len(rows))
    for row in rows:
        row.origin = row.origin or (UNREVIEWED if search.is_predicted(row.mask) else "")
    return rows


def _unlisted(
    roots: Roots, listed: Sequence[Row], search: Search
) -> tuple[dict[str, Listing], list[AttributeFile]]:
    """What the manifests leave open of each folder, with the attribute files apart."""
    known = {path for row in listed for path in (row.mask, *row.parts, *dict(row.files).values())}
    images = {row.image for row in listed}
    # A manifest.csv that has no column for the attributes leaves their files to their names.
    closed = roots.described if any(source.with_roles(*ATTRIBUTES) for source in roots.manifests) else ()
    listings, attribute_files = {}, []
    for folder, listing in roots.folders.items():
        unlisted, found = set_aside([file for file in listing.pictures if file.path not in known], search)
        attribute_files += [each for each in found if not each.file.path.startswith(closed)]
        pictures = [file for file in unlisted if not file.path.startswith(roots.described)]
        others = [file for file in listing.others if not file.path.startswith(roots.described)]
        n_passed_over = len({file.path for file in {*unlisted} - {*pictures}} - images)
        search.passed_over["pictures that manifest.csv does not list"] += n_passed_over
        listings[str(folder)] = Listing(pictures, others)
    return listings, attribute_files


def _new_rows(found: Sequence[Row], listed: Sequence[Row], drawn: Sequence[Row]) -> list[Row]:
    """Of the rows that the folders gave, those that add to what manifests list and given exports draw."""
    ids = {row.image: row.image_id for row in listed if row.image}
    outlined = {row.image for row in drawn}
    # An export chooses among the images of a folder that has no masks of its own.
    masked = {row.root for row in found if row.mask}
    chosen_from = {row.root for row in found if row.image in outlined} - masked
    for row in found:
        row.image_id = ids.get(row.image, row.image_id)
    return [row for row in found if row.mask or not (row.image in ids or row.root in chosen_from)]


def _read_folders(listings: Sequence[Listing], roots: Roots, search: Search) -> list[Row]:
    """The folders are read as one, so that images and masks may have roots of their own."""
    drawings, pictures = [], []
    for listing in listings:
        found, rest = find_drawings(listing) if search.needs_masks else ([], listing.pictures)
        if roots.has_folders:
            question_unread(listing, {drawing.export.path for drawing in found}, roots.is_id, search)
        drawings += [] if roots.exports else found  # exports that are given take the place of these
        pictures += rest
    by_name = read_pictures(pictures, search)
    if not drawings or any(row.layout == BY_PATTERN for row in by_name):
        return by_name

    exports = {drawing.export.root: drawing for drawing in drawings}
    beside = [row for row in by_name if row.mask_root in exports]
    # An export often comes with a copy of its images, which is no mask whatever its folder is called.
    if other := next((row for row in beside if row.image and not are_copies(row.image, row.mask)), None):
        (layout, export, *_), mask = exports[other.mask_root], Path(other.mask)
        export_files = dict.fromkeys(each.export.path for each in drawings)
        readings = f"as an export of {layout} ({export.path}), and as mask files ({mask})"
        search.questions.add(
            f"There are two readings of {other.root}: {readings}. They may be the same masks.",
            {
                "For the mask files": search.ignoring([f"*.{export.extension}"]),
                "For the export": search.ignoring([f"{mask.parent.name}/*{mask.suffix}"]),
                "For both, as two annotators": {"root": [other.root, *export_files]},
            },
        )
    # Roots with images of their own are data sets, each with its labels. Other roots are annotators.
    pictured = {file.root for file in pictures}
    data_sets = grouped(drawings, lambda drawing: drawing.export.root in pictured and drawing.export.root)
    rows = [row for own in data_sets.values() for row in rows_of(own, pictures, search)]
    outlined, spare = {row.image for row in rows}, set(map(id, beside))
    return rows + [row for row in by_name if id(row) not in spare and (row.mask or row.image not in outlined)]


def _read_given_exports(paths: Sequence[Path], pictures: list[File], search: Search) -> list[Row]:
    if not paths:
        return []
    top = os.path.commonpath([path.parent for path in paths])
    folders = {path: path.parent.relative_to(top).parts for path in paths}
    files = [File(str(path), str(path), folders[path], *split_extension(path.name)) for path in paths]
    drawings, _ = find_drawings(Listing(pictures, files))
    if unread := set(files) - {drawing.export for drawing in drawings}:
        raise UserError(
            f"{min(unread).path} holds no annotations in the format of COCO, CVAT, LabelMe, Label Studio "
            f"(JSON, not JSON-MIN) or ImageJ.\n{HOW_TO_WRITE}"
        )
    return rows_of(drawings, pictures, search)
