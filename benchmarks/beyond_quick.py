"""What more time buys: `python -m benchmarks.beyond_quick --data DIR [--parts ...] [KEY=VALUE ...]`.

It trains attributes for longer than `recipe=quick` does, and averages three classifiers, which it also
tests on MILK10k. Times are those of whole commands, so --work must be new for them to mean anything.
"""

import argparse
from itertools import combinations
from pathlib import Path

import pandas as pd

from benchmarks.processes import timed_command
from lesion_agreement import api
from lesion_agreement.diagnosis.combiners import Combiner
from lesion_agreement.diagnosis.members import shared_validation
from lesion_agreement.ingest.diagnoses import CHALLENGE_CLASSES
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.runs.folder import RunFolder, run_folders
from lesion_agreement.scoring.attributes import jaccard_by_attribute, pooled_jaccard
from lesion_agreement.scoring.diagnosis import balanced_accuracy, table_scores
from lesion_agreement.scoring.intervals import as_table, estimates, paired_difference

PARTS = "attributes", "diagnosis"
ATTRIBUTES = "trainer.max_epochs=6", "replicas=4"
CLASSIFIERS = {
    "quick": "",
    "augmented": "augmentation=scenario_j trainer.steps_per_epoch=2100 trainer.max_epochs=1"
    " replicas.holdout=6 replicas.test=6",
    "transformer": "model.encoder=vit_base_patch14_reg4_dinov2.lvd142m data.size=154 model.frozen_stages=8"
    " optimizer.encoder_lr_factor=0.05 trainer.steps_per_epoch=650 trainer.max_epochs=1"
    " replicas.holdout=1 replicas.test=1",
}
MOST_OF_A_CLASS = 300


def write_milk(milk: Path, folder: Path) -> Path:
    """A label table of MILK10k's dermoscopic images that have one of HAM10000's classes."""
    truth = pd.read_csv(milk / "MILK10k_Training_GroundTruth.csv", index_col="lesion_id").idxmax(axis=1)
    table = pd.read_csv(milk / "MILK10k_Training_Metadata.csv").query("image_type == 'dermoscopic'")
    table["image"] = f"{milk}/images/" + table["isic_id"] + ".jpg"
    table["label"] = table["lesion_id"].map(truth)
    table = table[
        table["label"].isin(CHALLENGE_CLASSES) & table["image"].map(lambda path: Path(path).exists())
    ]
    table = table.sort_values("isic_id").groupby("label").head(MOST_OF_A_CLASS)
    table[["image", "label", "lesion_id"]].to_csv(path := folder / "milk.csv", index=False)
    return path


def attributes(data: Path, work: Path, keys: list[str]) -> None:
    shared = "task=attributes", "recipe=quick", f"data.root={data / 'isic2018'}"
    shared += "data.overlap=drop_from_training", f"output_dir={work / 'attributes'}"
    print(timed_command("attributes", "train", *shared, *ATTRIBUTES, *keys).output)
    for run in run_folders(work / "attributes"):
        counts = run.read_table("counts")
        print(as_table(estimates(lambda rows, weights: {"all": pooled_jaccard(rows, weights)}, counts, 0)))
        print(jaccard_by_attribute(counts))


def diagnosis(data: Path, work: Path, keys: list[str]) -> None:
    shared = "task=diagnosis", "recipe=quick", f"data.root={data / 'ham10000'}"
    shared += f"+test_sets.milk={write_milk(data / 'milk10k', work)}", "data.overlap=drop_from_test"
    shared += ("data.always_hold_out=true",)
    study = work / "diagnosis"
    runs = {}
    for name, own in CLASSIFIERS.items():
        command = *shared, f"output_dir={study}", *own.split(), *keys
        print(timed_command(name, "train", *command).output, flush=True)
        runs[name] = RunFolder(api.train(*command).runs["folder"].item())  # this only looks it up
    print(timed_command("their mean", "ensemble", f"study={study}").output)
    print_validation_scores(runs)
    print_gains_over_quick(runs, read_csv(study / "ensembles/mean/predictions.csv"))


def print_validation_scores(runs: dict[str, RunFolder]) -> None:
    """Any choice among the runs is made by these, and not by the test sets."""
    answers = shared_validation(list(runs.values()))
    assert answers
    print(f"validation, {len(answers.labels)} images")
    for count in range(1, len(runs) + 1):
        for chosen in combinations(range(len(runs)), count):
            mean = Combiner(chosen)(answers.probabilities)
            names = " + ".join(list(runs)[at] for at in chosen)
            print(f"{balanced_accuracy(answers.labels, mean):.3f}  {names}")


def print_gains_over_quick(runs: dict[str, RunFolder], mean: pd.DataFrame) -> None:
    """The ensemble's own report compares it with its average run, which flatters it beside a weak one."""
    predictions = {name: run.read_table("predictions") for name, run in runs.items()} | {"mean": mean}
    # train has dropped the lesions that MILK10k shares with the training data, but not those of the holdout.
    is_holdout = mean["test_set"] == "holdout"
    kept = mean.loc[is_holdout | ~mean["group"].isin(mean["group"][is_holdout]), ["test_set", "image_id"]]
    for name, images in kept.groupby("test_set"):
        tables = {title: images.merge(rows) for title, rows in predictions.items()}
        print(f"{name}, {len(images)} images")
        scores = pd.DataFrame({title: table_scores(rows) for title, rows in tables.items()}, dtype=float)
        print(scores.round(3).to_string())
        for title in list(tables)[1:]:
            gains = as_table(paired_difference(table_scores, tables[title], tables["quick"], 0))
            print(f"{title}, less quick", gains.loc[["balanced_accuracy", "mean_auc"]].round(3), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_beyond_quick"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options, keys = parser.parse_known_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        globals()[part](options.data.resolve(), options.work.resolve(), keys)
