"""What a table's lines say of their images: patient, lesion, annotator and metadata."""

import logging
from collections import Counter
from collections.abc import Mapping

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import file_name, match_key
from lesion_agreement.ingest.names import CASE_WORDS, UNKNOWN, has_word
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.tables.columns import Place, Source
from lesion_agreement.ingest.tables.diagnoses import flag
from lesion_agreement.io.spreadsheets import unescape_cell

logger = logging.getLogger(__name__)

_KINDS = ("group", "patient", "lesion")
_TRAITS = ("annotator", "tool", "skill", "origin")


def add_facts(source: Source, search: Search) -> None:
    """Adds them to the rows of each line, and logs the role of each column."""
    kinds = {
        name: kind for kind in _KINDS for name in source.roles[kind] if _names_cases(source, name, search)
    }
    unused = [*source.with_roles(*_KINDS, "id"), *([] if search.needs_labels else source.roles["label"])]
    further = [name for name in unused if name not in (*kinds, source.id_column)] + source.others
    for line, rows in source.lines.items():
        cells = source.table.rows[line]
        links = tuple(
            (kind, unescape_cell(cells[name]))
            for name, kind in kinds.items()
            if cells[name].lower() not in UNKNOWN
        )
        metadata = {name: unescape_cell(cells[name]) for name in further if cells[name]}
        for row in rows:
            row.links += links
            row.metadata = _merged(row.metadata, metadata) if row.metadata else metadata
    _fill_down(source)
    if source.first("synthetic"):
        _add_synthetic(source)
    if source.with_roles(*_TRAITS):
        _add_traits(source)

    shown = {role: [name for name in found if name not in further] for role, found in source.roles.items()}
    shown["metadata"] = further
    roles = [f"{role} from {some_of(source.spelled(found))}" for role, found in shown.items() if found]
    logger.info(
        "%s names %d images: %s", source.name, len({row.key for row in source.rows}), "; ".join(roles)
    )
    if source.place <= Place.INSIDE and (n_absent := len(source.table.rows) - len(source.lines)):
        search.passed_over[f"lines of {source.path.name} whose image is not there"] += n_absent


def _fill_down(source: Source) -> None:
    """Merged cells leave a patient on their first line only. That reading is added as a column."""
    for name in source.with_roles("patient", "group") + [
        name for name in source.others if has_word(name, CASE_WORDS)
    ]:
        cells, lines, last = source.cells(name), source.table.rows, ""
        if next(iter(lines)) in cells and 2 < len({*cells.values()}) == len(cells) <= 2 * len(lines) / 3:
            for line in lines:
                last = cells.get(line, last)
                for row in source.lines.get(line, ()):
                    row.metadata = {**(row.metadata or {}), f"{name}_filled_down": last}


def _names_cases(source: Source, column: str, search: Search) -> bool:
    """A column called just `group` or `lesion` is as often a class, unless it holds several codes."""
    is_manifest = source.place == Place.MANIFEST or (search.needs_labels and bool(source.roles["label"]))
    if column not in ("group", "lesion") or is_manifest or "group" in source.stated:
        return True
    sizes = Counter(source.cells(column).values())
    n_codes = sum(any(map(str.isdigit, value)) for value in sizes)
    return len(sizes) > 2 and 2 * n_codes > len(sizes) and 1 < sizes.total() / len(sizes) <= 50


def _merged(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """A column in which an image's lines differ is not about the image."""
    return {
        **earlier,
        **{name: cell if earlier.get(name, cell) == cell else "" for name, cell in later.items()},
    }


def _add_synthetic(source: Source) -> None:
    for line, rows in source.lines.items():
        cell = source.cell(line, "synthetic")
        if flag(cell) is None:
            raise UserError(
                f"{source.name}, line {line}: synthetic is {cell!r}. Write true, false or nothing."
            )
        for row in rows if flag(cell) else ():
            row.synthetic, row.source_id = "true", source.cell(line, "source_id")


def _add_traits(source: Source) -> None:
    """Adds who drew a mask and how, where a line means one mask."""
    for line, rows in source.lines.items():
        mask = match_key(file_name(source.cell(line, "mask")))
        meant = [row for row in rows if not mask or match_key(file_name(row.mask)) == mask]
        if len(meant) == 1:
            for role in _TRAITS:
                setattr(meant[0], role, getattr(meant[0], role) or source.cell(line, role))
