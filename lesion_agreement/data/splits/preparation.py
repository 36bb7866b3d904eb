"""From `data.root` and the test sets to the parts that all runs of a study share."""

import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.changes import Review
from lesion_agreement.data.decisions.loading import Reviewed, TestRoots
from lesion_agreement.data.labels import check_classes
from lesion_agreement.data.splits.cases import CaseGraph, find_cases
from lesion_agreement.data.splits.folds import calibration_parts, cross_validation_parts
from lesion_agreement.data.splits.parts import SplitDataSettings, split_images
from lesion_agreement.data.splits.seen import Seen, seen_behind_masks
from lesion_agreement.data.splits.test_sets import (
    HOLDOUT,
    OUT_OF_FOLD,
    TestSet,
    apart_from_model,
    keep_apart,
    notes_on,
    set_tests_apart,
    usable_extra,
)
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.settings import Need
from lesion_agreement.process import log_level

log = logging.getLogger(__name__)

_PARTS = ("train", "validation", HOLDOUT)
_FEW = 50  # images: so few cannot spare any to validate on


@dataclass(frozen=True)
class PreparedData:
    """`pool` holds the training and validation images before selection; `images` has a row for each."""

    pool: Dataset
    images: pd.DataFrame  # image_id, split, n_masks, kappa
    test_sets: dict[str, TestSet]
    left_out: list[str]
    source_digest: str  # of the images that were split
    extra_name: str | None = None  # of data.extra
    inherited: Seen = field(default_factory=Seen)  # by the models that made some of the training images
    folds: tuple["PreparedData", ...] = ()  # of a cross-validation; the other fields are then the first's
    stand_ins: tuple["PreparedData", ...] = ()  # without a validation part, the folds that calibrate
    review: Review = field(default_factory=Review)  # applied to `pool`, and to no test set
    unreviewed: "PreparedData | None" = None  # where the review changed anything

    @cached_property
    def digest(self) -> str:
        """Of the training data and its split. The runs of a cross-validation share one, of all folds."""
        contents = [fold.digest for fold in self.folds] or [self.pool.digest, *self.images["split"]]
        return hashlib.sha256(" ".join(contents).encode()).hexdigest()[:12]

    def changed(self, change: Callable[["PreparedData"], "PreparedData"]) -> "PreparedData":
        """With `change` applied to each fold, if there are any."""
        if folds := tuple(map(change, self.folds)):
            return replace(folds[0], folds=folds)
        return replace(change(self), stand_ins=tuple(map(change, self.stand_ins)))

    def with_training_images(self, dataset: Dataset, notes: Sequence[str] = ()) -> "PreparedData":
        """With further images to train on, under new ids. The caller has checked them for leaks."""
        pool = self.pool.joined(dataset)
        images, left_out = _image_table(pool, self.images), [*self.left_out, *notes]
        return replace(self, pool=pool, images=images, left_out=left_out)

    @property
    def n_whole(self) -> int:
        """The training images before any review or selection."""
        return int(((self.unreviewed or self).images["split"] == "train").sum())

    def parts(self) -> dict[str, str]:
        """The part of each image that was split, by its id, as a run's split.csv has it."""
        parts = dict(self.images[["image_id", "split"]].to_numpy().tolist())
        for name in {HOLDOUT, OUT_OF_FOLD} & self.test_sets.keys():
            parts |= dict.fromkeys(self.test_sets[name].dataset.images["image_id"], name)
        return parts

    def part(self, name: str) -> Dataset:
        """The images of `train` or `validation`."""
        return self.pool.subset((self.images["split"] == name).to_numpy())


def prepare_data(
    settings: SplitDataSettings,
    test_roots: TestRoots,
    cache_dir: Path,
    held_out_from: Collection[str] = (),
    need: Need = "masks",
    hold_out: bool | None = None,
    folds: int | None = None,
    loaded: Reviewed | None = None,
) -> PreparedData:
    """Load, check and split the data, and keep it apart from the test sets.

    `held_out_from` has the source digests of earlier runs that held a part out for lack of a test set.
    That part stays held out when a test set is added, so that they need no new training.
    `hold_out` repeats an earlier run's choice of whether to draw a holdout. `folds` asks for a
    cross-validation. The filters and the review come after the split, and change no image that is scored.
    """
    loaded = loaded or Reviewed(settings, cache_dir, need, test_roots)
    dataset, chosen, given, extra = loaded.unfiltered, loaded.before, loaded.tests, loaded.extra
    source, tests = set_tests_apart(dataset, given, extra, settings)
    review = loaded.review

    if hold_out is None:
        held_out_before = source.digest in held_out_from and not folds
        hold_out = _needs_holdout(settings, need, bool(tests or folds), held_out_before)
    # A test image can link two training images, and the split must not depend on the test sets.
    graph = CaseGraph([source])
    cases = graph.cases
    is_few = len(source.images) <= _FEW and not source.images["split"].eq("validation").any()
    learns_from_all = need == "masks" and is_few and not (hold_out or tests or folds)
    parts = np.full(len(cases), "train", object)
    if not learns_from_all:
        parts = split_images(source.images, cases, settings, hold_out, by_class=bool(source.classes))
    if need == "maps":
        parts = _as_for_diagnosis(source, parts, cases, settings, hold_out)
    if folds:  # even a validation part that the data names is tested
        parts[parts == "validation"] = "train"
    if tests:
        graph = CaseGraph([source, *(test.dataset for test in tests.values())])
    keep, tests, notes = keep_apart(source, parts, graph, tests, settings.overlap)

    left_out = notes_on(source) + notes
    if settings.is_reviewed:
        used = chosen.subset(chosen.images["image_id"].isin(source.images["image_id"][keep]).to_numpy())
        summary = review.summary(used, *filter(None, [extra]))
        changes = summary or "the review changes none, so the runs are those without it"
        left_out.append(f"Masks for training and validation: {changes}. The test images stay as they are.")
        log.log(logging.INFO if summary else logging.WARNING, "%s", left_out[-1])
        if not summary:  # or it would pass for a level that was tried
            review = replace(review, levels={})

    def divided(parts: np.ndarray) -> PreparedData:
        tested = parts == OUT_OF_FOLD
        kept = source.images.assign(split=parts)[keep & ~tested]
        others = [test.dataset for name, test in tests.items() if name in given]
        used = [*kept["image_id"], *_trainable_drafts(dataset, source.images[parts != "train"], others)]
        pool = chosen.subset(chosen.images["image_id"].isin(used).to_numpy())
        own = ({OUT_OF_FOLD: TestSet(source.subset(tested), [])} if folds else {}) | tests
        data = PreparedData(pool, _image_table(pool, kept), own, left_out, source.digest, review=review)
        data = _with_extra(data, extra) if extra else data
        if (reviewed := review.apply(data.pool)) is not data.pool:
            data = replace(data, pool=reviewed, images=_image_table(reviewed, data.images), unreviewed=data)
        if lacking := {"train", "validation"}.intersection(parts) - set(data.images["split"]):
            empty = " or ".join(sorted(lacking))
            raise UserError(f"The filters, data.decisions and data.overlap leave no image for {empty}.")
        if need in ("masks", "attributes"):  # a generator's masks are checked where its twins are used
            seen, model = seen_behind_masks(data.pool), "A model that predicted training masks"
            data = replace(data, test_sets=apart_from_model(data.pool, own, seen, model, settings.overlap))
        if need == "labels":
            sets = {f"{name} part": data.part(name) for name in ("train", "validation")}
            sets |= {f"test set {name}": test.dataset for name, test in own.items()}
            check_classes({name: each.images["label"] for name, each in sets.items()}, data.pool.classes)
        return data

    if folds:
        each = tuple(map(divided, cross_validation_parts(source, cases, parts, folds, settings)))
        return replace(each[0], folds=tuple(map(_logged, each)))
    whole = _logged(divided(parts))
    if not learns_from_all:
        return whole
    usable = source.images["image_id"].isin(whole.images["image_id"]).to_numpy()
    divisions = calibration_parts(source, cases, usable, settings)
    with log_level(logging.ERROR, "lesion_agreement.data"):  # it would repeat itself for each fold
        return replace(whole, stand_ins=tuple(map(divided, divisions)))


def _trainable_drafts(dataset: Dataset, unseen: pd.DataFrame, tests: Sequence[Dataset]) -> list[str]:
    """The ids of the unreviewed drafts that show no case of its `unseen` images, test part or the `tests`."""
    ids, split = dataset.images["image_id"], dataset.images["split"]
    if not (is_draft := dataset.unreviewed() & split.isin(["", "train"])).any():
        return []
    own, *others = CaseGraph([dataset, *tests]).by_set()  # whole, as a guessed group holds only within a set
    scored = np.concatenate([own[ids.isin(unseen["image_id"]) | (split == "test")], *others])
    usable = ids[is_draft & ~np.isin(own, scored)].tolist()
    log.info("%d unreviewed drafts show no case of another part, and are trained on.", len(usable))
    return usable


def _needs_holdout(settings: SplitDataSettings, need: Need, has_tests: bool, held_out_before: bool) -> bool:
    may_go_untested = need == "masks" and not settings.test_fraction
    if settings.always_hold_out or not (has_tests or may_go_untested):
        if not settings.test_fraction:
            raise UserError("data.test_fraction=0 holds nothing out. Raise it, or add +test_sets.NAME=DIR.")
        return True
    if settings.test_fraction and held_out_before:
        log.info("The study's runs held a part out, and it stays held out beside the new test sets.")
        return True
    return False


def _as_for_diagnosis(
    source: Dataset, parts: np.ndarray, cases: np.ndarray, settings: SplitDataSettings, hold_out: bool
) -> np.ndarray:
    """Diagnosis splits only the images that have a class, and a generator must keep to that split."""
    has_class = (source.images["label"] != "").to_numpy()
    if has_class.all() or len(set(cases[has_class])) < len(_PARTS):
        return parts
    labelled = source.subset(has_class)
    own = split_images(labelled.images, find_cases([labelled]), settings, hold_out, by_class=True)
    farthest = pd.Series(own).map(_PARTS.index).groupby(cases[has_class]).max()
    part_of = {case: _PARTS[number] for case, number in farthest.items()}
    parts = np.array(list(map(part_of.get, cases, parts)), object)
    parts[has_class] = own
    return parts


def _image_table(pool: Dataset, earlier: pd.DataFrame) -> pd.DataFrame:
    """Each image has its `split` in the `earlier` table, or else is trained on."""
    parts = pool.images["image_id"].map(earlier.set_index("image_id")["split"]).fillna("train")
    images = pool.images.assign(split=parts, kappa=pool.kappas("none"))
    return images[["image_id", "split", "n_masks", "kappa"]]


def _with_extra(data: PreparedData, extra: Dataset) -> PreparedData:
    """Added after the split, which it therefore leaves alone."""
    unseen = [data.part("validation"), *(test.dataset for test in data.test_sets.values())]
    usable, notes = usable_extra(extra, data.part("train"), unseen)
    data = data.with_training_images(usable, notes_on(extra) + notes)
    pool = replace(data.pool, synthetic=data.pool.synthetic or usable.synthetic)
    return replace(data, pool=pool, extra_name=extra.name)


def _logged(data: PreparedData) -> PreparedData:
    n_training, counts = (data.images["split"] == "train").sum(), data.images["n_masks"]
    parts = f"{n_training} training and {len(counts) - n_training} validation images"
    if counts.any():
        parts += f": {(counts > 1).sum()} with several masks, and {(counts == 1).sum()} with one"
    tests = ", ".join(f"{name} ({len(test.dataset.images)})" for name, test in data.test_sets.items())
    log.info("%s. Test sets: %s.", parts, tests or "none, so no score is reported")
    return data
