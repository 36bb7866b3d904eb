"""The masks that an audit lists though they are valid."""

from pathlib import Path

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.io.problems import Problem

_FULL_FRAME = 0.99


def oddities(dataset: Dataset) -> list[Problem]:
    """Masks that are valid but worth a look: empty, full-frame, inverted-looking or repeated."""
    facts, odd = dataset.mask_cache.fetch().facts, []
    first_with: dict[bytes, str] = {}
    for mask, bits, look in zip(dataset.masks.itertuples(), facts["bits"], facts["look"], strict=True):
        looks_inverted = look > 0 if mask.source.inverted else look < 0
        if mask.area == 0 or (mask.area >= _FULL_FRAME and not looks_inverted):
            causes = ["fills the frame" if mask.area else "is empty"]
        else:
            causes = ["looks inverted: it surrounds the skin"] if looks_inverted else []
            causes += [f"repeats {first_with[bits]}"] if bits in first_with else []
            first_with.setdefault(bits, f"{Path(mask.path).name} of {mask.image_id}")
        odd += [Problem(mask.path, f"the mask of {mask.image_id} {cause}") for cause in causes]
    return odd
