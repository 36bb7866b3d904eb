"""The band when a few cases both choose the epoch and calibrate it.

`python -m benchmarks.band_few_cases --train DIR --cases DIR --output DIR [KEY=VALUE ...]` trains once, and
after each epoch notes the Jaccard and the needed margin of every image of `--cases`. Then some of those are
drawn to stand for the validation cases, many times over, and the coverage is measured on the others.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Callback

from lesion_agreement import api
from lesion_agreement.scoring.band import band_margin, conformal_margin
from lesion_agreement.segmentation.testing import calibration_table, jaccard_by_style

MASK_SIZE = "data.mask_size=128"


class EveryEpoch(Callback):
    def __init__(self, root: str, output: str, count: int) -> None:
        self.root, self.output, self.count = root, Path(output), count

    def on_validation_epoch_end(self, trainer, pl_module) -> None:
        network = pl_module.network
        data = api.load_dataset(
            f"data.root={self.root}", f"data.size={network.description['size']}", MASK_SIZE
        )
        data = data.subset(np.random.default_rng(0).permutation(len(data.images)) < self.count)
        table = calibration_table(network, data, np.arange(len(data.images)))
        table["jaccard"] = jaccard_by_style(network, data).iloc[:, 0].to_numpy()[table["case"]]
        table.assign(epoch=trainer.current_epoch).to_csv(self.output / f"epoch_{trainer.current_epoch}.csv")


def coverages(epochs: list[pd.DataFrame], n_cases: int, coverage: float, draws: int = 2000) -> pd.Series:
    generator, found = np.random.default_rng(0), []
    jaccards = np.array([table.groupby("case")["jaccard"].mean() for table in epochs])
    for _ in range(draws):
        cases = generator.choice(jaccards.shape[1], n_cases, replace=False)
        table = epochs[jaccards[:, cases].mean(axis=1).argmax()]
        own = table["case"].isin(cases)
        margins = conformal_margin(table[own], coverage), band_margin(table[own], coverage)
        found.append([*((table["margin"][~own] <= each).mean() for each in margins), margins[1] / margins[0]])
    return pd.DataFrame(found, columns=["conformal alone", "widened", "ratio of margins"]).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--cases", type=Path, required=True, help="other images than those of --train")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--count", type=int, default=240, help="images of --cases, at most")
    parser.add_argument("keys", nargs="*", default=["recipe=demo", "trainer.max_epochs=20"])
    options = parser.parse_args()
    callback = {"_target_": "benchmarks.band_few_cases.EveryEpoch", "root": options.cases}
    callback |= {"output": options.output, "count": options.count}
    api.train(
        *(f"data.root={options.train}", f"output_dir={options.output}", MASK_SIZE, "jobs=1", *options.keys),
        *(f"+callbacks.margins.{key}={value}" for key, value in callback.items()),
    )
    epochs = [pd.read_csv(path) for path in sorted(options.output.glob("epoch_*.csv"))]
    for coverage in 0.8, 0.9:
        table = pd.DataFrame({n: coverages(epochs, n, coverage) for n in (9, 19, 39, 99)}).round(3)
        print(f"Asked for {coverage}, by the number of cases:\n{table}")
