"""`python -m lesion_agreement.train`: train and score a run, or a sweep of them."""

import sys

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.cli.command import run_hydra, short_errors
from lesion_agreement.cli.job import run_job
from lesion_agreement.errors import UserError
from lesion_agreement.segmentation.settings import TrainSettings


def with_recipe(arguments: Arguments) -> Arguments:
    """Add `recipe=demo` where there is neither data nor a recipe.

    A defaults list cannot depend on a value, so the first job is composed once to look at it.
    """
    first_job = arguments.first_job()
    added: list[str] = []

    def look(config: DictConfig) -> None:
        recipe = HydraConfig.get().runtime.choices["recipe"]
        if config.data.root or recipe == "demo":
            return
        if config.test_sets or "experiment" in config:
            needs = f"experiment={config.experiment}" if "experiment" in config else "A test set"
            raise UserError(f"{needs} needs data.root=DIR. To try it on synthetic lesions, add recipe=demo.")
        if not any(override.startswith("recipe=") for override in arguments.overrides):
            added.append("recipe=demo")

    run_hydra("train", Arguments(first_job.flags, (*first_job.overrides, "hydra.mode=RUN")), look)
    return Arguments(arguments.flags, (*added, *arguments.overrides))


def main() -> None:
    with short_errors(TrainSettings):
        run_hydra("train", with_recipe(Arguments.parse(sys.argv[1:])), run_job)


if __name__ == "__main__":
    main()
