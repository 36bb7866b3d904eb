"""Hydra takes sweepers only from `hydra_plugins`. This hands its grid to `lesion_agreement.cli.sweep`."""

from itertools import product

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    """The basic sweeper's grid, planned as a whole before any job is launched."""

    def __init__(self, params: dict[str, str] | None = None, max_batch_size: int | None = None) -> None:
        self.design = [f"{key}={levels}" for key, levels in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        # Every Hydra application imports this module, so it must load nothing more until it is used.
        from lesion_agreement.cli.sweep import run_sweep

        assert self.hydra_context and self.config
        loader = self.hydra_context.config_loader
        overrides = OverridesParser.create(loader).parse_overrides([*self.design, *arguments])
        levels = {override.get_key_element(): _levels(override) for override in overrides}  # the last wins
        run_sweep(list(product(*levels.values())), self.config, loader, self.make_launcher)

    def make_launcher(self) -> Launcher:
        """Not in `setup`, because a launcher reads the folder for its logs when it is made."""
        assert self.hydra_context and self.config
        return Plugins.instance().instantiate_launcher(self.hydra_context, self.task_function, self.config)


def _levels(override: Override) -> list[str]:
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [f"{key}={override.get_value_element_as_str()}"]
    if not override.is_discrete_sweep():
        raise HydraException(f"{override.input_line} has no list of values. Give one, as in {key}=1,2.")
    return [f"{key}={level}" for level in override.sweep_string_iterator()]
