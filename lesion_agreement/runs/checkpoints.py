"""What `checkpoint=` names: files, runs, or a study of replicates. Imports no torch."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.runs.folder import DRAWS_OF_THE_SPLIT, RunFolder, RunRecord, planned_runs, run_folders

_HOW_TO_LIST = "'checkpoint=[RUN,RUN]'"

ENSEMBLE_FILE = "ensemble.json"  # what `ensemble` stores, and `predict` takes for a checkpoint


def find_checkpoints(paths: Sequence[Path]) -> list[Path]:
    """Return the checkpoint files of an ensemble's members, each once."""
    if not paths:
        raise UserError("checkpoint is empty. Give a best.ckpt, a run's folder, a study, or a list of them.")
    found = (checkpoint for path in paths for checkpoint in _checkpoints_in(path.expanduser()))
    return list(dict.fromkeys(checkpoint.resolve() for checkpoint in found))


def one_checkpoint(path: Path) -> Path:
    """Return the single checkpoint that `init=` names."""
    first, *others = find_checkpoints([path])
    if others:
        raise UserError(f"init={path} holds {1 + len(others)} runs. Give one, such as init={first.parent}.")
    return first


def checkpoint_identity(path: Path) -> str:
    """Return the file's digest from before it was calibrated, so that `calibrate=true` renames no run.

    A checkpoint is a zip archive, and a calibrated one has that digest as its comment.
    """
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.comment:
            return archive.comment.decode(errors="replace")
    return file_digest(str(path))


def run_of(checkpoint: Path) -> RunFolder | None:
    """Return the run whose `best.ckpt` this file is. Only then is that run's calibration valid for it."""
    run = RunFolder(checkpoint.parent)
    return run if checkpoint == run.best_checkpoint else None


def _checkpoints_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a best.ckpt, a run's folder or a study.")
    if not path.is_dir():
        return [path]
    run = RunFolder(path)
    record = run.read_record()
    if record and record.imported:
        raise UserError(f"{path} holds another method's scores and no network. Give a run that was trained.")
    if record and record.status != "trained":
        raise UserError(
            f"The run {path} is not finished. Repeat its train command, or take its best epoch so far "
            f"with checkpoint={run.best_checkpoint}."
        )
    if record or run.best_checkpoint.is_file():
        return [run.best_checkpoint]
    return _replicates(path.parent if path.name == "runs" else path)


def _replicates(study: Path) -> list[Path]:
    """List the checkpoints of a study's own runs. The runs that `import_runs` added have none."""
    runs = [run for run in run_folders(study) if (record := run.read_record()) and not record.imported]
    records = {run.name: record for run in runs if (record := run.read_record())}
    names = {*records, *planned_runs(study)}
    if not names:
        raise UserError(f"{study} is neither a run (it has no best.ckpt) nor a study (no runs/).")
    if factors := _differences(list(records.values())):
        raise UserError(
            f"The runs of {study} differ in {some_of(factors)}, not only by seed or split, so the study is "
            f"not one model. Give one run, such as checkpoint={runs[0].path}, or several as {_HOW_TO_LIST}."
        )
    if unfinished := names - {name for name, record in records.items() if record.status == "trained"}:
        raise UserError(
            f"{len(unfinished)} of the {len(names)} runs of {study} are not finished: "
            f"{some_of(sorted(unfinished))}. Repeat the train command, or list the others as {_HOW_TO_LIST}."
        )
    return [run.best_checkpoint for run in runs]


def _differences(records: Sequence[RunRecord]) -> list[str]:
    """List the keys in which the runs differ, other than the seed and the split."""
    runs = [record.data_settings | record.settings for record in records]
    differing = {key for key in set().union(*runs) if len({run.get(key) for run in runs}) > 1}
    if "data.digest" not in differing:  # the same data, whatever its folder was called
        differing &= {key for record in records for key in record.settings}
    # Another split has another digest. Two digests for one split are two data sets.
    splits = {tuple(map(run.get, DRAWS_OF_THE_SPLIT)) for run in runs}
    splits_with_digest = {tuple(map(run.get, (*DRAWS_OF_THE_SPLIT, "data.digest"))) for run in runs}
    if len(splits_with_digest) == len(splits):
        differing.discard("data.digest")
    return sorted(differing - {"seed", "left_out_fold", *DRAWS_OF_THE_SPLIT})
