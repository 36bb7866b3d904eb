"""`subgroups.csv` of `evaluate`: every score, with its interval, on each subgroup of the images."""

from collections.abc import Mapping

import pandas as pd

from lesion_agreement.scoring.intervals import Floats, Statistic, estimates
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.scoring.subgroups import SIZE, ends, metadata_levels, subgroup_levels

FORMAT_VERSION = 1


def known_of(truth: pd.DataFrame, settings: EvaluateSettings) -> pd.DataFrame:
    """By image id, the levels of the truth's metadata."""
    images = truth.drop_duplicates("image_id").set_index("image_id")
    cells = [row or {} for row in images["metadata"]] if settings.by else {}
    metadata = pd.DataFrame(cells, images.index, dtype=str)
    return metadata_levels(metadata.fillna(""), images["group"])


def subgroup_table(
    rows: Mapping[str, pd.DataFrame], statistic: Statistic, known: pd.DataFrame, settings: EvaluateSettings
) -> pd.DataFrame:
    """With a baseline, also its scores and the paired differences."""

    def scores(ours: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
        found = dict(statistic(ours, weights))
        if "baseline" in rows:
            theirs = statistic(rows["baseline"].loc[ours.index], weights)
            found |= {f"baseline_{name}": values for name, values in theirs.items()}
            found |= {f"difference_{name}": found[name] - values for name, values in theirs.items()}
        return found

    ours, table = rows["predictions"], []
    known = known.loc[ours["image_id"].unique()]
    for by, levels in subgroup_levels([SIZE, *settings.by] if SIZE in known else settings.by, known).items():
        for level, images in known.groupby(levels, observed=True):
            found = estimates(scores, ours[ours["image_id"].isin(images.index)], settings.seed)
            row = {"by": by, "level": level, "n_images": len(images)}
            for name, interval in found["intervals"].items():
                row[name] = found[name]
                row[f"{name}_low"], row[f"{name}_high"] = interval or (None, None)
            table.append(row | ends(str(by), images) | {"format_version": FORMAT_VERSION})
    return pd.DataFrame(table)
