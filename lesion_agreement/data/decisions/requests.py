"""What is sent to be drawn again, and the tag in its file's name that says what an answer replaces."""

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask
from lesion_agreement.data.decisions.table import Decision
from lesion_agreement.grouping import grouped
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.consensus import midway
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.reading import read_mask

# The tag is in the name, because every tool and every form of export keeps that.
TAG = re.compile(r"_redo_(?P<image>[0-9a-f]{10})(?P<masks>[0-9a-f]{6})(?P<draft>_draft[0-9a-f]{6})?")
_LONGEST_NAME = 48  # Label Studio cuts an upload's path at 100 characters


class Request(NamedTuple):
    """One new outline, which replaces these masks. Without masks, it is the image's first."""

    image: KnownImage
    masks: Sequence[KnownMask]
    decision: Decision

    def tagged(self, name: str) -> str:
        """The stem of the exported file, if the image is sent under `name`: its id or its code."""
        readable = re.sub(r"[^\w-]+", "_", name, flags=re.A)[:_LONGEST_NAME]
        return f"{readable}_redo_{image_tag(name)}{masks_tag(self.masks)}"


def requests_among(image: KnownImage, masks: Iterable[KnownMask]) -> list[Request]:
    """A request for each mask that is marked redo. Those marked through their image share one."""
    redone = {mask: mask.decision for mask in masks if mask.decision and mask.is_sent_back}
    groups = grouped(redone, lambda mask: mask.digest if redone[mask].mask else "")
    return [Request(image, group, redone[group[0]]) for group in groups.values()]


def image_tag(name: str) -> str:
    return key_of(name)[:10]


def masks_tag(masks: Iterable[KnownMask]) -> str:
    return key_of(sorted({mask.short_digest for mask in masks}))[:6]


def draft_tag(draft: Mask) -> str:
    """Follows the tag of an image that is sent with a draft, and tells whether that comes back untouched."""
    return f"_draft{sha256(np.packbits(draft).data).hexdigest()[:6]}"


def outline_of(masks: Sequence[KnownMask]) -> Mask:
    """The outline midway between an image's masks, over its stored pixels."""
    geometry = masks[0].source.image
    assert geometry, "a data set's masks are lined up with their images"
    lesions = (read_mask(mask.source).lesion for mask in masks)
    return midway([resize_mask(lesion, geometry.height, geometry.width) for lesion in lesions])
