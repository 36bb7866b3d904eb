"""When is less more? The shipped experiments: `python -m benchmarks.less_is_more --data DIR KEYS`.

KEYS go to every training. Each part prints what `analyze` finds.
"""

import argparse
from pathlib import Path

from benchmarks.lidc import SMALL_NETWORK, central_crops
from benchmarks.planted import write_changed_copy
from benchmarks.probe import disputed_images
from benchmarks.processes import timed_command

_WHOLE_NETWORKS = ("recipe=demo", "trainer.steps_per_epoch=200", "seed=0,1,2", "calibrate=false")


class Experiments:
    def __init__(self, data: Path, work: Path, keys: list[str], doses: list[float]) -> None:
        self.doses = doses
        self.data, self.work, self.keys = data.resolve(), work.resolve(), keys
        self.tested = f"+test_sets.isic={self.data / 'isic_test'}", "data.overlap=drop_from_training"

    def run(self, study: str, *keys: str) -> None:
        timed_command(study, "train", *keys, f"output_dir={self.work / study}", *self.keys)
        print(timed_command("its analysis", "analyze", f"study={self.work / study}").output)

    def images(self) -> None:
        self.run("images", "experiment=disputed_images", *disputed_images(self.data), *self.tested)

    def masks(self) -> None:
        root = f"data.root={self.data / 'isic_multi'}"
        self.run("masks", "experiment=disputed_masks", root, "trainer.steps_per_epoch=100")

    def nodules(self) -> None:
        root = f"data.root={central_crops(self.data / 'lidc', self.work / 'data' / 'lidc')}"
        self.run(
            "nodules",
            "experiment=disputed_masks",
            root,
            *SMALL_NETWORK,
            "model.presence=true",
            "cross_validation=2",
        )

    def dose(self, whole: bool = False) -> None:
        roots = [self.data / "isic_multi", self.data / "isic_single"]
        for dose in self.doses:
            root = write_changed_copy(roots, self.work / "data" / f"spoilt_{dose}", spoilt=dose)
            data, ranked = (
                (f"data.root={root}", "data.lesion_color=white", *self.tested),
                self.work / f"suspects_{dose}",
            )
            ranking = [key for key in self.keys if not key.startswith("seed=")]
            timed_command(
                "suspects", "suspects", *data, "recipe=probe", "folds=3", f"output_dir={ranked}", *ranking
            )
            selection = f"selection.table={ranked}", "selection.allow_unreliable=true"
            self.run(f"dose_{dose}", "experiment=suspect_masks", *data, *selection)
        if whole:
            self.run("whole", "experiment=suspect_masks", *data, *selection, *_WHOLE_NETWORKS)

    def whole(self) -> None:
        """The last dose again, with networks that are trained whole."""
        self.dose(whole=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_less_is_more"))
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=(parts := ("images", "masks", "nodules", "dose", "whole")),
        default=parts,
    )
    parser.add_argument("--doses", nargs="+", type=float, default=[0, 0.2, 0.4])
    options, keys = parser.parse_known_args()
    for part in options.parts:
        getattr(Experiments(options.data, options.work, keys, options.doses), part)()
