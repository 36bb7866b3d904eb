"""The one reader of images and the one reader of masks, for training, prediction and scoring."""

import io
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from lesion_agreement.errors import UserError
from lesion_agreement.io.problems import BadFile, cannot_open
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.mask_forms import appearance, as_shown, find_lesion
from lesion_agreement.pixels.orientation import (
    MAX_PIXELS,
    ORIENTATIONS,
    STRETCHED,
    Geometry,
    must_turn,
    to_displayed,
    to_stored,
    turn,
)
from lesion_agreement.pixels.polarity import Appearance, look

Box = tuple[int, int, float, float]
AnyImage = str | PathLike[str] | bytes | BinaryIO | Image.Image | NDArray[np.uint8]

THUMBNAIL_SIZE = 32
LEAST_DRAFT = 256  # smaller working sizes decode alike, so that they get the same thumbnails
_JPEGS = "JPEG", "MPO"  # Pillow's names
_WHITES = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16)]
_HEIF_BRANDS = b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf"  # from a file's fifth byte
_OVER_THE_CAP = f"over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"

# Pillow warns from 89 megapixels, below our own cap.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class _Contents(bytes):
    """A file that is held in memory, and stands where its path would."""

    def __str__(self) -> str:
        return "The given file"


File = str | Path | _Contents


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]  # RGB, as stored: [size, size, 3], or [height, width, 3]
    thumbnail: NDArray[np.uint8]  # [32, 32, 3]
    geometry: Geometry


class MaskSource(NamedTuple):
    """A mask, and all that decides how it is read."""

    path: str | Path
    image: Geometry | None = None  # None: nothing to line up with
    region: str = ""  # as in the manifest
    frame: str = ""  # as in the manifest
    stated_frame: str | None = None  # data.mask_orientation, which overrules `frame`
    inverted: bool = False  # as `polarity.masks_to_invert` says
    parts: tuple[str, ...] = ()  # further files of the same mask


class LinedUpMask(NamedTuple):
    lesion: Mask  # at the mask's own resolution, over the image's stored pixels
    turned: bool
    appearance: Appearance  # before any inversion


def read_image(path: str | PathLike[str], size: int | None = None) -> Picture:
    """Read an image of any form, squashed to `size` if that is given. Raises BadFile."""
    least = max(size or MAX_PIXELS, LEAST_DRAFT)
    image, geometry, box = _decode(Path(path), lambda _: (least, least))
    thumbnail = image.resize((THUMBNAIL_SIZE,) * 2, Image.Resampling.BOX, box)
    return Picture(squashed(image, size, box), np.asarray(thumbnail), geometry)


def decode_in_full(image: AnyImage) -> tuple[Image.Image, Geometry]:
    """Return the stored pixels as RGB, alike for a file and for its pixels. Raises BadFile."""
    is_unread = isinstance(image, ImageFile.ImageFile) and image.tile  # Pillow reads at the first use
    if getattr(image, "closed", False) or (is_unread and not getattr(image, "fp", None)):
        raise UserError("The image's file is closed. Predict within its `with` block, or give the path.")
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)):
            raise UserError(
                f"Pixels must be uint8 RGB, RGBA or grey, as [H, W, 3], [H, W, 4] or [H, W], "
                f"not {image.dtype} {list(image.shape)}."
            )
        image = Image.fromarray(image)
    if isinstance(image, Image.Image):
        if not 0 < image.width * image.height <= MAX_PIXELS:
            raise UserError(f"An image of {image.width}x{image.height} is empty, or {_OVER_THE_CAP}.")
        with _decoding(_Contents()):
            image.load()
        return _as_rgb(image), Geometry(*image.size)
    if isinstance(image, str | PathLike):
        return _decode(Path(image), lambda geometry: geometry[:2])[:2]
    if isinstance(image, io.IOBase) and image.seekable():
        image.seek(0)  # as Pillow does
    contents = image.read() if hasattr(image, "read") and not isinstance(image, io.TextIOBase) else image
    if not isinstance(contents, bytes | bytearray | memoryview):
        raise UserError(
            "An image is a path, bytes, a file that is open in binary mode, a Pillow image or a NumPy array, "
            f"not {type(image).__name__}."
        )
    return _decode(_Contents(contents), lambda geometry: geometry[:2])[:2]


def squashed(image: Image.Image, size: int | None, box: Box | None = None) -> NDArray[np.uint8]:
    """Return the pixels as [size, size, 3], or as they are for None."""
    if size:
        image = image.resize((size, size), Image.Resampling.BICUBIC, box, reducing_gap=2)
    return np.asarray(image)


def read_displayed(path: str | Path, longest_side: int) -> tuple[NDArray[np.uint8], Geometry]:
    """An image as a viewer shows it, in its own shape, and reduced if it is larger. Raises BadFile."""

    def size(geometry: Geometry) -> tuple[int, int]:
        scale = min(1, longest_side / max(geometry.width, geometry.height))
        return max(1, round(geometry.width * scale)), max(1, round(geometry.height * scale))

    image, geometry, box = _decode(path, size)
    reduced = image.resize(size(geometry), Image.Resampling.BICUBIC, box, reducing_gap=2)
    return to_displayed(np.asarray(reduced), geometry.orientation), geometry


def read_geometry(path: str | Path) -> Geometry:
    """An image's stored size and orientation. Raises BadFile."""
    with opened(path) as file:
        return _geometry(file)


def _decode(
    path: File, least_size: Callable[[Geometry], tuple[int, int]]
) -> tuple[Image.Image, Geometry, Box | None]:
    """The stored pixels as RGB. A JPEG may be decoded as small as `least_size`, and then fills the box."""
    with opened(path) as file:
        if file.format in _JPEGS:
            geometry = _geometry(file)
            draft = file.draft("RGB", least_size(geometry))
            file.load()
            return _as_rgb(file), geometry, draft[1] if draft else None
        deep = _deep_colors(file, path)
        stored, geometry = _load_stored(file)
        return _as_rgb(stored) if deep is None else _in_eight_bits(deep[..., :3]), geometry, None


def read_mask(source: MaskSource) -> LinedUpMask:
    """Read a mask of any form, and line it up with its image. Raises BadFile."""
    frame = "" if source.stated_frame else source.frame
    try:
        if source.region and source.image:
            lesion, frame = _draw(source, source.image)
            own, looks = Geometry(lesion.shape[1], lesion.shape[0]), Appearance(look(lesion))
        else:
            pixels, own, lossy = read_mask_pixels(source.path)
            looks = appearance(lesion := find_lesion(pixels, lossy), pixels)
        turned = source.image is not None and must_turn(own, source.image, frame, source.stated_frame)
    except ValueError as error:
        raise BadFile(source.path, str(error)) from error
    if source.image and turned:
        lesion = turn(lesion, own.orientation, source.image.orientation)
    lesion = ~lesion if source.inverted else lesion
    for part in source.parts:
        lesion = lesion | resize_mask(read_mask(source._replace(path=part, parts=())).lesion, *lesion.shape)
    return LinedUpMask(lesion, turned, looks)


def read_mask_pixels(path: str | Path) -> tuple[NDArray, Geometry, bool]:
    """Return a mask's pixels as they are shown, its geometry, and whether its format is lossy."""
    with opened(path) as file:
        file.verify()  # decoding alone overlooks a PNG's checksums
    with opened(path) as file:
        if file.format != "MPO" and getattr(file, "n_frames", 1) > 1:
            raise BadFile(path, "has several pages; save each mask as a file of its own")
        deep = _deep_colors(file, path)
        stored, geometry = _load_stored(file)
        return as_shown(stored) if deep is None else deep, geometry, file.format in _JPEGS


def _draw(source: MaskSource, image: Geometry) -> tuple[Mask, str]:
    """An export's region, and its frame unless the shapes or the user are to decide."""
    from lesion_agreement.pixels.regions import rasterize  # only exports need pycocotools

    own = "displayed" if source.frame == STRETCHED else source.frame
    frame = source.stated_frame or own
    sizes = {image.size_in(each) for each in ([frame] if frame else ["stored", "displayed"])}
    if len(sizes) > 1 and not json.loads(source.region)["size"]:
        way_out = "set data.mask_orientation=displayed or =stored"
        raise ValueError(f"states no size, and its image has EXIF orientation {image.orientation}; {way_out}")
    try:
        stretched = source.frame == STRETCHED and frame == "displayed"
        return rasterize(source.region, sizes.pop(), stretched), "" if source.stated_frame else own
    except UserError as error:
        raise BadFile(source.path, str(error)) from error


@contextmanager
def opened(path: File) -> Iterator[ImageFile.ImageFile]:
    """Open a file whose header is within the cap. Whatever goes wrong in decoding it becomes a BadFile."""
    with _decoding(path), io.BytesIO(path) if isinstance(path, bytes) else Path(path).open("rb") as stream:
        if stream.read(11)[4:] in _HEIF_BRANDS:
            _teach_pillow_heif(path)
        with Image.open(stream) as file:  # Pillow goes back to the start
            if file.width * file.height > MAX_PIXELS:
                raise BadFile(path, f"is {file.width}x{file.height}, {_OVER_THE_CAP}")
            yield file


@contextmanager
def _decoding(path: File) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BadFile(path, f"is {_OVER_THE_CAP}") from error
    except UnidentifiedImageError as error:
        raise BadFile(path, "is unreadable: it is not an image, or its header is damaged") from error
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise cannot_open(path, error) from error
        raise BadFile(path, f"is truncated or damaged ({error})") from error


def _teach_pillow_heif(path: File) -> None:
    """The plugin turns a picture upright as it decodes, so a HEIC counts as stored that way."""
    try:
        from pillow_heif import register_heif_opener  # slow to load
    except ImportError as error:
        raise UserError(
            f"{path} is a HEIC picture, which needs an extra. In the project's folder: "
            'pip install ".[heic]". Or export the pictures as JPEG.'
        ) from error
    register_heif_opener()


def _geometry(file: Image.Image) -> Geometry:
    """Of a file that is not loaded yet. Pillow gives a TIFF's size as displayed, and any other as stored."""
    geometry = Geometry(*file.size, _orientation(file))
    if file.format == "TIFF":
        return Geometry(*geometry.size_in("displayed"), geometry.orientation)
    return geometry


def _orientation(file: Image.Image) -> int:
    tag = file.getexif().get(ExifTags.Base.Orientation)
    return int(tag) if tag is not None and tag in ORIENTATIONS else 1


def _load_stored(file: Image.Image) -> tuple[Image.Image, Geometry]:
    """The stored pixels. Pillow applies the tag to a TIFF, and to nothing else."""
    geometry = _geometry(file)
    file.load()
    if file.format == "TIFF" and geometry.orientation != 1:
        stored = file.resize(geometry.size_in("stored"), Image.Resampling.NEAREST)
        pixels = to_stored(np.asarray(file), geometry.orientation)
        stored.frombytes((np.packbits(pixels, axis=1) if file.mode == "1" else pixels).tobytes())
        file = stored
    return file, geometry


def decode_with_opencv(path: File) -> NDArray:
    contents = np.frombuffer(path, np.uint8) if isinstance(path, bytes) else np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(contents, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _deep_colors(file: ImageFile.ImageFile, path: File) -> NDArray | None:
    """The stored pixels of a file with 16-bit colours, of which Pillow would keep only the high byte."""
    if not (file.mode.startswith("RGB") and ";16" in str(file.tile) and file.format in ("PNG", "TIFF")):
        return None
    return to_stored(decode_with_opencv(path), _orientation(file) if file.format == "TIFF" else 1)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):  # `convert` would clip these
        image = _in_eight_bits(np.asarray(image))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def _in_eight_bits(pixels: NDArray) -> Image.Image:
    """White is the top of the least usual depth that holds the values. Without one, they set the range."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    black, white = min(float(values.min()), 0), float(values.max())
    if black == 0:
        white = next((top for top in _WHITES if top / 16 < white <= top), white)
    scaled = (values - black) * (255 / (white - black or 1))
    return Image.fromarray(scaled.round().astype(np.uint8))
