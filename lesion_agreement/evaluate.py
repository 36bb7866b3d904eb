"""`python -m lesion_agreement.evaluate`: score a folder of predictions, or compare two."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lesion_agreement.atomic import replacing
from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.scoring.settings import EvaluateSettings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    """Write scores.csv and summary.json, and return the summary."""
    # Late: pandas and OpenCV would slow --help.
    from lesion_agreement.data.dataset import data_name
    from lesion_agreement.scoring import summary as scoring
    from lesion_agreement.scoring.evaluation import measure_folders
    from lesion_agreement.scoring.intervals import cases_of
    from lesion_agreement.scoring.truth import load_truth

    if not settings.data.root:
        raise UserError("Give the true masks as data.root=DIR_OR_MANIFEST.")
    truth, split = load_truth(settings.data, settings.split, settings.ids)
    masks, skipped = measure_folders(truth, settings)
    images = {role: scoring.scores_by_image(rows) for role, rows in masks.groupby("role")}
    scores = images["predictions"]
    cases = cases_of(scores)

    parts = {
        role: scoring.means_with_intervals(images[role], cases, settings.seed) | _about(images[role], folder)
        for role, folder in settings.folders().items()
    }
    summary = {
        "format_version": FORMAT_VERSION,
        "task": settings.task,
        **parts.pop("predictions"),
        "n_images": len(scores),
        "n_masks": int(scores["n_masks"].sum()),
        "n_groups": len(set(cases)),
        "split": split,
        "synthetic": bool((masks["synthetic"] != "").any()),
        "skipped": [str(problem) for problem in skipped],
        "settings": settings.model_dump(mode="json", exclude={"data": {"size", "mask_size"}}),
        **parts,
    }
    if settings.baseline:
        baseline = images["baseline"][scoring.SCORES]
        summary["difference"] = scoring.paired_difference(
            scores[scoring.SCORES] - baseline, cases, settings.seed
        )
        scores = scores.join(baseline.add_prefix("baseline_"))

    names = "_vs_".join(data_name((folder,)) for folder in settings.folders().values())
    default = Path("outputs", data_name(settings.data.root), "evaluation", names)
    output_dir = (settings.output_dir or default).expanduser()
    _write(scores, summary, output_dir)
    log.info(
        "Means over %d %simages, with 95%% intervals from resampling %d %s:\n%s",
        len(scores),
        "synthetic " * summary["synthetic"],
        summary["n_groups"],
        "images" if summary["n_groups"] == len(scores) else "lesions or patients",
        scoring.summary_table(summary),
    )
    log.info("scores.csv and summary.json are in %s.", output_dir)
    return summary


def _about(images: "pd.DataFrame", folder: Path) -> dict[str, Any]:
    counts = {}
    for key, column, remark in (
        ("n_empty", "empty_prediction", "are empty"),
        ("n_resized", "resized", "were resized to the truth's size"),
        ("n_probability_maps", "probability_map", "have grey levels, and were cut at one half"),
    ):
        counts[key] = int(images[column].sum())
        if counts[key]:
            log.info("%s: %d of %d predictions %s.", folder, counts[key], len(images), remark)
    return counts


def _write(scores: "pd.DataFrame", summary: dict[str, Any], folder: Path) -> None:
    from lesion_agreement.reports.tables import write_csv

    (folder / "summary.json").unlink(missing_ok=True)  # an old one never lies beside new scores
    table = scores.reset_index().assign(synthetic=summary["synthetic"], format_version=FORMAT_VERSION)
    write_csv(table, folder / "scores.csv")
    with replacing(folder / "summary.json") as partial:
        partial.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")


if __name__ == "__main__":
    run_command("evaluate", EvaluateSettings, evaluate)
