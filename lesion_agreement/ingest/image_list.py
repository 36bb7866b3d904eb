"""The images to predict on: a file, a manifest's, or a folder's without its masks and other pictures."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import TABLE_EXTENSIONS, are_copies, id_of, match_key, scan_data
from lesion_agreement.ingest.pictures.attribute_files import set_aside
from lesion_agreement.ingest.pictures.pairing import read_pictures
from lesion_agreement.ingest.pipeline import absolute_path
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.settings import IngestSettings
from lesion_agreement.ingest.tables.columns import KNOWN_COLUMNS, Place, Source
from lesion_agreement.ingest.tables.manifests import read_manifest
from lesion_agreement.ingest.unread import ORIGINALS
from lesion_agreement.io.tables import read_rows


def list_images(sources: Sequence[Path]) -> dict[str, str]:
    """Each image's path by its id. Copies count once; different images with one id are an error."""
    found = (image for source in sources for image in _images_in(absolute_path(source)))
    by_id = grouped(found, lambda image: match_key(image[0]))
    same_name = ([path for _, path in named] for named in by_id.values() if len(named) > 1)
    if clashes := [" and ".join(paths[:2]) for paths in same_name if not are_copies(*paths)]:
        raise UserError(
            f"Different images share a name, so their masks would too: {some_of(clashes)}. "
            "Rename them, or give each folder its own command and output_dir."
        )
    return dict(sorted(named[0] for named in by_id.values()))


def _images_in(source: Path) -> Iterable[tuple[str, str]]:
    if not source.exists():
        raise UserError(f"images={source} does not exist. Give a folder, an image or a manifest.")
    search = Search(IngestSettings(), "labels")
    if source.is_dir():
        return _images_under(source, search)
    if source.suffix[1:].lower() in TABLE_EXTENSIONS:
        table = Source(read_rows(source, KNOWN_COLUMNS), Place.GIVEN, search.settings)
        if not table.first("image"):
            raise UserError(f"images={source} needs a column image, with paths from the table.")
        read_manifest(table, search)
        return [(row.image_id, row.image) for row in table.rows if row.image]
    return [(id_of(str(source)), str(source))]


def _images_under(folder: Path, search: Search) -> list[tuple[str, str]]:
    listing = scan_data(folder)
    pictures, _ = set_aside(listing.pictures, search)
    images = [(row.image_id, row.image) for row in read_pictures(pictures, search)]
    search.log_passed_over()
    taken = {match_key(image_id) for image_id, _ in images}
    # Photographs in other formats are tried, so that each is reported and none is passed over in silence.
    unread = (file for file in listing.others if file.extension in ORIGINALS)
    images += [(file.stem, file.path) for file in unread if match_key(file.stem) not in taken]
    if not images:
        raise UserError(f"images={folder} holds no images, masks apart. Found:\n{listing.describe()}")
    return images
