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
from lesion_agreement.data.split import Overlap, SplitDataSettings, split_images
from lesion_agreement.errors import UserError

log = logging.getLogger(__name__)

HOLDOUT = "holdout"
OWN_TEST_SPLIT = "test"

# These choose what is trained on. Applied to the split or to a test set, they would change the yardstick.
_NO_FILTERS: dict[str, object] = {"annotator": (), "tool": (), "skill": ()}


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
    source_digest: str  # of the images that were split

    @cached_property
    def digest(self) -> str:
        """Of the training data and its split."""
        return hashlib.sha256(" ".join([self.pool.digest, *self.images["split"]]).encode()).hexdigest()[:12]


def prepare_data(
    settings: SplitDataSettings,
    test_roots: Mapping[str, Path | tuple[Path, ...]],
    cache_dir: Path,
    held_out_from: Collection[str] = (),
) -> PreparedData:
    """Load, check and split the data, and keep it apart from the test sets.

    `held_out_from` has the source digests of earlier runs that held a part out for lack of a test set.
    That part stays held out when a test set is added, so that they need no new training.
    """
    if not settings.root:
        log.info("No data.root: using synthetic demo lesions, outlined by simulated annotators.")
        demo = demo_data(cache_dir)
        settings = settings.model_copy(update={"root": (demo.root,)})
        test_roots = test_roots or demo.test_sets
    unfiltered = settings.model_copy(update=_NO_FILTERS)
    dataset = load_dataset(unfiltered, cache_dir)
    source, tests = _own_test_split(dataset, test_roots)
    tests |= {name: _load_test_set(name, root, unfiltered, cache_dir) for name, root in test_roots.items()}

    hold_out = settings.always_hold_out or not tests
    if hold_out and not settings.test_fraction:
        raise UserError("data.test_fraction=0 holds nothing out. Raise it, or add +test_sets.NAME=DIR.")
    if not hold_out and settings.test_fraction and source.digest in held_out_from:
        log.info("The study's runs held a part out, and it stays held out beside the new test sets.")
        hold_out = True
    # A test image can link two training images, and the split must not depend on the test sets.
    cases = find_cases([source])
    shared_cases = find_cases([source, *(test.dataset for test in tests.values())]) if tests else cases
    parts = split_images(source.images, cases, settings, hold_out)
    keep, tests, notes = _keep_apart(source, parts, shared_cases, tests, settings.overlap)

    part_of = pd.Series(parts[keep], source.images["image_id"][keep])
    chosen = dataset if settings == unfiltered else load_dataset(settings, cache_dir)
    pool = chosen.subset(chosen.images["image_id"].isin(part_of.index).to_numpy())
    images = pool.images.assign(split=pool.images["image_id"].map(part_of), kappa=pool.kappas("none"))
    if lacking := {"train", "validation"} - set(images["split"]):
        raise UserError(f"The filters and data.overlap leave no image for {' or '.join(sorted(lacking))}.")
    images = images[["image_id", "split", "n_masks", "kappa"]]
    data = PreparedData(pool, images, tests, _skipped(dataset) + notes, source.digest)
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
    roots = root if isinstance(root, tuple) else (root,)
    try:
        dataset = load_dataset(settings.model_copy(update={"root": roots, "min_masks": 1}), cache_dir)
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
    overlap: Overlap,
) -> tuple[np.ndarray, dict[str, TestSet], list[str]]:
    """Apply `data.overlap` between the pool and each test set, and within a split that the data names.

    Returns which of the pool's images are used, the test sets with the holdout, and notes for the record.
    """
    datasets = [pool, *(test.dataset for test in tests.values())]
    bounds = np.cumsum([len(dataset.images) for dataset in datasets])[:-1]
    own, *others = (
        dataset.images.assign(case=numbers)
        for dataset, numbers in zip(datasets, np.split(cases, bounds), strict=True)
    )
    used = parts != HOLDOUT
    keep = used.copy()
    left_out: list[str] = []
    test_sets = {HOLDOUT: TestSet(pool.subset(~used), [])} if not used.all() else {}

    for (name, test), images in zip(tests.items(), others, strict=True):
        resolution = resolve_overlap(own[used], images, f"test set {name}", overlap)
        keep[used] &= resolution.keep_training
        test_sets[name] = TestSet(test.dataset.subset(resolution.keep_test), test.left_out + resolution.notes)
        left_out += [] if resolution.keep_training.all() else resolution.notes

    training, validation = keep & (parts == "train"), keep & (parts == "validation")
    if (own["split"] == "validation").any() and training.any() and validation.any():
        resolution = resolve_overlap(own[training], own[validation], "the validation split", overlap)
        keep[training], keep[validation] = resolution.keep_training, resolution.keep_test
        left_out += resolution.notes
    return keep, test_sets, left_out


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
