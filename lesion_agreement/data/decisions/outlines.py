"""A mask as text, for the page and for a cell of `decisions.csv`.

The text is an SVG path over the image as a viewer shows it, and then the size of its frame, as in
`M4 4l8 0 0 6-8 0z 64x48`. A ring inside another is a hole. The size comes last, so a cut cell is noticed.
"""

import json
import re

import cv2
import numpy as np
from contourpy import contour_generator

from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.orientation import to_displayed

# The page's script uses this pattern too.
OUTLINE = re.compile(r"(M\d+ \d+l-?\d+[ -]\d+([ -]\d+[ -]\d+)*z)* ?[1-9]\d*x[1-9]\d*")
_TOLERANCE = 0.9  # in half pixels; it evens out the steps of a slanted edge
_LONG_RING = 200  # points; in a shorter one each pixel counts, so its tolerance is less


def trace(mask: Mask, orientation: int, longest_side: int) -> str:
    """The border of a mask over its image's stored pixels, in half pixels of at most `longest_side`."""
    scale = min(1, longest_side / max(mask.shape))
    height, width = (max(1, round(side * scale)) for side in mask.shape)
    shown = np.ascontiguousarray(to_displayed(resize_mask(mask, height, width), orientation), np.uint8)
    left, top, across, down = cv2.boundingRect(shown)
    path = ""
    for line in contour_generator(z=np.pad(shown[top : top + down, left : left + across], 1)).lines(0.5):
        points = np.rint(2 * (np.asarray(line)[:-1] + np.array([left, top])) - 1).astype(np.int32)
        corners = cv2.approxPolyDP(points, _TOLERANCE * min(1, len(points) / _LONG_RING), closed=True)[:, 0]
        steps = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())).replace(" -", "-")
        path += f"M{corners[0, 0]} {corners[0, 1]}l{steps}z"
    return f"{path} {2 * shown.shape[1]}x{2 * shown.shape[0]}".strip()


def as_region(outline: str) -> str:
    """The outline as `pixels.regions` draws it, at the size of the displayed image."""
    *rings, frame = (np.array(re.findall(r"-?\d+", part), float) for part in outline.split("z"))
    corners = [ring.reshape(-1, 2).cumsum(axis=0).tolist() for ring in rings]
    return json.dumps({"size": None, "shapes": [{"kind": "rings", "unit": list(frame), "rings": corners}]})
