"""`python -m lesion_agreement.evaluate`: score the predictions of any task, or compare two sets of them."""

import json
import logging
from pathlib import Path
from typing import Any

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.settings import paths_in
from lesion_agreement.tasks import TASKS

log = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    """Write scores.csv, summary.json and what else the task has, and return the summary."""
    if not settings.data.root:
        raise UserError("Give the truth as data.root=DIR_OR_TABLE.")
    if settings.task != "diagnosis" and not settings.folders()["predictions"].is_dir():
        raise UserError(
            f"{settings.predictions} is not a folder. Unpack an archive; for a table set task=diagnosis."
        )
    # Late: these would slow --help.
    from lesion_agreement.io.outputs import Outputs
    from lesion_agreement.io.spreadsheets import write_csv
    from lesion_agreement.reports.evaluation import write_evaluation
    from lesion_agreement.scoring.evaluators.truth import without_predictions_in

    folder, task = output_folder(settings), TASKS[settings.task]
    outputs = Outputs(folder, "evaluate", ["scores.csv", "summary.json"], paths_in(settings))
    outputs.check()
    data = without_predictions_in(settings.data, settings.folders().values())
    evaluation = task.load("evaluator")(settings.model_copy(update={"data": data}))
    summary, subgroups = evaluation.summary(settings), evaluation.subgroup_table(settings)
    tables = {"scores": evaluation.scores_table(), "subgroups": subgroups, "ceiling": evaluation.ceiling}
    log.info("%s", evaluation.for_terminal(summary))
    with outputs.writing() as staging:
        for name, table in tables.items():
            if len(table):
                write_csv(table, staging / f"{name}.csv")
        write_bytes(staging / "summary.json", f"{json.dumps(summary, indent=2, allow_nan=False)}\n".encode())
        if settings.report:
            write_evaluation(evaluation, summary, subgroups, settings, staging)
        written = sorted(path.name for path in staging.glob("[!.]*.*"))
    log.info("%s are in %s.", ", ".join(written), folder)
    return summary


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


if __name__ == "__main__":
    run_command("evaluate")
