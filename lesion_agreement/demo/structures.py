"""What makes a synthetic lesion one of seven classes, and the five textures that stand for its attributes.

They are caricatures, easy for a small network, and say nothing of what the real ones look like.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lesion_agreement.demo.lesions import Lesion, X, Y, noise, ramp
from lesion_agreement.masks.conditioning import Mask

_COLORS = {  # at the rim, and in the middle
    "MEL": ((70, 62, 84), (84, 100, 140)),
    "NV": ((160, 104, 66), (132, 80, 52)),
    "BCC": ((222, 128, 160), (226, 150, 190)),
    "AKIEC": ((226, 112, 62), (240, 170, 70)),
    "BKL": ((140, 138, 96), (150, 156, 112)),
    "DF": ((120, 92, 84), (206, 206, 204)),
    "VASC": ((176, 36, 58), (140, 36, 92)),
}
# Each attribute's share of the lesions, and its pattern's ink.
_ATTRIBUTES = {
    "pigment_network": (0.6, (26, 16, 14)),
    "negative_network": (0.3, (255, 252, 238)),
    "streaks": (0.3, (20, 24, 70)),
    "milia_like_cyst": (0.35, (255, 250, 170)),
    "globules": (0.4, (48, 8, 6)),
}


def place_attributes(rng: Generator, lesion: Lesion) -> dict[str, Mask]:
    """Each attribute's mask: empty, or a round patch in the lesion. Patches may overlap."""
    inside, masks = lesion.depth > 2, {}
    for name, (share, _) in _ATTRIBUTES.items():
        y, x = rng.choice(np.argwhere(inside))
        near = np.hypot(X - x, Y - y) < rng.uniform(0.35, 0.6) * lesion.radius
        masks[name] = near & inside & (rng.random() < share)
    return masks


def paint(
    rng: Generator, pixels: NDArray[np.uint8], lesion: Lesion, label: str, attributes: dict[str, Mask]
) -> NDArray[np.uint8]:
    """A photograph of `lesion`, in its class's colours and with its attributes' textures."""
    rim, middle = (np.array(color, np.float32) * rng.uniform(0.94, 1.06, 3) for color in _COLORS[label])
    inward = ramp(lesion.depth / lesion.radius, 0.2, 0.6)[..., None]
    color = (rim + inward * (middle - rim)) * (1 + 0.04 * noise(rng, 16))[..., None]
    image = pixels + 0.85 * ramp(lesion.depth, -3, 5)[..., None] * (color - pixels)
    across, down = (np.sin(0.65 * axis + noise(rng, 30)) for axis in (X, Y))
    for name, mask in attributes.items():
        pattern = across if name == "streaks" else np.fmax(across, down) - 0.5  # stripes, or a net
        pattern = pattern if name.endswith(("network", "streaks")) else -pattern  # its holes are dots
        image += 0.85 * (ramp(pattern, 0, 0.4) * mask)[..., None] * (_ATTRIBUTES[name][1] - image)
    return np.asarray(image.clip(0, 255), np.uint8)
