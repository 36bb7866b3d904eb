"""What `checkpoint=` names: files, runs, or a study of replicates. Imports no torch."""

import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.runs.folder import DRAWS_OF_THE_SPLIT, RunFolder, RunRecord, planned_runs, run_records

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
    """A run counts as a study of one. The runs that `import_runs` added have no checkpoint."""
    run, study = RunFolder(path), path.parent if path.name == "runs" else path
    if path.is_file() or (run.best_checkpoint.is_file() and not run.read_record()):
        return [path if path.is_file() else run.best_checkpoint]
    begun = {run: record} if (record := run.read_record()) else run_records(study)
    records = {run: record for run, record in begun.items() if not record.imported}
    if not (names := {run.name for run in records} | planned_runs(study)):
        raise UserError(
            f"{path} does not exist, or holds no network. Give a best.ckpt, or a run or study of train."
        )
    if factors := differences(records.values()):
        raise UserError(
            f"The runs of {path} differ in {some_of(factors)}, not only by seed or split, so they are not "
            f"one model. Give one, such as checkpoint={next(iter(records)).path}, or 'checkpoint=[RUN,RUN]'."
        )
    if unfinished := names - {run.name for run in records if records[run].status == "trained"}:
        raise UserError(
            f"{len(unfinished)} of the {len(names)} runs in {path} are not finished: "
            f"{some_of(sorted(unfinished))}. Repeat the train command, or list best.ckpt files, which may "
            "hold an unfinished run's best epoch so far: 'checkpoint=[FILE,FILE]'."
        )
    return [run.best_checkpoint for run in records]


def differences(records: Collection[RunRecord]) -> list[str]:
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
