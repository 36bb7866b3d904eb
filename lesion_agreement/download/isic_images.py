"""Images of the ISIC Archive by id, through version 2 of its API."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image
from pydantic import AliasPath, BaseModel, Field, ValidationError

from lesion_agreement.download.client import CONNECTIONS, Client, NotOffered
from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress

_PAGE_SIZE = 100  # the API's largest


class _Record(BaseModel):
    isic_id: str
    url: str = Field(validation_alias=AliasPath("files", "full", "url"))
    # Not `files.full.size`: the archive measures that before it writes the credit and licence into the file.
    width: int = Field(validation_alias=AliasPath("metadata", "acquisition", "pixels_x"))
    height: int = Field(validation_alias=AliasPath("metadata", "acquisition", "pixels_y"))

    def fault(self, path: Path) -> str:
        """What is wrong with a file as this record's image, if anything."""
        try:
            with Image.open(path) as image:
                size = image.size
                image.draft(None, (1, 1))  # reads all of a JPEG's data, and spares most of the decoding
                image.load()
        except (OSError, SyntaxError):
            return "contents that are no whole image"
        if sorted(size) != sorted((self.width, self.height)):  # either may follow an orientation tag
            return f"{size[0]}x{size[1]} pixels instead of {self.width}x{self.height}"
        return ""


class _Page(BaseModel):
    results: list[_Record]
    next: str | None


Answer = TypeVar("Answer", _Record, _Page)


def fetch_images(
    client: Client, api: str, collection: int, paths: dict[str, Path], collection_size: int
) -> dict[str, str]:
    """Fetch each id whose path is missing. Returns the ids that the archive refuses, with the cause."""
    wanted = {image_id for image_id, path in paths.items() if not path.exists()}
    refused: dict[str, str] = {}

    def fetch(image_id: str, record: _Record | None) -> None:
        try:
            record = record or _parse(_Record, client.json(f"{api}/images/{image_id}/"), api)
            client.fetch(record.url, paths[image_id], check=record.fault, quiet=True)
        except NotOffered as error:
            refused[image_id] = str(error)

    bar = Progress(None, "Images", len(paths), initial=len(paths) - len(wanted))
    with bar, ThreadPoolExecutor(CONNECTIONS) as pool:
        for batch in _batches(client, api, collection, wanted, collection_size):
            for _ in pool.map(fetch, batch, batch.values()):
                bar.update()
    return dict(sorted(refused.items()))


def _batches(
    client: Client, api: str, collection: int, wanted: Collection[str], collection_size: int
) -> Iterator[dict[str, _Record | None]]:
    """The wanted records of each page, and last the ids that need a request of their own.

    A page is asked for only when the one before is done, because the images' addresses are signed and expire.
    """
    left = set(wanted)
    url: str | None = f"{api}/images/search/?collections={collection}&limit={_PAGE_SIZE}"
    while url and len(left) > collection_size / _PAGE_SIZE:
        page = _parse(_Page, client.json(url), api)
        yield {record.isic_id: record for record in page.results if record.isic_id in left}
        left -= {record.isic_id for record in page.results}
        url, collection_size = page.next, max(collection_size - len(page.results), 0)
    yield dict.fromkeys(sorted(left))


def _parse(model: type[Answer], answer: Any, api: str) -> Answer:
    try:
        return model.model_validate(answer)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{api} does not answer as version 2 of the ISIC API does "
            f"({'.'.join(map(str, first['loc']))}: {first['msg']}). Check `urls.isic_api`."
        ) from error
