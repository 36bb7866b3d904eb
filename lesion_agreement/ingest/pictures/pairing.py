"""Pairs masks with their images, and makes sure that each is an annotator's: no copy, result or part."""

import logging
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import combinations, islice
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest import names
from lesion_agreement.ingest.annotators import name_by_folder
from lesion_agreement.ingest.diagnoses import Diagnosis
from lesion_agreement.ingest.listing import File, are_copies, id_of, match_key, path_parts, split_extension
from lesion_agreement.ingest.names import is_no_person, role_of
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.patterns import Fields
from lesion_agreement.ingest.pictures.sorting import BY_PATTERN, MaskFile, small_mask, sort_pictures
from lesion_agreement.ingest.questions import Question
from lesion_agreement.ingest.search import Row, Search, by_image

logger = logging.getLogger(__name__)

_COPY_NUMBER = re.compile(r" \d+(?=\.\w+$)")
_SAMPLES = 30  # of images, or of kinds of file, whose pixels are looked at
_LEAST_OVERLAP = 0.2  # of the smaller mask; two lesions may touch

Pair = tuple[Row, MaskFile]


def read_pictures(pictures: Sequence[File], search: Search) -> list[Row]:
    """A row for each mask, and for each image that has none."""
    found = sort_pictures(pictures, search)

    def row_of(image: File) -> Row:
        row = Row.of_image(image)
        if fields := found.fields.get(image.path):
            row.image_id = fields["id"]
            _apply(fields, row)
        return row

    if not search.needs_masks:
        search.passed_over["lesion masks"] += len(found.masks)
        return list(map(row_of, found.images))

    index = PictureIndex(found.images)
    # Fields such as {group} tell apart the images that share an id, wherever their masks are filed.
    by_fields = {_of_image(found.fields[file.path]): file for file in found.images if found.fields}
    by_fields = by_fields if len(by_fields) == len(found.images) else {}
    pairs = []
    for mask in found.masks:
        image = by_fields.get(_of_image(mask.fields)) or index.image_of(mask.file, mask.fields["id"])
        pairs.append((_with_mask(row_of(image) if image else None, mask), mask))
    name_by_folder([row for row, _ in pairs])
    if not pairs or found.masks[0].layout != BY_PATTERN:
        pairs = _without_copies(pairs)
        drawn = [pair for pair in pairs if not search.is_predicted(pair[0].mask)]
        search.questions += [*_strays(drawn, found.unsure), *_parts(drawn)]
        if drawn and not found.fields:
            search.questions += _unpaired(drawn, found.images, search)
    rows = [row for row, _ in pairs]
    if any("part" in mask.fields for mask in found.masks):
        rows = _with_parts_joined(rows)
    used = {row.image for row in rows}
    return rows + [row_of(file) for file in found.images if file.path not in used]


def _of_image(fields: Fields) -> tuple[str, ...]:
    return tuple(match_key(fields.get(name, "")) for name in ("id", "group", "split", "label"))


def _with_mask(row: Row | None, mask: MaskFile) -> Row:
    file, layout, fields = mask
    if not row:
        image_id = id_of(fields["id"]) or path_parts(file.path)[-2]  # as for `case/mask.png`
        row = Row(image_id, root=file.root, folders=file.folders)
    row.mask, row.frame, row.place, row.layout = file.path, names.frame_of(file.stem), file.folders, layout
    row.mask_root = file.root
    row.annotator, row.tool, row.skill = (fields.get(name, "") for name in ("annotator", "tool", "skill"))
    _apply(fields, row)
    return row


def _apply(fields: Fields, row: Row) -> None:
    """Adds what a user's pattern says of the image."""
    if fields.get("group", "").lower() not in names.UNKNOWN:
        row.links += (("group", fields["group"]),)
    if label := fields.get("label"):
        row.diagnoses += (Diagnosis((label,), "its path"),)
    if "split" in fields:
        row.split, row.is_split_stated = names.split_in(fields["split"]), True
        if not row.split:
            path = row.mask or row.image
            raise UserError(f"{{split}} is {fields['split']!r} for {path}. Allowed: train, val, test.")


def _with_parts_joined(rows: Sequence[Row]) -> list[Row]:
    wholes: dict[tuple[str, str], Row] = {}
    for row in sorted(rows, key=lambda row: row.mask):
        if (whole := wholes.setdefault((row.key, row.annotator), row)) is not row:
            whole.parts += (row.mask,)
    return list(wholes.values())


def _without_copies(pairs: Sequence[Pair]) -> list[Pair]:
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
        what = f"{len(left_out)} masks that are named like copies or a program's results"
        logger.warning("Leaving out %s: %s. To use them, give data.masks.", what, some_of(left_out, 3))
    return kept


def _is_numbered_copy(path: str) -> bool:
    """macOS and iCloud name a copy `mask 2.png`. A second annotator's file would have other bytes."""
    original = _COPY_NUMBER.sub("", path)
    return original != path and Path(original).is_file() and are_copies(path, original)


def _strays(pairs: Sequence[Pair], unsure: Container[File]) -> Iterator[Question]:
    """Beside masks that a name or a folder marks as such, others of the same root may be a model's."""

    def is_filed(mask: MaskFile) -> bool:
        return any(role_of((folder,)) == "mask" for folder in mask.file.folders)

    filed = {(row.key, mask.file.root) for row, mask in pairs if is_filed(mask)}
    marked_roots = {mask.file.root for _, mask in pairs if mask.file not in unsure}
    strays, sure = list[Pair](), list[Pair]()
    for row, mask in pairs:
        is_unmarked = mask.file in unsure and mask.file.root in marked_roots
        lies_apart = (row.key, mask.file.root) in filed and not is_filed(mask)
        (strays if is_unmarked or lies_apart else sure).append((row, mask))
    if strays and sure:
        yield Question(
            f"{strays[0][0].mask} is named after an image, but other masks are named or kept differently "
            f"({sure[0][0].mask}), so it may or may not be an annotator's mask.",
            {"If not": {"masks": _patterns(sure)}, "If it is": {"masks": _patterns(pairs)}},
        )


def _parts(pairs: Sequence[Pair]) -> Iterator[Question]:
    """Numbered masks that never overlap are more likely lesions than opinions."""
    numbered = by_image(row for row, _ in pairs if not row.annotator and not row.skill).values()
    apart = []
    for own in islice((own for own in numbered if len(own) > 1), _SAMPLES):
        masks = (mask for row in own if (mask := small_mask(row.mask)) is not None and mask.any())
        for one, other in combinations(masks, 2):
            if (one & other).sum() >= _LEAST_OVERLAP * min(one.sum(), other.sum()):
                return
            apart = own
    if apart:
        yield Question(
            f"The masks of one image never overlap, as in {some_of(row.mask for row in apart)}. "
            "They may be separate lesions, or annotators who disagree.",
            {
                "To join the lesions": {"masks": _patterns(pairs, number="{part}")},
                "If annotators": {"masks": _patterns(pairs)},
            },
        )


def _unpaired(pairs: Sequence[Pair], images: Sequence[File], search: Search) -> Iterator[Question]:
    """Pictures that look like masks must not pass for unlabelled images."""
    used = {row.image for row, _ in pairs}
    if used.issuperset(file.path for file in images):
        return
    kinds = grouped(images, lambda file: (file.folders[-1:], re.sub(r"\d+", "", file.stem), file.extension))
    repeated = sorted((files for files in kinds.values() if len(files) > 1), key=len, reverse=True)
    unused = [files for files in repeated if used.isdisjoint(file.path for file in files)]
    if odd := [files for files in unused[:_SAMPLES] if small_mask(files[0].path) is not None]:
        in_use = grouped((file for file in images if file.path in used), lambda file: file.folders[-1:])
        yield Question(
            f"{some_of(files[0].path for files in odd)} and others look like masks, but no image was found "
            "for them. They may be the truth. A manifest can state what no pattern does.",
            {
                "If these are the truth": {
                    "images": [*map(_pattern_of_folder, in_use.values())],
                    "masks": sorted({*map(_pattern_of_folder, odd)}),
                },
                "If not": search.ignoring({_wildcard(files[0]): None for files in odd}),
            },
        )


def _wildcard(file: File) -> str:
    return "/".join((Path(file.path).parent.name, re.sub(r"\d+", "*", file.stem) + f".{file.extension}"))


def _pattern_of_folder(files: Sequence[File]) -> str:
    """A pattern whose `{id}` lacks the word that ends all the files' names, if there is one."""
    endings = {re.sub(r"^.*?([-_. ][^-_. ]+)?$", r"\1", file.stem) for file in files}
    return "/".join(("**", *files[0].folders[-1:], "{id}" + (endings.pop() if len(endings) == 1 else "")))


def _patterns(pairs: Iterable[Pair], number: str = "*") -> list[str]:
    """For `data.masks`. They name no format, split or patient, so that they also fit files added later."""
    found = set()
    for row, (file, _, fields) in pairs:
        name = file.stem.replace(fields["id"], "{id}" if fields["id"] else "{id:}", 1)
        name = re.sub(r"\d+$", number, name)
        folders = ["*" if row.image and folder in row.folders else folder for folder in file.folders]
        if folders and "{id" not in name:
            folders[-1] = "{id}"
        path = re.sub(r"^(\*/)*", "**/", "/".join((*folders, name)))
        found.add(f"{path}.{file.extension}" if path == "**/{id}" else path)  # only its format marks it
    return sorted(found)
