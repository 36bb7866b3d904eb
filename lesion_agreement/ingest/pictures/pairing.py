"""Pairs masks with their images."""

from collections.abc import Sequence

from lesion_agreement.errors import UserError
from lesion_agreement.ingest import names
from lesion_agreement.ingest.annotators import name_by_folder
from lesion_agreement.ingest.diagnoses import Diagnosis
from lesion_agreement.ingest.listing import File, id_of, match_key, path_parts
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.patterns import Fields
from lesion_agreement.ingest.pictures import opinions
from lesion_agreement.ingest.pictures.sorting import BY_PATTERN, MaskFile, sort_pictures
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import Search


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
    pairs = []
    for mask in found.masks:
        is_placed = len(by_fields) == len(found.images) and _of_image(mask.fields) in by_fields
        image = (
            by_fields[_of_image(mask.fields)] if is_placed else index.image_of(mask.file, mask.fields["id"])
        )
        pairs.append((_with_mask(row_of(image) if image else None, mask), mask))
    name_by_folder([row for row, _ in pairs])
    if not pairs or found.masks[0].layout != BY_PATTERN:
        pairs = opinions.without_copies(pairs)
        opinions.question(pairs, found, search)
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
