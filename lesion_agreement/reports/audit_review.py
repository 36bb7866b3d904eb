"""What a review changed: a row for each mask, and the agreement before and after."""

import pandas as pd

from lesion_agreement.agreement.known import kept_by, known_agreement
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.loading import Reviewed
from lesion_agreement.data.splits.selection import Selection

_COLUMNS = ["image_id", "mask", "annotator", "outcome", "correction", "decision", "reviewer", "note"]


def change_table(reviewed: Reviewed, after: Dataset) -> pd.DataFrame:
    """A row for each mask that was decided on or corrected, with its image's kappa."""
    rows = [
        (
            *(change.original.image_id, change.original.name, change.original.annotator, change.outcome),
            "" if change.latest is change.original else change.latest.name,
            *((row.decision, row.reviewer, row.note) if (row := change.decision) else ("", "", "")),
        )
        for change in reviewed.review.changes_in(reviewed.before)
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=str)
    return table.assign(
        kappa_before=table["image_id"].map(known_agreement(reviewed.before, "kappa")).astype(float),
        kappa_after=table["image_id"].map(known_agreement(after, "kappa")).astype(float),
    )


def before_and_after(before: Dataset, after: Dataset, selection: Selection) -> pd.DataFrame:
    """Return the counts and kappas of both data sets side by side, as text."""

    def column(dataset: Dataset) -> dict[str, str]:
        kappas, has_several = known_agreement(dataset, "kappa").dropna(), dataset.images["n_masks"] > 1
        shown = {"images": f"{len(dataset.images):,}", "masks": f"{len(dataset.masks):,}"}
        if len(kappas):
            dropped = ~kept_by(dataset, selection)[has_several]
            shown["images with several masks"] = f"{len(kappas):,}"
            shown["of those, below the selection"] = f"{dropped.sum():,}"
            figures = {"median": kappas.median(), "mean": kappas.mean(), "lowest": kappas.min()}
            shown |= {f"{name} kappa": f"{kappa:.3f}" for name, kappa in figures.items()}
        return shown

    return pd.DataFrame({"before": column(before), "after": column(after)}).reset_index(names="measure")


def review_findings(reviewed: Reviewed, after: Dataset, changes: pd.DataFrame) -> list[str]:
    if not (summary := reviewed.review.summary(reviewed.before)):
        return ["The review changes no mask."]
    n_before = len(reviewed.before.images)
    sentences = [f"Masks after the review: {summary}. {len(after.images):,} of {n_before:,} images remain."]
    # Both means are of the same images, so that what left cannot raise the second.
    compared = changes[changes["outcome"] != "kept"].drop_duplicates("image_id").dropna(subset="kappa_after")
    if len(compared):
        first, second = compared[["kappa_before", "kappa_after"]].mean()
        sentences.append(
            f"On the changed images that still have several masks ({len(compared):,}), the mean kappa went "
            f"from {first:.3f} to {second:.3f}."
        )
    return sentences
