"""Synthetic results tables and study folders with known effects."""

from itertools import product

import numpy as np
import pandas as pd

from lesion_agreement.runs import folder as run_folder
from lesion_agreement.runs.naming import run_name
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.findings import cautions, details, findings
from lesion_agreement.study.imported import load_table

CONDITIONINGS = ["none", "opening", "convex_hull"]
PAPER = {"model": ["linknet", "deeplab"], "training_set": ["all", "best"], "conditioning": CONDITIONINGS}


def grid(**levels):
    return [dict(zip(levels, values, strict=True)) for values in product(*levels.values())]


def noise(rng, n):
    """[n, 3, 3] in every stratum. Test sets differ in spread, and two conditionings nearly coincide."""
    by_set, by_conditioning = np.array([[0.3], [1], [2]]), np.array([0.02, 0.02, 0.4])
    rescored = (rng.normal(size=(n, 1, 3)) + rng.normal(size=(n, 3, 3)) * by_set) * by_conditioning
    return rng.normal(size=(n, 1, 1)) + rng.normal(size=(n, 3, 1)) * by_set + rescored


def score_table(runs, effect=lambda rows: 0, spread=0.004):
    tests = pd.DataFrame(grid(test_set=["a", "b", "c"], test_conditioning=CONDITIONINGS))
    rows = pd.DataFrame(runs).merge(tests, how="cross")
    return rows.assign(
        jaccard=0.7 + effect(rows) + spread * noise(np.random.default_rng(0), len(runs)).ravel()
    )


def analyzed(table, folder, **options):
    table.to_csv(folder / "scores.csv", index=False)
    return analyze(load_table(folder / "scores.csv", **options))


def primary(analysis):
    return analysis.contrasts[analysis.contrasts["primary"]].set_index(["level", "reference"])


def averaged(analysis):
    """The contrasts of the mean over the test sets."""
    rows = analysis.contrasts.query("test_set == '(mean)' and test_conditioning == 'none'")
    return rows.set_index(["level", "reference"])


def said(analysis):
    return " ".join([*findings(analysis), *details(analysis), *cautions(analysis)])


def write_run(study, settings, tests=None, gain=0.0, n_images=12, groups="", **record):
    """`tests` maps names to digests. An image's Jaccard is its difficulty, plus `gain`, plus noise."""
    settings = {"model": "linknet", "training_set": "all", "conditioning": "none", "seed": 0} | settings
    folder = run_folder.RunFolder(study / "runs" / run_name(settings))
    (folder.path / "examples").mkdir(parents=True)
    rng = np.random.default_rng(int(folder.name[-8:], 16))
    counts, test_sets = [], {}
    for name, digest in ({"isic": "v1"} if tests is None else tests).items():
        ids = [f"{number:03}{digest}" for number in range(n_images)]
        tp = (1000 * (np.linspace(0.4, 0.8, n_images) + gain + rng.normal(0, 0.01, n_images))).astype(int)
        for extra, conditioning in enumerate(["none", "convex_hull"]):
            hits = tp + extra * rng.integers(20, size=n_images)
            where = {"test_set": name, "test_conditioning": conditioning, "image_id": ids, "group": groups}
            pixels = {
                "tp": hits,
                "fp": 1000 - hits,
                "fn": 0,
                "tn": 3000,
                "soft_intersection": hits,
                "soft_union": 1100,
            }
            counts.append(pd.DataFrame(where | pixels))
        test_sets[name] = run_folder.TestSetRecord(
            digest=digest,
            n_images=n_images,
            synthetic=True,
            conditionings=["none", "convex_hull"],
            scores_version=2,
            examples={},
        )
    if counts:
        folder.write_table("counts", pd.concat(counts))
    curves = {"epoch": [0, 1], "train_loss": [2.0, 1.0], "val_jaccard": [0.5, 0.6], "seconds": 1.0}
    folder.write_table("metrics", pd.DataFrame(curves))
    about = {"status": "trained", "data_name": "demo", "synthetic": True, "n_train": 8, "n_validation": 2}
    folder.write_record(run_folder.RunRecord(settings=settings, test_sets=test_sets, **about | record))
    return folder
