"""One table for every source of data, a row per mask. Nothing after it knows where the data came from."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import pandas as pd

from lesion_agreement.data.discovery.annotated import read_annotated
from lesion_agreement.data.discovery.combine import combine
from lesion_agreement.data.discovery.listing import match_key
from lesion_agreement.data.discovery.metadata import fill_groups
from lesion_agreement.data.discovery.roots import read_roots
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.data.settings import Need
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
    return as_table(find_rows(roots, "masks", need_images, label))


def as_table(rows: Sequence[Row]) -> pd.DataFrame:
    table = pd.DataFrame(map(attrgetter(*COLUMNS), rows), columns=list(COLUMNS), dtype=str)
    return table.assign(links=pd.Series([row.links for row in rows], dtype=object))


def existing_roots(roots: Sequence[Path]) -> list[Path]:
    """Absolute, and each once."""
    paths = list(dict.fromkeys(Path(os.path.abspath(Path(root).expanduser())) for root in roots))  # noqa: PTH100
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a data folder or a manifest.")
    return paths


def find_rows(
    roots: Sequence[Path], need: Need, need_images: bool = True, label: Sequence[str] = ()
) -> list[Row]:
    """The manifest's rows: one for each mask, or for each image where no lesion masks are needed."""
    paths = existing_roots(roots)
    rows = (
        read_roots(paths, label, need_images)
        if need == "masks"
        else read_annotated(paths, need, need_images, label)
    )
    _unify_spellings(rows)
    _log_counts(rows, with_masks=need in ("masks", "maps"))
    rows = combine(rows)
    fill_groups(rows)
    rows.sort(key=attrgetter("image_id", "annotator", "mask", "region"))
    return rows


def refuse_twins(rows: Sequence[Row]) -> None:
    if twins := [row for row in rows if row.source_id]:
        raise UserError(
            f"{twins[0].root} holds {len(twins)} images that a generator made from others "
            f"({some_of((row.image_id for row in twins), 3)}). They may only be trained on, beside their "
            "sources: give their folder as data.synthetic=DIR, and keep it out of other data folders."
        )


def _unify_spellings(rows: Sequence[Row]) -> None:
    """`Bob` and `bob` are one annotator, under the commoner spelling."""
    for column in "annotator", "tool", "skill":
        commonest: dict[str, str] = {}
        counts = Counter(map(attrgetter(column), rows)).most_common()
        spelling = {name: commonest.setdefault(match_key(name), name) for name, _ in counts}
        for row in rows if len(commonest) < len(spelling) else ():
            setattr(row, column, spelling[getattr(row, column)])


def _log_counts(rows: Sequence[Row], with_masks: bool) -> None:
    by_root: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_root[row.root].append(row)
    for root, found in by_root.items():
        images = {row.image: row.split for row in found if row.image}
        layouts = Counter(row.layout for row in found if row.mask)
        parts = [f"{len(images)} images"]
        if with_masks:
            parts.append(" and ".join(f"{n} masks ({layout})" for layout, n in layouts.items()) or "no masks")
        for name, values in ("annotators", (row.annotator for row in found)), ("splits", images.values()):
            if counts := Counter(filter(None, values)):
                parts.append(f"{name} {some_of((f'{key} ({n})' for key, n in sorted(counts.items())), 8)}")
        logger.info("%s: %s", root, "; ".join(parts))
