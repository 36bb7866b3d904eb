"""What is done once before a sweep, so that its jobs need neither the time nor a network."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.training.device import choose_device
from lesion_agreement.training.probes.encoder import FrozenEncoder
from lesion_agreement.training.probes.features import Features, announce
from lesion_agreement.training.run import logging_to
from lesion_agreement.training.task import task_of

log = logging.getLogger(__name__)


def get_ready(plans: Sequence[RunPlan], computes_features: bool) -> dict[str, str]:
    """Fill the cache and fetch the weights. Returns the runs that cannot begin, with the cause."""
    with TemporaryDirectory() as scratch, logging_to(plans[0].settings.logger, Path(scratch)):
        pass
    for plan in {plan.settings.model_dump_json(exclude={"seed"}): plan for plan in plans}.values():
        task_of(plan).fill_cache()

    obstacles: dict[str, str] = {}
    for alike in grouped([plan for plan in plans if plan.record().status != "trained"], _parts_of).values():
        task = task_of(alike[-1])
        try:
            with torch.random.fork_rng([]):
                task.try_parts()
        except UserError as error:
            log.error("FAILED: %s", error)
            obstacles |= {plan.folder.name: str(error) for plan in alike}
            continue
        if task.settings.model.is_probe:
            _get_features_ready(task.network.probe.encoder, alike, computes_features)
    return obstacles


def _parts_of(plan: RunPlan) -> object:
    parts = plan.settings.model_dump_json(include={"model", "loss", "init", "cache_dir"})
    return parts, str(plan.settings.own_parts()), plan.settings.data.size


def _get_features_ready(encoder: FrozenEncoder, plans: Sequence[RunPlan], computes: bool) -> None:
    """State the room that these runs' features need. If `computes`, make them now, on all cores."""
    parts = [(plan.part("train"), plan.settings.cached_views) for plan in plans]
    parts += [(plan.part("validation"), 1) for plan in plans]
    parts += [(test.dataset, 1) for plan in plans for test in plan.data.test_sets.values()]
    distinct = list({(*part.images["digest"], n_views): (part, n_views) for part, n_views in parts}.values())
    announce(encoder, distinct)
    if computes:
        encoder.to(choose_device(plans[0].settings.trainer.accelerator, "trainer.accelerator"))
        for part, n_views in distinct:
            Features(encoder, part, n_views)
