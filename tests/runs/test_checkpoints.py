import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.runs.checkpoints import find_checkpoints
from lesion_agreement.runs.folder import RunFolder, RunRecord


def add_run(study, name, status="trained", fold=0, root="mine", digest="d0", **settings):
    run = RunFolder(study / "runs" / name)
    run.path.mkdir(parents=True)
    run.best_checkpoint.touch()
    record = RunRecord(
        status=status,
        settings={"model": "linknet", "seed": 0, "data.digest": digest} | settings,
        data_settings={"data.root": root, "data.fold": fold, "data.split_seed": 0},
        data_name=root,
        synthetic=False,
        n_train=4,
        n_validation=1,
    )
    run.write_record(record)
    return run


def test_files_runs_and_studies_of_replicates_count_each_member_once(tmp_path):
    runs = [
        add_run(tmp_path, "a"),
        add_run(tmp_path, "b", seed=1),
        add_run(tmp_path, "c", fold=1, digest="d1"),
    ]
    files = [run.best_checkpoint for run in runs]
    assert find_checkpoints([tmp_path]) == find_checkpoints([tmp_path / "runs"]) == files
    assert find_checkpoints([files[1], runs[0].path, runs[1].path]) == [files[1], files[0]]


def test_a_renamed_data_folder_is_no_difference(tmp_path):
    add_run(tmp_path, "a")
    add_run(tmp_path, "b", seed=1, root="renamed")
    assert len(find_checkpoints([tmp_path])) == 2


@pytest.mark.parametrize(
    ("other", "key"),
    [({"model": "deeplab"}, "model"), ({"digest": "d1"}, "data.digest"), ({"extra": 1}, "extra")],
)
def test_a_study_with_a_factor_is_not_one_model(tmp_path, other, key):
    add_run(tmp_path, "a")
    add_run(tmp_path, "b", seed=1, **other)
    with pytest.raises(UserError, match=f"differ in {key}, not only"):
        find_checkpoints([tmp_path])


def test_unfinished_runs_are_taken_only_by_their_file(tmp_path):
    add_run(tmp_path, "a")
    (tmp_path / "planned").mkdir()
    (tmp_path / "planned" / "waiting").touch()
    run = add_run(tmp_path, "b", "unfinished", seed=1)
    with pytest.raises(UserError, match=r"2 of the 3 runs .* b, waiting"):
        find_checkpoints([tmp_path])
    with pytest.raises(UserError, match=r"1 of the 1 runs .* not finished"):
        find_checkpoints([run.path])
    assert find_checkpoints([run.best_checkpoint]) == [run.best_checkpoint]


def test_anything_else_is_named(tmp_path):
    for paths, cause in ([], "empty"), ([tmp_path], "holds no network"), ([tmp_path / "x"], "does not exist"):
        with pytest.raises(UserError, match=cause):
            find_checkpoints(paths)
