"""The test sets and the holdout, and keeping them apart from what is trained on, `data.extra` included."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import PAIRS_SHOWN, CaseGraph, find_cases
from lesion_agreement.data.splits.parts import Overlap, SplitDataSettings
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.guesses import question_patients
from lesion_agreement.ingest.questions import ask
from lesion_agreement.io.problems import Problem, left_out_note, report_problems

log = logging.getLogger(__name__)

HOLDOUT = "holdout"
OUT_OF_FOLD = "out_of_fold"
OWN_TEST_SPLIT = "test"


@dataclass(frozen=True)
class TestSet:
    dataset: Dataset
    left_out: list[str]
    overlapping: Sequence[str] = ()  # ids of the images whose case is trained on, under data.overlap=keep


def _without_drafts(dataset: Dataset) -> Dataset:
    """The images that may be validated or tested on. A draft would reward a network for its errors."""
    if not (is_draft := dataset.unreviewed()).any():
        return dataset
    log.info("%s: %s", dataset.name, note := draft_note(is_draft))
    return replace(dataset.subset(~is_draft), notes=(*dataset.notes, note))


def draft_note(is_draft: np.ndarray) -> str:
    """Say that the flagged masks are not scored on, or stop if there are no others."""
    if is_draft.all():
        raise UserError(
            f"All {len(is_draft)} masks are a network's unreviewed drafts, which are never validated or "
            "tested on. Add masks that people drew or reviewed; annotate helps with that."
        )
    return f"{is_draft.sum()} masks are unreviewed drafts, which are never validated or tested on."


def warn_of_reviewed_drafts(origins: pd.Series, name: str) -> None:
    if count := origins.str.endswith("_draft").sum():
        found = f"{count} of the {len(origins)} masks of {name} began as a network's drafts"
        log.warning("%s, so they flatter a like network: reviewers accept what they would not draw.", found)


def set_tests_apart(
    dataset: Dataset, given: Mapping[str, Dataset], extra: Dataset | None, settings: SplitDataSettings
) -> tuple[Dataset, dict[str, TestSet]]:
    """The images that are to be split, and the test sets: the data's own test part, and those `given`.

    It stops with all that the data sets leave open about their splits and their patients.
    """
    source = _without_drafts(dataset)
    is_test = (source.images["split"] == "test").to_numpy()
    if is_test.all():
        raise UserError(f"All of {dataset.name} is marked as test data. Give it as +test_sets.NAME=DIR.")
    tests = {OWN_TEST_SPLIT: TestSet(source.subset(is_test), [])} if is_test.any() else {}
    for name in {HOLDOUT, OUT_OF_FOLD, *tests} & set(given):
        raise UserError(f"The name test_sets.{name} is taken by a part of the data itself. Choose another.")
    tests |= {name: _as_test_set(name, test) for name, test in given.items()}

    rows = {name: test.manifest[_is_tested(test.manifest)] for name, test in given.items()}
    others = {f"the test set {name}": own for name, own in rows.items()}
    others |= {"data.extra": extra.manifest} if extra else {}
    questions = [each for own in (dataset, *given.values(), extra) if own for each in own.split_questions]
    ask([*questions, *question_patients(dataset.manifest, others, may_cross=settings.overlap == "keep")])

    rows = {OWN_TEST_SPLIT: dataset.manifest.query("split == 'test'")} | rows
    for name, own in rows.items() if dataset.need == "masks" else ():
        bare = own["image"][~own["has_truth"]]  # leaving out hard images would raise the scores
        problems = tuple(Problem(path, f"has no mask, though it is in the test set {name}") for path in bare)
        report_problems(problems, [], settings.skip_bad_files)
        if name in tests:
            tests[name].left_out.extend(f"Skipped {problem}" for problem in problems)
    return source.subset(~is_test) if is_test.any() else source, tests


def _as_test_set(name: str, dataset: Dataset) -> TestSet:
    if not (is_tested := _is_tested(dataset.images)).all():
        log.info("Test set %s: using the %d images that it marks as test data.", name, is_tested.sum())
        dataset = dataset.subset(is_tested)
    dataset = _without_drafts(dataset)
    return TestSet(dataset, notes_on(dataset))


def _is_tested(rows: pd.DataFrame) -> np.ndarray:
    """Of a test set, the rows that it marks as test data count, or else all."""
    return ((rows["split"] == "test") | (rows["split"] != "test").all()).to_numpy()


def notes_on(dataset: Dataset) -> list[str]:
    return [*(f"Skipped {problem}" for problem in dataset.skipped), *dataset.notes]


def keep_apart(
    pool: Dataset, parts: np.ndarray, graph: CaseGraph, tests: Mapping[str, TestSet], overlap: Overlap
) -> tuple[np.ndarray, dict[str, TestSet], list[str]]:
    """Apply `data.overlap` between the pool and each test set, and within a split that the data names.

    `graph` is of the pool and the test sets.
    Returns which of the pool's images are used, the test sets with the holdout, and notes for the record.
    """
    datasets = [pool, *(test.dataset for test in tests.values())]
    ids = pd.concat([dataset.images["image_id"] for dataset in datasets], ignore_index=True)
    bounds = np.cumsum([0, *(len(dataset.images) for dataset in datasets)])
    own, *others = (ids.iloc[start:end] for start, end in pairwise(bounds))
    used = parts != HOLDOUT
    keep = used.copy()
    left_out: list[str] = []
    test_sets = {HOLDOUT: TestSet(pool.subset(~used), [])} if not used.all() else {}

    for (name, test), images in zip(tests.items(), others, strict=True):
        stays, is_tested, notes = _resolve(graph, own[used], images, f"test set {name}", overlap)
        keep[used] &= stays
        is_shared = np.isin(graph.cases[images.index], graph.cases[own[used].index]) & (overlap == "keep")
        test_sets[name] = TestSet(test.dataset.subset(is_tested), test.left_out + notes, [*images[is_shared]])
        left_out += [] if stays.all() else notes

    training, validation = keep & (parts == "train"), keep & (parts == "validation")
    if (pool.images["split"] == "validation").any() and training.any() and validation.any():
        sides = own[training], own[validation]
        keep[training], keep[validation], notes = _resolve(graph, *sides, "the validation split", overlap)
        left_out += notes
    return keep, test_sets, left_out


def _resolve(
    graph: CaseGraph, training: pd.Series, test: pd.Series, test_name: str, choice: Overlap
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Flag the images that stay on each side, and note any overlap. The ids are indexed as in `graph`."""
    cases = graph.cases[training.index], graph.cases[test.index]
    in_test, in_training = np.isin(*cases), np.isin(*cases[::-1])
    if not in_training.any():
        return ~in_test, ~in_training, []
    if choice == "stop":
        raise UserError(_overlap_message(graph, training[in_test], test[in_training], test_name))
    stays = ~in_test | (choice != "drop_from_training")
    is_tested = ~in_training | (choice != "drop_from_test")
    if not (stays.any() and is_tested.any()):
        raise UserError(f"data.overlap={choice} leaves no image: one side has only the other's cases.")
    action, affected = {
        "drop_from_training": ("Dropped from training", training[in_test]),
        "drop_from_test": (f"Dropped from {test_name}", test[in_training]),
        "keep": (f"Kept in {test_name}", test[in_training]),
    }[choice]
    summary = (
        f"{action} (data.overlap={choice}), {len(affected)} images of lesions or patients that are in "
        f"both the training data and {test_name}"
    )
    log.warning("%s.", summary)
    return stays, is_tested, [f"{summary}: {', '.join(affected)}"]


def _overlap_message(graph: CaseGraph, training: pd.Series, test: pd.Series, test_name: str) -> str:
    nearest = {image: graph.nearest(image, training.index) for image in test.index[:PAIRS_SHOWN]}
    pairs = "".join(
        f"  {test[image]} ~ {training[other]} ({why})\n" for image, (other, why) in nearest.items()
    )
    return (
        f"The training data has the lesion or patient of {len(test)} of the images of {test_name}, "
        f"which flatters the scores. Among them:\n{pairs}Choose one; the run records it:\n"
        "  data.overlap=drop_from_training\n"
        "  data.overlap=drop_from_test\n"
        "  data.overlap=keep    (for a published split)\n"
        "If a root's patients or lesions are only numbered like others, give data.unrelated=ROOT."
    )


def apart_from_model(
    pool: Dataset, tests: Mapping[str, TestSet], seen: Seen, model: str, overlap: Overlap
) -> dict[str, TestSet]:
    """Apply `data.overlap` between the test sets and what a `model` has seen that the run learns from."""
    tests = dict(tests)
    if not len(seen.images):
        return tests
    graph = CaseGraph([seen.images, pool, *(test.dataset for test in tests.values())])
    seen_cases, _, *cases = graph.by_set()
    for (name, test), own in zip(tests.items(), cases, strict=True):
        if not (known := np.isin(own, seen_cases)).any():
            continue
        ids = test.dataset.images["image_id"][known].tolist()
        found = f"{model} has seen the cases of {len(ids)} images of test set {name}"
        if overlap == "keep":
            test = replace(test, overlapping=sorted({*test.overlapping, *ids}))
        elif overlap == "drop_from_test" and not known.all():
            test = replace(test, dataset=test.dataset.subset(~known))
        else:
            raise UserError(
                f"{found}: {some_of(ids)}. Split the data as that model's run did, choose another test set, "
                "or score only the other images with data.overlap=drop_from_test."
            )
        log.warning("%s (data.overlap=%s).", found, overlap)
        note = f"{found} (data.overlap={overlap}): {', '.join(ids)}"
        tests[name] = replace(test, left_out=[*test.left_out, note])
    return tests


def usable_extra(extra: Dataset, training: Dataset, unseen: Sequence[Dataset]) -> tuple[Dataset, list[str]]:
    """The images that are new and show nothing of the `unseen` sets, and notes on the others.

    Their ids get `extra_` in front where the other data has them too.
    """
    datasets = [*unseen, training, extra]
    n_unseen, n_extra = sum(len(each.images) for each in unseen), len(extra.images)
    cases = find_cases(datasets)
    leaking = np.isin(cases[-n_extra:], cases[:n_unseen])
    pictures = pd.Series(CaseGraph([training, extra], copies_only=True).cases)
    repeated = pictures.duplicated().to_numpy()[-n_extra:]
    reasons = {
        "of data.extra whose picture, lesion or patient is in the validation, holdout or test data": leaking,
        "of data.extra whose picture is in the training data already": repeated & ~leaking,
    }
    ids = extra.images["image_id"]
    notes = [left_out_note(ids[found].tolist(), reason) for reason, found in reasons.items() if found.any()]
    usable = extra.subset(~leaking & ~repeated)
    if usable.images.empty:
        raise UserError(
            f"data.extra adds nothing: of the {n_extra} images of {extra.name}, {leaking.sum()} show "
            "lesions of the validation, holdout or test data, and the rest are in the training data. "
            "Give other images."
        )
    log.info("data.extra adds %d training images from %s.", len(usable.images), extra.name)
    taken = {image_id for each in datasets[:-1] for image_id in each.images["image_id"]}
    return _renamed(usable, taken), notes


def _renamed(dataset: Dataset, taken: set[str]) -> Dataset:
    """Ids such as 001 name different images in different data sets."""
    own = set(dataset.images["image_id"])
    names = {image_id: image_id for image_id in own}
    for image_id in sorted(own & taken):
        while names[image_id] in taken or names[image_id] in own:
            names[image_id] = f"extra_{names[image_id]}"
        own.add(names[image_id])
    renaming = {"image_id": lambda table: table["image_id"].map(names)}
    return replace(dataset, images=dataset.images.assign(**renaming), masks=dataset.masks.assign(**renaming))
