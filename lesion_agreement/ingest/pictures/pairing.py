"""Pairs a folder's masks with its images."""

from collections.abc import Callable, Sequence

from lesion_agreement.errors import UserError
from lesion_agreement.ingest import names
from lesion_agreement.ingest.listing import File, id_of, match_key, path_parts
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.patterns import Fields
from lesion_agreement.ingest.pictures import opinions
from lesion_agreement.ingest.pictures.annotators import name_by_folder, name_by_split_word
from lesion_agreement.ingest.pictures.sorting import BY_PATTERN, Mask, Sorted, sort_pictures
from lesion_agreement.ingest.rows import Diagnosis, Row
from lesion_agreement.ingest.search import Search

_OF_THE_IMAGE = ("group", "split", "label")


def read_pictures(pictures: Sequence[File], search: Search, are_masks: bool = False) -> list[Row]:
    """A row for each mask, and for each image that has none. With `are_masks`, none is an image."""
    found = sort_pictures(pictures, search, are_masks)
    index = PictureIndex(found.images)
    levels_are_stated = not any("**" in pattern.text for pattern in search.images)

    def row_of(image: File) -> Row:
        row = image_row(image)
        if fields := found.fields.get(image.path):
            row.image_id = fields["id"]
            _apply(fields, row)
            if levels_are_stated:
                row.stated |= {"levels"}
        return row

    images = [file for file in found.images if index.first_copy(file) is file]
    if not search.needs_masks:
        search.passed_over["lesion masks"] += len(found.masks)
        return list(map(row_of, images))

    image_of = _image_finder(found, index, search)
    pairs = [
        (_with_mask(row_of(image) if (image := image_of(mask)) else None, mask), mask) for mask in found.masks
    ]
    placed = [(row, mask.file.folders) for row, mask in pairs]
    name_by_folder(placed)
    name_by_split_word(placed)
    if pairs and found.masks[0].layout == BY_PATTERN:
        rows = [row for row, _ in pairs]
        if any("part" in pattern.fields for pattern in search.masks):
            rows = _with_parts_joined(rows)
    else:
        pairs = opinions.without_copies(pairs)
        opinions.refuse_strays(pairs, found.unsure)
        opinions.refuse_parts(pairs)
        if not found.fields:
            opinions.refuse_unpaired(pairs, images, search)
        rows = [row for row, _ in pairs]
    used = {row.image for row in rows}
    return rows + [row_of(file) for file in images if file.path not in used]


def image_row(image: File) -> Row:
    split = names.split_of(image.root, image.folders)
    return Row(id_of(image.path), image.path, split=split, root=image.root, folders=image.own_folders)


def _image_finder(found: Sorted, index: PictureIndex, search: Search) -> Callable[[Mask], File | None]:
    """Where all patterns have a field such as `{group}`, it tells apart the images that share an id."""
    shared = [
        name for name in _OF_THE_IMAGE if all(name in each.fields for each in (*search.images, *search.masks))
    ]
    if not (shared and found.fields and found.masks and found.masks[0].layout == BY_PATTERN):
        return lambda mask: index.image_of(mask.file, mask.fields["id"])

    def key(fields: Fields) -> tuple[str, ...]:
        return tuple(match_key(fields[name]) for name in ("id", *shared))

    by_key = {key(found.fields[file.path]): file for file in reversed(found.images)}
    return lambda mask: by_key.get(key(mask.fields))


def _with_mask(row: Row | None, mask: Mask) -> Row:
    file, layout, fields = mask
    if not row:
        image_id = id_of(fields["id"]) or path_parts(file.path)[-2]  # as for `case/mask.png`
        row = Row(image_id, root=file.root, folders=file.own_folders)
        if layout == BY_PATTERN:
            row.stated = frozenset({"levels"})
    row.mask, row.frame = file.path, names.frame_of(file.stem)
    row.split = row.split or names.split_of(file.root, file.folders)
    row.annotator, row.tool, row.skill = (fields.get(name, "") for name in ("annotator", "tool", "skill"))
    row.layout = names.challenge_of(file.root, file.folders) or layout
    if layout == BY_PATTERN:
        _apply(fields, row)
    return row


def _apply(fields: Fields, row: Row) -> None:
    """What a user's pattern says of the image."""
    row.stated |= fields.keys() & _OF_THE_IMAGE
    if fields.get("group", "").lower() not in names.UNKNOWN:
        row.links += (("group", fields["group"]),)
    if label := fields.get("label"):
        row.diagnoses += (Diagnosis((label,), "its path", public=False),)
    if "split" in fields:
        row.split = names.split_in(fields["split"])
        if not row.split:
            raise UserError(
                f"{{split}} is {fields['split']!r} for {row.mask or row.image}. Allowed: train, val, test."
            )


def _with_parts_joined(rows: Sequence[Row]) -> list[Row]:
    wholes: dict[tuple[str, str], Row] = {}
    for row in sorted(rows, key=lambda row: row.mask):
        if (whole := wholes.setdefault((row.key, row.annotator), row)) is not row:
            whole.parts += (row.mask,)
    return list(wholes.values())
