"""The part of a report that describes a classifier, for `evaluate`, `analyze` and `ensemble`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from lesion_agreement.reports.figures import PALETTE, WIDTH, house_style, save_figure
from lesion_agreement.reports.page import render
from lesion_agreement.reports.tables import save_table
from lesion_agreement.scoring import diagnosis
from lesion_agreement.scoring.diagnosis import Calibration
from lesion_agreement.scoring.intervals import Floats, as_table, count_cases, estimates, with_interval
from lesion_agreement.tasks import TASKS

_MOST_NUMBERED = 16  # with more classes, the cells are too small for their counts
_OVERALL = {key: each.label[0].upper() + each.label[1:] for key, each in TASKS["diagnosis"].outcomes.items()}
_FEW_IMAGES, _MISTAKES_SHOWN = 20, 8


@house_style()
def diagnosis_section(
    predictions: pd.DataFrame,
    folder: Path,
    name: str = "",
    seed: int = 0,
    synthetic: bool = False,
    scores: Mapping[str, Any] | None = None,
) -> Markup:
    """Render HTML under `<h3>` headings. Its files in `folder` have names that begin with `name`.

    `predictions` has image_id, group, label and a `p_<class>` for every class. The rows of several runs are
    pooled. `scores` are their `estimates`, where these are already known.
    """
    predictions = diagnosis.scored_rows(predictions)
    labels, probabilities, classes = diagnosis.from_table(predictions)
    scores = scores or estimates(diagnosis.table_scores, predictions, seed)
    counts = diagnosis.confusion_matrix(labels, probabilities)
    images = predictions.drop_duplicates("image_id")["label"].value_counts().reindex(classes, fill_value=0)
    bins = diagnosis.calibration(labels, judged := diagnosis.calibrated_or_own(predictions))
    edges = np.linspace(0, 1, len(bins.images) + 1)
    by_bin = pd.DataFrame({"above": edges[:-1], "up to": edges[1:], **bins._asdict()})
    answers = [*(f"as {each}" for each in classes), "tie"]

    found = as_table(scores)

    def by_class(score: str, title: str) -> pd.DataFrame:
        rows = found.loc[[f"{score}_{each}" for each in classes]].to_numpy()
        return pd.DataFrame(rows, classes, [title, f"{title} low", f"{title} high"])

    of_classes = images.to_frame("images").join([by_class("recall", "recall"), by_class("auc", "AUC")])
    tables = {
        "scores": found.loc[list(_OVERALL)].rename(_OVERALL).reset_index(names="score"),
        "classes": of_classes.reset_index(names="class"),
        "confusion": pd.DataFrame(counts, classes, answers).reset_index(names="true class"),
        "mistakes": _surest_mistakes(predictions, judged).head(_MISTAKES_SHOWN),
        "calibration": by_bin[by_bin["images"] > 0].astype({"images": int}),
    }
    figures = {
        "confusion": (_plot_confusion(counts, classes), "Confusion matrix"),
        "calibration": (_plot_calibration(bins), "Reliability diagram"),
    }
    prefix, hardest = f"{name}_" if name else "", tables["classes"]["recall"].idxmin()
    return render(
        "diagnosis_section.html",
        balanced_accuracy=with_interval(scores, "balanced_accuracy"),
        scores=scores,
        hardest=tables["classes"].loc[hardest],
        confused=tables["confusion"].iloc[hardest, 1:].drop(answers[hardest]).astype(int).idxmax(),
        n_rows=len(predictions),
        n_images=int(images.sum()),
        n_cases=count_cases(predictions),
        n_classes=int((images > 0).sum()),
        n_undecided=int(counts[:, -1].sum()),
        absent=list(images.index[images == 0]),
        rare=list(images.index[images.between(1, _FEW_IMAGES - 1)]),
        few=_FEW_IMAGES,
        confidence=np.nansum(bins.images * bins.confidence) / len(labels),
        accuracy=diagnosis.accuracy(labels, judged),
        calibrated=not np.array_equal(judged, probabilities),
        rescaled=not np.allclose(judged.sum(axis=1), 1, atol=0.01),
        synthetic=synthetic,
        tables={key: save_table(table, folder / "tables" / (prefix + key)) for key, table in tables.items()},
        figures={
            key: save_figure(figure, folder / "figures" / (prefix + key), alt, synthetic)
            for key, (figure, alt) in figures.items()
        },
    )


def _surest_mistakes(predictions: pd.DataFrame, judged: Floats) -> pd.DataFrame:
    labels, scores, classes = diagnosis.from_table(predictions)
    named = scores.argmax(axis=1)
    table = pd.DataFrame({"image": predictions["image_id"], "true class": predictions["label"]}).assign(
        **{"taken for": np.take(classes, named), "probability": judged[np.arange(len(named)), named]}
    )
    return table[named != labels].sort_values("probability", ascending=False).drop_duplicates("image")


def _plot_confusion(counts: NDArray[np.intp], classes: Sequence[str]) -> Figure:
    """Rows are true classes. The last column of `counts`, the ties, shows only where there are any."""
    names = [name if len(name) <= 36 else f"{name[:22]}…{name[-13:]}" for name in classes]
    columns = [*names, "(tie)"] if counts[:, -1].any() else names
    counts = counts[:, : len(columns)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    slanted = max(map(len, columns)) * len(columns) > 80
    figure = Figure(figsize=(WIDTH, min(1.2 + 0.45 * len(names), WIDTH) + slanted))
    axes = figure.subplots()
    picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(picture, label="Share of the true class", format="{x:.0%}", pad=0.02)
    for (row, column), count in np.ndenumerate(counts):
        if count and len(names) <= _MOST_NUMBERED:
            color = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=color)
    axes.set_xticks(range(len(columns)), columns, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.grid(False)
    return figure


def _plot_calibration(bins: Calibration) -> Figure:
    """A reliability diagram, beside the number of predictions that each of its points rests on."""
    figure = Figure()
    diagram, histogram = figure.subplots(1, 2)
    used, width = bins.images > 0, 1 / len(bins.images)
    diagram.plot([0, 1], [0, 1], color=PALETTE[-1], linestyle=":", linewidth=1, label="Calibrated")
    diagram.plot(bins.confidence[used], bins.accuracy[used], "o-", markersize=5, label="Observed")
    diagram.set(ylabel="Share that is right", ylim=(-0.02, 1.02))
    diagram.legend(loc="upper left")
    histogram.bar((np.arange(len(bins.images)) + 0.5) * width, bins.images, 0.92 * width)
    histogram.set(ylabel="Predictions")
    histogram.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    for axes in (diagram, histogram):
        axes.set(xlabel="Probability of the predicted class", xlim=(-0.02, 1.02))
    return figure
