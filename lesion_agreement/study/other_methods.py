"""Another method's predictions as runs of a study, counted against the very masks that ours were."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.runs.folder import RunFolder, RunRecord, TestSetRecord
from lesion_agreement.runs.naming import Level, run_name
from lesion_agreement.scoring.counting import ImagePrediction, count_test_set
from lesion_agreement.scoring.predictions.folders import PredictionFolder
from lesion_agreement.study.results import load_study
from lesion_agreement.tasks import SEGMENTATION, TASKS

_MASK = ["test_conditioning", "image_id", "mask"]


@dataclass(frozen=True)
class StudyTest:
    """One test set of a study, as its own runs were scored on it."""

    study: Path
    name: str
    record: TestSetRecord
    counts: pd.DataFrame  # of one run
    mask_size: int
    outcome: str

    @property
    def image_ids(self) -> list[str]:
        return self.counts["image_id"].unique().tolist()

    def its_part_of(self, dataset: Dataset) -> Dataset:
        if lacking := sorted(set(self.image_ids) - set(dataset.images["image_id"])):
            raise UserError(
                f"data.root lacks {len(lacking)} images of the test set {self.name}: {some_of(lacking)}. "
                "Give the folder that train was given for it; for holdout and out_of_fold, the training data."
            )
        return dataset.subset(dataset.images["image_id"].isin(self.image_ids).to_numpy())


def find_test(study: Path, name: str | None, method: str) -> StudyTest:
    """Find the test set `name` among the study's own runs, or their only one."""
    results = load_study(study, "jaccard", SEGMENTATION, with_imported=False)
    table = results.table
    if table["format_version"].min() < TASKS[SEGMENTATION].scores_version:
        raise UserError(
            f"An earlier release scored the runs of {study}, in another way than these predictions would be. "
            "Repeat their train command first, which scores them again and trains nothing."
        )
    if method.casefold() in set(table["model"].str.casefold()):
        raise UserError(f"method={method} is a model of the study's own runs. Choose another name.")
    names = table["test_set"].unique().tolist()
    if (name := name or (names[0] if len(names) == 1 else "")) not in names:
        raise UserError(f"Say which test set the predictions are of: test_set={' or '.join(names)}.")
    rows = table[table["test_set"] == name]
    if len(rows.drop_duplicates(["test_digest", "data.mask_size"])) > 1:
        raise UserError(
            f"The runs of {study} were scored on several versions of {name}, or at several data.mask_size, "
            "so predictions cannot match them all. Use a study with one split, or a fixed test set."
        )
    folders = results.folders[rows["run"].mode().iloc[0]]  # one with all the test conditionings
    counts = pd.concat(folder.read_table("counts") for folder in folders)
    counts = counts[counts["test_set"] == name].drop_duplicates(_MASK)
    first = results.runs[folders[0]]
    own = {"digest": rows["test_digest"].iloc[0], "n_images": counts["image_id"].nunique()}
    own |= {"truth_digest": "", "examples": {}, "left_out": [], "overlapping": []}
    record = first.test_sets[name].model_copy(update=own)
    return StudyTest(study, name, record, counts, int(first.settings["data.mask_size"]), first.outcome)


def add_run(test: StudyTest, data: Dataset, masks: PredictionFolder, method: str, seed: int) -> RunFolder:
    """Store the masks' scores as a run. It replaces no other predictions, and counts none as two seeds."""
    counts, pairs, sketches = count_test_set(
        _predictions(masks, data), test.name, data, test.record.conditionings
    )
    areas = pd.concat([_by_mask(each)[["tp", "fn"]].sum(axis=1) for each in (counts, test.counts)], axis=1)
    if differing := areas.index[areas[0] != areas[1]].unique("image_id").tolist():
        raise UserError(
            f"The true masks of {some_of(differing)} are not those that the study's runs were scored on. "
            "Give data.root and the other data.* keys as train was given them."
        )
    settings: dict[str, Level] = {"task": SEGMENTATION, "model": method, "data.mask_size": test.mask_size}
    folder = RunFolder(test.study / "runs" / run_name(settings | {"seed": seed}))
    for other in map(RunFolder, test.study.glob(f"runs/{method}-seed*")):
        earlier = (stored := other.read_record()) and stored.test_sets.get(test.name)
        if earlier and earlier.scores_version == test.record.scores_version:  # older counts always differ
            theirs = _by_mask(other.read_table("counts").query("test_set == @test.name"))
            is_same = theirs[["tp", "fp"]].equals(_by_mask(counts)[["tp", "fp"]])
            if other == folder and not is_same:
                raise UserError(
                    f"Seed {seed} of {method} has other predictions for {test.name}. Give these a new "
                    f"number with seed=N, or move {other.path} out of the study, and import each of its "
                    "test sets again."
                )
            if other != folder and is_same:
                raise UserError(f"These predictions are those of {other.name}, and so no further replicate.")
    record = folder.read_record() or RunRecord(
        status="trained",
        imported=True,
        settings=settings | {"seed": seed},
        outcome=test.outcome,
        data_name=method,
        synthetic=False,
        n_train=0,
        n_validation=0,
    )
    folder.write_sketches(test.name, data.images["image_id"], masks=sketches)
    folder.store_scores(record, test.name, test.record, {"counts": counts, "pairs": pairs})
    return folder


def _predictions(folder: PredictionFolder, data: Dataset) -> Iterator[ImagePrediction]:
    for image_id, first_mask in data.images[["image_id", "first_mask"]].to_numpy().tolist():
        masks = folder.read(image_id, cast(Geometry, data.mask_cache.sources[first_mask].image))
        yield ImagePrediction([each.at for each in masks], masks[0].probability(data.mask_size))


def _by_mask(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.set_index(_MASK).sort_index()
