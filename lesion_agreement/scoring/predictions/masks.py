"""Reading a prediction, a mask or a probability map, and bringing it onto the truth's pixels."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.ingest.listing import file_name
from lesion_agreement.ingest.names import frame_of
from lesion_agreement.io.problems import BadFile
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.mask_forms import appearance, find_lesion
from lesion_agreement.pixels.orientation import Geometry, must_turn, turn
from lesion_agreement.pixels.polarity import Appearance, look
from lesion_agreement.pixels.reading import MAX_PIXELS, read_mask_pixels

# "faint" has its levels on one side of the cut, like a mask of 0 and 1, but also a map that found nothing.
Form = Literal["mask", "map", "faint"]


class Prediction(NamedTuple):
    values: NDArray  # boolean, or a map's own levels
    geometry: Geometry
    appearance: Appearance
    form: Form
    inverted: bool = False  # whether the lesion is what the file's own reading calls skin

    def at(self, height: int, width: int) -> Mask:
        """Draw the lesion at this size. A map is resized before it is cut, which keeps its smooth outline."""
        values, size = self.values, (width, height)
        shrinks = values.shape[0] >= height and values.shape[1] >= width
        if values.dtype != bool:
            method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
            lesion = cv2.resize(values, size, interpolation=method) > _cut(values)
        elif shrinks:
            lesion = resize_mask(values, height, width)
        else:
            lesion = cv2.resize(values.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        return ~lesion if self.inverted else lesion

    def probability(self, side: int) -> NDArray[np.float32]:
        """Return values from 0 to 1 on a square, above one half where a map of that size is lesion."""
        if (values := self.values).dtype == bool:
            return self.at(side, side).astype(np.float32)
        method = cv2.INTER_AREA if min(values.shape) >= side else cv2.INTER_LINEAR
        sized = cv2.resize(values.astype(np.float32), (side, side), interpolation=method)
        top = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
        shares = [1, 0.5, 0] if self.inverted else [0, 0.5, 1]
        return np.interp(sized, [0, _cut(values), top], shares).astype(np.float32)


def read_prediction(path: str, among_maps: bool) -> Prediction:
    """Grey files with more than two levels are maps; all else is read as any mask is. Raises BadFile."""
    is_array = path.lower().endswith(".npy")
    pixels, geometry, lossy = _read_array(path) if is_array else read_mask_pixels(path)
    form: Form = "mask"
    if (grey := _grey_levels(pixels)) is not None:
        low, high = grey.min(), grey.max()
        if np.isnan(high):
            raise BadFile(path, "holds NaN")
        top = grey == high
        graded = low != high and np.count_nonzero(top) != np.count_nonzero(grey != low if low else grey)
        if grey.dtype.kind == "f" and (low < 0 or (graded and high > 1)):
            raise BadFile(path, f"has values from {low:.3g} to {high:.3g}; save probabilities, from 0 to 1")
        if graded or (grey.dtype.kind == "f" and high <= 1):
            return Prediction(
                grey, geometry, Appearance(look(grey > _cut(grey))), "map" if graded else "mask"
            )
        if 0 < high <= _cut(grey) or _cut(grey) < low < high:
            form = "faint"
            if among_maps:
                return Prediction(grey, geometry, Appearance(), form)
    try:
        lesion = find_lesion(pixels, lossy)
    except ValueError as error:
        raise BadFile(path, str(error)) from error
    return Prediction(lesion, geometry, appearance(lesion, pixels), form)


def read_aligned(
    path: str, image: Geometry, stated_frame: str | None, squashed: bool, among_maps: bool = False
) -> Prediction:
    """Read a prediction, and turn it onto its image's stored pixels by the rule for masks. Raises BadFile."""
    prediction, frame = read_prediction(path, among_maps), "" if stated_frame else frame_of(file_name(path))
    own = prediction.geometry
    try:
        must_turn(own, image, frame, "stored")
    except ValueError as error:
        if not squashed:
            way_out = (
                "If the whole image was stretched to that shape, with no crop or padding, set squashed=true"
            )
            raise BadFile(path, f"{error}. {way_out}") from error
        own, image = own._replace(width=1, height=1), image._replace(width=1, height=1)
    try:
        turned = must_turn(own, image, frame, stated_frame, "prediction_orientation")
    except ValueError as error:
        raise BadFile(path, str(error)) from error
    if not turned:
        return prediction
    return prediction._replace(values=turn(prediction.values, own.orientation, image.orientation))


def _cut(values: NDArray) -> float:
    """Return the highest level that is skin. For 8 bits it is the challenge's."""
    return 0.5 if values.dtype.kind == "f" else 128 if values.dtype == np.uint8 else 32767


def _grey_levels(pixels: NDArray) -> NDArray | None:
    """Return None for a picture with colours or transparency."""
    if pixels.ndim == 2:
        return _in_own_depth(pixels)
    is_opaque = (pixels[..., 3:] == np.iinfo(pixels.dtype).max).all()
    return pixels[..., 0].copy() if is_opaque and (pixels[..., :3] == pixels[..., :1]).all() else None


def _read_array(path: str) -> tuple[NDArray, Geometry, bool]:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise BadFile(path, "is not a readable NumPy array of numbers") from error
    if values.ndim != 2 or values.dtype.kind not in "buif" or not 0 < values.size <= MAX_PIXELS:
        raise BadFile(
            path, f"holds {values.dtype} of shape {values.shape}; save the lesion alone, as [height, width]"
        )
    return _in_own_depth(np.ascontiguousarray(values)), Geometry(*values.shape[::-1]), False


def _in_own_depth(values: NDArray) -> NDArray:
    """Convert to uint8, uint16 or float32. Wider integers get the narrowest type that holds their values."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
        return values.astype(np.float32)
    if values.dtype == bool:
        return values * np.uint8(255)
    return values.astype(np.uint16 if values.dtype.itemsize == 2 or values.max() > 255 else np.uint8)
