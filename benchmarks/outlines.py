"""Outlines against one mask, seeds and thresholds: `python -m benchmarks.outlines --data DIR`.

By cross-validation, on `isic_multi` with probes and on `lidc` with small networks. Runs that
`benchmarks.less_is_more` left in the same `--work` are used again.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.lidc import SMALL_NETWORK, central_crops
from lesion_agreement import api
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.counting import outline_scores
from lesion_agreement.scoring.segmentation import image_scores, summary_scores
from lesion_agreement.segmentation.networks import load_network
from lesion_agreement.segmentation.testing import predicted_logits

K = 4
_CUTS = torch.tensor((np.arange(K) + 0.5) / K).logit()[:, None, None]


def out_of_fold(data: Dataset, *keys: str) -> np.ndarray:
    """Logits [seed, image, plane, M, M] of the cross-validations that these keys train."""
    seeds = []
    for _, runs in api.train(*keys).runs.groupby("seed"):
        found = {}
        for run in map(RunFolder, runs["folder"]):
            ids = run.read_table("split").query("split == 'out_of_fold'")["image_id"]
            rows = np.flatnonzero(data.images["image_id"].isin(ids))
            network = load_network(run.best_checkpoint, ["benchmarks"])
            found |= dict(zip(rows, predicted_logits(network, data, rows), strict=True))
        seeds.append([found[row] for row in range(len(found))])
    return np.array(seeds)


def compared(data: Dataset, *keys: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each method's masks [replicate, image, outline, M, M]."""
    keys = "experiment=disputed_masks", "training_set=all", "target=random", *keys
    single = out_of_fold(data, *keys, f"seed=range({2 * K})") > 0
    yield "one mask", single
    yield f"{K} seeds", single.reshape(2, K, *single.shape[1:])[:, :, :, 0].swapaxes(1, 2)
    yield f"{K} thresholds", out_of_fold(data, *keys, "target=soft") > _CUTS.numpy()
    outlined = out_of_fold(data, *keys, f"model.outlines={K}") > 0
    yield f"{K} outlines", outlined[:, :, 1:]
    yield "their usual mask", outlined[:, :, :1]


def report(data: Dataset, *keys: str) -> None:
    """Means, their range over replicates, and the GED above the outlines' with an interval over cases."""
    stored, geds, rows = data.conditioned("none"), {}, {}
    masks = [[stored[row] for row in own] for own in data.mask_spans()]
    for method, drawn in compared(data, *keys):
        scores = np.array([list(map(outline_scores, map(list, replicate), masks)) for replicate in drawn])
        geds[method], means = scores[..., 0].mean(0), scores.mean(1)
        rows[method] = {"replicates": len(drawn), "ged": means[:, 0].mean(), "least": means[:, 0].min()}
        rows[method] |= {"most": means[:, 0].max(), "matched_jaccard": means[:, 1].mean()}
    cases = pd.factorize(find_cases([data]))[0]
    weights = np.random.default_rng(0).multinomial(n := cases.max() + 1, np.full(n, 1 / n), 2000)[:, cases]
    for method, own in geds.items():
        ends = np.quantile(weights @ (own - geds[f"{K} outlines"]) / weights.sum(1), [0.025, 0.975])
        rows[method] |= dict(zip(("above_low", "above_high"), ends, strict=True))
    print(pd.DataFrame(rows).T.round(4).to_string(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_less_is_more"))
    parser.add_argument(
        "--parts", nargs="+", choices=(parts := ("masks", "nodules", "target")), default=parts
    )
    options, keys = parser.parse_known_args()
    if "masks" in options.parts:
        root, study = f"data.root={options.data / 'isic_multi'}", f"output_dir={options.work / 'masks'}"
        report(api.load_dataset(root, "data.size=224"), root, study, "trainer.steps_per_epoch=100", *keys)
    if "nodules" in options.parts:
        root = f"data.root={central_crops(options.data / 'lidc', options.work / 'data' / 'lidc')}"
        small = (
            *SMALL_NETWORK,
            "model.presence=true",
            "cross_validation=2",
            f"output_dir={options.work / 'nodules'}",
        )
        report(
            api.load_dataset(
                root, *(key for key in small if key.startswith(("data.size", "data.mask", "data.lesion")))
            ),
            root,
            *small,
            *keys,
        )
    if "target" in options.parts:
        whole = f"data.root={options.data / 'lidc'}", "recipe=demo", "data.size=128", "data.mask_size=128"
        study = api.train(
            *whole,
            "trainer.steps_per_epoch=400",
            f"model.outlines=1,{K}",
            f"output_dir={options.work / 'target'}",
            *keys,
        )
        for run in map(RunFolder, study.runs["folder"]):
            scores = summary_scores(image_scores(run.read_table("counts")))
            print(
                run.read_record().settings.get("model.outlines", 1),
                scores[["jaccard", "ged", "matched_jaccard"]].iloc[0].to_dict(),
            )
