"""The K runs of a cross-validation as one row of the results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.splits.test_sets import OUT_OF_FOLD
from lesion_agreement.errors import some_of
from lesion_agreement.runs.folder import RunFolder, RunRecord
from lesion_agreement.runs.naming import run_name
from lesion_agreement.study.run_scores import Tests, TestScores, score_rows
from lesion_agreement.tasks import TASKS

EXPLANATION = (
    f"Cross-validation: the folds of one configuration and seed count as one run. Its score on {OUT_OF_FOLD} "
    "is pooled over all images, each predicted by the model that left it out. On any other test set it is "
    "the mean of the models' scores. Folds are not replicates."
)


def join_folds(
    runs: Mapping[RunFolder, RunRecord],
) -> tuple[dict[str, list[RunFolder]], dict[str, RunRecord], list[str]]:
    """Return each result's run folders, one record for each result, and notes on what is left out."""
    members: dict[str, list[RunFolder]] = {}
    records, notes = {}, []
    for folder, record in runs.items():
        name = folder.name
        if "cross_validation" in record.settings:
            shared = {key: level for key, level in record.settings.items() if key != "left_out_fold"}
            name, record = run_name(shared), record.model_copy(update={"settings": shared})
        members.setdefault(name, []).append(folder)
        records[name] = record
    for name, record in list(records.items()):
        if not (n_folds := int(record.settings.get("cross_validation", 0))):
            continue
        folds = [runs[folder] for folder in members[name]]
        tested = [fold.settings["left_out_fold"] for fold in folds if OUT_OF_FOLD in fold.test_sets]
        if missing := [fold for fold in range(n_folds) if fold not in tested]:
            notes.append(
                f"Left out: {name} lacks fold {some_of(missing, 10)} of its {n_folds}. "
                "Repeat its train command, which keeps the finished folds."
            )
        elif len(tested) > n_folds:
            notes.append(f"Left out: {name} has a fold twice. Move the copy out of the study.")
        else:
            record.test_sets = {}
            for test_set in dict.fromkeys(test_set for fold in folds for test_set in fold.test_sets):
                tests = [fold.test_sets[test_set] for fold in folds if test_set in fold.test_sets]
                digests = sorted({test.digest for test in tests})
                if len(tests) < n_folds or (test_set != OUT_OF_FOLD and len(digests) > 1):
                    notes.append(f"Left out: the folds of {name} were not all scored on the same {test_set}.")
                    continue
                digest = key_of(digests) if test_set == OUT_OF_FOLD else digests[0]
                record.test_sets[test_set] = tests[0].model_copy(update={"digest": digest})
            continue
        del members[name], records[name]
    return members, records, notes


def joined_scores(folds: Mapping[RunFolder, Tests], record: RunRecord, task: str, outcome: str) -> Tests:
    """Join the folds' scores, for the test sets of the `record` that `join_folds` gave."""
    rows = pd.concat([score_rows(folder, task) for folder in folds])
    rows = rows[rows["test_set"] == OUT_OF_FOLD].sort_values("image_id", kind="stable", ignore_index=True)
    pooled: Tests = TASKS[task].load("score_reader")(rows, outcome)
    return {
        test: pooled.get(test) or _mean([tests[test] for tests in folds.values()])
        for test in next(iter(folds.values()))
        if test[0] in record.test_sets and all(test in tests for tests in folds.values())
    }


def _mean(tests: Sequence[TestScores]) -> TestScores:
    first = tests[0]
    summary = pd.DataFrame([test.summary for test in tests]).mean(skipna=False).to_dict()
    terms = None if first.terms is None else pd.concat([test.terms for test in tests], axis=1)
    return replace(first, summary=summary | {"n_images": first.summary["n_images"]}, terms=terms)
