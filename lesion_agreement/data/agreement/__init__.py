"""How well a data set's annotators agree."""

from lesion_agreement.data.agreement.tables import (
    agreement_table,
    kappa_by_trait,
    kappa_percentiles,
    mask_counts,
    pair_percentiles,
    pair_table,
    split_counts,
    threshold_counts,
)

__all__ = [
    "agreement_table",
    "kappa_by_trait",
    "kappa_percentiles",
    "mask_counts",
    "pair_percentiles",
    "pair_table",
    "split_counts",
    "threshold_counts",
]
