"""Lists of image ids, for `selection.ids`."""

import re
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.listing import id_of, is_picture
from lesion_agreement.ingest.names import NAME_COLUMNS
from lesion_agreement.ingest.tables.manifests import paths_in
from lesion_agreement.io.tables import peek_columns, read_table, read_text


def read_ids(path: Path) -> frozenset[str]:
    """From a line per id or file name, a table with an id column, or one of the paper's lists."""
    if peek_columns(path, NAME_COLUMNS):
        table = read_table(path, {*NAME_COLUMNS, "format_version"})
        # File names go before ids, which may number the rows. Our own tables have the ids that we gave.
        ours = [name for name in ("image_id", "id") if name in table and "format_version" in table]
        present = ours or [name for name in NAME_COLUMNS if name in table]
        names = table[max(present, key=lambda name: any(map(is_picture, table[name])))].tolist()
    else:
        lines = [line.strip(' \t,;"') for line in read_text(path).splitlines() if not line.startswith("#")]
        if rows := [line for line in lines if re.search(r"[,;\t]", line) and not paths_in(line)]:
            way_out = "Write one id on each line, or name the column of ids image_id."
            raise UserError(f"{path} has a line of several values: {rows[0][:80]!r}. {way_out}")
        names = [(paths_in(line) or [line])[0] for line in lines]
    ids = frozenset(id_of(name) for name in names if name)
    if not ids:
        raise UserError(f"{path} lists no ids. Write one image id on each line.")
    return ids
