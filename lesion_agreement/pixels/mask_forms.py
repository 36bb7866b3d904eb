"""Finding the lesion in a mask file of any form. A ValueError gives the cause where it is ambiguous."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.pixels.polarity import JPEG_BLACK, Appearance, Palette, border_and_center, look

JPEGS = "JPEG", "MPO"  # Pillow's names

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_INVERTED_RAMP = np.repeat(np.arange(255, -1, -1), 3).tolist()
_PATCH = np.ones((5, 5), np.uint8)  # a class has patches of one colour; a smoothed edge has none
_LEAST_CLASS = 0.01  # of the patches outside the commonest class; less may be noise
_NOISE = 0.2  # of the contrast: levels closer than this are one class, where there is noise at all
_RIPPLE = 0.04  # of the contrast: what a JPEG leaves within a patch
_FEW_LEVELS = 16  # a lossless file with no more than these has no noise
_SHADES = "has shades where a mask has two levels; it may be a photograph or a heat map"


def find_lesion(
    image: Image.Image, file: Image.Image, pixels: NDArray | None = None
) -> tuple[Mask, Appearance]:
    """The lighter of a mask's two classes, or the opaque one. Its set may overrule this: see `polarity`.

    `image` holds the pixels of `file`, unless `pixels` are given in their place.
    """
    lossy = file.format in JPEGS
    if image.mode == "P" and image.getpalette() == _INVERTED_RAMP:
        return _under_inverted_table(_lighter(np.asarray(image), lossy), ~np.asarray(image))
    if image.mode == "P":
        return _from_palette(image, optimised=file.format == "GIF" or len(image.getpalette() or ()) == 3)
    if pixels is None:
        if image.mode in ("1", "LA", "PA", "CMYK", "YCbCr", "LAB"):
            image = image.convert({"1": "L", "LA": "RGBA", "PA": "RGBA"}.get(image.mode, "RGB"))
        pixels = np.asarray(image)
    lesion = _lighter(pixels, lossy)
    if getattr(file, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) != 0:
        return lesion, appearance(lesion, pixels)
    # A TIFF's way to invert the look-up table. Pillow applies it to all but 16-bit values.
    if image.mode == "L":
        return _under_inverted_table(~lesion, pixels)
    return _under_inverted_table(lesion, 65535.0 - pixels)


def appearance(lesion: Mask, shown: NDArray, palette: Palette = Palette.PLAIN) -> Appearance:
    """The levels are medians of a few pixels. What is transparent lies below black."""
    step = 1 + min(lesion.shape) // 12
    sampled, classes = shown[::step, ::step], lesion[::step, ::step]

    def level(of_lesion: bool) -> float:
        values = sampled[classes == of_lesion]
        if not len(values):
            first = np.unravel_index(lesion.argmax() if of_lesion else lesion.argmin(), lesion.shape)
            if lesion[first] != of_lesion:
                return np.nan
            values = shown[first][None]
        if values.ndim == 2:
            opacity = values[:, 3] / np.iinfo(values.dtype).max if values.shape[1] == 4 else 1
            values = ((values[:, :3] @ _LUMA + 1.0) * opacity - 1).astype(float).round(2)
        median = float(np.sort(values)[len(values) // 2])
        return 0.0 if math.isnan(median) else median

    return Appearance(look(lesion), level(False), level(True), palette)


def _under_inverted_table(by_value: Mask, shown: NDArray) -> tuple[Mask, Appearance]:
    """The values count, unless they were chosen to display correctly."""
    lesion = ~by_value if look(by_value) < 0 else by_value
    return lesion, appearance(lesion, shown, Palette.OPEN)


def _from_palette(image: Image.Image, optimised: bool) -> tuple[Mask, Appearance]:
    indices, shown = np.asarray(image), np.asarray(image.convert("RGBA"))
    lesion = _lighter(shown, lossy=False)
    if indices.min() != indices.max() and (lesion.all() or not lesion.any()):
        lesion = _lighter(indices, lossy=False)  # the colours say nothing
        return lesion, appearance(lesion, indices)
    if not lesion[indices == 0].any() or (optimised and lesion.all()):
        return lesion, appearance(lesion, shown)
    # Index 0 is the background to labelling tools, but any colour to an optimiser: the picture decides.
    border, center = border_and_center(lesion)
    outer = lesion if border > center else ~lesion
    # Skin around a lesion has more corners than one.
    doubt = center != border and not look(lesion) and cv2.connectedComponents(outer.view(np.uint8))[0] == 2
    lesion = lesion if center > border or (center == border and border < 0.5) else ~lesion
    return lesion, appearance(lesion, shown, Palette.IN_DOUBT if doubt else Palette.OPEN)


def _lighter(pixels: NDArray, lossy: bool) -> Mask:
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
    if np.count_nonzero(lesion) == np.count_nonzero(grey != low if low else grey):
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
    low, high = float(values[0]), float(values[-1])
    colors = _class_colors(pixels, lossy, noisy=lossy or len(values) > _FEW_LEVELS)
    levels = sorted(float(color @ _LUMA if len(color) == 3 else color[0]) for color in colors)
    # Ringing overshoots the two levels by a little; a thin third class, such as an outline, by a lot.
    if len(levels) > 2 or (len(levels) == 2 and not lossy and high - low > 2 * (levels[1] - levels[0])):
        found = [",".join(f"{value:g}" for value in color) for color in sorted(colors, key=sum)]
        names = [f"({name})" if "," in name else name for name in found] + ["others"] * (len(levels) == 2)
        raise ValueError(f"has several classes, with values {some_of(names)}; save the lesion alone")
    if len(levels) < 2:  # the lesion is too small for a patch; in a JPEG the extremes are ringing
        upper = grey > (low + high) / 2
        levels = [float(np.median(grey[side])) for side in (~upper, upper)] if lossy else [low, high]
    dark, light = levels
    margin = (light - dark) / 5
    in_light = int(counts[values >= light - margin].sum())
    if counts[values > dark + margin].sum() - in_light > min(4 * in_light, 0.4 * grey.size):
        raise ValueError(_SHADES)
    return dark, light


def _class_colors(pixels: NDArray, lossy: bool, noisy: bool) -> list[NDArray]:
    """The colours that fill whole patches, the commonest first."""
    contrast = float(pixels.max()) - float(pixels.min())
    calm = cv2.medianBlur(pixels, 5) if lossy else pixels
    spread = cv2.morphologyEx(calm, cv2.MORPH_GRADIENT, _PATCH).reshape(-1, pixels[0, 0].size)
    stride = 1 + len(spread) // 250_000
    flat = (spread[::stride] <= (_RIPPLE * contrast if lossy else 0)).all(axis=1)
    samples = calm.reshape(spread.shape)[::stride][flat].astype(np.float64)
    _, firsts, counts = np.unique(samples @ _LUMA[: samples.shape[1]], return_index=True, return_counts=True)
    colors = samples[firsts]
    classes: list[NDArray] = []
    least = 0.0
    while counts.sum() > least:
        distances = np.abs(colors - colors[counts.argmax()]).max(axis=1)
        near = distances <= (_NOISE * contrast if noisy else 0)
        if counts[near].sum() > least:
            classes.append(colors[counts.argmax()])
        colors, counts = colors[~near], counts[~near]
        least = least or (_LEAST_CLASS * counts.sum() if noisy else 0)
    return classes
