"""Draws the masks that annotation tools export as outlines or run lengths.

A region is the JSON text `{"size": [width, height] or null, "shapes": [...]}`. Each shape has a `kind`
(see `_painted`) and is added to the mask, or taken from it if it has `erase`.
"""

import base64
import io
import json
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from lesion_agreement.errors import UserError
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.pixels.orientation import MAX_PIXELS

_FARTHEST_POINT = 10  # in image sides; the time to draw an outline grows with its length

Shape = dict[str, Any]  # one entry of a region's "shapes"


def rasterize(region: str, image_size: tuple[int, int], stretched: bool = False) -> Mask:
    """[height, width], at the size that the export states, or else at `image_size` (width, height).

    With `stretched`, outlines on a portrait that are scaled to a landscape, or the reverse, are scaled back.
    """
    try:
        described = json.loads(region)
        width, height = described["size"] or image_size
        if stretched and (width - height) * (image_size[0] - image_size[1]) < 0:
            described["shapes"] = [{**shape, "unit": [width, height]} for shape in described["shapes"]]
            width, height = height, width
        if not 0 < width * height <= MAX_PIXELS:
            raise UserError(f"is stated to be {width}x{height}; the limit is {MAX_PIXELS:,} pixels")
        mask = np.zeros((height, width), dtype=bool)
        for shape in described["shapes"]:
            painted = _painted(shape, width, height)
            mask = mask & ~painted if shape.get("erase") else mask | painted
    except (ValueError, TypeError, LookupError, OSError, OverflowError) as error:
        raise UserError(f"has a damaged shape ({error}); export it again") from error
    return mask


def _painted(shape: Shape, width: int, height: int) -> Mask:
    match shape:
        case {"kind": "refused", "cause": cause}:  # only now, so that the check lists it with other faults
            raise UserError(cause)
        case {"kind": "coco_runs", "size": size} if size != [height, width]:
            raise ValueError(f"its run lengths are for {size} rows and columns, not {[height, width]}")
        case {"kind": "coco_runs", "counts": str()}:
            return _decode(shape)
        case {"kind": "coco_runs", "counts": counts}:
            return _from_runs(counts, rows=width, columns=height).T
        case {"kind": "box_runs", "counts": counts, "box": [left, top, columns, rows]}:
            if columns > 2 * width or rows > 2 * height:
                raise ValueError(f"a {columns}x{rows} mask in a {width}x{height} image")
            return _placed(_from_runs(counts, rows, columns), left, top, width, height)
        case {"kind": "patch", "corner": [left, top]}:
            return _placed(np.asarray(_open(shape).convert("L")) > 0, left, top, width, height)
    painters = {"rings": _rings, "class_map": _class_map, "brush": _brush, "bitmask": _bitmask}
    return painters[shape["kind"]](shape, width, height)


def _rings(shape: Shape, width: int, height: int) -> Mask:
    """A ring inside another is a hole. One rule fills every tool's outlines, so tools add no disagreement."""
    mask = np.zeros((height, width), dtype=bool)
    for ring in shape["rings"]:
        points = np.asarray(ring, dtype=float).reshape(-1, 2)
        if "unit" in shape:  # the coordinates of the image's far corner
            points = points / shape["unit"] * (width, height)
        if not (np.abs(points) <= _FARTHEST_POINT * max(width, height)).all():
            raise ValueError(f"a point lies far outside the {width}x{height} image")
        if len(points) >= 3:
            mask ^= _decode(coco.frPyObjects([points.ravel().tolist()], height, width)[0])
    return mask


def _decode(encoded: Any) -> Mask:
    decoded = coco.decode(encoded)
    if np.count_nonzero(decoded) != coco.area(encoded):  # the library leaves the rest uninitialised
        raise ValueError("its runs stop short of the image")
    return decoded.astype(bool, order="C")


def _from_runs(counts: list[int], rows: int, columns: int) -> Mask:
    """Runs alternate, starting with the background."""
    if sum(counts) != rows * columns:
        raise ValueError(f"its runs cover {sum(counts)} pixels of {rows * columns}")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(rows, columns)


def _placed(patch: Mask, left: int, top: int, width: int, height: int) -> Mask:
    canvas = Image.new("1", (width, height))
    canvas.paste(Image.fromarray(patch), (left, top))
    return np.asarray(canvas, dtype=np.uint8) > 0


def _open(shape: Shape) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(shape["png"])))


def _bitmask(shape: Shape, width: int, height: int) -> Mask:
    """Label Studio's bitmask: black on a transparent canvas of the image's size."""
    picture = _open(shape)
    if picture.size != (width, height) or not picture.has_transparency_data:
        raise ValueError(f"its bitmask is no transparent picture of {width}x{height}")
    alpha = np.asarray(picture.convert("RGBA"))[..., 3]
    return alpha > alpha.max() // 2


def _class_map(shape: Shape, width: int, height: int) -> Mask:
    """The pixels of class `index`, in a picture of the classes' `colors` or of their indices."""
    picture, colors = _open(shape), [tuple(color) for color in shape["colors"]]
    if picture.mode == "L" and np.asarray(picture).max() < len(colors):
        return np.asarray(picture) == shape["index"]
    picture = picture.convert("RGB")
    found = picture.getcolors(len(colors))
    if found is None or any(color not in colors for _, color in found):
        raise UserError("has colours that labelmap.txt does not list; export it again, without resizing")
    return (np.asarray(picture) == colors[shape["index"]]).all(axis=2)


def _brush(shape: Shape, width: int, height: int) -> Mask:
    """Label Studio's brush: the RGBA bytes of a canvas, as a stream of bits in the format `rle-pack`."""
    stream = io.StringIO("".join(f"{byte:08b}" for byte in base64.b64decode(shape["bits"])))

    def read(bits: int) -> int:
        return int(stream.read(bits), 2)

    total, value_bits = read(32), read(5) + 1
    if total != 4 * width * height:
        raise ValueError(f"its brush covers {total // 4} pixels, not {width}x{height}")
    length_bits = [read(4) + 1 for _ in range(4)]
    values, lengths, covered = [], [], 0
    while covered < total:
        is_run, length = read(1), read(length_bits[read(2)]) + 1
        values += [read(value_bits) for _ in range(1 if is_run else length)]
        lengths += [length] if is_run else [1] * length
        covered += length
    alpha = np.repeat(np.array(values, dtype=np.uint8), lengths)[3:total:4].reshape(height, width)
    return alpha > alpha.max() // 2  # a stroke has soft edges, and may be translucent
