"""What a review changed: a row for each mask, and the agreement before and after."""

import numpy as np
import pandas as pd

from lesion_agreement.agreement.known import kept_by
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.loading import Reviewed
from lesion_agreement.data.splits.selection import Selection

_COLUMNS = ["image_id", "mask", "annotator", "outcome", "correction", "decision", "reviewer", "note"]


def change_table(reviewed: Reviewed, after: Dataset) -> pd.DataFrame:
    """A row for each mask that was decided on or corrected, with its image's kappa."""
    rows = [
        (
            *(change.image.image_id, change.original.name, change.original.annotator, change.outcome),
            "" if change.latest is change.original else change.latest.name,
            *((row.decision, row.reviewer, row.note) if (row := change.decision) else ("", "", "")),
        )
        for change in reviewed.review.changes_in(reviewed.before)
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=str)
    return table.assign(
        kappa_before=table["image_id"].map(_kappas(reviewed.before)).astype(float),
        kappa_after=table["image_id"].map(_kappas(after)).astype(float),
    )


def before_and_after(
    before: Dataset, after: Dataset, changes: pd.DataFrame, selection: Selection
) -> pd.DataFrame:
    compared = _compared(changes)

    def column(dataset: Dataset, of_changed: pd.Series) -> dict[str, str]:
        judged = _kappas(dataset).dropna().rename("kappa").reset_index()
        counts = {"images": len(dataset.images), "masks": len(dataset.masks)}
        if not (before.images["n_masks"] > 1).any():
            return {name: f"{count:,}" for name, count in counts.items()}
        counts["images with several masks"] = len(judged)
        counts["of those, below the selection"] = int(
            (~kept_by(dataset, selection))[dataset.images["n_masks"] > 1].sum()
        )
        kappas = {"median kappa": judged["kappa"].median(), "mean kappa": judged["kappa"].mean()}
        kappas |= {"lowest kappa": judged["kappa"].min()}
        if len(of_changed):
            kappas[f"mean kappa of the {len(of_changed):,} changed images"] = of_changed.mean()
        shown = {name: "" if np.isnan(kappa) else f"{kappa:.3f}" for name, kappa in kappas.items()}
        return {name: f"{count:,}" for name, count in counts.items()} | shown

    sides = {
        "before": column(before, compared["kappa_before"]),
        "after": column(after, compared["kappa_after"]),
    }
    return pd.DataFrame(sides).rename_axis("measure").reset_index()


def review_findings(reviewed: Reviewed, after: Dataset, changes: pd.DataFrame) -> list[str]:
    if not (summary := reviewed.review.summary(reviewed.before)):
        return ["The review changes no mask."]
    n_before = len(reviewed.before.images)
    sentences = [f"Masks after the review: {summary}. {len(after.images):,} of {n_before:,} images remain."]
    if len(compared := _compared(changes)):
        first, second = compared[["kappa_before", "kappa_after"]].mean()
        sentences.append(
            f"On the changed images that still have several masks ({len(compared):,}), the mean kappa went "
            f"from {first:.3f} to {second:.3f}."
        )
    return sentences


def _compared(changes: pd.DataFrame) -> pd.DataFrame:
    """The same images on both sides, so that what left cannot raise the mean."""
    return changes[changes["outcome"] != "kept"].drop_duplicates("image_id").dropna(subset="kappa_after")


def _kappas(dataset: Dataset) -> pd.Series:
    return pd.Series(dataset.kappas("none"), dataset.images["image_id"])
