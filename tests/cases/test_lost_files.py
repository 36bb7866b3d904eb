"""No command replaces a user's file, and none leaves a stale result."""

from pathlib import Path

import pytest

from lesion_agreement.ingest.listing import scan
from lesion_agreement.io.ledger import LEDGER
from tests.cases.files import outline, photograph, write, write_pairs
from tests.faults.commands import visible_files

SCORES = ["model,seed,jaccard", "u,0,0.71", "u,1,0.74", "v,0,0.77", "v,1,0.75"]


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def all_is_ours(folder):
    """Whether a search for data would find none of the files, if they lay in a folder of its root."""
    found = scan(Path(folder).absolute().parent)
    return not any(file.folders[:1] == (Path(folder).name,) for file in found.pictures + found.others)


def test_an_audit_into_the_data_spares_its_manifest_and_tables(command):
    write_pairs("data", range(4))
    write("data/pairs.csv", ["image,mask", *(f"images/x{n}.jpg,masks/x{n}.png" for n in range(4))])
    table = write("data/tables/annotator.csv", ["name,clinic", "first,north"])
    before = everything("data")
    with pytest.raises(SystemExit, match=r"read by this command: pairs\.csv"):
        command("audit", "data.root=data/pairs.csv", "output_dir=data", "consensus=majority")
    assert everything("data") == before
    Path("data/pairs.csv").rename("data/files.csv")
    command("audit", "data.root=data/files.csv", "output_dir=data")
    assert table.read_bytes() == before[table] and Path("data/report.html").exists()


def test_an_analysis_spares_a_papers_figures(command):
    write("scores.csv", SCORES)
    figure = write("paper/figures/learning_curves.png", photograph(0))
    before = figure.read_bytes()
    command("analyze", "results=scores.csv", "output_dir=paper")
    assert figure.read_bytes() == before and Path("paper/figures/interaction.png").exists()


def test_notes_on_suspects_stop_the_command_before_it_trains(command):
    write_pairs("data", range(16))
    keys = "data.root=data", "folds=2", "output_dir=found"
    command("suspects", *keys)
    assert all_is_ours("found")
    table = Path("found/suspects.csv")
    write(table, [f"{line},notes" for line in table.read_text().splitlines()])
    before = everything("found")
    with pytest.raises(SystemExit, match=r"changed since suspects wrote them: suspects\.csv"):
        command("suspects", *keys, "seed=1")
    assert everything("found") == before


def test_a_consensus_is_no_annotator_and_goes_with_its_audit(command):
    write_pairs("data", range(4))
    keys = "data.root=data", "output_dir=data/audit"
    command("audit", *keys, "consensus=majority")
    first = visible_files(Path("data/audit"))
    assert "consensus/x0_segmentation.png" in first and all_is_ours("data/audit")
    command("audit", *keys)
    assert Path("data/audit/agreement.csv").read_bytes() == first["agreement.csv"]
    assert not Path("data/audit/consensus").exists()


def test_commands_share_a_folder_also_one_of_an_earlier_release(command):
    write_pairs("data", range(4))
    write("scores.csv", SCORES)
    for number in range(4):
        write(f"truth/x{number}_attribute_streaks.png", outline(number))
        write(f"predicted/x{number}_attribute_streaks.png", outline(number, moved=2))

    def both():
        command("analyze", "results=scores.csv", "output_dir=out")
        scored = "task=attributes", "predictions=predicted", "data.root=truth", "report=false"
        command("evaluate", *scored, "output_dir=out")

    both()
    expected = visible_files(Path("out"))
    assert {"anova.csv", "summary.json"} <= expected.keys()
    for newer in LEDGER, "tables/*_in*.*", "comparison.*", "methods.md":  # than that release
        for path in Path("out").glob(newer):
            path.unlink()
    assert all_is_ours("out")
    write("out/anova.csv", "notes")
    both()
    assert [path.read_text() for path in Path("out").glob(".replaced/*/anova.csv")] == ["notes"]
    assert {name: Path("out", name).read_bytes() for name in expected} == expected
    with pytest.raises(SystemExit, match=r"results of analyze: report\.html"):
        command("audit", "data.root=data", "output_dir=out")
