"""Plan a whole sweep, launch what is left of it, and say what failed."""

import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, OmegaConf

from lesion_agreement.cli.arguments import quoted
from lesion_agreement.cli.history import keep_command
from lesion_agreement.cli.job import Job, Outcome, job_keys, run_settings
from lesion_agreement.cli.launch import in_turn, on_cluster, side_by_side
from lesion_agreement.cli.planning import plan_runs
from lesion_agreement.data.dataset import data_name
from lesion_agreement.errors import UserError, counted, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.progress import Progress
from lesion_agreement.runs.folder import mark_planned, run_folders
from lesion_agreement.runs.own_code import in_main_program, reload_edited
from lesion_agreement.runs.own_parts import targets_in
from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.settings import paths_in
from lesion_agreement.study.image_facts import note_test_images

log = logging.getLogger(__name__)

MakeLauncher = Callable[[], Launcher]

_collected: ContextVar[list[RunPlan]] = ContextVar("collected")


@contextmanager
def collecting_plans() -> Iterator[list[RunPlan]]:
    """Yield a list that gets the plans of the block's sweep, since Hydra's sweeper returns nothing."""
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


def run_sweep(
    grid: Sequence[Sequence[str]], config: DictConfig, loader: ConfigLoader, make_launcher: MakeLauncher
) -> None:
    """Check every job's settings, data and selection, and then train what is left."""
    configs = [
        job_keys(loader.load_sweep_config(config, list(overrides)))
        for overrides in Progress(grid, "Reading settings")
    ]
    reload_edited(set(targets_in([OmegaConf.to_container(each) for each in configs])))
    asked: list[tuple[Sequence[str], RunSettings]] = []
    for overrides, given in zip(grid, map(run_settings, configs), strict=True):
        for fold in given.each_fold():
            chosen = [] if fold is given else [f"left_out_fold={fold.left_out_fold}"]
            asked.append(([*overrides, *chosen], fold))
    study = study_folder([settings for _, settings in asked])
    jobs = _distinct_jobs(asked, study.absolute())
    _collected.get([]).extend(job.plan for job in jobs)
    work = {job: job.plan.work_left() for job in jobs}
    left = [job for job in jobs if work[job]]
    log.info(
        "Study %s: %s, %d done, %d left.", study, counted(len(jobs), "run"), len(jobs) - len(left), len(left)
    )

    if dry_run := any(settings.dry_run for _, settings in asked):
        for job in jobs:
            log.info("  %s: %s", job.title, work[job] or "done")
        _write_manifests([job.plan for job in jobs], study)
    failures: dict[Job, str] = {}
    if left:
        from lesion_agreement.training.readiness import get_ready  # loads torch

        # On a cluster the first job computes a probe's features, since this machine may be the login node.
        obstacles = get_ready([job.plan for job in left], _is_local(config) and not dry_run)
        failures = {job: cause for job in left if (cause := obstacles.get(job.plan.folder.name))}
    # A run that cannot even begin leaves no trace, or a mistyped encoder would stay a level of the study.
    if not dry_run and len(failures) < len(jobs):
        _enter_in_study([job.plan for job in jobs if job not in failures], study)
        if ready := [job for job in left if job not in failures]:
            outcomes = _launch(ready, jobs, config, make_launcher, study)
            failures |= {job: error for job in ready if (error := outcomes[job].error)}
    if failures:
        listing = "".join(
            "".join(f"\n  {job.title}" for job in alike) + f"\n    {error}"
            for error, alike in grouped(failures, failures.get).items()
        )
        raise UserError(f"{len(failures)} of {len(jobs)} runs failed:{listing}")
    if dry_run:
        log.info("The data is checked and cached, and the weights are at hand. Nothing was trained.")
    elif any(job.plan.data.test_sets for job in jobs):
        log.info("Done. Next: python -m lesion_agreement.analyze study=%s", shlex.quote(str(study)))
    else:
        run = shlex.quote(str(study / "runs" / jobs[0].plan.folder.name))
        log.info("Done. Next: python -m lesion_agreement.predict checkpoint=%s images=DIR", run)


def _enter_in_study(plans: Sequence[RunPlan], study: Path) -> None:
    for plan in plans:
        mark_planned(study, plan.folder.name)
    if tested := [plan for plan in plans if plan.data.test_sets]:
        note_test_images(tested, study)
    parts = [(plan.settings.own_parts(), plan.settings.logger) for plan in plans]
    keep_command(study, [plan.folder.name for plan in plans], set(targets_in(parts)))


def _write_manifests(plans: Sequence[RunPlan], study: Path) -> None:
    """Write `manifest.csv`, and `manifest_2.csv` and so on where the sweep reads other data too."""
    pools = list({plan.data.source_digest: plan.data.pool for plan in plans}.values())
    names = ["manifest.csv", *(f"manifest_{number + 1}.csv" for number in range(1, len(pools)))]
    inputs = [path for plan in plans for path in paths_in(plan.settings)]
    with Outputs(study, "train", names, inputs, restated=names).writing() as staging:
        for name, pool in zip(names, pools, strict=True):
            pool.write_manifest(staging / name, study)
    log.info("The data as it was understood: %s", ", ".join(str(study / name) for name in names))


def study_folder(all_settings: Sequence[RunSettings]) -> Path:
    """Return `output_dir`, or else a folder in `outputs` that is named after the experiment or the data."""
    given = {settings.output_dir for settings in all_settings}
    if len(given) > 1:
        raise UserError(
            "output_dir differs between the jobs. A sweep has one study folder, and names its runs."
        )
    first = all_settings[0]
    roots = tuple(root for settings in all_settings for root in settings.data.root)
    suffix = "" if first.task == "segmentation" else f"-{first.task}"
    name = first.experiment or (data_name(roots) if roots else "demo") + suffix
    study = first.output_dir or Path("outputs", name)
    stored = (record.settings["task"] for run in run_folders(study)[:1] if (record := run.read_record()))
    if len(tasks := sorted({*map(str, stored), *(settings.task for settings in all_settings)})) > 1:
        raise UserError(
            f"The study {study} would mix {' and '.join(tasks)}, whose scores cannot be compared. "
            "Give each task its own command and output_dir."
        )
    return study


def _distinct_jobs(asked: Sequence[tuple[Sequence[str], RunSettings]], study: Path) -> list[Job]:
    """Plan each pair of overrides and settings, and make one job of those that name the same run."""
    grid, all_settings = zip(*asked, strict=True)
    runs: dict[str, tuple[RunPlan, list[Sequence[str]]]] = {}
    for overrides, plan in zip(grid, plan_runs(all_settings, study), strict=True):
        first, ways = runs.setdefault(plan.folder.name, (plan, []))
        ways.append(overrides)
        if _scoring(first) != _scoring(plan):
            raise UserError(
                "The sweep scores one training in two ways. Give each test set a name of its own "
                "(+test_sets.a=DIR +test_sets.b=DIR), and test_conditionings as one list: [none,opening]."
            )
    if repeated := len(asked) - len(runs):
        log.info("%d jobs differ from another only in keys that have no effect on them.", repeated)
    jobs, fixed = [], _common(grid)
    for name, (plan, ways) in runs.items():
        swept = " ".join(word.lstrip("+").replace("'", "") for word in _common(ways) if word not in fixed)
        place = f"output_dir={quoted(study)}", f"hydra.job.name={quoted(swept or name)}"
        jobs.append(Job([*ways[0], *place], plan, swept or name))
    return jobs


def _common(grid: Sequence[Sequence[str]]) -> list[str]:
    return [word for word in grid[0] if all(word in overrides for overrides in grid)]


def _scoring(plan: RunPlan) -> object:
    digests = {name: test.dataset.digest for name, test in plan.data.test_sets.items()}
    return digests, plan.settings.scoring_conditionings()


def _is_local(config: DictConfig) -> bool:
    return config.hydra.runtime.choices["hydra/launcher"] == "basic"


def _launch(
    left: Sequence[Job], jobs: Sequence[Job], config: DictConfig, make_launcher: MakeLauncher, study: Path
) -> dict[Job, Outcome]:
    """Run the jobs that are left, in the way that suits the whole sweep and the launcher."""
    parts = [job.plan.settings.own_parts() for job in left]
    if in_cells := sorted({target for target in targets_in(parts) if in_main_program(target)}):
        if not _is_local(config):
            raise UserError(f"No other machine can import {in_cells[0]}. Move it to a .py file.")
        log.info("The runs train one after another, since only this process has %s.", some_of(in_cells))
        return in_turn(left)
    if not _is_local(config):
        config.hydra.sweep.dir = str(study.absolute() / "launcher_logs")
        return on_cluster(left, make_launcher())
    from lesion_agreement.training.placement import place  # loads torch

    placement = place([job.plan for job in jobs])
    return side_by_side(left, placement) if placement else in_turn(left)
