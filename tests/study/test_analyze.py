import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from lesion_agreement.analyze import AnalyzeSettings, main
from lesion_agreement.errors import UserError
from tests.study.studies import grid, write_run

MARKUP = "<b>$x_1&"


def analyze(**settings):
    main(AnalyzeSettings(**settings))


def two_models(study):
    write_run(study, {"model": "linknet"})
    write_run(study, {"model": "deeplab"}, gain=0.05)
    return study


def test_two_models_with_one_seed_and_no_arguments(tmp_path):
    study = two_models(tmp_path / "outputs" / "demo")
    command = [sys.executable, "-X", "importtime", "-m", "lesion_agreement.analyze"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " torch\n" not in done.stderr
    printed = " ".join(done.stdout.split())
    for words in (
        "deeplab scored better",
        "cannot tell a difference from chance",
        "seed=0,1,2",
        "synthetic",
        "report.html",
    ):
        assert words in printed
    header = "model,training_set,conditioning,seed,test_set,test_conditioning,jaccard,"
    assert (study / "results.csv").read_text().startswith(header)
    assert (study / "anova.csv").read_text().startswith("term,stratum,df,ss,f,p,eta_squared")
    model = pd.read_csv(study / "anova.csv").iloc[0]
    assert model["eta_squared"] > 0.9 and pd.isna(model["p"])
    assert {"interaction.png", "interaction.pdf"} <= {path.name for path in (study / "figures").iterdir()}


def test_the_report_of_a_papers_experiment_and_its_table_read_back(tmp_path, request):
    study, again = tmp_path / "study", tmp_path / "again"
    for run in grid(training_set=["all", "best"], conditioning=["none", "opening"], seed=range(3)):
        write_run(study, run | {"model": "=1+1"}, {MARKUP: "v1"}, experiment="less_is_more")
    analyze(study=study)
    page = (study / "report.html").read_text()
    for words in ("almost 57%", "Figure 4", "Figure 5", "Learning curves", "image/png", "Shapiro", "blocks"):
        assert words in page
    assert MARKUP not in page and "&lt;b&gt;$x_1&amp;" in page
    assert ">nan<" not in page and 'src="http' not in page
    assert "\n'=1+1," in (study / "results.csv").read_text()
    assert "η²,Designable share" in (study / "tables" / "shares.csv").read_text(encoding="utf-8")

    request.getfixturevalue("no_figures")
    analyze(results=study / "results.csv", output_dir=again)
    for name in ("results.csv", "anova.csv", "anova_flat.csv"):
        assert (again / name).read_text() == (study / name).read_text()


def test_a_single_run_replaces_every_file_of_an_earlier_analysis(tmp_path, capsys):
    out = tmp_path / "out"
    analyze(study=two_models(tmp_path / "two"), output_dir=out)
    (out / "figures" / "mine.png").touch()
    write_run(tmp_path / "one", {})
    analyze(study=tmp_path / "one", output_dir=out)
    assert "There is one run" in capsys.readouterr().out
    assert not list(out.glob("*/contrasts.*"))
    assert (out / "figures" / "mine.png").exists()


def test_a_users_table_is_never_overwritten(tmp_path, no_figures):
    text = "Model;Jaccard\na;0,5\n"
    for name in ("results.csv", "anova.csv"):
        (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=r"read by this command: anova\.csv"):
        analyze(results=tmp_path / "anova.csv", output_dir=tmp_path)
    assert (tmp_path / "anova.csv").read_text() == text
    (tmp_path / "anova.csv").unlink()
    analyze(results=tmp_path / "results.csv", output_dir=tmp_path)
    assert (tmp_path / "results.csv").read_text() == text
    assert "0.500 on test" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"outcome": "iou"}, "outcome=iou"),
        ({"results": "a.csv"}, "not both"),
        ({"study": "no"}, "not a folder"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        analyze(**{"study": two_models(tmp_path)} | settings)


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY", str(two_models(tmp_path)))
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "analyse_study.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert "deeplab scored better" in outputs and "image/png" in outputs
