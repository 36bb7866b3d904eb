"""Whether what passes for a mask is an annotator's, or a copy, a program's result or a part."""

import logging
import re
from collections.abc import Container, Iterable, Sequence
from itertools import combinations, islice
from pathlib import Path

from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import File, split_extension
from lesion_agreement.ingest.names import is_no_person, role_of
from lesion_agreement.ingest.namesakes import are_copies
from lesion_agreement.ingest.patterns import pattern_of
from lesion_agreement.ingest.pictures.contents import small_mask
from lesion_agreement.ingest.pictures.sorting import Mask
from lesion_agreement.ingest.rows import Row, by_image
from lesion_agreement.ingest.search import HOW_TO_WRITE, Search, Unexplained

logger = logging.getLogger(__name__)

_COPY_NUMBER = re.compile(r" \d+(?=\.\w+$)")
_IMAGES_COMPARED = 30
_LEAST_OVERLAP = 0.2  # of the smaller mask; two lesions may touch

Pair = tuple[Row, Mask]


def without_copies(pairs: Sequence[Pair]) -> list[Pair]:
    """Leaves out the masks that would pass for a further annotator's: copies, and programs' results."""
    kept, left_out, seen = [], [], set()
    for row, mask in sorted(pairs, key=lambda pair: pair[1].file.is_jpeg):  # the lossless format stays
        key = row.key, split_extension(row.mask)[0]
        if key in seen or is_no_person(row.annotator) or _is_numbered_copy(row.mask):
            left_out.append(row.mask)
        else:
            seen.add(key)
            kept.append((row, mask))
    if left_out:
        logger.warning(
            "Leaving out %d masks that are named like copies or a program's results: %s. "
            "If they are annotators', name them in data.masks.",
            len(left_out),
            some_of(left_out, 3),
        )
    return kept


def _is_numbered_copy(path: str) -> bool:
    """macOS and iCloud name a copy `mask 2.png`. A second annotator's file would have other bytes."""
    original = _COPY_NUMBER.sub("", path)
    return original != path and Path(original).is_file() and are_copies(path, original)


def refuse_strays(pairs: Sequence[Pair], unsure: Container[File]) -> None:
    """Beside masks that a name or a folder marks as such, others may be a model's."""
    filed = {(row.key, row.root) for row, mask in pairs if role_of(mask.file.folders) == "mask"}
    strays, sure = [], []
    for row, mask in pairs:
        if mask.file in unsure or (role_of(mask.file.folders) != "mask" and (row.key, row.root) in filed):
            strays.append((row, mask))
        else:
            sure.append((row, mask))
    if strays and sure:
        raise Unexplained(
            f"{strays[0][0].mask} is named after an image, but other masks are named or kept differently "
            f"({sure[0][0].mask}), so it may or may not be an annotator's mask.",
            {"If it is": {"masks": _patterns(pairs)}, "If not": {"masks": _patterns(sure)}},
            HOW_TO_WRITE,
        )


def refuse_parts(pairs: Sequence[Pair]) -> None:
    """Numbered masks that never overlap are more likely lesions than opinions."""
    numbered = by_image(row for row, _ in pairs if not row.annotator and not row.skill).values()
    apart = []
    for own in islice((own for own in numbered if len(own) > 1), _IMAGES_COMPARED):
        masks = (mask for row in own if (mask := small_mask(row.mask)) is not None and mask.any())
        for one, other in combinations(masks, 2):
            if (one & other).sum() >= _LEAST_OVERLAP * min(one.sum(), other.sum()):
                return
            apart = own
    if apart:
        raise Unexplained(
            f"The masks of one image never overlap, as in {some_of(row.mask for row in apart)}. "
            "They may be separate lesions, or annotators who disagree.",
            {
                "To join the lesions": {"masks": _patterns(pairs, number="{part}")},
                "If annotators": {"masks": _patterns(pairs)},
            },
        )


def _patterns(pairs: Iterable[Pair], number: str = "*") -> list[str]:
    """For `data.masks`, with `*` for the folders that a mask shares with its image."""
    found = set()
    for row, (file, _, fields) in pairs:
        id = fields["id"]
        name = file.stem.replace(id, "{id}" if id else "{id:}", 1)
        folders = ["*" if row.image and folder in row.folders else folder for folder in file.folders]
        if folders and "{id" not in name:
            folders[-1] = "{id}"
        found.add("/".join((*folders, re.sub(r"\d+$", number, name) + f".{file.extension}")))
    return sorted(found)


def refuse_unpaired(pairs: Sequence[Pair], images: Sequence[File], search: Search) -> None:
    """Pictures that look like masks, and would be left out as images without one, may be the real truth."""
    used = {row.image for row, _ in pairs}
    if all(file.path in used for file in images):
        return
    batches = grouped(images, lambda file: (file.folders, file.extension)).values()
    unused = [files for files in batches if not any(file.path in used for file in files)]
    if len(unused) == len(batches):
        return
    if odd := [files for files in unused if small_mask(files[0].path) is not None]:
        in_use = filter(None, ([file for file in files if file.path in used] for files in batches))
        raise Unexplained(
            f"The pictures in {some_of(Path(files[0].path).parent for files in odd)} look like masks, but "
            f"are named after no image. The masks that are, such as {pairs[0][0].mask}, may then be of "
            "something else.",
            {
                "If these are the truth": {
                    "images": [*map(pattern_of, in_use)],
                    "masks": [*map(pattern_of, odd)],
                },
                "If not": search.ignoring(
                    f"{Path(first.path).parent.name}/*.{first.extension}" for first, *_ in odd
                ),
            },
            HOW_TO_WRITE,
        )
