"""Images with their diagnoses or attribute files, from any mix of folders, manifests and tables."""

from collections.abc import Sequence
from pathlib import Path

from lesion_agreement.data.discovery.attribute_sources import add_attribute_files
from lesion_agreement.data.discovery.folder_splits import split_by_root
from lesion_agreement.data.discovery.image_roots import Sources, listed_images, read_images, sort_roots
from lesion_agreement.data.discovery.label_sources import add_diagnoses
from lesion_agreement.data.discovery.label_tables import read_label_table
from lesion_agreement.data.discovery.listing import joined
from lesion_agreement.data.discovery.manifest_file import lists_masks
from lesion_agreement.data.discovery.metadata import METADATA_COLUMNS, add_metadata, is_metadata
from lesion_agreement.data.discovery.names import ATTRIBUTES, SUPERPIXELS
from lesion_agreement.data.discovery.roots import read_roots
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.data.settings import Need
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import peek_columns, read_text

_HOW_TO_LABEL = """\
Labels come from a folder per class, or from a CSV table in the folder or among the roots:
  image,label,lesion_id
  a.jpg,melanoma,lesion 1
The challenge's ground truth, HAM10000's table and the ISIC Archive's metadata.csv are read as they are."""
_HOW_TO_NAME = (
    f"An attribute mask of a.jpg is named a_attribute_NAME.png, with NAME among {', '.join(ATTRIBUTES)}. "
    "A manifest may instead have the column image and a column of paths for each NAME."
)


def read_annotated(roots: Sequence[Path], need: Need, need_images: bool, label: Sequence[str]) -> list[Row]:
    sources = sort_roots(roots, need_images)
    rows = _with_masks(roots, sources, label) if need == "maps" else read_images(roots, sources)
    if need_images and not any(row.image for row in rows):
        raise _nothing_fits("images", roots, sources, "Add the images' folder: 'data.root=[IMAGES,LABELS]'.")
    if rows or need == "labels":  # a table of labels may also give splits and groups, which all tasks share
        add_diagnoses(rows, sources, optional=need != "labels")
    if need == "labels":
        _refuse_unread_tables(sources)
    else:
        add_attribute_files(rows, sources)
    if need == "labels" and not any(row.diagnoses for row in rows):
        raise _nothing_fits("images with a label", roots, sources, _HOW_TO_LABEL)
    if need == "attributes" and not any(kind != SUPERPIXELS for row in rows for kind, _ in row.files):
        raise _nothing_fits("attribute masks", roots, sources, _HOW_TO_NAME)
    _add_groups(rows, sources)
    return rows


def _with_masks(roots: Sequence[Path], sources: Sources, label: Sequence[str]) -> list[Row]:
    """The rows of the lesion masks, and those of the manifests' images, which `combine` joins by id."""
    maskless = {root: path for root, path in sources.manifests.items() if not lists_masks(path)}
    labels = [path for path in sources.tables if read_label_table(path)]
    rest = [root for root in roots if root not in maskless and root not in labels]
    rest = rest or list(sources.folders) or [path.parent for path in maskless.values()]
    rows = read_roots(rest, label, need_images=not maskless, scanned=sources.folders)
    listed = listed_images(sources.manifests, len(roots) > 1)
    split_by_root(listed, list(sources.manifests))
    return rows + listed


def _refuse_unread_tables(sources: Sources) -> None:
    """Other labels must not stand in for those of a table that was given."""
    for path in sources.tables:
        if not is_metadata(peek_columns(path, METADATA_COLUMNS)) and not read_label_table(path):
            raise UserError(
                f"{path} gives no image a label. It starts with {read_text(path).strip()[:80]!r}.\n"
                + _HOW_TO_LABEL
            )


def _add_groups(rows: Sequence[Row], sources: Sources) -> None:
    tables = [
        *sources.tables,
        *(path for folder in sources.folders for path in sources.tables_in(folder)),
        *sources.tables_beside([*sources.folders, *sources.manifests.values(), *sources.tables]),
    ]
    for path in dict.fromkeys(tables):
        if path not in sources.manifests.values() and is_metadata(peek_columns(path, METADATA_COLUMNS)):
            add_metadata(rows, path)


def _nothing_fits(lacks: str, roots: Sequence[Path], sources: Sources, way_out: str) -> UserError:
    found = f" Found:\n{joined(sources.folders.values()).describe()}" if sources.folders else ""
    return UserError(f"No {lacks} were recognised in {some_of(roots)}.{found}\n{way_out}")
