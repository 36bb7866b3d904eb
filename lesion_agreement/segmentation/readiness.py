"""What is done once before a sweep, so that its jobs need neither the time nor a network."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from lesion_agreement.errors import UserError
from lesion_agreement.segmentation.plan import RunPlan
from lesion_agreement.segmentation.settings import ModelSettings

log = logging.getLogger(__name__)


def get_ready(plans: Sequence[RunPlan]) -> dict[str, str]:
    """Fill the cache and fetch the weights. Returns the runs that cannot begin, with the cause."""
    if not plans:
        return {}
    # These load torch, which a finished sweep need not wait for.
    from lesion_agreement.segmentation.networks import build_network
    from lesion_agreement.training.fit import make_loggers

    @cache
    def obstacle(model: ModelSettings, size: int) -> str | None:
        try:
            build_network(model, size)
        except UserError as error:
            log.error("FAILED: %s", error)
            return str(error)
        return None

    with TemporaryDirectory() as scratch:
        make_loggers(plans[0].settings.logger, Path(scratch))
    for plan in {(id(plan.data), plan.settings.conditioning): plan for plan in plans}.values():
        plan.data.pool.conditioned(plan.settings.conditioning, plan.settings.data.size)
        for test in plan.data.test_sets.values():
            for conditioning in plan.settings.test_conditionings:
                test.dataset.conditioned(conditioning)
    return {
        plan.folder.name: cause
        for plan in plans
        if plan.record().status != "trained"
        and (cause := obstacle(plan.settings.model, plan.settings.data.size))
    }
