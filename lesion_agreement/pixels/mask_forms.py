"""Finding the lesion in a mask file of any form. A ValueError gives the cause where it is ambiguous."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.pixels.polarity import JPEG_BLACK, Appearance, look

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SHOWN_AS = {"1": "L", "P": "RGBA", "LA": "RGBA", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB", "LAB": "RGB"}
_PATCH = np.ones((5, 5), np.uint8)  # a class has patches of one colour; a smoothed edge has none
_LEAST_CLASS = 0.01  # of the patches of the smaller class; less may be noise
_NOISE = 0.2  # of the contrast: levels closer than this are one class, where there is noise at all
_RIPPLE = 0.04  # of the contrast: what a JPEG leaves within a patch
_FEW_LEVELS = 16  # a lossless file with no more than these has no noise
_SHADES = "has shades where a mask has two levels; it may be a photograph or a heat map"


def as_shown(image: Image.Image) -> NDArray:
    """A mask's pixels as grey, RGB or RGBA. A palette of one colour shows nothing, so its indices count."""
    shown = image.convert(_SHOWN_AS[image.mode]) if image.mode in _SHOWN_AS else image
    hides_its_indices = image.mode == "P" and shown.getcolors(1) and not image.getcolors(1)
    return np.asarray(image if hides_its_indices else shown)


def appearance(lesion: Mask, shown: NDArray) -> Appearance:
    """How a mask looks in its file, whose pixels are `shown`. What is transparent lies below black."""
    step = 1 + min(lesion.shape) // 12
    sampled, classes = shown[::step, ::step], lesion[::step, ::step]

    def level(of_lesion: bool) -> float:
        values = sampled[classes == of_lesion]
        if not len(values):  # the class is tiny, or absent
            values = shown[lesion == of_lesion][:1]
        if not len(values):
            return np.nan
        if values.ndim == 2:
            opacity = values[:, 3] / np.iinfo(values.dtype).max if values.shape[1] == 4 else 1
            values = ((values[:, :3] @ _LUMA + 1.0) * opacity - 1).astype(float).round(2)
        return float(np.nan_to_num(np.sort(values)[len(values) // 2]))

    return Appearance(look(lesion), level(False), level(True))


def find_lesion(pixels: NDArray, lossy: bool) -> Mask:
    """The lighter of two classes, or the opaque one. The mask's set may overrule this: see `polarity`.

    A picture of one colour is all lesion, unless that colour is black.
    """
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = np.nan_to_num(pixels.astype(np.float32))
    if pixels.ndim == 3:
        pixels = _fewest_channels(pixels)
    grey = pixels if pixels.ndim == 2 else cv2.transform(pixels.astype(np.float32), _LUMA[None])
    low, high = grey.min(), grey.max()
    if low == high:
        return np.full(grey.shape, high > (JPEG_BLACK if lossy else 0))
    if lossy and high - low <= JPEG_BLACK:
        raise ValueError(
            f"is a JPEG with values from {low:.0f} to {high:.0f}, too faint to survive that compression; "
            "export it again as PNG"
        )
    lesion = grey == high
    has_two_values = np.count_nonzero(lesion) == np.count_nonzero(grey != low if low else grey)
    if has_two_values:
        return lesion
    dark, light = _two_levels(pixels, grey, lossy)
    return grey >= (dark + light) / 2


def _fewest_channels(pixels: NDArray) -> NDArray:
    """The alpha channel where that draws the mask; else the colours on black, as one channel if it can."""
    channels = list(cv2.split(np.ascontiguousarray(pixels)))
    if len(channels) == 4:
        alpha = channels.pop()
        if alpha.min() != alpha.max():
            visible = alpha > alpha.max() // 2
            if all(np.ptp(channel[visible]) <= _NOISE * np.iinfo(pixels.dtype).max for channel in channels):
                return alpha
            opacity = alpha / np.float32(alpha.max())
            channels = [channel * opacity for channel in channels]
        elif not alpha.any() and all(channel.min() == channel.max() for channel in channels):
            return alpha
    first, *others = [channel for channel in channels if channel.min() != channel.max()] or channels
    return first if all(np.array_equal(first, other) for other in others) else cv2.merge(channels)


def _two_levels(pixels: NDArray, grey: NDArray, lossy: bool) -> tuple[float, float]:
    """The grey levels of background and lesion in a mask with smoothed edges or compression noise."""
    values, counts = np.unique(grey, return_counts=True)
    if np.sort(counts)[-4:].sum() < 0.4 * grey.size:
        raise ValueError(_SHADES)
    contrast, middle = float(pixels.max()) - float(pixels.min()), (float(values[0]) + float(values[-1])) / 2
    calm = cv2.medianBlur(pixels, 5) if lossy else pixels
    spread = cv2.morphologyEx(calm, cv2.MORPH_GRADIENT, _PATCH).reshape(grey.size, -1)
    sample = np.arange(0, grey.size, 1 + grey.size // 250_000)
    in_patches = sample[(spread[sample] <= (_RIPPLE * contrast if lossy else 0)).all(axis=1)]
    colors, greys = calm.reshape(grey.size, -1)[in_patches].astype(float), grey.ravel()[in_patches]
    sides = greys <= middle, greys > middle

    # On each side of the middle, all patches have one colour. A thin outline may be all of the other side.
    noise = _NOISE * contrast if lossy or len(values) > _FEW_LEVELS else 0
    for side in filter(np.any, sides):
        strays = np.abs(colors[side] - np.median(colors[side], axis=0)).max(axis=1) > noise
        if strays.sum() > (_LEAST_CLASS * min(map(np.sum, sides)) if noise else 0):
            found = some_of(f"{level:g}" for level in np.unique(greys))
            raise ValueError(f"has several classes, with the grey levels {found}; save the lesion alone")

    if all(map(np.any, sides)):
        dark, light = (float(np.median(greys[side])) for side in sides)
    elif lossy:  # the lesion is too small for a patch, and the extremes are ringing
        dark, light = float(np.median(grey[grey <= middle])), float(np.median(grey[grey > middle]))
    else:
        dark, light = float(values[0]), float(values[-1])
    margin = (light - dark) / 5
    in_light = int(counts[values >= light - margin].sum())
    if counts[values > dark + margin].sum() - in_light > min(4 * in_light, 0.4 * grey.size):
        raise ValueError(_SHADES)
    return dark, light
