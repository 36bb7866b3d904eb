"""What an audit lists for a second look: the images to annotate again, and valid masks that are odd."""

from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.agreement.known import kept_by
from lesion_agreement.data.agreement import pair_measures, sum_over_partners
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import mask_names
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.io.problems import Problem

_TIE = 1e-9
_FULL_FRAME = 0.99


def worklist(dataset: Dataset, selection: Selection) -> pd.DataFrame:
    """A row per image with several masks, the worst by `selection.by` first.

    `kept` says whether `selection` keeps it. Of three or more masks, the odd one is that whose removal
    leaves the highest kappa, unless two tie.
    """
    pairs = pair_measures(dataset)
    table = dataset.images[["image_id", "n_masks"]].assign(kappa=dataset.kappas("none"))
    table = table.join(pairs.groupby("image_id")[["dice", "hd95", "assd"]].mean(), on="image_id")
    table = table.assign(kept=kept_by(dataset, selection)).join(_odd_masks(dataset, pairs), on="image_id")
    table = table.assign(image=dataset.images["path"]).fillna({"odd_mask": "", "odd_annotator": ""})
    table = selection.worst_first(table.dropna(subset="kappa")).reset_index(drop=True)
    table.insert(0, "rank", table.index + 1)
    return table


def _odd_masks(dataset: Dataset, pairs: pd.DataFrame) -> pd.DataFrame:
    masks = dataset.masks.assign(name=mask_names(dataset))
    masks["own"] = sum_over_partners(pairs, pairs["kappa"], len(masks))
    own = masks.groupby("image_id")["own"]
    others = own.transform("size") - 1
    masks["without"] = (own.transform("sum") / 2 - masks["own"]) / (others * (others - 1) / 2)
    lowest = masks[(others > 1) & np.less(masks["own"], own.transform("min") + _TIE)]
    odd = lowest.drop_duplicates("image_id", keep=False).set_index("image_id")
    names = {"name": "odd_mask", "annotator": "odd_annotator", "without": "kappa_without_odd"}
    return odd[list(names)].rename(columns=names)


def oddities(dataset: Dataset) -> list[Problem]:
    """Masks that are valid but worth a look: empty, full-frame, inverted-looking or repeated."""
    facts, odd = dataset.mask_cache.fetch().facts, []
    first_with: dict[bytes, str] = {}
    for mask, bits, look in zip(dataset.masks.itertuples(), facts["bits"], facts["look"], strict=True):
        looks_inverted = look > 0 if mask.source.inverted else look < 0
        if mask.area == 0 or (mask.area >= _FULL_FRAME and not looks_inverted):
            causes = ["fills the frame" if mask.area else "is empty"]
        else:
            causes = ["looks inverted: it surrounds the skin"] if looks_inverted else []
            causes += [f"repeats {first_with[bits]}"] if bits in first_with else []
            first_with.setdefault(bits, f"{Path(mask.path).name} of {mask.image_id}")
        odd += [Problem(mask.path, f"the mask of {mask.image_id} {cause}") for cause in causes]
    return odd
