"""From `data.root` and the test sets to the parts that all runs of a study share."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.leaks import find_cases, resolve_overlap
from lesion_agreement.data.split import SplitDataSettings, split_images
from lesion_agreement.errors import UserError

log = logging.getLogger(__name__)

HOLDOUT = "holdout"
OWN_TEST_SPLIT = "test"


@dataclass(frozen=True)
class TestSet:
    dataset: Dataset
    left_out: list[str]


@dataclass(frozen=True)
class PreparedData:
    """`pool` holds the training and validation images before selection; `images` has a row for each."""

    pool: Dataset
    images: pd.DataFrame  # image_id, split, n_masks, kappa
    test_sets: dict[str, TestSet]
    left_out: list[str]

    @cached_property
    def digest(self) -> str:
        """Of the training data and its split."""
        return hashlib.sha256(" ".join([self.pool.digest, *self.images["split"]]).encode()).hexdigest()[:12]


def prepare_data(
    settings: SplitDataSettings,
    test_roots: Mapping[str, Path | tuple[Path, ...]],
    cache_dir: Path,
    trained_on: Collection[str] = (),
) -> PreparedData:
    """Load, check and split the data, and keep it apart from the test sets.

    `trained_on` has the digests of the study's earlier runs. Where those held a part out, it stays held
    out when a test set is added, so that they need no new training.
    """
    if not settings.root:
        log.info("No data.root: using synthetic demo lesions, outlined by simulated annotators.")
        demo = demo_data(cache_dir)
        settings = settings.model_copy(update={"root": (demo.root,)})
        test_roots = test_roots or demo.test_sets
    dataset = load_dataset(settings, cache_dir)
    pool, tests = _own_test_split(dataset, test_roots)
    tests |= {name: _load_test_set(name, root, settings, cache_dir) for name, root in test_roots.items()}
    skipped = _skipped(dataset)

    hold_out = settings.always_hold_out or not tests
    if hold_out and not settings.test_fraction:
        raise UserError("data.test_fraction=0 holds nothing out. Raise it, or add +test_sets.NAME=DIR.")
    # A test image can link two training images, and the split must not depend on the test sets.
    cases = find_cases([pool])
    shared_cases = find_cases([pool, *(test.dataset for test in tests.values())]) if tests else cases

    def prepared(hold_out: bool) -> PreparedData:
        parts = split_images(pool.images, cases, settings, hold_out)
        return _keep_apart(pool, parts, shared_cases, tests, settings, skipped)

    data = prepared(hold_out)
    if not hold_out and trained_on and data.digest not in trained_on and settings.test_fraction:
        earlier = prepared(hold_out=True)
        if earlier.digest in trained_on:
            log.info("The study's runs held a part out, and it stays held out beside the new test sets.")
            data = earlier
    _log_counts(data)
    return data


def _own_test_split(dataset: Dataset, given: Collection[str]) -> tuple[Dataset, dict[str, TestSet]]:
    is_test = (dataset.images["split"] == "test").to_numpy()
    if is_test.all():
        raise UserError(f"All of {dataset.name} is marked as test data. Give it as +test_sets.NAME=DIR.")
    for name in {HOLDOUT, *([OWN_TEST_SPLIT] if is_test.any() else [])} & set(given):
        raise UserError(f"The name test_sets.{name} is taken by a part of the data itself. Choose another.")
    if not is_test.any():
        return dataset, {}
    return dataset.subset(~is_test), {OWN_TEST_SPLIT: TestSet(dataset.subset(is_test), [])}


def _load_test_set(
    name: str, root: Path | tuple[Path, ...], settings: SplitDataSettings, cache_dir: Path
) -> TestSet:
    # The filters choose what is trained on. They would change the yardstick if they applied here.
    unfiltered = {"min_masks": 1, "annotator": (), "tool": (), "skill": ()}
    roots = root if isinstance(root, tuple) else (root,)
    try:
        dataset = load_dataset(settings.model_copy(update={"root": roots, **unfiltered}), cache_dir)
    except UserError as error:
        raise UserError(f"test_sets.{name}: {error}") from error
    is_test = (dataset.images["split"] == "test").to_numpy()
    if is_test.any() and not is_test.all():
        log.info("Test set %s: using the %d images that it marks as test data.", name, is_test.sum())
        return TestSet(dataset.subset(is_test), _skipped(dataset))
    return TestSet(dataset, _skipped(dataset))


def _skipped(dataset: Dataset) -> list[str]:
    return [f"Skipped {problem.path}: {problem.cause}" for problem in dataset.skipped]


def _keep_apart(
    pool: Dataset,
    parts: np.ndarray,
    cases: np.ndarray,
    tests: Mapping[str, TestSet],
    settings: SplitDataSettings,
    skipped: list[str],
) -> PreparedData:
    """Apply `data.overlap` between the pool and each test set, and within a split that the data names."""
    datasets = [pool, *(test.dataset for test in tests.values())]
    bounds = np.cumsum([len(dataset.images) for dataset in datasets])[:-1]
    own, *others = (
        dataset.images.assign(case=numbers)
        for dataset, numbers in zip(datasets, np.split(cases, bounds), strict=True)
    )
    used = parts != HOLDOUT
    keep = used.copy()
    left_out = list(skipped)
    test_sets = {HOLDOUT: TestSet(pool.subset(~used), [])} if not used.all() else {}

    for (name, test), images in zip(tests.items(), others, strict=True):
        resolution = resolve_overlap(own[used], images, f"test set {name}", settings.overlap)
        keep[used] &= resolution.keep_training
        test_sets[name] = TestSet(test.dataset.subset(resolution.keep_test), test.left_out + resolution.notes)
        left_out += [] if resolution.keep_training.all() else resolution.notes

    training, validation = keep & (parts == "train"), keep & (parts == "validation")
    if not (training.any() and validation.any()):
        raise UserError("data.overlap=drop_from_training leaves no training or no validation images.")
    if (own["split"] == "validation").any():
        resolution = resolve_overlap(own[training], own[validation], "the validation split", settings.overlap)
        keep[training], keep[validation] = resolution.keep_training, resolution.keep_test
        left_out += resolution.notes

    kept = pool.subset(keep)
    images = kept.images[["image_id", "n_masks"]].assign(split=parts[keep], kappa=kept.kappas("none"))
    return PreparedData(kept, images[["image_id", "split", "n_masks", "kappa"]], test_sets, left_out)


def _log_counts(data: PreparedData) -> None:
    parts = data.images["split"].value_counts()
    single = int((data.images["n_masks"] == 1).sum())
    log.info(
        "%d training and %d validation images: %d with several masks, and %d with one, which stay in every "
        "training set. Test sets: %s.",
        parts["train"],
        parts["validation"],
        len(data.images) - single,
        single,
        ", ".join(f"{name} ({len(test.dataset.images)})" for name, test in data.test_sets.items()),
    )
    notes = [*data.left_out, *(note for test in data.test_sets.values() for note in test.left_out)]
    for note in dict.fromkeys(notes):
        if not note.startswith("Skipped"):
            log.warning("%s.", note.partition(": ")[0])
