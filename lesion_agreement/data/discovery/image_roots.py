"""The images under the roots, for tasks that need no lesion masks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lesion_agreement.data.discovery.folder import without_other_pictures
from lesion_agreement.data.discovery.folder_splits import settle_splits, split_by_root
from lesion_agreement.data.discovery.label_tables import PH2_TABLE, read_label_table
from lesion_agreement.data.discovery.listing import (
    TABLE_EXTENSIONS,
    File,
    Listing,
    file_name,
    id_of,
    scan,
    split_extension,
)
from lesion_agreement.data.discovery.manifest_file import lists_images, lists_masks, read_manifest_file
from lesion_agreement.data.discovery.mask_files import image_row
from lesion_agreement.data.discovery.names import SPLITS, own_name
from lesion_agreement.data.discovery.photographs import masks_among
from lesion_agreement.data.discovery.roots import own_manifest
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError
from lesion_agreement.io.ledger import read_ledger

_PREDICTED = ("predictions.csv", "measurements.csv")


@dataclass(frozen=True)
class Sources:
    """The roots by kind."""

    folders: dict[Path, Listing]  # also those that a manifest describes
    manifests: dict[Path, Path]  # by their root: the file itself, or the folder that it describes
    tables: list[Path]  # given as roots; they name images that lie elsewhere

    def tables_in(self, folder: Path) -> list[Path]:
        return _tables(self.folders[folder].others)

    def tables_beside(self, roots: Iterable[Path]) -> list[Path]:
        """Beside files, and beside folders such as `images` that are a part of something larger."""
        parents = {root.parent for root in roots if root.is_file() or not own_name(root.name)}
        return [path for parent in sorted(parents) for path in _tables(scan(parent, deep=False).others)]


def sort_roots(roots: Sequence[Path], need_images: bool) -> Sources:
    folders, manifests, tables = {}, {}, []
    any_folder = any(root.is_dir() for root in roots)
    for root in roots:
        if root.is_dir():
            folders[root] = listing = scan(root)
            named = [path for path in _tables(listing.others) if path.with_suffix("") == root / "manifest"]
            if manifest := next(filter(lists_images, named), None) or own_manifest(listing):
                manifests[root] = manifest
        elif root.name.lower() == PH2_TABLE:
            tables.append(root)
        elif split_extension(root.name)[1] in TABLE_EXTENSIONS:
            picks_from_a_folder = any(folder in roots for folder in root.parents) and read_label_table(root)
            if lists_masks(root) or (not picks_from_a_folder and lists_images(root, must_exist=any_folder)):
                manifests[root] = root
            else:
                tables.append(root)
    if need_images and not folders and not manifests:
        folders = {path.parent: scan(path.parent) for path in tables}
    return Sources(folders, manifests, tables)


def read_images(roots: Sequence[Path], sources: Sources) -> list[Row]:
    """A row for each image, without its masks."""
    if unread := [
        root for root in roots if root.is_file() and root not in {*sources.manifests, *sources.tables}
    ]:
        raise UserError(
            f"{unread[0]} is not a folder or a CSV table. Unpack an archive first, and save a spreadsheet as "
            "'CSV UTF-8'."
        )
    unlisted = [listing for folder, listing in sources.folders.items() if folder not in sources.manifests]
    pictures = [file for listing in unlisted for file in without_other_pictures(listing).pictures]
    masks = masks_among(pictures)
    rows = [image_row(file) for file in pictures if file.path not in masks]
    settle_splits(rows)
    rows += listed_images(sources.manifests, len(roots) > 1)
    split_by_root(rows, list({**sources.folders, **sources.manifests}))
    return rows


def listed_images(manifests: Mapping[Path, Path], names_give_splits: bool) -> list[Row]:
    rows = []
    for root, path in manifests.items():
        default_split = SPLITS.get(root.stem.lower(), "") if names_give_splits and root == path else ""
        for row in read_manifest_file(path, default_split, need_masks=False):
            row.root, row.mask, row.annotator = str(root), "", ""
            rows.append(row)
    return rows


def image_files(rows: Iterable[Row]) -> list[File]:
    """The rows' images as a folder's listing has them, but named by their ids."""
    files = {}
    for row in rows:
        if row.image:
            *folders, name = row.image.removeprefix(row.root).replace("\\", "/").strip("/").split("/")
            stem = row.image_id if row.layout == "manifest" else id_of(name)
            files[row.image] = File(row.image, row.root, tuple(folders), stem, split_extension(name)[1])
    return list(files.values())


def _tables(files: Iterable[File]) -> list[Path]:
    """Without those that predict wrote, which are no truth."""
    paths = (
        Path(file.path)
        for file in files
        if file.extension in TABLE_EXTENSIONS or file_name(file.path).lower() == PH2_TABLE
    )
    return [
        path for path in paths if path.name not in _PREDICTED or path.name not in read_ledger(path.parent)
    ]
