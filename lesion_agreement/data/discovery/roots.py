"""Decides what each root is, and which roots belong together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lesion_agreement.data.discovery.exports.drawings import rows_of
from lesion_agreement.data.discovery.exports.recognise import EXPORT_EXTENSIONS, find_drawings
from lesion_agreement.data.discovery.file_lists import IMA_COLUMNS, locate, read_ima_table, read_paper_list
from lesion_agreement.data.discovery.folder import read_folder, without_copies, without_other_pictures
from lesion_agreement.data.discovery.folder_splits import settle_splits, split_by_root
from lesion_agreement.data.discovery.listing import (
    JPEG_EXTENSIONS,
    TABLE_EXTENSIONS,
    File,
    Listing,
    joined,
    scan,
    split_extension,
)
from lesion_agreement.data.discovery.manifest_file import (
    HOW_TO_WRITE,
    MANIFEST_COLUMNS,
    MASK_COLUMNS,
    is_manifest,
    read_manifest_file,
)
from lesion_agreement.data.discovery.mask_files import read_mask_files
from lesion_agreement.data.discovery.metadata import METADATA_COLUMNS, add_metadata, is_metadata
from lesion_agreement.data.discovery.names import SPLITS, own_name
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import peek_columns

_ALL_COLUMNS = MANIFEST_COLUMNS | METADATA_COLUMNS | IMA_COLUMNS


def read_roots(
    roots: Sequence[Path],
    label: Sequence[str],
    need_images: bool = True,
    scanned: Mapping[Path, Listing] | None = None,
) -> list[Row]:
    """A caller that has `scanned` the folders itself also reads the tables of lesions and patients."""
    given: dict[str, list[Path]] = defaultdict(list)
    for root in roots:
        given[file_kind(root)].append(root)
    # A file that only names pictures finds them in the folders that are given, or else in its own.
    needy = [*given["list"], *given["IMA++ table"], *given["export"]]
    if not given["manifest"]:
        needy += given["metadata"]
    folders = given["folder"] or list(dict.fromkeys(map(_home_of, needy)))
    found = {folder: (scanned or {}).get(folder) or scan(folder) for folder in folders}
    listings = {folder: without_other_pictures(listing) for folder, listing in found.items()}
    pictures = [file for listing in listings.values() for file in listing.pictures]

    listed = []
    for kind, read in ("list", read_paper_list), ("IMA++ table", read_ima_table):
        for path in given[kind]:
            listed += locate(read(path), path, pictures, lambda: _read_folders(listings.values(), label))
    rows = _read_exports(given["export"], pictures, label)
    # A folder that a list or an export draws on gives only what they name.
    named = {row.image for row in listed + rows}
    drawn_on = {Path(root) for root in {file.root for file in pictures if file.path in named}}
    if given["folder"] or not named:
        rows += _read_folders((listings[folder] for folder in folders if folder not in drawn_on), label)
    if given["folder"] and not need_images and not any(row.image and row.mask for row in listed + rows):
        rows = _masks_alone(list(listings.values())) or rows
    for folder in given["folder"]:
        if not found[folder].pictures and not any(row.root == str(folder) for row in rows):
            raise _nothing_fits([folder], found[folder], "images or masks")
    settle_splits(rows)

    rows += listed
    for path in given["manifest"]:
        default_split = SPLITS.get(path.stem.lower(), "") if len(roots) > 1 else ""
        rows += read_manifest_file(path, default_split, need_images)
    split_by_root(rows, [*folders, *given["manifest"]])
    if lacks := _what_lacks(rows, need_images):
        raise _nothing_fits(roots, joined(found.values()), lacks)
    if scanned is not None:
        return rows

    beside = [*given["manifest"], *(folder for folder in folders if own_name(folder.name) == "")]
    nearby = [
        *found.values(),
        *(scan(folder, deep=False) for folder in sorted({path.parent for path in beside})),
    ]
    tables = [path for listing in nearby for path in tables_of_kind(listing.others, "metadata")]
    for path in dict.fromkeys(given["metadata"] + tables):
        add_metadata(rows, path)
    return rows


def _what_lacks(rows: Sequence[Row], need_images: bool) -> str:
    masked, pictured = {row.image_id for row in rows if row.mask}, {row.image_id for row in rows if row.image}
    if not masked:
        return "lesion masks"
    if not pictured:
        return "images" if need_images or any(row.region for row in rows) else ""
    return "pairs of an image and its mask" if need_images and not masked & pictured else ""


def _masks_alone(listings: Sequence[Listing]) -> list[Row]:
    """The rows of folders that hold masks and no images. Empty for any others."""
    pictures = (listings[0] if len(listings) == 1 else joined(listings)).pictures
    rows = read_mask_files(pictures)
    if not any(row.mask for row in rows) and not {file.extension for file in pictures} & JPEG_EXTENSIONS:
        # No name says what they are, but they were given as the truth. The reader refuses photographs.
        rows = read_mask_files([file._replace(folders=("masks", *file.folders)) for file in pictures])
    return [] if any(row.image for row in rows) else without_copies(rows)


def _home_of(path: Path) -> Path:
    return path.parents[1] if path.parent.name == "annotations" else path.parent


def _read_exports(paths: Sequence[Path], pictures: list[File], label: Sequence[str]) -> list[Row]:
    files = [File(str(path), str(path), path.parent.parts, *split_extension(path.name)) for path in paths]
    drawings, _ = find_drawings(Listing(pictures, files))
    if unread := set(files) - {drawing.export for drawing in drawings}:
        raise UserError(
            f"{min(unread).path} holds no annotations in the format of COCO, CVAT, LabelMe, Label Studio "
            f"(JSON, not JSON-MIN) or ImageJ.\n{HOW_TO_WRITE}"
        )
    return rows_of(drawings, pictures, label) if drawings else []


def file_kind(path: Path) -> str:
    if path.is_dir():
        return "folder"
    extension = split_extension(path.name)[1]
    if extension in EXPORT_EXTENSIONS and (extension != "zip" or "roi" in path.stem.lower()):
        return "export"
    if extension not in TABLE_EXTENSIONS | {"txt"}:
        raise UserError(
            f"{path} is not a folder, a CSV manifest, a list or an annotation tool's export. "
            "Unpack an archive first, and save a spreadsheet as 'CSV UTF-8'."
        )
    if peek_columns(path, _ALL_COLUMNS).intersection(MASK_COLUMNS) and extension != "txt":
        return "manifest"
    return _table_kind(path) or ("list" if extension == "txt" else "manifest")


def _table_kind(path: Path) -> str:
    columns = peek_columns(path, _ALL_COLUMNS)
    if is_manifest(columns):
        return "manifest"
    return "IMA++ table" if columns >= IMA_COLUMNS else "metadata" if is_metadata(columns) else ""


def tables_of_kind(files: Iterable[File], kind: str) -> list[Path]:
    paths = (Path(file.path) for file in files if file.extension in TABLE_EXTENSIONS)
    return [path for path in paths if _table_kind(path) == kind]


def _read_folders(listings: Iterable[Listing], label: Sequence[str]) -> list[Row]:
    """Each folder by itself. Those that hold only images or only masks are read as one."""
    rows: list[Row] = []
    halves = []
    for listing in listings:
        manifest = own_manifest(listing)
        found = read_manifest_file(manifest) if manifest else read_folder(listing, label)
        for row in found if manifest else ():
            row.root = str(Path(row.root).parent)
        if any(row.image and row.mask for row in found):
            rows += found
        else:
            halves.append((listing, found))
    if len(halves) > 1:
        return rows + read_folder(joined(listing for listing, _ in halves), label)
    return rows + [row for _, found in halves for row in found]


def own_manifest(listing: Listing) -> Path | None:
    """A manifest at the top of a folder knows more than the names do."""
    manifests = tables_of_kind((file for file in listing.others if not file.folders), "manifest")
    manifests = [path for path in manifests if path.stem.lower() == "manifest"] or manifests
    if len(manifests) > 1:
        raise UserError(
            f"{manifests[0].parent} holds several manifests: {some_of(path.name for path in manifests)}. "
            "Give the one that you mean as the root, or several as 'data.root=[A.csv,B.csv]'."
        )
    return manifests[0] if manifests else None


def _nothing_fits(roots: Sequence[Path], listing: Listing, lacks: str) -> UserError:
    return UserError(
        f"No {lacks} were recognised in {some_of(roots)}. Found:\n{listing.describe()}\n"
        "A mask is recognised by a name such as a_mask.png for a.jpg, or by a folder such as masks/ beside "
        f"images/.\n{HOW_TO_WRITE}"
    )
