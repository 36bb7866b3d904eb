"""One table for every source of data, a row per mask. Nothing after it knows where the data came from."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import pandas as pd

from lesion_agreement.data.layouts.combine import combine
from lesion_agreement.data.layouts.listing import match_key
from lesion_agreement.data.layouts.metadata import fill_groups
from lesion_agreement.data.layouts.roots import read_roots
from lesion_agreement.data.layouts.rows import Row
from lesion_agreement.errors import UserError, some_of

logger = logging.getLogger(__name__)

COLUMNS = (
    *("image_id", "image", "mask", "region", "frame", "annotator", "tool", "skill"),
    *("group", "split", "synthetic", "root"),
)


def load_manifest(roots: Sequence[Path], label: Sequence[str] = (), need_images: bool = True) -> pd.DataFrame:
    """The masks under `roots` (folders, manifests, lists, exports), sorted by image id.

    Every column is text, and "" is unknown. An image without a mask has `mask == ""`, and a mask without
    an image has `image == ""`. No picture is decoded, and a listed file need not exist. For an annotation
    tool's export, `mask` is the export and `region` is what `regions.rasterize` draws; `label` chooses
    among the export's labels. Without `need_images`, the roots may hold or list masks alone.
    """
    paths = list(dict.fromkeys(Path(os.path.abspath(Path(root).expanduser())) for root in roots))  # noqa: PTH100
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a data folder or a manifest.")
    rows = read_roots(paths, label, need_images)
    _unify_spellings(rows)
    _log_counts(rows)
    rows = combine(rows)
    fill_groups(rows)
    rows.sort(key=attrgetter("image_id", "annotator", "mask", "region"))
    return pd.DataFrame(map(attrgetter(*COLUMNS), rows), columns=list(COLUMNS), dtype=str)


def _unify_spellings(rows: Sequence[Row]) -> None:
    """`Bob` and `bob` are one annotator, under the commoner spelling."""
    for column in "annotator", "tool", "skill":
        commonest: dict[str, str] = {}
        counts = Counter(map(attrgetter(column), rows)).most_common()
        spelling = {name: commonest.setdefault(match_key(name), name) for name, _ in counts}
        for row in rows if len(commonest) < len(spelling) else ():
            setattr(row, column, spelling[getattr(row, column)])


def _log_counts(rows: Sequence[Row]) -> None:
    by_root: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_root[row.root].append(row)
    for root, found in by_root.items():
        images = {row.image: row.split for row in found if row.image}
        layouts = Counter(row.layout for row in found if row.mask)
        parts = [
            f"{len(images)} images",
            " and ".join(f"{count} masks ({layout})" for layout, count in layouts.items()) or "no masks",
        ]
        for name, values in ("annotators", (row.annotator for row in found)), ("splits", images.values()):
            if counts := Counter(filter(None, values)):
                parts.append(f"{name} {some_of((f'{key} ({n})' for key, n in sorted(counts.items())), 8)}")
        logger.info("%s: %s", root, "; ".join(parts))
