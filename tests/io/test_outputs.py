"""The owner of output folders, apart from any command."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.listing import scan_data
from lesion_agreement.io.ledger import LEDGER
from lesion_agreement.io.outputs import Outputs
from tests.cases.files import write


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(files, command="audit", folder="out", **options):
    with Outputs(Path(folder), command, **options).writing() as staging:
        for name, text in files.items():
            write(staging / name, text)


def held(folder="out"):
    """All that is there, but the ledger. A folder is None."""
    paths = (path for path in Path(folder).rglob("*") if path.name != LEDGER)
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None for path in paths
    }


def users(folder):
    """The names of the files that a search for data takes for the user's, beside a photograph of theirs."""
    photograph = write(Path(folder, "photograph.jpg"), "")
    found = scan_data(Path(folder))
    photograph.unlink()
    return {Path(file.path).relative_to(folder).as_posix() for file in found.pictures + found.others} - {
        photograph.name
    }


def test_a_repeat_replaces_its_own_files_and_no_others():
    run({"a.csv": "1", "figures/old.png": "1", "tables/old.csv": "1"})
    run({"scores.csv": "theirs"}, "evaluate")
    write("out/figures/mine.png", "mine")
    run({"a.csv": "2"})
    assert held() == {"a.csv": "2", "scores.csv": "theirs", "figures": None, "figures/mine.png": "mine"}


@pytest.mark.parametrize(
    ("obstruct", "cause"),
    [
        (lambda: write("out/new.csv", "mine"), "audit did not write: new.csv"),
        (lambda: Path("out/new.csv").mkdir(), "audit did not write: new.csv"),
        (lambda: Path("out/new.csv").symlink_to("nowhere"), "audit did not write: new.csv"),
        (lambda: write("out/figures", "mine"), "not a folder: out/figures"),
        (lambda: write("out/a.csv", "notes"), "changed since audit wrote them: a.csv"),
        (lambda: write("out/old.csv", "notes"), "changed since audit wrote them: old.csv"),
        (lambda: run({"new.csv": "theirs"}, "analyze"), "results of analyze: new.csv"),
        (lambda: Path("input.csv").symlink_to("out/a.csv"), "read by this command: a.csv"),
    ],
)
def test_what_is_in_the_way_is_named_and_nothing_changes(obstruct, cause):
    run({"a.csv": "1", "old.csv": "1"})
    obstruct()
    before, ledger = held(), Path("out", LEDGER).read_text()
    files = {"a.csv": "2", "new.csv": "2", "figures/new.png": "2"}
    with pytest.raises(UserError, match=cause):
        Outputs(Path("out"), "audit", list(files), ["input.csv"]).check()
    with pytest.raises(UserError, match=cause):  # also where the names are not known beforehand
        run(files, inputs=["input.csv"])
    assert (held(), Path("out", LEDGER).read_text()) == (before, ledger)


def test_an_input_stays_though_it_is_an_earlier_result():
    run({"manifest.csv": "1", "old.csv": "1", "a.csv": "1"})
    write("out/manifest.csv", "corrected")
    inputs = ["out/manifest.csv", "out/old.csv"]
    run({"manifest.csv": "2", "a.csv": "2"}, inputs=inputs, restated=["manifest.csv"])
    assert held() == {"manifest.csv": "corrected", "old.csv": "1", "a.csv": "2"}


def test_an_error_leaves_the_last_result_and_makes_no_folder():
    run({"a.csv": "1"})
    for folder in "out", "new/out":
        with pytest.raises(AttributeError), Outputs(Path(folder), "audit").writing() as staging:
            write(staging / "a.csv", "2").no_such_method()
    assert held(".") == {"out": None, "out/a.csv": "1"}


def test_a_moved_folder_is_still_ours():
    run({"a.csv": "1"})
    Path("out").rename("elsewhere")
    run({"b.csv": "2"}, folder="elsewhere")
    assert held("elsewhere") == {"b.csv": "2"}


def test_commands_at_once_lose_none_of_each_others_files():
    names = [f"{number}.png" for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: run({name: name}, "predict", only_names=True), names))
    assert held() == {name: name for name in names}
    assert not users("out")


@pytest.mark.parametrize(("text", "message"), [("{", "is damaged"), ('{"format_version": 2}', "Upgrade")])
def test_an_unreadable_ledger_stops_the_command(text, message):
    write(Path("out", LEDGER), text)
    with pytest.raises(UserError, match=message):
        run({"a.csv": "1"})
    assert held() == {}


def test_files_of_an_earlier_release_are_set_aside_unless_they_are_the_same():
    earlier = {"agreement.csv": "kappa,mask_size,notes", "pairs.csv": "same", "figures/habits.png": "stale"}
    for name, text in {**earlier, "figures/mine.png": "mine"}.items():
        write(Path("out", name), text)
    assert users("out") == {"figures/mine.png"}
    run({"agreement.csv": "kappa,mask_size", "pairs.csv": "same"})
    [aside] = Path("out/.replaced").iterdir()
    assert held(aside) == {"figures": None} | {name: text for name, text in earlier.items() if text != "same"}
    assert held("out/figures") == {"mine.png": "mine"}
    write("out/tables/tool.csv", "mine")  # from now on the ledger alone decides
    run({"agreement.csv": "kappa,mask_size"})
    assert Path("out/tables/tool.csv").exists() and list(Path("out/.replaced").iterdir()) == [aside]


def test_the_earlier_ledger_of_predictions_is_taken_over():
    lines = [[f"{id}_segmentation.png", hashlib.sha256(b"1").hexdigest()[:16], "model"] for id in "abc"]
    write("out/.predicted.jsonl", [*map(json.dumps, lines), '["cut sho'])
    for (name, *_), text in zip(lines, ("1", "1", "corrected"), strict=True):
        write(Path("out", name), text)
    run({"a_segmentation.png": "2"}, "predict", only_names=True)
    assert held() == {"a_segmentation.png": "2", "b_segmentation.png": "1", "c_segmentation.png": "corrected"}
    with pytest.raises(UserError, match="changed since"):
        run({"c_segmentation.png": "2"}, "predict", only_names=True)


def test_the_consensus_of_an_earlier_release_is_set_aside():
    write("out/consensus/.predicted.jsonl", [json.dumps(["a_segmentation.png", "0" * 16, "majority"]), ""])
    write("out/consensus/a_segmentation.png", "old")
    run({"consensus/a_segmentation.png": "new"})
    assert held("out/consensus") == {"a_segmentation.png": "new"}
    assert [path.read_text() for path in Path("out/.replaced").rglob("*.png")] == ["old"]


def test_our_files_hide_none_of_a_users():
    run({"a.csv": "1", "figures/a.png": "1", "tables/a.csv": "1"})
    for name in "a.csv", "mine.csv", "figures/mine.png", "tables/.DS_Store":
        write(Path("out", name), "mine")
    assert users("out") == {"mine.csv", "figures/mine.png"}
    assert users("out/figures") == {"mine.png"}
    assert users(".") == {"out/mine.csv", "out/figures/mine.png"}


def test_a_study_is_ours_but_for_what_a_user_put_in_it():
    for name in "a-seed0-12345678", "a-seed1-12345678":
        write(f"study/runs/{name}/run.json", '{"format_version": 1}')
        for file in "split.csv", "examples/holdout-best.jpg", "tensorboard/events":
            write(f"study/runs/{name}/{file}", "")
        write(f"study/planned/{name}", "")
    write("study/launcher_logs/multirun.yaml", "")
    assert users("study") == users(".") == set()
    write(f"study/runs/{name}/examples/mine.jpg", "")
    assert users("study") == {f"runs/{name}/examples/mine.jpg"}
    assert users(f"study/runs/{name}/examples") == {"mine.jpg"}


def test_a_download_is_data_only_as_a_root():
    names = "TERMS_isic2018.md", "ISIC2018_Task1-2_Test_Input/ISIC_1.jpg", "mine.csv"
    for name in ".download/lock", *names:
        write(Path("isic", name), "")
    assert users("isic") == set(names)
    assert users("isic/ISIC2018_Task1-2_Test_Input") == {"ISIC_1.jpg"}
    assert users(".") == {"isic/mine.csv"}


def test_names_alone_do_not_make_a_users_files_ours():
    names = "report.html", "summary.json", "scores.csv", "agreement.csv", "run.json", "figures/kappas.png"
    for name in (*names, "runs/1/split.csv"):
        write(Path("mine", name), "mine")
    assert users("mine") == {*names, "runs/1/split.csv"}
