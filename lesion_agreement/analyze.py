"""`python -m lesion_agreement.analyze`: the statistics and the report of a study."""

import textwrap
from pathlib import Path

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.settings import Settings

OUTPUTS = Path("outputs")


class AnalyzeSettings(Settings):
    study: Path | None = None
    results: Path | None = None
    outcome: str | None = None
    factors: tuple[str, ...] | str = ()
    output_dir: Path | None = None


def main(settings: AnalyzeSettings) -> None:
    # These take seconds to import, which --help need not wait for.
    from lesion_agreement.reports.study import write_report
    from lesion_agreement.study.analysis import analyze
    from lesion_agreement.study.findings import cautions, findings
    from lesion_agreement.study.imported import load_table
    from lesion_agreement.study.results import load_study, only_study

    if settings.study and settings.results:
        raise UserError("Give either study=DIR or results=FILE.csv, not both.")
    factors = [settings.factors] if isinstance(settings.factors, str) else settings.factors
    if settings.results:
        results = load_table(settings.results, settings.outcome, factors)
        folder = OUTPUTS / "analysis" / settings.results.stem
    elif factors:
        raise UserError("factors= is for results=FILE.csv. A study's factors are the settings that differ.")
    else:
        folder = settings.study or only_study(OUTPUTS)
        results = load_study(folder, settings.outcome)

    analysis = analyze(results)
    report = write_report(analysis, settings.output_dir or folder, source=settings.results)
    _print_section("Findings", findings(analysis))
    _print_section("Limits", cautions(analysis))
    print(f"Report: {report}")
    print("Beside it: results.csv, anova.csv, anova_flat.csv, contrasts.csv, figures/ and tables/")


def _print_section(title: str, sentences: list[str]) -> None:
    bullets = (
        textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for sentence in sentences
    )
    if sentences:
        print(title, *bullets, "", sep="\n")


if __name__ == "__main__":
    run_command("analyze", AnalyzeSettings, main)
