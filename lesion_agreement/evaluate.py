"""`python -m lesion_agreement.evaluate`: score the predictions of any task, or compare two sets of them."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.settings import paths_in
from lesion_agreement.tasks import TASKS

if TYPE_CHECKING:  # the others come late too: pandas and OpenCV would slow --help
    from lesion_agreement.scoring.evaluators.summary import Evaluation

log = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    """Write scores.csv, summary.json and what else the task has, and return the summary."""
    if not settings.data.root:
        raise UserError("Give the truth as data.root=DIR_OR_TABLE.")
    from lesion_agreement.io.outputs import Outputs

    folder = output_folder(settings)
    outputs = Outputs(folder, "evaluate", ["scores.csv", "summary.json"], paths_in(settings))
    outputs.check()
    evaluation = _measure(settings)
    summary = evaluation.summary(settings)
    log.info("%s", evaluation.for_terminal(summary))
    with outputs.writing() as staging:
        written = _write(evaluation, summary, staging, settings.report)
    log.info("%s and summary.json are in %s.", ", ".join(written), folder)
    return summary


def _measure(settings: EvaluateSettings) -> "Evaluation":
    from lesion_agreement.scoring.evaluators.truth import without_predictions_in
    from lesion_agreement.scoring.predictions.names import refuse_other_task

    data = without_predictions_in(settings.data, settings.folders().values())
    try:
        return TASKS[settings.task].load("evaluator")(settings.model_copy(update={"data": data}))
    except UserError:
        refuse_other_task(settings.folders()["predictions"], settings.task)  # the likelier cause
        raise


def output_folder(settings: EvaluateSettings) -> Path:
    from lesion_agreement.data.dataset import data_name

    if settings.output_dir:
        return settings.output_dir.expanduser()

    def name(role: str) -> str:
        path, pattern = settings.folders()[role], settings.pattern(role)
        if path.name == "predictions.csv":  # every model's table is called so
            return data_name((path.parent,))
        return data_name((path, path / pattern))

    kind = "evaluation" if settings.task == "segmentation" else f"evaluation-{settings.task}"
    return Path("outputs", data_name(settings.data.root), kind, "_vs_".join(map(name, settings.folders())))


def _write(evaluation: "Evaluation", summary: dict[str, Any], folder: Path, report: bool) -> list[str]:
    from lesion_agreement.io.spreadsheets import write_csv

    tables = {"scores": evaluation.scores_table()} | {
        name: t for name, t in evaluation.tables.items() if len(t)
    }
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    written = [f"{name}.csv" for name in tables]
    if report and summary["task"] == "diagnosis":
        from lesion_agreement.reports import diagnosis

        written.append(diagnosis.write_evaluation(evaluation.rows, summary, folder).name)
    elif report and summary["task"] == "segmentation":
        from lesion_agreement.reports.evaluation import write_evaluation

        written.append(write_evaluation(evaluation, summary, folder).name)
    write_bytes(folder / "summary.json", (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode())
    return written


def main() -> None:
    run_command("evaluate")


if __name__ == "__main__":
    main()
