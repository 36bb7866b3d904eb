"""Hydra finds sweepers only under `hydra_plugins`. This hands its grid to `lesion_agreement.cli.sweep`."""

from collections.abc import Sequence

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser


class StudySweeper(BasicSweeper):
    """The basic grid, planned as a whole before any job is launched."""

    def sweep(self, arguments: Sequence[str]) -> None:
        # Every Hydra application imports this module, so it must load nothing more until it is used.
        from lesion_agreement.cli.sweep import run_sweep

        assert self.hydra_context and self.config and self.launcher
        loader = self.hydra_context.config_loader
        design = [f"{key}={levels}" for key, levels in self.params.items()]
        overrides = OverridesParser.create(loader).parse_overrides([*design, *arguments])
        [grid] = self.split_arguments(overrides, max_batch_size=None)
        run_sweep(grid, self.config, loader, self.launcher)
