"""What every tool's reader returns. Coordinates are pixels from the image's top left corner."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lesion_agreement.errors import MISSHAPEN
from lesion_agreement.ingest.listing import File
from lesion_agreement.ingest.names import Folders
from lesion_agreement.pixels.regions import Shape

_ELLIPSE_POINTS = 180


class Mark(NamedTuple):
    label: str
    shape: Shape | None  # None for a point or a line, which encloses nothing
    is_box: bool = False


class Drawing(NamedTuple):
    """What one person drew on one image."""

    layout: str
    export: File
    place: Folders  # where it is filed, which may name the annotator
    image_names: Sequence[str]  # the first that is found is the image
    size: tuple[int, int] | None
    marks: list[Mark]
    frame: str
    annotator: str = ""
    split: str = ""
    complete: bool = False  # without a shape there is no lesion; elsewhere the image may have been skipped
    fields: Mapping[str, Any] = {}  # what else the export says of the image, such as its patient
    is_predicted: bool = False


def mark(label: str, draw: Callable[[], Shape | None], is_box: bool = False) -> Mark:
    """A damaged shape spoils its own mask and no other, and the check of all files names the image."""
    try:
        shape = draw()
    except MISSHAPEN as error:
        return Mark(label, refused(f"has a damaged shape ({cause_of(error)}); draw it again"), is_box)
    if shape and shape["kind"] == "rings" and all(len(ring) < 6 for ring in shape["rings"]):
        shape = None  # a polygon that was begun and left
    return Mark(label, shape, is_box)


def cause_of(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    return (int(width), int(height)) if width and height else None


def polygon(*rings: ArrayLike) -> Shape:
    coordinates = [np.asarray(ring, dtype=float).round(3).ravel().tolist() for ring in rings]
    return {"kind": "rings", "rings": coordinates}


def closed_line(points: ArrayLike) -> Shape | None:
    """A line that ends where it began outlines an area, and another does not."""
    corners = np.asarray(points, dtype=float).reshape(-1, 2)
    return polygon(corners) if np.abs(corners[0] - corners[-1]).max() <= 1 else None


def ellipse(center: Sequence[float], radii: Sequence[float], degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    return _turned(np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii + center, degrees, center)


def box(
    corner: Sequence[float], opposite: Sequence[float], degrees: float = 0, pivot: ArrayLike | None = None
) -> Shape:
    """Turned clockwise about `pivot`, by default its centre."""
    points = np.array([corner, (opposite[0], corner[1]), opposite, (corner[0], opposite[1])])
    return _turned(points, degrees, points.mean(axis=0) if pivot is None else pivot)


def refused(cause: str) -> Shape:
    return {"kind": "refused", "cause": cause}


def _turned(points: ArrayLike, degrees: float, pivot: ArrayLike) -> Shape:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    origin = np.asarray(pivot)
    return polygon((np.asarray(points) - origin) @ np.array([[cos, sin], [-sin, cos]]) + origin)
