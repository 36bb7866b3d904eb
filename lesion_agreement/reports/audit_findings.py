"""What the audit found: plain sentences for the report and the log, and a table of the data's problems."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.agreement.known import kept_by, rated_images
from lesion_agreement.agreement.oddities import oddities
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import top_folder
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.selection import DISTANCES, Selection, select
from lesion_agreement.errors import UserError
from lesion_agreement.masks.consensus import Consensus
from lesion_agreement.scoring.reliability import MEDIAN_KAPPA

_HABIT_SENTENCES = {  # for an effect below zero, and above
    "size": (
        "draws lesions {:.0%} smaller than the others do",
        "draws lesions {:.0%} larger than the others do",
    ),
    "detail": (
        "draws outlines {:.1%} smoother than the others'",
        "draws outlines {:.1%} more jagged than the others'",
    ),
    "distance": (
        "agrees with the rest better than others do, by {:.2f} of Dice",
        "agrees with the rest less than others do, by {:.2f} of Dice",
    ),
}
_FEWEST_OF_A_SIZE, _UNEVEN = 10, 0.1


def findings(
    dataset: Dataset,
    agreement: pd.DataFrame,
    selection: Selection,
    problems: pd.DataFrame,
    split: PreparedData | UserError,
    habits: pd.DataFrame,
    summaries: Mapping[str, pd.DataFrame],
) -> list[str]:
    if agreement["kappa"].notna().any():
        sentences = [*_on_agreement(agreement, summaries["reliability"])]
        sentences += [*_on_selection(dataset, selection, summaries["sizes"]), *habit_findings(habits, 1)]
    else:
        sentences = [
            "Every image has only one mask, so agreement cannot be measured and there is nothing to select "
            "by. Training and testing need no second mask."
        ]
    if len(problems):
        counts = problems.groupby("kind", sort=False).size()
        sentences.append(f"Worth a look: {', '.join(f'{kind} ({n:,})' for kind, n in counts.items())}.")
    else:
        sentences.append("No bad files, and no empty, full-frame or repeated masks were found.")
    if isinstance(split, UserError):
        sentences.append(
            f"Training would stop with these settings: {str(split).splitlines()[0].rstrip(':.')}."
        )
    elif agreement["kappa"].notna().any():
        try:
            select(rated_images(split.pool, selection).join(split.images["split"]), "best", selection, seed=0)
        except UserError as refusal:
            sentences.append(f"Training refuses this selection: {refusal}")
    return sentences


def consensus_finding(dataset: Dataset, method: Consensus) -> str:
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
    paths = list(dataset.images["path"])
    rows = [
        *(("skipped files", problem.path, problem.cause) for problem in dataset.skipped),
        *(("odd masks", problem.path, problem.cause) for problem in oddities(dataset)),
        *(
            ("near-duplicate images", paths[second], f"shows the same picture as {paths[first]}")
            for first, second in Fingerprints.of(dataset).copies
        ),
    ]
    return without_folders(pd.DataFrame(rows, columns=["kind", "file", "detail"], dtype=str), dataset)


def without_folders(texts: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Make paths start at the data's folder, so that a report can be passed on."""
    top = top_folder(dataset)
    elsewhere = {str(Path(path).parent) for path in dataset.masks["path"] if not path.startswith(top)}
    above = {top, *(f"{Path(folder).parent}{os.sep}" for folder in elsewhere)} - {os.sep, os.sep * 2, ""}
    pattern = re.compile("|".join(map(re.escape, sorted(above, key=len, reverse=True))))
    return texts.map(lambda text: pattern.sub("", text))


def _on_agreement(agreement: pd.DataFrame, reliability: pd.DataFrame) -> Iterator[str]:
    images = agreement[agreement["conditioning"] == "none"]
    judged = images.dropna(subset="kappa")
    lowest, low, median, high = judged["kappa"].quantile([0, 0.25, 0.5, 0.75])
    ends = reliability.set_index("measure").loc[MEDIAN_KAPPA, ["low", "high"]].dropna()
    interval = " (95% interval {:.2f} to {:.2f})".format(*ends) if len(ends) else ""
    yield (
        f"The annotators agree with a median kappa of {median:.2f}{interval}. "
        f"Images with several masks: {len(judged):,} of {len(images):,}."
    )
    yield f"The middle half lies between {low:.2f} and {high:.2f}, and the lowest is {lowest:.2f}."


def _on_selection(dataset: Dataset, selection: Selection, sizes: pd.DataFrame) -> Iterator[str]:
    kept = kept_by(dataset, selection)[dataset.images["n_masks"] > 1]
    yield (
        f"Selecting for {selection_rule(selection)} keeps {kept.sum():,} of these images ({kept.mean():.1%}) "
        f"and drops {(~kept).sum():,}."
    )
    shares = sizes[sizes["images"] >= _FEWEST_OF_A_SIZE].set_index("lesion size")["dropped share"]
    if shares.max() - shares.min() >= _UNEVEN:
        yield (
            f"It drops {shares.max():.0%} of the lesions that cover {shares.idxmax()} of the frame, but "
            f"{shares.min():.0%} of those that cover {shares.idxmin()}. "
            "training_set=matched controls for that."
        )


def habit_findings(habits: pd.DataFrame, n_traits: int | None = None) -> Iterator[str]:
    """For each trait and habit, the level furthest out, of those whose interval excludes zero."""
    signed = habits.assign(sign=habit_sign(habits)).dropna(subset="low")
    for trait, rows in list(signed.groupby("trait", sort=False))[:n_traits]:
        clear = rows[rows["sign"] != 0].sort_values("effect", key=np.abs, ascending=False, kind="stable")
        if clear.empty:
            yield f"No {trait} clearly differs from the others on the same images."
        for row in clear.drop_duplicates("habit").sort_index().itertuples():
            what = _HABIT_SENTENCES[row.habit][row.effect > 0].format(abs(row.effect))
            yield f"{trait.capitalize()} {row.level} {what}, on {row.lesions:,} shared lesions."


def habit_sign(habits: pd.DataFrame) -> pd.Series:
    """1 or -1 where the interval lies on that side of zero, by more than rounding."""
    return (habits["low"] > 1e-9).astype(int) - (habits["high"] < -1e-9)
