"""Finding the lesion in a mask file of any form. A ValueError gives the cause where it is ambiguous."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lesion_agreement.data.polarity import border_and_center, look
from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_INVERTED_RAMP = np.repeat(np.arange(255, -1, -1), 3).tolist()
_PATCH = np.ones((5, 5), np.uint8)  # a class has patches of one colour; a smoothed edge has none
_LEAST_CLASS = 0.002  # of the patches that are not background
_NOISE = 0.12  # of the contrast: levels closer than this are one class, where there is noise at all
_FEW_LEVELS = 16  # a lossless file with no more than these has no noise
_JPEG_BLACK = 8  # coarse quantisation lifts black up to here


def find_lesion(image: Image.Image, file: Image.Image, pixels: NDArray | None = None) -> Mask:
    """The lighter of a mask's two classes, or the opaque one.

    `image` holds the pixels of `file`, unless `pixels` are given in their place.
    """
    lossy = file.format in ("JPEG", "MPO")
    white_is_zero = getattr(file, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    if image.mode == "P" and image.getpalette() == _INVERTED_RAMP:
        return _unless_inverted(_lighter(np.asarray(image), lossy))
    if image.mode == "P":
        return _from_palette(image)
    if pixels is None:
        if image.mode in ("1", "LA", "PA", "CMYK", "YCbCr", "LAB"):
            image = image.convert({"1": "L", "LA": "RGBA", "PA": "RGBA"}.get(image.mode, "RGB"))
        pixels = np.asarray(image)
    lesion = _lighter(pixels, lossy)
    # A TIFF's way to invert the look-up table. Pillow applies it to all but 16-bit values.
    return _unless_inverted(~lesion if image.mode == "L" else lesion) if white_is_zero else lesion


def _unless_inverted(by_value: Mask) -> Mask:
    """Under an inverted look-up table the values count, unless they were chosen to display correctly."""
    return ~by_value if look(*border_and_center(by_value)) < 0 else by_value


def _from_palette(image: Image.Image) -> Mask:
    indices = np.asarray(image)
    lesion = _lighter(np.asarray(image.convert("RGBA")), lossy=False)
    if indices.min() != indices.max() and (lesion.all() or not lesion.any()):
        return _lighter(indices, lossy=False)  # the colours say nothing
    if not lesion[indices == 0].any():
        return lesion
    # Index 0 is the background to labelling tools, but any colour to an optimiser: the picture decides.
    border, center = border_and_center(lesion)
    return lesion if center > border or (center == border and border < 0.5) else ~lesion


def _lighter(pixels: NDArray, lossy: bool) -> Mask:
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = np.nan_to_num(pixels.astype(np.float32))
    if pixels.ndim == 3:
        pixels = _fewest_channels(pixels)
    grey = pixels if pixels.ndim == 2 else cv2.transform(pixels.astype(np.float32), _LUMA[None])
    low, high = grey.min(), grey.max()
    if low == high:
        return np.full(grey.shape, high > (_JPEG_BLACK if lossy else 0))
    lesion = grey == high
    if np.count_nonzero(lesion) + np.count_nonzero(grey == low) == grey.size:
        return lesion
    dark, light = _two_levels(pixels, grey, lossy)
    return grey >= (dark + light) / 2


def _fewest_channels(pixels: NDArray) -> NDArray:
    """The alpha channel where that draws the mask; else the colours on black, as grey if they are grey."""
    channels = list(cv2.split(np.ascontiguousarray(pixels)))
    if len(channels) == 4:
        alpha = channels.pop()
        if alpha.min() != alpha.max():
            visible = alpha > alpha.max() // 2
            if all(np.ptp(channel[visible]) <= _NOISE * np.iinfo(alpha.dtype).max for channel in channels):
                return alpha
            opacity = alpha / np.float32(alpha.max())
            channels = [channel * opacity for channel in channels]
        elif not alpha.any() and all(channel.min() == channel.max() for channel in channels):
            return alpha
    return channels[0] if all(np.array_equal(channels[0], c) for c in channels[1:]) else cv2.merge(channels)


def _two_levels(pixels: NDArray, grey: NDArray, lossy: bool) -> tuple[float, float]:
    """The grey levels of background and lesion in a mask with smoothed edges or compression noise."""
    low, high = float(grey.min()), float(grey.max())
    colors = _class_colors(pixels, grey, noisy=lossy or len(np.unique(grey)) > _FEW_LEVELS)
    levels = sorted(float(color @ _LUMA if len(color) == 3 else color[0]) for color in colors)
    # Ringing overshoots the two levels by a little; a thin third class, such as an outline, by a lot.
    if len(levels) > 2 or (len(levels) == 2 and not lossy and high - low > 2 * (levels[1] - levels[0])):
        found = [",".join(f"{value:g}" for value in color) for color in sorted(colors, key=sum)]
        names = [f"({name})" if "," in name else name for name in found] + ["others"] * (len(levels) == 2)
        raise ValueError(f"has several classes, with values {some_of(names)}; save the lesion alone")
    dark, light = levels if len(levels) == 2 else (low, high)
    margin = (light - dark) / 5
    in_light = np.count_nonzero(grey >= light - margin)
    between = np.count_nonzero(grey > dark + margin) - in_light
    if between > min(3 * in_light, 0.4 * grey.size):
        raise ValueError("has shades where a mask has two levels; it may be a photograph or a heat map")
    return dark, light


def _class_colors(pixels: NDArray, grey: NDArray, noisy: bool) -> list[NDArray]:
    """The colours that fill whole patches, the commonest first."""
    flat = np.flatnonzero(cv2.erode(grey, _PATCH) == cv2.dilate(grey, _PATCH))
    flat = flat[:: 1 + len(flat) // 500_000]
    _, firsts, counts = np.unique(grey.ravel()[flat], return_index=True, return_counts=True)
    colors = pixels.reshape(grey.size, -1)[flat[firsts]].astype(np.float64)
    tolerance = _NOISE * (float(pixels.max()) - float(pixels.min())) if noisy else 0
    classes: list[NDArray] = []
    least = 0.0
    while counts.size and counts.max() > least:
        classes.append(colors[counts.argmax()])
        others = np.abs(colors - classes[-1]).max(axis=1) > tolerance
        colors, counts = colors[others], counts[others]
        least = least or _LEAST_CLASS * counts.sum()
    return classes
