"""Files of a finished run that an interrupted copy has cut short."""

import numpy as np
import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.runs.checkpoints import checkpoint_identity
from lesion_agreement.training.checkpoints import DamagedCheckpointError, read_checkpoint
from tests.faults.commands import TASKS, command, slow, visible_files

SCORE_TABLES = [
    ("segmentation", "counts"),
    ("segmentation", "pairs"),
    ("diagnosis", "predictions"),
    ("attributes", "counts"),
    ("synthesis", "distances"),
]


def cuts(contents, count=12):
    """Seeded lengths, and the hardest to notice: nothing, all but a digit, and all but the last line."""
    drawn = np.random.default_rng(0).integers(len(contents) - 1, size=count).tolist()
    return [contents[:end] for end in (0, -2, contents.rfind(b"\n", 0, -1) + 1, *drawn)]


def drop_last_line(path):
    path.write_bytes(cuts(path.read_bytes())[2])


@pytest.mark.parametrize(("task", "table"), [*SCORE_TABLES, ("diagnosis", "split"), ("diagnosis", "metrics")])
def test_no_cut_of_a_table_is_read(finished, task, table):
    run = finished(task)
    for contents in cuts(run.table_path(table).read_bytes()):
        run.table_path(table).write_bytes(contents)
        with pytest.raises(UserError, match=f"{table}.csv is damaged or incomplete"):
            run.read_table(table)


@pytest.mark.parametrize(("task", "table"), [*SCORE_TABLES[:2], *(slow(*each) for each in SCORE_TABLES[2:])])
def test_analyze_refuses_cut_scores_and_train_makes_them_again(trainer, finished, tmp_path, task, table):
    run, study = finished(task), tmp_path / "study"
    whole = visible_files(run.path)
    drop_last_line(run.table_path(table))
    with pytest.raises(SystemExit, match=f"{table}.csv is damaged.*repeat the train command"):
        command("analyze", f"study={study}")
    trained_at = run.best_checkpoint.stat().st_mtime_ns
    trainer(task)(study)
    assert run.best_checkpoint.stat().st_mtime_ns == trained_at
    assert run.read_record().test_sets.keys() == {"holdout", "other"}
    for name in whole.keys() - {"run.json"}:
        assert sorted((run.path / name).read_bytes().splitlines()) == sorted(whole[name].splitlines()), name


@pytest.mark.parametrize("name", ["predictions.csv", "split.csv", "run.json"])
def test_no_ensemble_is_made_from_a_cut_file(finished, tmp_path, name):
    drop_last_line(finished("diagnosis").path / name)
    with pytest.raises(SystemExit, match=f"{name} is damaged"):
        command("ensemble", f"study={tmp_path / 'study'}")


def test_a_cut_record_stops_every_command_and_is_not_replaced(trainer, finished, other_lesions, tmp_path):
    run, study = finished("segmentation"), tmp_path / "study"
    for contents in cuts((run.path / "run.json").read_bytes()):
        (run.path / "run.json").write_bytes(contents)
        with pytest.raises(UserError, match=r"run\.json is damaged"):
            run.read_record()
    before = visible_files(study)
    for attempt in (
        lambda: trainer("segmentation")(study),
        lambda: command("analyze", f"study={study}"),
        lambda: command(
            "predict", f"checkpoint={study}", f"images={other_lesions}", f"output_dir={study}/out"
        ),
    ):
        with pytest.raises(SystemExit, match=r"run\.json is damaged"):
            attempt()
    assert visible_files(study) == before


@pytest.mark.parametrize("task", [TASKS[0], *map(slow, TASKS[1:])])
def test_a_cut_checkpoint_is_named_and_the_scores_are_kept(trainer, finished, tmp_path, task):
    run, study, train = finished(task), tmp_path / "study", trainer(task)
    whole, scores = run.best_checkpoint.read_bytes(), run.read_record().test_sets
    archive = whole.removesuffix(checkpoint_identity(run.best_checkpoint).encode())  # a comment, and no data
    for contents in (whole[:1], whole[:4], *cuts(archive)):
        run.best_checkpoint.write_bytes(contents)
        with pytest.raises(DamagedCheckpointError):
            read_checkpoint(run.best_checkpoint)
    with pytest.raises(SystemExit, match=r"best\.ckpt is missing, damaged"):
        train(study, f"+test_sets.late={train.other}")
    assert run.whole_test_sets(run.read_record()) == scores
    name, data = ("synthesize", "data.root") if task == "synthesis" else ("predict", "images")
    with pytest.raises(SystemExit, match=r"best\.ckpt is missing, damaged"):
        command(name, f"checkpoint={study}", f"{data}={train.other}", f"output_dir={tmp_path / 'out'}")
    assert not visible_files(tmp_path / "out")
