"""Decides what each root is, and which roots belong together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lesion_agreement.data.layouts.file_lists import IMA_COLUMNS, locate, read_ima_table, read_paper_list
from lesion_agreement.data.layouts.folder import read_folder, without_other_pictures
from lesion_agreement.data.layouts.listing import (
    TABLE_EXTENSIONS,
    File,
    Listing,
    joined,
    scan,
    split_extension,
)
from lesion_agreement.data.layouts.manifest_file import (
    HOW_TO_WRITE,
    MANIFEST_COLUMNS,
    is_manifest,
    read_manifest_file,
)
from lesion_agreement.data.layouts.metadata import METADATA_COLUMNS, add_metadata, is_metadata
from lesion_agreement.data.layouts.rows import Row
from lesion_agreement.data.tables import peek_columns
from lesion_agreement.errors import UserError, some_of

_ALL_COLUMNS = MANIFEST_COLUMNS | METADATA_COLUMNS | IMA_COLUMNS


def read_roots(roots: Sequence[Path], label: Sequence[str]) -> list[Row]:
    given: dict[str, list[Path]] = defaultdict(list)
    for root in roots:
        given[_kind(root)].append(root)
    lists = given["list"] + given["IMA++ table"]
    # A file that only names pictures, given alone, finds them in its own folder.
    needy = lists + given["export"] + ([] if given["manifest"] else given["metadata"])
    folders = given["folder"] or list(dict.fromkeys(path.parent for path in needy))
    found = {folder: scan(folder) for folder in folders}
    listings = [without_other_pictures(listing) for listing in found.values()]

    if lists:
        pictures = [file for listing in listings for file in listing.pictures]
        rows = []
        for path in lists:
            listed = read_paper_list(path) if path in given["list"] else read_ima_table(path)
            rows += locate(listed, path, pictures, lambda: _read_folders(listings, label))
    elif given["export"]:
        exports = [
            File(str(path), str(path), (path.parent.name,), *split_extension(path.name))
            for path in given["export"]
        ]
        rows = read_folder(Listing(joined(listings).pictures, exports), label, exports_only=True)
    else:
        rows = _read_folders(listings, label)
    for path in given["manifest"]:
        rows += read_manifest_file(path)

    for folder, listing in found.items():
        if not listing.pictures and not any(row.root == str(folder) for row in rows):
            raise _nothing_fits([folder], listing)
    if not any(row.mask for row in rows) or not any(row.image for row in rows):
        raise _nothing_fits(
            roots, joined(found.values()), lacks="images" if any(row.mask for row in rows) else "lesion masks"
        )
    nearby = [*found.values(), *(scan(path.parent, deep=False) for path in given["manifest"])]
    tables = [path for listing in nearby for path in _tables(listing.others, "metadata")]
    for path in dict.fromkeys(given["metadata"] + tables):
        add_metadata(rows, path)
    return rows


def _kind(path: Path) -> str:
    if path.is_dir():
        return "folder"
    extension = split_extension(path.name)[1]
    if extension in {"json", "xml", "roi"} or path.name.lower().endswith("roiset.zip"):
        return "export"
    if extension not in TABLE_EXTENSIONS | {"txt"}:
        raise UserError(
            f"{path} is not a folder, a CSV manifest, a list or an annotation tool's export. "
            "Unpack an archive first, and save a spreadsheet as 'CSV UTF-8'."
        )
    return _table_kind(path) or ("list" if extension == "txt" else "manifest")


def _table_kind(path: Path) -> str:
    columns = peek_columns(path, _ALL_COLUMNS)
    if is_manifest(columns):
        return "manifest"
    return "IMA++ table" if columns >= IMA_COLUMNS else "metadata" if is_metadata(columns) else ""


def _tables(files: Iterable[File], kind: str) -> list[Path]:
    paths = (Path(file.path) for file in files if file.extension in TABLE_EXTENSIONS)
    return [path for path in paths if _table_kind(path) == kind]


def _read_folders(listings: Sequence[Listing], label: Sequence[str]) -> list[Row]:
    """Each folder by itself. Those that hold only images or only masks are read as one."""
    rows: list[Row] = []
    halves = []
    for listing in listings:
        manifest = _own_manifest(listing)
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


def _own_manifest(listing: Listing) -> Path | None:
    """A manifest at the top of a folder knows more than the names do."""
    manifests = _tables((file for file in listing.others if not file.folders), "manifest")
    manifests = [path for path in manifests if path.stem.lower() == "manifest"] or manifests
    if len(manifests) > 1:
        raise UserError(
            f"{manifests[0].parent} holds several manifests: {some_of(path.name for path in manifests)}. "
            "Give the one that you mean as the root, or several as 'data.root=[A.csv,B.csv]'."
        )
    return manifests[0] if manifests else None


def _nothing_fits(roots: Sequence[Path], listing: Listing, lacks: str = "images or masks") -> UserError:
    return UserError(
        f"No {lacks} were recognised in {some_of(roots)}. Found:\n{listing.describe()}\n"
        "A mask is recognised by a name such as a_mask.png for a.jpg, or by a folder such as masks/ beside "
        f"images/.\n{HOW_TO_WRITE}"
    )
