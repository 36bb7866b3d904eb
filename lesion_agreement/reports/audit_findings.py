"""What the audit found: plain sentences for the report and the log, and a table of the data's problems."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from lesion_agreement.agreement.annotators import FEWEST_LESIONS
from lesion_agreement.agreement.known import kept_by, rated_images
from lesion_agreement.agreement.worklist import oddities
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import top_folder
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.selection import DISTANCES, Selection, select
from lesion_agreement.errors import UserError, counted
from lesion_agreement.masks.consensus import Consensus
from lesion_agreement.scoring.reliability import MEDIAN_KAPPA

_NOTABLE = {"size": 0.05, "detail": 0.05, "distance": 0.02}  # how far from the team's median is off
_HABIT_WORDS = {  # for an effect below zero, and above
    "size": ("{:.0%} smaller areas", "{:.0%} larger areas"),
    "detail": ("{:.0%} smoother borders", "{:.0%} more jagged borders"),
    "distance": ("", "outlines with {:.0%} less shared area"),
}
_DISPUTED = 0.5  # the kappa of Less is More
_FEWEST_OF_A_SIZE, _UNEVEN = 10, 0.1


def on_agreement(
    dataset: Dataset, worklist: pd.DataFrame, tables: Mapping[str, pd.DataFrame], habits: Sequence[str]
) -> Iterator[str]:
    """Say how well the team agrees, on which images it does not, and who is off."""
    if worklist.empty:
        yield (
            "Every image has only one mask, so agreement cannot be measured and there is nothing to select "
            "by. Training and testing need no second mask."
        )
        return
    kappa = tables["reliability"].set_index("measure").loc[MEDIAN_KAPPA]
    interval = f", 95% interval {kappa.low:.2f} to {kappa.high:.2f}" if pd.notna(kappa.low) else ""
    yield (
        f"On a typical image, two outlines share {worklist['dice'].median():.0%} of their area "
        f"(Dice; a median kappa of {kappa.value:.2f}{interval})."
    )
    disputed = (worklist["kappa"] <= _DISPUTED).sum()
    yield (
        f"They disagree badly (a kappa of {_DISPUTED} or less) on {f'{disputed:,}' if disputed else 'none'} "
        f"of the {counted(len(worklist), 'image')} with several masks, and differ most on "
        f"{', '.join(worklist['image_id'][:3])}."
    )
    has_empty = (dataset.masks["area"] == 0).groupby(dataset.masks["image_id"])
    if contested := (has_empty.any() & ~has_empty.all()).sum():
        yield f"On {counted(contested, 'image')}, some see a lesion and others outline nothing."
    yield from habits
    if (dataset.masks["annotator"] == "").all():
        yield "The masks name no annotator, so the audit cannot say who is off."
    elif "annotator" in tables and len(people := tables["annotator"].query(f"pairs >= {FEWEST_LESIONS}")) > 2:
        least = people.iloc[0]
        yield (
            f"Among those with {FEWEST_LESIONS} or more pairs of masks, annotator {least['annotator']} "
            f"agrees least with colleagues: a mean kappa of {least['mean']:.2f}, against their "
            f"{people['mean'][1:].median():.2f}."
        )


def on_problems(problems: pd.DataFrame) -> str:
    words = {
        "odd masks": "masks that are empty, full, inverted or repeated",
        "skipped files": "unusable files",
    }
    counts = problems["kind"].map(words).value_counts()
    return f"Worth a look: {', '.join(f'{kind} ({n:,})' for kind, n in counts.items())}."


def on_training(
    dataset: Dataset, selection: Selection, split: PreparedData | UserError, sizes: pd.DataFrame | None
) -> Iterator[str]:
    """Say what the selection keeps, and what would stop `train`. Without `sizes`, each image has one mask."""
    if sizes is not None:
        kept = kept_by(dataset, selection)[dataset.images["n_masks"] > 1]
        yield (
            f"Selecting for {selection_rule(selection)} keeps {kept.sum():,} of the images with several "
            f"masks ({kept.mean():.1%}) and drops {(~kept).sum():,}."
        )
        shares = sizes[sizes["images"] >= _FEWEST_OF_A_SIZE].set_index("lesion size")["dropped share"]
        if shares.max() - shares.min() >= _UNEVEN:
            yield (
                f"It drops {shares.max():.0%} of the lesions that cover {shares.idxmax()} of the frame, but "
                f"{shares.min():.0%} of those that cover {shares.idxmin()}. "
                "training_set=matched controls for that."
            )
    if isinstance(split, UserError):
        yield f"Training would stop with these settings: {str(split).splitlines()[0].rstrip(':.')}."
    elif sizes is not None:
        try:
            select(rated_images(split.pool, selection).join(split.images["split"]), "best", selection, seed=0)
        except UserError as refusal:
            yield f"Training refuses this selection: {refusal}"


def on_consensus(dataset: Dataset, method: Consensus) -> str:
    """Say what the exported consensus is worth where an image has only one mask or two."""
    n_masks = dataset.images["n_masks"]
    of_two = {
        "majority": "A tie counts as lesion, so two masks give their union",
        "soft": "Two masks give mid-grey where they differ",
        "staple": "Two masks barely identify STAPLE, as they cannot show who is right",
    }[method]
    sentences = [f"The folder consensus holds one mask for each image (consensus={method})."]
    if two := (n_masks == 2).sum():
        sentences.append(f"{of_two} ({two:,} of the {len(n_masks):,} images have two).")
    if one := (n_masks == 1).sum():
        sentences.append(f"Images with one mask ({one:,}) get that mask.")
    return " ".join(sentences)


def selection_rule(selection: Selection) -> str:
    """What `best` keeps, as a noun phrase."""
    if selection.ids:
        return f"the ids in {', '.join(path.name for path in selection.ids)}"
    if selection.keep_fraction is not None:
        return f"the top {selection.keep_fraction * 100:g}% by {selection.by}"
    if selection.by in DISTANCES:
        return f"an {selection.by} below {selection.threshold:g} pixels"
    return f"a {selection.by} above {selection.threshold:g}"


def problem_table(dataset: Dataset) -> pd.DataFrame:
    """`kind, file, detail`."""
    rows = [
        *(("skipped files", problem.path, problem.cause) for problem in dataset.skipped),
        *(("odd masks", problem.path, problem.cause) for problem in oddities(dataset)),
    ]
    return without_folders(pd.DataFrame(rows, columns=["kind", "file", "detail"], dtype=str), dataset)


def without_folders(texts: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Make paths start at the data's folder, so that a report can be passed on."""
    top = top_folder(dataset)
    elsewhere = {str(Path(path).parent) for path in dataset.masks["path"] if not path.startswith(top)}
    above = {top, *(f"{Path(folder).parent}{os.sep}" for folder in elsewhere)} - {os.sep, os.sep * 2, ""}
    pattern = re.compile("|".join(map(re.escape, sorted(above, key=len, reverse=True))))
    return texts.map(lambda text: pattern.sub("", text))


def habit_findings(habits: pd.DataFrame) -> list[list[str]]:
    """For each trait, a sentence on every level that is off, the furthest out first.

    One who draws small makes all others draw larger than the rest. So an effect must not only have an
    interval that excludes zero, but also lie well away from the team's median.
    """
    habits = habits.dropna(subset="low")
    excess = habits["effect"] - habits.groupby(["trait", "habit"])["effect"].transform("median")
    habits = habits.assign(
        how_far=excess * habit_sign(habits) / habits["habit"].map(_NOTABLE),
        words=[
            _HABIT_WORDS[row.habit][row.effect > 0].format(abs(row.effect)) for row in habits.itertuples()
        ],
    )
    found = []
    for trait, rows in habits.groupby("trait", sort=False):
        off = rows[(rows["how_far"] >= 1) & (rows["words"] != "")].sort_values("how_far", ascending=False)
        sentences = [
            f"{trait.capitalize()} {level} draws {' and '.join(own['words'])} than the others "
            f"({own['lesions'].max():,} lesions)."
            for level, own in off.groupby("level", sort=False)
        ]
        found.append(sentences or [f"No {trait} clearly differs from the others on the same images."])
    return found


def habit_sign(habits: pd.DataFrame) -> pd.Series:
    """1 or -1 where the interval lies on that side of zero, by more than rounding."""
    return (habits["low"] > 1e-9).astype(int) - (habits["high"] < -1e-9)
