"""What is done once before a sweep, so that its jobs need neither the time nor a network."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.runs.plan import RunPlan

log = logging.getLogger(__name__)


def get_ready(plans: Sequence[RunPlan]) -> dict[str, str]:
    """Fill the cache and fetch the weights. Returns the runs that cannot begin, with the cause."""
    if not plans:
        return {}
    # These load torch, which a finished sweep need not wait for.
    import torch

    from lesion_agreement.training.run import logging_to
    from lesion_agreement.training.task import task_of

    with TemporaryDirectory() as scratch, logging_to(plans[0].settings.logger, Path(scratch)):
        pass
    for plan in {plan.settings.model_dump_json(exclude={"seed"}): plan for plan in plans}.values():
        task_of(plan).fill_cache()

    untrained = [plan for plan in plans if plan.record().status != "trained"]
    obstacles = {}
    for parts, plan in {_parts_of(plan): plan for plan in untrained}.items():
        try:
            with torch.random.fork_rng([]):
                task_of(plan).try_parts()
        except UserError as error:
            log.error("FAILED: %s", error)
            obstacles[parts] = str(error)
    return {plan.folder.name: cause for plan in untrained if (cause := obstacles.get(_parts_of(plan)))}


def _parts_of(plan: RunPlan) -> object:
    return (
        plan.settings.model_dump_json(include={"model", "loss", "init"}),
        str(plan.settings.own_parts()),
        plan.settings.data.size,
    )


def get_features_ready(plans: Sequence[RunPlan], computes: bool) -> None:
    """State the room that the probes' features need. If `computes`, make them now, on all cores."""
    by_encoder: dict[object, list[RunPlan]] = {}
    for plan in plans:
        if (own := plan.settings).model.is_probe and plan.record().status != "trained":
            key = own.model.encoder, own.model.pretrained, own.init, own.data.size, own.cache_dir
            by_encoder.setdefault(key, []).append(plan)
    if not by_encoder:
        return
    import torch

    from lesion_agreement.training.device import Device
    from lesion_agreement.training.probes.features import Features, announce
    from lesion_agreement.training.task import task_of

    for alike in by_encoder.values():
        wanted = _featured_parts(alike)
        with torch.random.fork_rng([]):
            device = Device.choose(alike[0].settings.trainer) if computes else Device()
            encoder = task_of(alike[0]).feature_source(device).encoder
        announce(encoder, wanted)
        for part, n_views in wanted if computes else ():
            Features(encoder, part, n_views)


def _featured_parts(plans: Sequence[RunPlan]) -> list[tuple[Dataset, int]]:
    """The images whose features these runs read, each part with its count of views."""
    parts = []
    for alike in grouped(plans, lambda plan: (id(plan.data), plan.settings.cached_views)).values():
        data, n_views = alike[0].data, alike[0].settings.cached_views
        used = np.any([plan.images["selected"] for plan in alike], axis=0)
        taught = np.any(
            [plan.images["selected"] & (plan.images["split"] == "train") for plan in alike], axis=0
        )
        parts += [(data.pool.subset(used), 1), (data.pool.subset(taught), n_views)]
        parts += [(test.dataset, 1) for test in data.test_sets.values()]
    return parts
