"""Whether a further mask of an image is another annotator's, or a copy, a program's result or a part."""

import logging
import re
from collections.abc import Sequence
from itertools import combinations, islice
from pathlib import Path

from lesion_agreement.data.discovery.contents import small_mask
from lesion_agreement.data.discovery.listing import JPEG_EXTENSIONS, Folders, file_name, split_extension
from lesion_agreement.data.discovery.names import is_no_person, role_of
from lesion_agreement.data.discovery.namesakes import are_copies
from lesion_agreement.data.discovery.rows import Row, by_image
from lesion_agreement.data.discovery.search import Search, Unexplained
from lesion_agreement.errors import some_of

logger = logging.getLogger(__name__)

_COPY_NUMBER = re.compile(r" \d+(?=\.\w+$)")
_IMAGES_COMPARED = 30
_LEAST_OVERLAP = 0.2  # of the smaller mask; two lesions may touch


def without_copies(placed: Sequence[tuple[Row, Folders]], search: Search) -> list[Row]:
    """Leaves out the masks that would pass for a further annotator's: copies, and programs' results."""
    kept, left_out, seen = [], [], set()
    # Of one mask in two formats, the lossless one stays.
    for row, folders in sorted(placed, key=lambda each: split_extension(each[0].mask)[1] in JPEG_EXTENSIONS):
        key = row.key, split_extension(row.mask)[0]
        if key in seen or is_no_person(row.annotator) or _is_numbered_copy(row.mask):
            left_out.append(row.mask)
        else:
            seen.add(key)
            kept.append((row, folders))
    if left_out:
        logger.warning(
            "Leaving out %d masks that are named like copies or a program's results: %s. "
            "If they are annotators', name them in data.masks.",
            len(left_out),
            some_of(left_out, 3),
        )
    _refuse_strays(kept, search)
    return [row for row, _ in kept]


def _is_numbered_copy(path: str) -> bool:
    """macOS and iCloud name a copy `mask 2.png`. A second annotator's file would have other bytes."""
    original = _COPY_NUMBER.sub("", path)
    return original != path and Path(original).is_file() and are_copies(path, original)


def _refuse_strays(placed: Sequence[tuple[Row, Folders]], search: Search) -> None:
    """Where the masks have folders named for them, a second one from elsewhere may be a model's."""
    filed = {(row.key, row.root) for row, folders in placed if role_of(folders) == "mask"}
    strays = {
        folders: row for row, folders in placed if role_of(folders) != "mask" and (row.key, row.root) in filed
    }
    if strays:
        row = next(iter(strays.values()))
        raise Unexplained(
            f"{row.image_id} has a mask in a folder of masks, and also {row.mask}, which may be an "
            "annotator's or a program's.",
            {
                "If an annotator's": {"masks": sorted({_pattern(*each) for each in placed})},
                "If not": search.ignoring(
                    _pattern(row, at).replace("{id}", "*") for at, row in strays.items()
                ),
            },
        )


def refuse_parts(rows: Sequence[Row]) -> None:
    """Numbered masks that never overlap are more likely lesions than opinions."""
    numbered = by_image(row for row in rows if not row.annotator and not row.skill).values()
    apart = []
    for own in islice((own for own in numbered if len(own) > 1), _IMAGES_COMPARED):
        masks = (mask for row in own if (mask := small_mask(row.mask)) is not None and mask.any())
        for one, other in combinations(masks, 2):
            if (one & other).sum() >= _LEAST_OVERLAP * min(one.sum(), other.sum()):
                return
            apart = own
    if apart:
        forms = sorted({re.sub(r"\d+(?=\.\w+$)", "{}", _pattern(row, ("**",))) for row in rows})
        raise Unexplained(
            f"The masks of one image never overlap, as in {some_of(row.mask for row in apart)}. "
            "They may be separate lesions, or annotators who disagree.",
            {
                "To join the lesions": {"masks": [form.replace("{}", "{part}") for form in forms]},
                "If annotators": {"masks": [form.replace("{}", "*") for form in forms]},
            },
        )


def _pattern(row: Row, folders: Folders) -> str:
    path = "/".join((*folders, file_name(row.mask)))
    return re.sub(rf"(?<![^\W_]){re.escape(row.image_id)}(?!\d)(?=[^/]*$|/)", "{id}", path, flags=re.I)
