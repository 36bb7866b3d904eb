import numpy as np
import pytest

from lesion_agreement.scoring.intervals import bootstrap_means


def test_columns_share_their_draws_and_skip_the_images_they_lack():
    rng = np.random.default_rng(0)
    scores = rng.random(200)
    half = np.where(np.arange(200) < 100, 0.3, np.nan)
    means = bootstrap_means(np.column_stack([scores, scores + 1, half]), rng, np.arange(200))
    assert means[:, 0].std() == pytest.approx(scores.std() / 200**0.5, rel=0.05)
    np.testing.assert_allclose(means[:, 1] - means[:, 0], 1)
    np.testing.assert_allclose(means[:, 2], 0.3)
