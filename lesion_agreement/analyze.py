"""`python -m lesion_agreement.analyze`: the statistics and the report of a study."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.settings import Names
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.runs.naming import dotted
from lesion_agreement.settings import FROM_CONF, Settings, Text, defaults_from
from lesion_agreement.tasks import Direction, TaskName

if TYPE_CHECKING:
    from lesion_agreement.study.analysis import Analysis

OUTPUTS = Path("outputs")


@defaults_from("analyze")
class AnalyzeSettings(Settings):
    study: Path | None = FROM_CONF
    results: Path | None = FROM_CONF
    task: TaskName | None = FROM_CONF
    outcome: Names = FROM_CONF
    better: Direction | None = FROM_CONF
    replicates: Literal["seeds", "splits"] | None = FROM_CONF
    factors: Names = FROM_CONF
    by: Names = FROM_CONF
    # Hydra nests a level with a dot in its name.
    names: Annotated[dict[str, Text], BeforeValidator(lambda nested: dict(dotted(nested)))] = FROM_CONF
    output_dir: Path | None = FROM_CONF


def analyze(settings: AnalyzeSettings) -> tuple["Analysis", Path]:
    """Returns the statistics, and the page that reports them."""
    # These take seconds to import, which --help need not wait for.
    from lesion_agreement.cli.history import keep_command
    from lesion_agreement.reports.study import write_report
    from lesion_agreement.study.analysis import analyze as statistics
    from lesion_agreement.study.design import find_design
    from lesion_agreement.study.imported import load_table
    from lesion_agreement.study.results import load_study, only_study

    if settings.study and settings.results:
        raise UserError("Give either study=DIR or results=FILE.csv, not both.")
    first, *others = dict.fromkeys(settings.outcome) or (None,)
    if table := settings.results:
        results = load_table(table, first, settings.factors, settings.task, settings.better)
        further = [load_table(table, each, settings.factors, results.task) for each in others]
        folder = OUTPUTS / "analysis" / table.stem
    elif settings.factors or settings.better:
        raise UserError("factors= and better= are for results=FILE.csv. A study's runs record both.")
    else:
        folder = study = settings.study or only_study(OUTPUTS)
        results = load_study(study, first, settings.task)
        further = [load_study(study, each, results.task) for each in others]
        if results.shares_folder:  # one task's analysis must not replace another's
            folder /= results.task
    levels = results.table[[*results.settings, "test_set"]].drop(columns="seed").melt().drop_duplicates()
    data = [record.data_name for record in results.runs.values()]
    known = {*data, *levels["value"], *(levels["variable"] + "." + levels["value"])}
    if unknown := settings.names.keys() - known:
        design = find_design(results, settings.replicates)
        varied = [
            level for own in design.levels.values() for key, level in own.items() if "digest" not in key
        ]
        offered = some_of(filter(None, dict.fromkeys([*varied, *design.test_sets, *data])), 30)
        raise UserError(f"names.{min(unknown)} is no level, test set or training data. There are: {offered}.")

    analysis = statistics(results, settings.replicates, settings.by, settings.names, further)
    page = write_report(analysis, settings.output_dir or folder, source=settings.results)
    if not (settings.results or settings.output_dir):  # with another output_dir, the study is only read
        keep_command(study)
    return analysis, page


def main(settings: AnalyzeSettings) -> None:
    from lesion_agreement.reports.study_tables import contrasts_text
    from lesion_agreement.study.findings import cautions, findings

    analysis, report = analyze(settings)
    _print_section("Findings", findings(analysis))
    if len(analysis.stated):
        print(contrasts_text(analysis), end="\n\n")
    _print_section("Limits", cautions(analysis))
    print(f"Report: {report}\nIts tables and figures lie beside it.")


def _print_section(title: str, sentences: list[str]) -> None:
    bullets = (
        textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for sentence in sentences
    )
    if sentences:
        print(title, *bullets, "", sep="\n")


if __name__ == "__main__":
    run_command("analyze", main)
