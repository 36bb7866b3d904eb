"""Lists of image ids, for `selection.ids`."""

import re
from pathlib import Path

from lesion_agreement.data.discovery.file_lists import paths_in
from lesion_agreement.data.discovery.listing import id_of
from lesion_agreement.errors import UserError
from lesion_agreement.io.tables import peek_columns, read_rows, read_text

_ID_COLUMNS = ("image_id", "isic_id", "id", "image_name", "img_id", "image")  # the first one present is used


def read_ids(path: Path) -> frozenset[str]:
    """From a line per id or file name, a table with an id column, or one of the paper's lists."""
    if columns := peek_columns(path, _ID_COLUMNS):
        column = next(name for name in _ID_COLUMNS if name in columns)
        names = [cells[column] for cells in read_rows(path, _ID_COLUMNS).rows.values()]
    else:
        lines = enumerate(read_text(path).splitlines(), start=1)
        names = [_name_in(line, f"{path}, line {number}") for number, line in lines]
    ids = frozenset(id_of(name) for name in names if name)
    if not ids:
        raise UserError(f"{path} lists no ids. Write one image id on each line.")
    return ids


def _name_in(line: str, where: str) -> str:
    line = line.strip().strip(',;"').strip()
    if line.startswith("#"):
        return ""
    if paths := paths_in(line):
        return paths[0]
    if re.search(r"[,;\t]", line):
        raise UserError(
            f"{where} holds several values: {line[:80]!r}. Write one id on each line, or name the column "
            "of ids image_id."
        )
    return line
