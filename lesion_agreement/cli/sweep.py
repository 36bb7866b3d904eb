"""Plan a whole sweep, launch what is left of it, and say what failed."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from lesion_agreement.cli.arguments import quoted
from lesion_agreement.cli.history import keep_command
from lesion_agreement.cli.job import Job, Outcome, job_keys, run_settings, titled
from lesion_agreement.cli.launch import MakeLauncher, in_turn, on_cluster, side_by_side
from lesion_agreement.cli.shared_data import forget_prepared_data, prepared_once
from lesion_agreement.data.dataset import data_name
from lesion_agreement.errors import UserError, counted, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.progress import Progress
from lesion_agreement.runs.folder import mark_planned, run_folders
from lesion_agreement.runs.own_code import in_main_program, reload_edited
from lesion_agreement.runs.own_parts import targets_in
from lesion_agreement.runs.plan import RunPlan, plan_run
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.settings import paths_in
from lesion_agreement.study.image_facts import note_test_images
from lesion_agreement.training.readiness import get_features_ready, get_ready

log = logging.getLogger(__name__)

_collected: ContextVar[list[RunPlan]] = ContextVar("collected")


@contextmanager
def collecting_plans() -> Iterator[list[RunPlan]]:
    """Yield a list that gets the plans of the block's sweep, since Hydra's sweeper returns nothing."""
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)
        forget_prepared_data()


def run_sweep(
    grid: Sequence[Sequence[str]],
    config: DictConfig,
    loader: ConfigLoader,
    make_launcher: MakeLauncher,
) -> None:
    """Check every job's settings, data and selection, and then train what is left."""
    configs = [
        job_keys(loader.load_sweep_config(config, list(overrides)))
        for overrides in Progress(grid, "Reading settings")
    ]
    reload_edited(set(targets_in([OmegaConf.to_container(each) for each in configs])))
    asked = [
        (
            overrides if settings is given else [*overrides, f"left_out_fold={settings.left_out_fold}"],
            settings,
        )
        for overrides, given in zip(grid, map(run_settings, configs), strict=True)
        for settings in given.each_fold()
    ]
    study = study_folder([settings for _, settings in asked])
    jobs = _distinct_jobs(asked, study.absolute())
    _collected.get([]).extend(job.plan for job in jobs)
    work = {job.plan.folder.name: job.plan.work_left() for job in jobs}
    left = [job for job in jobs if work[job.plan.folder.name]]
    log.info(
        "Study %s: %s, %d done, %d left.", study, counted(len(jobs), "run"), len(jobs) - len(left), len(left)
    )

    titles = {job.plan.folder.name: titled(job.label, job.plan.folder.name) for job in jobs}
    dry_run = any(settings.dry_run for _, settings in asked)
    if dry_run:
        for name, remaining in work.items():
            log.info("  %s: %s", titles[name], remaining or "done")
        _write_manifests([job.plan for job in jobs], study)
    # A run that cannot even begin leaves no trace, or a mistyped encoder would stay a level of the study.
    failures = get_ready([job.plan for job in left])
    ready = [job for job in left if job.plan.folder.name not in failures]
    # On a cluster the first job computes the features, since this machine may be the login node.
    get_features_ready([job.plan for job in ready], computes=_is_local(config) and not dry_run)
    if not dry_run:
        for name in work.keys() - failures:
            mark_planned(study, name)
        begun = [job.plan for job in jobs if job.plan.folder.name not in failures]
        if tested := [plan for plan in begun if plan.data.test_sets]:
            note_test_images(tested, study)
        if begun:
            parts = [(plan.settings.own_parts(), plan.settings.logger) for plan in begun]
            keep_command(study, [plan.folder.name for plan in begun], set(targets_in(parts)))
        if ready:
            outcomes = _launch(ready, jobs, config, make_launcher, study)
            failures |= {job.plan.folder.name: ended.error for job, ended in outcomes.items() if ended.error}
    if failures:
        listing = "".join(
            "".join(f"\n  {titles[name]}" for name in names) + f"\n    {error}"
            for error, names in grouped(failures, failures.get).items()
        )
        raise UserError(f"{len(failures)} of {len(jobs)} runs failed:{listing}")
    if dry_run:
        log.info("The data is checked and cached, and the weights are at hand. Nothing was trained.")
    elif tested:
        log.info("Done. Next: python -m lesion_agreement.analyze study=%s", shlex.quote(str(study)))
    else:
        run = shlex.quote(str(study / "runs" / jobs[0].plan.folder.name))
        log.info("Done. Next: python -m lesion_agreement.predict checkpoint=%s images=DIR", run)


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
    name = (data_name(roots) if roots else "demo") + (
        "" if first.task == "segmentation" else f"-{first.task}"
    )
    study = first.output_dir or Path("outputs", first.experiment or name)
    stored = (record.settings["task"] for run in run_folders(study)[:1] if (record := run.read_record()))
    if len(tasks := sorted({*map(str, stored), *(settings.task for settings in all_settings)})) > 1:
        raise UserError(
            f"The study {study} would mix {' and '.join(tasks)}, whose scores cannot be compared. "
            "Give each task its own command and output_dir."
        )
    return study


def _distinct_jobs(asked: Sequence[tuple[Sequence[str], RunSettings]], study: Path) -> list[Job]:
    """Plan each pair of overrides and settings, and make one job of those that name the same run."""
    forget_prepared_data()
    runs: dict[str, tuple[RunPlan, list[Sequence[str]]]] = {}
    for overrides, settings in asked:
        plan = plan_run(settings, prepared_once(settings, study), study)
        first, ways = runs.setdefault(plan.folder.name, (plan, []))
        ways.append(overrides)
        if _scoring(first) != _scoring(plan):
            raise UserError(
                "The sweep scores one training in two ways. Give each test set a name of its own "
                "(+test_sets.a=DIR +test_sets.b=DIR), and test_conditionings as one list: [none,opening]."
            )
    if repeated := len(asked) - len(runs):
        log.info("%d jobs differ from another only in keys that have no effect on them.", repeated)
    jobs, fixed = [], _common([overrides for overrides, _ in asked])
    for name, (plan, ways) in runs.items():
        label = (
            " ".join(word.lstrip("+").replace("'", "") for word in _common(ways) if word not in fixed) or name
        )
        jobs.append(
            Job([*ways[0], f"output_dir={quoted(study)}", f"hydra.job.name={quoted(label)}"], plan, label)
        )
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
        return in_turn(make_launcher, left)
    if not _is_local(config):
        config.hydra.sweep.dir = str(study.absolute() / "launcher_logs")
        return on_cluster(make_launcher, left)
    from lesion_agreement.training.placement import place  # loads torch

    placement = place([job.plan for job in jobs])
    return side_by_side(make_launcher, placement, left) if placement else in_turn(make_launcher, left)
