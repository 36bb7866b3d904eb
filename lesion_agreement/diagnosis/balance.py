"""How rare classes get their say: by the draw of the images, by weights, or by offsets on the logits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.diagnosis.settings import Balance
from lesion_agreement.training.steps import class_rarity, rows_of_a_pass

_SAMPLING_POWER = {"sampling": 1.0, "mixed": 0.5}


class Balancing(NamedTuple):
    rows: NDArray[np.intp]  # the images of one shuffled pass, some of them several times
    weights: NDArray[np.float64]  # [k], of the training loss
    offsets: NDArray[np.float64]  # [k], added to the logits in training only
    validation_weights: NDArray[np.float64]  # [k]
    favour: NDArray[np.float64]  # [k], added to the logits outside training


def balance_classes(labels: NDArray[np.intp], n_classes: int, balance: Balance, boost: float) -> Balancing:
    """But for `none`, each way trains the network for equally common classes.

    A network learns the few images of a rare class by heart, and then names it too seldom on new ones.
    `boost` leans against that, by this power of the class's rarity.
    """
    rarity = class_rarity(labels, n_classes)
    repeats = rarity ** _SAMPLING_POWER.get(balance, 0.0)
    equal = np.ones(n_classes)
    left_to_offsets = rarity / repeats if balance in ("logits", "mixed") else equal
    return Balancing(
        rows=rows_of_a_pass(repeats[labels]),
        weights=rarity if balance == "weights" else equal,
        offsets=-np.log(left_to_offsets),
        validation_weights=equal if balance == "none" else rarity,
        favour=boost * np.log(rarity),
    )
