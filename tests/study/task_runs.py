"""Synthetic run folders of diagnosis, attributes and synthesis, with known effects."""

import numpy as np
import pandas as pd
from PIL import Image

from lesion_agreement.runs import folder as run_folder
from lesion_agreement.runs.naming import run_name
from lesion_agreement.tasks import TASKS

CLASSES = {"MEL": 12, "NV": 40, "007": 8}


def write_task_run(study, task, settings, gain=0.0, data=None):
    """`data` holds the keys that act through the digest. Root and split seed decide the holdout."""
    data = {"data.root": "ham", "data.split_seed": 0, "data.fold": 0} | (data or {})
    settings = {"task": task, "model": "net", "seed": 0, "data.digest": str(sorted(data.items()))} | settings
    folder = run_folder.RunFolder(study / "runs" / run_name(settings))
    folder.path.mkdir(parents=True)
    rng, holdout = (
        np.random.default_rng(int(folder.name[-8:], 16)),
        data["data.root"] + str(data["data.split_seed"]),
    )
    n_images = sum(CLASSES.values())
    images = pd.DataFrame(
        {
            "test_set": "holdout",
            "image_id": [f"{holdout}_{number:02}" for number in range(n_images)],
            "group": [f"{holdout}_lesion{number // 2:02}" for number in range(n_images)],
        }
    )
    table, rows, figure = _TASKS[task](images, gain, rng)
    folder.write_table(table, rows)
    if task == "synthesis":
        Image.effect_noise((96, 32), 30).save(folder.path / "samples.jpg")
    curves = {"epoch": [0, 1], "train_loss": [2.0, 1.0], figure: [0.5, 0.6], "seconds": 1.0}
    folder.write_table("metrics", pd.DataFrame(curves))
    test = run_folder.TestSetRecord(
        digest=holdout, n_images=n_images, synthetic=True, conditionings=["none"], examples={}
    )
    about = {"status": "trained", "data_name": "demo", "synthetic": True, "n_train": 8, "n_validation": 2}
    folder.write_record(
        run_folder.RunRecord(
            settings=settings,
            data_settings=data,
            test_sets={"holdout": test},
            outcome=TASKS[task].main_outcome,
            **about,
        )
    )
    return folder


def _diagnosis(images, gain, rng):
    labels = np.repeat(range(len(CLASSES)), list(CLASSES.values()))
    odds = np.exp(rng.normal(size=(len(labels), len(CLASSES))) + (0.5 + gain) * np.eye(len(CLASSES))[labels])
    probabilities = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=list(CLASSES)).add_prefix(
        "p_"
    )
    return (
        "predictions",
        images.assign(label=np.array(list(CLASSES))[labels]).join(probabilities),
        "val_balanced_accuracy",
    )


def _attributes(images, gain, rng):
    rows = images.merge(pd.DataFrame({"attribute": ["pigment_network", "streaks"]}), how="cross")
    rows = rows.drop(index=rows.index[1::4])  # unknown attributes
    area, pixels = np.resize([0, 20, 400, 900, 0], len(rows)), np.resize([1000, 4000, 2000], len(rows))
    tp, fp = rng.binomial(area, np.where(area > 100, 0.4 + gain, 0.1)), rng.integers(50, size=len(rows))
    return "counts", rows.assign(tp=tp, fp=fp, fn=area - tp, tn=pixels - area - fp), "val_pooled_jaccard"


def _synthesis(images, gain, rng):
    distances = {
        "distance": 40 - gain + rng.normal(0, 0.3),
        "untrained_distance": 250 + rng.normal(),
        "real_distance": -0.02,
    }
    return (
        "distances",
        pd.DataFrame([{"test_set": "holdout", "n_images": len(images), **distances}]),
        "discriminator_loss",
    )


_TASKS = {"diagnosis": _diagnosis, "attributes": _attributes, "synthesis": _synthesis}
