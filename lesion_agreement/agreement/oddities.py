"""The masks that an audit lists though they are valid."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.io.problems import Problem

_FULL_FRAME = 0.99


def oddities(dataset: Dataset) -> list[Problem]:
    """Masks that are valid but worth a look: empty, full-frame, inverted-looking or repeated."""
    facts = dataset.mask_cache.fetch().facts
    facts["look"] *= np.where([source.inverted for source in dataset.mask_cache.sources], -1, 1).astype("i1")
    odd = []
    seen: dict[bytes, list[str]] = defaultdict(list)
    for (path, image_id), (bits, area, looks) in zip(
        dataset.masks[["path", "image_id"]].to_numpy().tolist(),
        facts[["bits", "area", "look"]].tolist(),
        strict=True,
    ):
        if area == 0:
            odd.append(Problem(path, f"the mask of {image_id} is empty"))
        elif area >= _FULL_FRAME and looks >= 0:
            odd.append(Problem(path, f"the mask of {image_id} fills the frame"))
        else:
            if looks < 0:
                odd.append(Problem(path, f"the mask of {image_id} looks inverted: it surrounds the skin"))
            if seen[bits]:
                odd.append(Problem(path, f"the mask of {image_id} repeats {seen[bits][0]}"))
            seen[bits].append(f"{Path(path).name} of {image_id}")
    return odd
