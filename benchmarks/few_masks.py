"""Few masks, and phones: `python -m benchmarks.few_masks --data DIR [--parts ...] [KEY=VALUE ...]`.

Each draw trains `recipe=probe` on so many images with one mask each, and on nothing else. The part `quick`
trains on dermoscopy alone. `augmentation=none` gives 0.3.0's probe, and `augmentation=standard` its quick.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from benchmarks.pad_parts import pad_part
from lesion_agreement import api
from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.segmentation.networks import load_network
from lesion_agreement.segmentation.testing import jaccard_by_style

PARTS = "isic_20", "isic_50", "isic_all", "pad_50", "pad_all", "quick"
SMALL = 0.04  # of the frame


class Bench:
    def __init__(self, data: Path, work: Path, keys: list[str]) -> None:
        self.data, self.work, self.keys = data.resolve(), work.resolve(), keys
        self.work.mkdir(parents=True, exist_ok=True)
        self.isic = f"[{self.data / 'isic_multi'},{self.data / 'isic_single'}]"
        self.pad = pad_part(self.data / "pad_ufes", "choosing")
        reporting = self.written(pad_part(self.data / "pad_ufes", "reporting"), "pad_reporting")
        self.tests = {"isic": self.data / "isic_test", "pad": reporting}

    def written(self, manifest: pd.DataFrame, name: str) -> Path:
        manifest.to_csv(path := self.work / f"{name}.csv", index=False)
        return path

    def isic_masks(self) -> pd.DataFrame:
        """A mask of each ISIC image that shows no lesion of the test set."""
        pool, test = (api.load_dataset(f"data.root={root}") for root in (self.isic, self.tests["isic"]))
        cases, tested = CaseGraph([pool, test]).by_set()
        apart = pool.subset(~pd.Series(cases).isin(tested).to_numpy())
        masks = apart.masks.groupby("image_id").sample(random_state=0).set_index("image_id")["path"]
        return pd.DataFrame({"image": apart.images["path"], "mask": apart.images["image_id"].map(masks)})

    def trained(self, name: str, *keys: str) -> Path:
        started = time.process_time()
        study = api.train(*keys, f"output_dir={self.work / name}", "jobs=1", *self.keys)
        print(f"{name}: {time.process_time() - started:.0f} s of CPU time", flush=True)
        return Path(study.runs["folder"].iloc[0])

    def scores(self, run: Path, test: str) -> dict[str, float]:
        network = load_network(run / "best.ckpt")
        data = api.load_dataset(f"data.root={self.tests[test]}", f"data.size={network.description['size']}")
        jaccards = jaccard_by_style(network, data).iloc[:, 0]
        means = {test: jaccards.mean(), f"{test}, small": jaccards[data.masks["area"] < SMALL].mean()}
        print(*(f"{name} {mean:.4f}" for name, mean in means.items()), sep="; ", flush=True)
        return means

    def measure(self, part: str, draw: int, unlabelled: int) -> dict[str, float]:
        dermoscopy = f"data.root={self.isic}", f"+test_sets.isic={self.tests['isic']}"
        dermoscopy += "data.overlap=drop_from_training", f"seed={draw}"
        if part == "quick":
            run = self.trained(part, "recipe=quick", *dermoscopy)
            return self.scores(run, "isic") | self.scores(run, "pad")
        if part == "isic_all":
            return self.scores(self.trained("probe", "recipe=probe", *dermoscopy), "isic")
        source, count = part.split("_")
        masks = self.pad if source == "pad" else self.isic_masks()
        drawn = masks if count == "all" else masks.sample(int(count), random_state=draw)
        root = self.written(drawn, name := f"{part}_{draw}")
        keys = "recipe=probe", f"data.root={root}", "data.test_fraction=0", "calibrate=false", f"seed={draw}"
        scores = self.scores(run := self.trained(name, *keys), source)
        if unlabelled and count != "all":
            others = masks.sample(frac=1, random_state=0).drop(drawn.index).head(unlabelled)
            photos, drafts = self.written(others[["image"]], f"{name}_photos"), self.work / f"{name}_drafts"
            tidy = "largest_component=true", "fill_holes=true"
            api.predict(f"checkpoint={run}", f"images={photos}", f"output_dir={drafts}", *tidy)
            again = self.trained(f"{name}_again", *keys, f"data.extra=[{photos},{drafts}]")
            scores[f"{source}, with drafts"] = self.scores(again, source)[source]
        return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_few_masks"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--draws", type=int, default=5, help="of the few masks; the other parts run once")
    parser.add_argument("--unlabelled", type=int, default=200)
    options, keys = parser.parse_known_args()
    bench = Bench(options.data, options.work, keys)
    for part in options.parts:
        draws = range(options.draws if part[-1].isdigit() else 1)
        scores = pd.DataFrame([bench.measure(part, draw, options.unlabelled) for draw in draws])
        print(f"{part}:\n{scores.agg(['mean', 'min', 'max', 'count']).round(4)}", flush=True)
