"""Images of the ISIC Archive by id, through version 2 of its API."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image
from pydantic import AliasPath, BaseModel, Field, ValidationError

from lesion_agreement.download.client import CONNECTIONS, Client, NotOffered
from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress


class _Record(BaseModel):
    url: str = Field(validation_alias=AliasPath("files", "full", "url"))
    # Not `files.full.size`: the archive measures that before it writes the credit and licence into the file.
    width: int = Field(validation_alias=AliasPath("metadata", "acquisition", "pixels_x"))
    height: int = Field(validation_alias=AliasPath("metadata", "acquisition", "pixels_y"))

    def fault(self, path: Path) -> str:
        """Say what is wrong with a file as this record's image, if anything."""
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


def fetch_images(client: Client, api: str, paths: dict[str, Path]) -> dict[str, str]:
    """Fetch each id whose path is missing. Returns the ids that the archive refuses, with the cause."""
    wanted = [image_id for image_id, path in paths.items() if not path.exists()]
    refused: dict[str, str] = {}

    def fetch(image_id: str) -> None:
        try:
            record = _record_of(client, api, image_id)
            client.fetch(record.url, paths[image_id], record.fault, quiet=True)
        except NotOffered as error:
            refused[image_id] = str(error)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(Progress(pool.map(fetch, wanted), "Images", len(wanted)))
    return dict(sorted(refused.items()))


def _record_of(client: Client, api: str, image_id: str) -> _Record:
    file = client.fetch(f"{api}/images/{image_id}/", client.scratch / f"{image_id}.json", quiet=True)
    try:
        return _Record.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise UserError(
            f"{api} does not answer as version 2 of the ISIC API does. Check `urls.isic_api` and any proxy."
        ) from error
    finally:
        file.unlink()  # the image's address in it is signed, and expires
