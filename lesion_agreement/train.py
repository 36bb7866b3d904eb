"""`python -m lesion_agreement.train`: train and score a run, or a sweep of them."""

import sys

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from omegaconf import DictConfig

from hydra_plugins.lesion_agreement_sweeper import StudySweeper
from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.cli.command import run_hydra, running, short_errors
from lesion_agreement.errors import UserError


def with_recipe(arguments: Arguments) -> Arguments:
    """Add `recipe=demo` where there is neither data nor a recipe.

    A defaults list cannot depend on a value, so the first job is composed to see whether a config names data.
    """
    first_job = arguments.first_job()
    roots = [override for override in first_job.overrides if override.startswith("data.root=")]
    if roots and roots[-1].startswith(("data.root='", "data.root=['")):  # a path, as `Arguments` quotes it
        return arguments
    seen: list[tuple[DictConfig, str]] = []
    run_hydra(
        "train",
        Arguments(first_job.flags, (*first_job.overrides, "hydra.mode=RUN")),
        lambda config: seen.append((config, HydraConfig.get().runtime.choices["recipe"])),
    )
    [(config, recipe)] = seen
    if config.data.root or recipe == "demo":
        return arguments
    if config.test_sets or "experiment" in config:
        needs = f"experiment={config.experiment}" if "experiment" in config else "A test set"
        raise UserError(f"{needs} needs data.root=DIR. To try it on synthetic lesions, add recipe=demo.")
    if any(override.startswith("recipe=") for override in arguments.overrides):
        return arguments
    return Arguments(arguments.flags, ("recipe=demo", *arguments.overrides))


def _run_job(config: DictConfig) -> object:
    from lesion_agreement.cli.job import run_job  # late, as below: pandas would slow --help

    return run_job(config)


def train(arguments: Arguments) -> None:
    Plugins.instance().register(StudySweeper)  # Hydra's own search misses an editable install
    run_hydra("train", with_recipe(arguments), _run_job)


def main() -> None:
    with short_errors("train"), running("train", sys.argv[1:]) as arguments:
        train(arguments)


if __name__ == "__main__":
    main()
