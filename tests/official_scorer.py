"""The challenge's own scorer of Task 3, as an oracle."""

import warnings
from unittest import mock

import pandas as pd
from isic_challenge_scoring import ClassificationMetric, ClassificationScore


def official_diagnosis(truth, predictions):
    # The scorer calls DataFrame.applymap, which pandas 3 lacks.
    with (
        mock.patch.object(pd.DataFrame, "applymap", pd.DataFrame.map, create=True),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        return ClassificationScore.from_file(truth, predictions, ClassificationMetric.BALANCED_ACCURACY)
