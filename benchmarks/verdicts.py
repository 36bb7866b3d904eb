"""How right the verdicts are: `python -m benchmarks.verdicts --data DIR --checkpoint RUN`.

The run should have learnt from `isic_multi` and `isic_single`. The rules were chosen on other images: the
choosing part of HAM10000, PAD-UFES-20's patients with even numbers, and the last images of MILK10k's tones.
With --time, it compares the time of `predict` with that before the verdicts instead.
"""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import skimage.data
import torch
from PIL import Image
from scipy.stats import binomtest

from benchmarks.ham_parts import write_ham_part
from benchmarks.processes import timed_command
from benchmarks.release import in_release
from lesion_agreement import api
from lesion_agreement.masks.overlap import confusion_counts, jaccard
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.training.familiarity import colourfulness

BEFORE = "f21392a"  # a commit
N_HAM, N_PAD, N_LIDC, N_PER_TONE = 400, 200, 100, 60
NOT_SKIN = "lidc", "scikit-image"


def samples(data: Path, scratch: Path) -> Iterator[tuple[str, Path, Path | None]]:
    """Yield each picture's set, its file, and any true mask."""
    for image in sorted(data.glob("isic_test/inputs/*")):
        yield "isic_test", image, next(data.glob(f"isic_test/targets/{image.stem}_*"))
    for image, mask in pd.read_csv(write_ham_part(data / "ham10000", "reporting", scratch)).to_numpy()[
        :N_HAM
    ]:
        yield "ham10000", Path(image), Path(mask)
    pad = pd.read_csv(data / "pad_ufes/metadata.csv")
    for name in pad["img_id"][pad["patient_id"].str[4:].astype(int) % 2 == 1].str[:-4][:N_PAD]:
        yield "pad_ufes", *(next(data.glob(f"pad_ufes/{kind}/{name}[._]*")) for kind in ("images", "masks"))
    nodules = sorted(data.glob("lidc/images/*"))
    yield from (("lidc", image, None) for image in nodules[:: len(nodules) // N_LIDC][:N_LIDC])
    for image in sorted(Path(skimage.data.__file__).parent.iterdir()):
        if image.suffix in (".png", ".jpg"):
            yield "scikit-image", image, None
    milk = pd.read_csv(data / "milk10k/MILK10k_Training_Metadata.csv").sort_values("isic_id")
    milk = milk[milk["isic_id"].isin([image.stem for image in data.glob("milk10k/images/*")])]
    for row in milk.groupby("skin_tone_class").head(N_PER_TONE).itertuples():
        yield f"milk10k, tone {row.skin_tone_class}", data / f"milk10k/images/{row.isic_id}.jpg", None


def assessed(checkpoint: Path, data: Path, scratch: Path) -> pd.DataFrame:
    predictor, rows = api.load_predictor(checkpoint), []
    names, images, masks = zip(*samples(data, scratch), strict=True)
    for name, image, mask, found in zip(names, images, masks, predictor.assess(images), strict=True):
        truth = np.asarray(Image.open(mask).convert("L")) > 127 if mask else None
        score = np.nan if truth is None else float(jaccard(*confusion_counts(found.prediction, truth)[:3]))
        colour = float(colourfulness(torch.tensor(np.asarray(Image.open(image).convert("RGB")))))
        rows.append((name, image.stem, score, colour < predictor.familiarities[0].palest, *found.row()))
    columns = "set image_id jaccard is_grey verdict reason trust confidence unfamiliarity"
    return pd.DataFrame(rows, columns=columns.split())


def share(flags: pd.Series) -> str:
    if flags.empty:
        return "none"
    low, high = binomtest(int(flags.sum()), len(flags)).proportion_ci(method="wilson")
    return f"{flags.sum()} of {len(flags)}, {flags.mean():.1%} ({low:.0%} to {high:.0%})"


def report(table: pd.DataFrame) -> None:
    for name, rows in table.groupby("set"):
        is_ok = rows["verdict"] == "ok"
        print(f"{name}: unfamiliar {share(rows['verdict'] == 'unfamiliar')}; ok {share(is_ok)}")
        if name in NOT_SKIN:
            in_colour = rows["verdict"][~rows["is_grey"]]
            print(f"  unfamiliar among those in colour: {share(in_colour == 'unfamiliar')}")
        elif rows["jaccard"].notna().all():
            is_poor = rows["jaccard"] < CHALLENGE_THRESHOLD
            print(f"  poor masks that are not ok: {share(~is_ok[is_poor])}")
            print(f"  good masks that are ok: {share(is_ok[~is_poor])}")
            print(
                f"  mean Jaccard: {rows['jaccard'].mean():.3f}, and {rows['jaccard'][is_ok].mean():.3f} if ok"
            )
    print("Targets: isic_test 3% unfamiliar at most; not skin 98%; poor masks 80%; good ones 75%, on HAM 70%")


def compare_times(checkpoint: Path, images: Path, count: int, scratch: Path) -> None:
    (photos := scratch / "photos").mkdir()
    originals = sorted(images.glob("*.jpg"))
    for number in range(count):
        (photos / f"{number}.jpg").symlink_to(originals[number % len(originals)])
    seconds = []
    for name, code in ("before", in_release(scratch, BEFORE)), ("now", nullcontext()):
        keys = f"checkpoint={checkpoint}", f"images={photos}", f"output_dir={scratch / name}"
        with code:
            seconds.append(timed_command(name, "predict", *keys).cpu)
    print(f"{count} files of {images}: {seconds[1] / seconds[0]:.2f} times the CPU time; the target is 1.2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--checkpoint", type=Path, required=True, help="a calibrated run")
    parser.add_argument("--table", type=Path, help="keeps each picture's verdict, and is read if it exists")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--count", type=int, default=160, help="full-size files to time")
    options = parser.parse_args()
    data, checkpoint = options.data.resolve(), options.checkpoint.resolve()
    with TemporaryDirectory() as folder:
        if options.time:
            compare_times(checkpoint, data / "isic_fullsize/images", options.count, Path(folder))
            return
        table = options.table or Path(folder, "verdicts.csv")
        if not table.exists():
            assessed(checkpoint, data, Path(folder)).to_csv(table, index=False)
        report(pd.read_csv(table))


if __name__ == "__main__":
    main()
