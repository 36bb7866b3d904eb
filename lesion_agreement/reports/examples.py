"""The same typical and worst test images under each method, from what the runs keep in `examples/`."""

import textwrap
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from lesion_agreement.reports.figures import WIDTH
from lesion_agreement.reports.outlines import draw_prediction
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.counting import SKETCH_SIDE
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.outcomes import describe
from lesion_agreement.study.wording import method_name

_OF_EACH_KIND, _ROWS_OF_A_PAGE = 3, 6
_INCHES = WIDTH / (2 * _OF_EACH_KIND + 1)  # of a column
_GAP, _CAPTION = 8, 40  # pixels beside and below each image
# A run keeps the pixels of only a few images, so the choice is among those of all runs, by their ids.
Pictured = dict[str, tuple[RunFolder, str]]


def example_figures(analysis: Analysis) -> Iterator[tuple[str, Figure, list[str]]]:
    """Yield each test set that has pictures, with its figure and the ids of the figure's columns."""
    design, results = analysis.design, analysis.results
    outcome = results.outcome.replace("soft_pooled_", "")  # which no single image has

    @cache
    def scores(folder: RunFolder) -> pd.DataFrame:
        counts = folder.read_table("counts")
        return image_scores(counts[counts["test_conditioning"] == design.conditioning]).assign(folder=folder)

    for (test_set, stored), tests in design.stated.groupby(["test_set", "stored_name"]):
        pictured: Pictured = {}
        scored: dict[str, pd.DataFrame] = {}  # each method's first replicate
        for run in sorted(tests["run"], key=design.imported.__contains__):
            folders = [each for each in results.folders.get(run, []) if each.sketches(stored).is_file()]
            for folder in folders:
                examples = results.runs[folder].test_sets[stored].examples
                pictured |= {image_id: (folder, rank) for rank, image_id in examples.items()}
            if folders and (method := design.configurations[run]) not in scored:
                own = pd.concat(map(scores, folders)).query("test_set == @stored")
                scored[method] = own.drop_duplicates("image_id").set_index("image_id")  # the first fold's
        if pictured and (titles := _chosen(scored, pictured, outcome)):
            yield test_set, _figure(analysis, stored, scored, pictured, outcome, titles), list(titles)


def _chosen(scored: dict[str, pd.DataFrame], pictured: Pictured, outcome: str) -> dict[str, str]:
    """Return a title for each image to show. They are ranked by their mean score over the methods."""
    means = pd.concat([rows[outcome] for rows in scored.values()], axis=1).dropna().mean(axis=1)
    ranks, n_images = means.rank(method="first", ascending=describe(outcome).better == "lower"), len(means)
    known = ranks[ranks.index.isin(pictured)]
    middle = known[known.between(n_images / 4, 3 * n_images / 4)]
    kinds = dict.fromkeys((middle - n_images / 2).abs().nsmallest(_OF_EACH_KIND).index, "Typical")
    kinds |= dict.fromkeys(known[known > 3 * n_images / 4].nlargest(_OF_EACH_KIND).index, "Worst")
    return {
        each: f"{kinds[each]}\nrank {ranks[each]:,.0f} of {n_images:,}"
        for each in sorted(kinds, key=ranks.get)
    }


def _figure(
    analysis: Analysis,
    test_set: str,
    scored: dict[str, pd.DataFrame],
    pictured: Pictured,
    outcome: str,
    titles: dict[str, str],
) -> Figure:
    """Draw a row for each method, as one picture: hundreds of axes would take many seconds."""
    wide, high = _INCHES * (max(len(titles), 3) + 1), _INCHES * 1.12 * len(scored) + 1
    # A figure that is taller than a page is printed smaller, and writing all its pixels takes seconds.
    dpi, coarser = (None, 1) if len(scored) <= _ROWS_OF_A_PAGE else (100, 2)
    figure = Figure((wide, high), dpi)
    figure.set_layout_engine("none")  # a solved layout cuts off the names beside a picture
    axes = figure.add_axes((_INCHES / wide, 0.3 / high, 1 - _INCHES / wide, 0.98 - 0.85 / high))
    measure, read = describe(outcome), cache(RunFolder.read_sketches)
    width, height, middle = SKETCH_SIDE + _GAP, SKETCH_SIDE + _CAPTION, SKETCH_SIDE / 2
    extent = 0, len(titles) * width, len(scored) * height, 0
    whole = Image.new("RGB", (extent[1] // coarser, extent[2] // coarser), "white")
    for row, scores in enumerate(scored.values()):
        for column, image_id in enumerate(titles):
            folder, rank = pictured[image_id]
            image, truths = read(folder, test_set, f"{rank}_image", f"{rank}_truths")
            ids, masks = read(scores["folder"][image_id], test_set, "image_ids", "masks")
            image = np.asarray(Image.fromarray(image).reduce(coarser))
            drawn = draw_prediction(image, list(truths), np.unpackbits(masks[ids == image_id][0], 1) > 0)
            whole.paste(Image.fromarray(drawn), (column * width // coarser, row * height // coarser))
            score = f"{measure.label} {measure.shown(scores[outcome][image_id])}"
            axes.text(column * width + middle, (row + 1) * height - 2 * _GAP, score, size=7, ha="center")
    axes.imshow(whole, interpolation="none", extent=extent)
    names = [textwrap.fill(method_name(analysis, method), 18) for method in scored]
    axes.set_xticks(np.arange(len(titles)) * width + middle, titles.values())
    axes.set_yticks(np.arange(len(names)) * height + middle, names)
    axes.tick_params(length=0, labelsize=8, labeltop=True, labelbottom=False, grid_alpha=0)
    axes.set(frame_on=False, xlabel="Green: annotators. Blue: prediction. Shaded: they differ.")
    return figure
