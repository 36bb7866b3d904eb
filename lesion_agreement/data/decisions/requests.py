"""What is sent to be drawn again: its file's name, which says what an answer replaces, and its outline."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask
from lesion_agreement.data.decisions.table import Decision
from lesion_agreement.data.decisions.verdicts import Verdicts
from lesion_agreement.grouping import grouped
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.consensus import majority
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.reading import read_mask

# In the name, because every tool and every form of export keeps that.
CODES = re.compile(r"_redo_(?P<image>[0-9a-f]{10})(?P<masks>[0-9a-f]{6})")
_LONGEST_ID = 48  # Label Studio cuts an upload's path at 100 characters


class Request(NamedTuple):
    """One new outline, for one mask or for those of a whole image."""

    image: KnownImage
    masks: Sequence[KnownMask]
    decision: Decision

    @property
    def stem(self) -> str:
        if not self.masks:  # its first mask replaces nothing, and comes back as ordinary data
            return self.image.image_id.replace("/", "_")
        readable = re.sub(r"[^\w-]+", "_", self.image.image_id, flags=re.A)[:_LONGEST_ID]
        return f"{readable}_redo_{image_code(self.image)}{masks_code(self.masks)}"


def requests_among(image: KnownImage, masks: Iterable[KnownMask], verdicts: Verdicts) -> list[Request]:
    redone = [mask for mask in masks if mask in verdicts and verdicts[mask].decision == "redo"]
    groups = grouped(redone, lambda mask: mask.digest if verdicts[mask].mask else "")
    return [Request(image, group, verdicts[group[0]]) for group in groups.values()]


def image_code(image: KnownImage) -> str:
    return key_of(image.image_id)[:10]


def masks_code(masks: Iterable[KnownMask]) -> str:
    return key_of(sorted({mask.digest for mask in masks}))[:6]


def outline_of(masks: Sequence[KnownMask]) -> Mask:
    """Their majority, over the image's stored pixels."""
    geometry = masks[0].source.image
    assert geometry, "a data set's masks are lined up with their images"
    lesions = (read_mask(mask.source).lesion for mask in masks)
    return majority([resize_mask(lesion, geometry.height, geometry.width) for lesion in lesions])
