"""Time `analyze` as a whole process on a synthetic study of the paper's size. Target: 15 s on 2 cores."""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.processes import timed_command
from lesion_agreement.runs.folder import RunFolder, RunRecord, TestSetRecord
from lesion_agreement.runs.naming import run_name

CONDITIONINGS = ["none", "opening", "convex_hull"]
TEST_SETS = {"large": (2000, 0.72), "small": (200, 0.84), "medium": (1300, 0.62)}  # images, mean Jaccard
EPOCHS = 100


def write_study(study: Path) -> None:
    rng = np.random.default_rng(0)
    difficulty = {name: rng.normal(mean, 0.1, n_images) for name, (n_images, mean) in TEST_SETS.items()}
    design = product(["linknet", "deeplab"], ["all", "best"], CONDITIONINGS, range(5))
    for model, training_set, conditioning, seed in design:
        settings = {"model": model, "training_set": training_set, "conditioning": conditioning, "seed": seed}
        folder = RunFolder(study / "runs" / run_name(settings))
        (folder.path / "examples").mkdir(parents=True)
        skill = 0.04 * (model == "deeplab") + 0.012 * (training_set == "best") + rng.normal(0, 0.008)
        counts, tests = [], {}
        for name, images in difficulty.items():
            scores = images + skill + rng.normal(0, 0.008) + rng.normal(0, 0.05, len(images))
            ids = [f"{name}_{number:07}" for number in range(len(images))]
            for shift, test_conditioning in enumerate(CONDITIONINGS):
                noisy = scores + 0.005 * shift**2 + rng.normal(0, 0.01, len(images))
                tests_of = {
                    "test_set": name,
                    "test_conditioning": test_conditioning,
                    "image_id": ids,
                    "group": "",
                }
                counts.append(pd.DataFrame(tests_of | _counts(noisy.clip(0, 1), rng)))
            examples = {"median": ids[scores.argsort()[len(ids) // 2]], "worst": ids[scores.argmin()]}
            tests[name] = TestSetRecord(
                digest=name, n_images=len(ids), synthetic=True, conditionings=CONDITIONINGS, examples=examples
            )
            disk = np.hypot(*np.ogrid[-128:128, -128:128]) < rng.uniform(40, 90)
            shown = {f"{rank}_image": rng.integers(120, 140, (256, 256, 3), np.uint8) for rank in examples}
            shown |= {f"{rank}_truths": np.roll(disk, 9)[None] for rank in examples}
            folder.write_sketches(name, ids, masks=[np.packbits(disk, axis=1)] * len(ids), **shown)
        folder.write_table("counts", pd.concat(counts))
        left = np.exp(-np.arange(EPOCHS) / 15) + rng.normal(0, 0.02, EPOCHS)
        curves = {"train_loss": 1 + 5 * left, "val_jaccard": 0.8 + skill - 0.3 * left, "seconds": 30.0}
        folder.write_table("metrics", pd.DataFrame({"epoch": range(EPOCHS)} | curves))
        sizes = {"n_train": 1786, "n_validation": 447}
        about = {"experiment": "less_is_more", "data_name": "synthetic", "synthetic": True}
        folder.write_record(RunRecord(status="trained", settings=settings, test_sets=tests, **sizes, **about))


def _counts(jaccard: np.ndarray, rng: np.random.Generator) -> dict[str, object]:
    union = rng.integers(2_000, 40_000, len(jaccard))
    tp = (jaccard * union).astype(int)
    fp = (union - tp) // 2
    hard = {
        "mask": "mask.png",
        "annotator": "",
        "tp": tp,
        "fp": fp,
        "fn": union - tp - fp,
        "tn": 256**2 - union,
    }
    return hard | {"soft_intersection": tp * 0.971, "soft_union": union * 1.013}


if __name__ == "__main__":
    with TemporaryDirectory() as study:
        write_study(Path(study))
        timed_command("analyze, 540 rows with the report", "analyze", f"study={study}")
