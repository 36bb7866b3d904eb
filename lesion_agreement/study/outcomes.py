"""What the name of a score says about it."""

import re

from lesion_agreement.tasks import TASKS, Outcome

# What a generator's distance is to be held against: its own before training, and that of real images.
UNTRAINED, REAL = BASELINES = ("untrained_distance", "real_distance")
TASK_OF = {name: task for task, described in TASKS.items() for name in described.outcomes}

# The words in the names of other people's scores. Digits are passed over, so `f` is F1 and `hd` is HD95.
_SHARES = {
    *("jaccard", "iou", "miou", "dice", "dsc", "f", "nsd", "accuracy", "acc", "bacc", "auc", "auroc", "roc"),
    *("auprc", "ap", "map", "sensitivity", "specificity", "precision", "recall", "ppv", "npv", "tpr", "tnr"),
}
_HIGHER = {"kappa", "mcc", "psnr", "ssim"}
_LOWER = {
    *("distance", "hausdorff", "hd", "assd", "asd", "masd", "msd", "fid", "kid", "lpips"),
    *("error", "err", "mae", "mse", "rmse", "ece", "brier", "fpr", "fnr", "loss", "nll", "bce", "logloss"),
}
_QUALIFIERS = {
    *("train", "val", "valid", "validation", "test", "best", "final", "mean", "average", "avg", "median"),
    *("macro", "micro", "weighted", "balanced", "pooled", "top", "score", "index", "coefficient", "rate"),
    *("absolute", "squared", "log", "symmetric", "surface", "boundary", "pixel", "pixels", "px", "mm", "in"),
}


def describe(outcome: str) -> Outcome:
    """A column of a user's table has a direction only if every word of its name is known.

    One word can turn it round: a surface distance is better when lower, a normalized one when higher.
    """
    if outcome in TASK_OF:
        return TASKS[TASK_OF[outcome]].outcomes[outcome]
    words = set(re.findall("[a-z]+", outcome)) - _QUALIFIERS
    if not words or words - _SHARES - _HIGHER - _LOWER:
        return Outcome(outcome, None, is_share=False)
    return Outcome(outcome, "lower" if words & _LOWER else "higher", is_share=words <= _SHARES)
