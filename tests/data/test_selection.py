import numpy as np
import pandas as pd
import pytest

from lesion_agreement.data.splits.selection import Selection, select
from lesion_agreement.errors import UserError

# Kappas 0.00 to 0.95, every fifth image for validation, and two images with one mask.
IMAGES = pd.DataFrame(
    {
        "image_id": [f"{index:03}" for index in range(22)],
        "kappa": [*np.arange(20) / 20, np.nan, np.nan],
        "split": ["validation" if index % 5 == 4 else "train" for index in range(22)],
    }
)


def kept(training_set, seed=0, images=IMAGES, **selection):
    return np.flatnonzero(select(images, training_set, Selection(**selection), seed)).tolist()


def test_best_is_above_the_threshold_and_keeps_images_with_one_mask():
    assert kept("best") == list(range(11, 22))
    assert kept("best", keep_fraction=0.25) == list(range(15, 22))
    assert kept("all", threshold=1) == list(range(22))


def test_a_list_of_ids_is_named_by_what_it_keeps(tmp_path):
    (tmp_path / "a.txt").write_text("001\n004\n")
    (tmp_path / "b.txt").write_text("004\r\n\r\n001\r\nelsewhere\r\n")
    assert kept("best", ids=tmp_path / "a.txt") == [1, 4, 20, 21]
    assert Selection(ids=tmp_path / "a.txt").rule(IMAGES) == Selection(ids=tmp_path / "b.txt").rule(IMAGES)


def test_random_matches_the_size_of_best_and_changes_with_the_seed():
    draws = [kept("random", seed) for seed in range(5)]
    sizes = IMAGES["split"][kept("best")].value_counts().to_dict()
    assert all(IMAGES["split"][draw].value_counts().to_dict() == sizes for draw in draws)
    assert all({20, 21} <= set(draw) for draw in draws)
    assert len({tuple(draw) for draw in draws}) == 5
    assert draws[0] == kept("random", 0)


@pytest.mark.parametrize("training_set", ["best", "random"])
@pytest.mark.parametrize(("threshold", "effect"), [(-0.1, "nothing"), (0.99, "everything")])
def test_a_selection_without_use_stops(training_set, threshold, effect):
    with pytest.raises(UserError, match=f"threshold={threshold} would remove {effect}"):
        kept(training_set, threshold=threshold)


def test_one_mask_for_every_image_stops():
    with pytest.raises(UserError, match="no training image has several masks"):
        kept("best", images=IMAGES.assign(kappa=np.nan))
