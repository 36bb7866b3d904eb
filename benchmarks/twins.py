"""Do synthetic twins help a classifier? `python -m benchmarks.twins --data DIR --attributes RUN`.

All arms make the same passes over the same real images, and the twins add steps. One generator learns from
HAM10000's lesion masks. The other also learns from ISIC 2018's real attribute masks, and draws the attributes
that RUN, of `task=attributes`, finds in HAM10000. A last arm gives the twins' steps to the real images.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.processes import timed_command
from lesion_agreement.data.attributes.files import ATTRIBUTES

MOST_OF_A_CLASS = {"nv": 1000, "mel": 400, "bkl": 400}
EXTRA_IMAGES, PASSES = 800, 4
GENERATOR = "task=synthesis", "recipe=demo", "trainer.max_epochs=6"
CLASSIFIER = "task=diagnosis", "recipe=demo", "data.batch_size=32", "balance=logits", "calibrate=false"


def lesions_of(ham: Path) -> pd.DataFrame:
    """One image of each lesion, and fewer of the common classes."""
    table = pd.read_csv(ham / "HAM10000_metadata.csv").sample(frac=1, random_state=0)
    table = table.drop_duplicates("lesion_id")
    table = table[~(table.groupby("dx").cumcount() >= table["dx"].map(MOST_OF_A_CLASS))]
    ids = table["image_id"]
    files = {"image": f"{ham}/images/" + ids + ".jpg", "mask": f"{ham}/masks/" + ids + "_segmentation.png"}
    return pd.DataFrame(files).assign(label=table["dx"])


def with_attributes(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    ids = table["image"].map(lambda path: Path(path).stem)
    return table.assign(**{name: f"{folder}/" + ids + f"_attribute_{name}.png" for name in ATTRIBUTES})


def write_manifests(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    (lesions := lesions_of(data / "ham10000")).to_csv(work / "ham.csv", index=False)
    with_attributes(lesions, work / "attributes").to_csv(work / "ham_attributes.csv", index=False)
    extra = pd.read_csv(data / "reference/isic2018_lesions.csv")[["image", "mask"]].drop_duplicates("image")
    extra = f"{data}/reference/" + extra.sample(EXTRA_IMAGES, random_state=0)
    truth = data / "isic2018/ISIC2018_Task2_Training_GroundTruth_v3"
    with_attributes(extra, truth).to_csv(work / "isic2018.csv", index=False)


def make_twins(work: Path, name: str, root: str, *keys: str) -> None:
    generator, root = work / f"{name}_generator", f"data.root={work / root}"
    trained = timed_command(f"generator, {name}", "train", *GENERATOR, root, *keys, f"output_dir={generator}")
    print(*(line for line in trained.output.splitlines() if "untrained" in line))
    timed_command("its twins", "synthesize", f"checkpoint={generator}", root, f"output_dir={work / name}")


def compare(work: Path, keys: list[str]) -> None:
    study, twins = work / "study", f"data.synthetic=null,{work / 'lesion_twins'},{work / 'attribute_twins'}"
    shared = *CLASSIFIER, f"data.root={work / 'ham.csv'}", "trainer.steps_per_epoch=null", "seed=0,1,2"
    arms = f"trainer.max_epochs={PASSES}", twins, "data.synthetic_classes=all,rare"
    for arm in arms, [f"trainer.max_epochs={2 * PASSES}"]:
        timed_command("classifiers", "train", *shared, *arm, f"output_dir={study}", *keys)
    print(timed_command("their analysis", "analyze", f"study={study}").output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--attributes", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_twins"))
    options, keys = parser.parse_known_args()
    write_manifests(options.data.resolve(), work := options.work.resolve())
    make_twins(work, "lesion_twins", "ham.csv")
    found = (
        f"checkpoint={options.attributes}",
        f"images={work / 'ham.csv'}",
        f"output_dir={work / 'attributes'}",
    )
    timed_command("HAM10000's attributes", "predict", *found)
    make_twins(work, "attribute_twins", "ham_attributes.csv", f"data.extra={work / 'isic2018.csv'}")
    compare(work, keys)
