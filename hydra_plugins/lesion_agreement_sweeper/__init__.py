"""Hydra takes sweepers only from `hydra_plugins`. This hands its grid to `lesion_agreement.cli.sweep`."""

from functools import partial

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    """The basic sweeper's grid, planned as a whole before any job is launched.

    It cannot inherit from that sweeper, whose module Hydra executes again when it looks for plugins.
    """

    def __init__(self, params: dict[str, str] | None = None, max_batch_size: int | None = None) -> None:
        self.design = [f"{key}={levels}" for key, levels in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.config = hydra_context, config
        # Made later, because a launcher reads the folder for its logs when it is made.
        self.make_launcher = partial(
            Plugins.instance().instantiate_launcher, hydra_context, task_function, config
        )

    def sweep(self, arguments: list[str]) -> None:
        # Every Hydra application imports this module, so it must load nothing more until it is used.
        from lesion_agreement.cli.sweep import run_sweep

        assert self.hydra_context and self.config
        loader = self.hydra_context.config_loader
        overrides = OverridesParser.create(loader).parse_overrides([*self.design, *arguments])
        [grid] = BasicSweeper.split_arguments(overrides, max_batch_size=None)
        run_sweep(grid, self.config, loader, self.make_launcher)
