"""Images that show the same lesion by their pixels: the audit's table of them, and pairs side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.same_lesion import same_lesion_pairs
from lesion_agreement.errors import counted
from lesion_agreement.pixels.reading import read_displayed
from lesion_agreement.reports.page import embed_picture

_SIDE = 320


def same_lesion_table(sets: Mapping[str, Dataset]) -> pd.DataFrame:
    """A row for each pair, with the key that names each image's data set as its `source`.

    Every pair is one case. Pairs across data sets come first, and those that a group joined anyway last.
    """
    datasets = list(sets.values())
    images = pd.concat([each.images.assign(source=key) for key, each in sets.items()])
    copies = Fingerprints.joined([Fingerprints.of(each) for each in datasets]).copies
    pairs, found_at = np.unique(np.vstack([copies, same_lesion_pairs(datasets)]), axis=0, return_index=True)
    first, second = (images.iloc[rows].reset_index(drop=True) for rows in pairs.T)
    across = first["source"] != second["source"]
    table = first[["image_id", "source"]].assign(
        other_id=second["image_id"],
        other_source=second["source"],
        found_as=np.where(found_at < len(copies), "copy", "same skin"),
        grouped_without_pixels=~across & (first["group"] != "") & (first["group"] == second["group"]),
    )
    return table.iloc[np.lexsort((table["grouped_without_pixels"], ~across))]


def same_lesion_finding(table: pd.DataFrame) -> str:
    across = int((table["source"] != table["other_source"]).sum())
    sentence = f"The pixels show the same lesion in {counted(len(table), 'pair')} of images"
    if known := int(table["grouped_without_pixels"].sum()):
        sentence += f", of which the data's own groups join {known:,}"
    return f"{sentence}." + (f" Pairs across data sets: {across:,}." if across else "")


def side_by_side(table: pd.DataFrame, sets: Mapping[str, Dataset]) -> list[list[tuple[Markup, str, str]]]:
    """For each row of a `same_lesion_table`, the picture, id and source of both images."""

    def side(image_id: str, source: str) -> tuple[Markup, str, str]:
        images = sets[source].images
        pixels, _ = read_displayed(images["path"][images["image_id"] == image_id].item(), _SIDE)
        return embed_picture(pixels, image_id), image_id, source if len(sets) > 1 else ""

    return [[side(*row[:2]), side(*row[2:4])] for row in table.to_numpy()]
