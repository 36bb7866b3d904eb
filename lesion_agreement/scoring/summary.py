"""Scores per image from the measurements per mask, and their means with intervals."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.masks.overlap import recall
from lesion_agreement.scoring.intervals import RESAMPLES, bootstrap_means
from lesion_agreement.scoring.segmentation import with_overlap_scores

DISTANCES = ("hd95", "assd")  # for these, lower is better
METRICS = ("jaccard", "thresholded_jaccard", "dice", "sensitivity", "specificity", "accuracy", *DISTANCES)
SCORES = [*METRICS, *(f"best_{name}" for name in METRICS)]


def scores_by_image(masks: pd.DataFrame) -> pd.DataFrame:
    """A row per image: means over its masks, and as `best_*` the scores on the mask of highest Jaccard."""
    tp, fp, fn, tn = (masks[count] for count in ("tp", "fp", "fn", "tn"))
    masks = with_overlap_scores(masks).assign(
        sensitivity=recall(tp, fn),
        specificity=recall(tn, fp),
        accuracy=recall(tp + tn, fp + fn),
    )
    images = masks.groupby("image_id")
    best = masks.loc[images["jaccard"].idxmax()].set_index("image_id")
    scores = images[list(METRICS)].mean().join(best[list(METRICS)].add_prefix("best_"))
    return scores.assign(
        n_masks=images.size(),
        group=best["group"],
        width=best["width"].astype(int),
        height=best["height"].astype(int),
        empty_prediction=best["tp"] + best["fp"] == 0,
        resized=images["resized"].any().astype(bool),
        probability_map=best["form"] == "map",
        prediction=best["prediction"],
        best_mask=best["mask"],
    )


def means_with_intervals(scores: pd.DataFrame, cases: NDArray[np.intp], seed: int) -> dict[str, Any]:
    """Each score's mean over images, and under `intervals` its 95% percentile bootstrap interval."""
    intervals = dict.fromkeys(SCORES)  # one case gives none
    if cases.any():
        drawn = bootstrap_means(scores[SCORES].to_numpy(float), np.random.default_rng(seed), cases)
        ends = np.percentile(drawn, [2.5, 97.5], axis=0)
        intervals = dict(zip(SCORES, ends.T.tolist(), strict=True))
    return scores[SCORES].mean().to_dict() | {"intervals": intervals}


def paired_difference(differences: pd.DataFrame, cases: NDArray[np.intp], seed: int) -> dict[str, Any]:
    """As `means_with_intervals`, with two-sided p-values from swapping the folders in random cases."""
    sums, rng = differences[SCORES].groupby(cases).sum().to_numpy(float), np.random.default_rng(seed)
    observed = np.abs(sums.sum(axis=0)) * (1 - 1e-9)  # so that rounding cannot break a tie
    as_large = sum(np.abs(rng.choice((-1.0, 1.0), len(sums)) @ sums) >= observed for _ in range(RESAMPLES))
    gain = differences["jaccard"]
    return means_with_intervals(differences, cases, seed) | {
        "p_values": dict(zip(SCORES, ((np.asarray(as_large) + 1) / (RESAMPLES + 1)).tolist(), strict=True)),
        "n_better": int((gain > 0).sum()),
        "n_worse": int((gain < 0).sum()),
    }


def summary_table(summary: dict[str, Any]) -> str:
    """The summary for a terminal. The best scores show only where some image has several masks."""
    names = SCORES if summary["n_masks"] > summary["n_images"] else METRICS
    parts = {"predictions": summary} | {
        key: summary[key] for key in ("baseline", "difference") if key in summary
    }
    columns = {title: [_with_interval(part, name) for name in names] for title, part in parts.items()}
    if "difference" in summary:
        columns["p"] = [f"{summary['difference']['p_values'][name]:.4f}" for name in names]
    return pd.DataFrame(columns, [name + " (px)" * name.endswith(DISTANCES) for name in names]).to_string()


def _with_interval(part: dict[str, Any], name: str) -> str:
    digits, ends = 2 if name.endswith(DISTANCES) else 4, part["intervals"][name]
    return f"{part[name]:.{digits}f}" + (f" [{ends[0]:.{digits}f}, {ends[1]:.{digits}f}]" if ends else "")
