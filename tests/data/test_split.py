import numpy as np
import pandas as pd
import pytest

from lesion_agreement.data.splits.parts import SplitDataSettings, split_images
from lesion_agreement.errors import UserError

IDS = [f"img{index}" for index in range(100)]


def split(ids=IDS, cases=None, given="", hold_out=True, **settings):
    images = pd.DataFrame({"image_id": ids, "split": given})
    cases = np.arange(len(ids)) if cases is None else np.asarray(cases)
    return pd.Series(split_images(images, cases, SplitDataSettings(**settings), hold_out), ids)


def ids_of(parts, part):
    return set(parts.index[parts == part])


def test_parts_have_the_sizes_asked_for():
    assert split().value_counts().to_dict() == {"train": 64, "holdout": 20, "validation": 16}
    assert split(hold_out=False).value_counts().to_dict() == {"train": 80, "validation": 20}


def test_depends_on_its_seed_and_not_on_order():
    assert split().to_dict() == split(IDS[::-1]).to_dict()
    assert split().to_dict() != split(split_seed=1).to_dict()


def test_a_case_stays_on_one_side():
    cases = np.random.default_rng(0).integers(30, size=100)
    for seed in range(10):
        assert (split(cases=cases, split_seed=seed).groupby(cases).nunique() == 1).all()


def test_recod_folds_share_their_holdout():
    folds = [split(test_fraction=0.1, val_fraction=0.1, fold=fold) for fold in range(5)]
    assert len({frozenset(ids_of(parts, "holdout")) for parts in folds}) == 1
    assert len({frozenset(ids_of(parts, "validation")) for parts in folds}) == 5
    assert folds[0].value_counts().to_dict() == {"train": 81, "holdout": 10, "validation": 9}


def test_a_named_validation_part_is_kept_and_draws_its_unnamed_copies():
    cases = [*range(99), 0]
    parts = split(cases=cases, given=["validation"] * 10 + ["train"] * 50 + [""] * 40)
    assert ids_of(parts, "validation") == {*IDS[:10], IDS[99]}
    assert len(ids_of(parts, "holdout")) == 18


def test_too_few_cases_are_refused():
    assert set(split(IDS[:3])) == {"train", "validation", "holdout"}
    with pytest.raises(UserError, match="100 images of 2 separate"):
        split(cases=np.arange(100) % 2)


def by_class(labels, cases, by_class=True, **settings):
    images = pd.DataFrame({"image_id": IDS[: len(labels)], "split": "", "label": labels})
    return pd.Series(split_images(images, np.asarray(cases), SplitDataSettings(**settings), True, by_class))


def test_every_part_gets_every_class_and_a_split_that_had_them_stays():
    labels = pd.Series(list("a" * 82 + "b" * 12 + "c" * 6))
    cases, unchanged = np.arange(100) // 2, 0
    for seed in range(40):
        parts, plain = (by_class(labels, cases, flag, split_seed=seed) for flag in (True, False))
        assert pd.crosstab(labels, parts).all(axis=None)
        assert parts.value_counts().to_dict() == {"train": 64, "holdout": 20, "validation": 16}
        assert (parts.groupby(cases).nunique() == 1).all()
        assert parts.eq("holdout").equals(by_class(labels, cases, split_seed=seed, fold=1).eq("holdout"))
        if pd.crosstab(labels, plain).all(axis=None):
            assert parts.equals(plain)
            unchanged += 1
    assert 0 < unchanged < 40


def test_a_class_of_one_or_two_cases_is_trained_on():
    labels = pd.Series(list("a" * 27 + "bbc"))
    for seed in range(30):
        parts = by_class(labels, range(30), split_seed=seed)
        assert set(labels[parts == "train"]) == {"a", "b", "c"}
        assert parts[labels == "b"].nunique() == 2
