"""The style of each mask: who or what drew it, or which data set it is from."""

from pathlib import Path

import pandas as pd

from lesion_agreement.data.dataset import MASK_TRAITS, Dataset, data_name
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import bare_name

COMMON = "common"  # what all masks have in common, and so the style of those whose own is unknown
SOURCE = "source"


def mask_styles(data: Dataset, column: str) -> pd.Series:
    """A name for each row of `data.masks`, from a column of the masks or of the images' metadata."""
    paths = data.images["path"].repeat(data.images["n_masks"]).tolist()
    rows = {row.image: row for row in data.manifest.itertuples()}
    sources = {root: data_name((Path(root),)) for root in {row.root for row in rows.values()}}
    known = pd.DataFrame([rows[path].metadata or {} for path in paths], range(len(paths)), dtype=str)
    known = known.fillna("").assign(**data.masks[list(MASK_TRAITS)]).rename(columns=bare_name)
    known = known.loc[:, ~known.columns.duplicated(keep="last")]
    if SOURCE not in known:
        known[SOURCE] = [sources[rows[path].root] for path in paths]
    filled = [name for name in known if (known[name] != "").any()]
    if bare_name(column) not in filled:
        raise UserError(
            f"model.styles={column} is known for no training mask. Choose from: {some_of(filled, 30)}."
        )
    names = known[bare_name(column)].replace("", COMMON)
    return names.groupby(names.str.casefold()).transform("first").mask(names.str.casefold() == COMMON, COMMON)
