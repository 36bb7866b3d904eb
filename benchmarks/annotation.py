"""Finish a data set from no masks at all: `python -m benchmarks.annotation --data DIR --set isic KEYS`.

The reviewer is simulated (`benchmarks.reviewer`). It works through every page that `annotate` writes, and the
`export` after each round is compared with the true masks. KEYS go to `annotate`. Writes `effort.png`.
"""

import argparse
import json
import re
import shutil
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.decision_files import write_decisions
from benchmarks.processes import timed_command
from benchmarks.reviewer import Result, jaccard, review
from lesion_agreement import api
from lesion_agreement.data.decisions.outlines import as_region, trace
from lesion_agreement.data.decisions.table import Decision
from lesion_agreement.pixels.regions import rasterize
from lesion_agreement.review.rounds import Estimate
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD

# Each set's folders with the true masks, and the name of their subfolder of photographs.
SETS = {
    "isic": (("isic_multi", "isic_single"), "inputs"),
    "isic_test": (("isic_test",), "inputs"),
    "pad_ufes": (("pad_ufes",), "images"),
}
CONTENT_AT, OTHER_DEMANDS = 0.9, (0.8, 0.85, 0.875, 0.925)
RESAMPLES = 10_000

Masks = dict[str, np.ndarray]


def reviewed(
    image_id: str, draft: np.ndarray | None, truths: Masks, content_at: float = CONTENT_AT
) -> Result:
    return review(draft, truths[image_id], content_at, zlib.crc32(image_id.encode()))


def drafts_on(page: Path, size: tuple[int, int]) -> dict[str, np.ndarray | None]:
    """What the reviewer sees: the page's images in their order, each with its draft."""
    held = re.findall(r'<script type="application/json" id="[^"]+">(.*?)</script>', page.read_text("utf-8"))
    contents, *pictures = map(json.loads, held)
    return {
        image["id"]: rasterize(as_region(picture["draft"]), size) if picture["draft"] else None
        for image, picture in zip(contents["images"], pictures, strict=True)
    }


def read(folder: Path, image_id: str) -> np.ndarray:
    return np.asarray(Image.open(folder / f"{image_id}_segmentation.png")) > 0


def quality(masks: Masks, truths: Masks) -> dict[str, float]:
    scores = np.array([jaccard(mask, truths[image_id]) for image_id, mask in masks.items()])
    return {"masks": len(scores), "jaccard": scores.mean(), "poor": (scores < CHALLENGE_THRESHOLD).mean()}


def sample_check(folder: Path, truths: Masks) -> dict[str, float]:
    """Review all that a round's sample was drawn from, and count the resamples whose interval holds."""
    table = pd.read_csv(folder / "round.csv", dtype=str).query("part != 'first'")
    if not (is_sampled := (table["part"] == "sample").to_numpy()).any():
        return {}
    drafts = {image_id: read(folder, image_id) for image_id in table["image_id"]}
    is_poor = np.array(
        [jaccard(own, reviewed(id, own, truths).mask) < CHALLENGE_THRESHOLD for id, own in drafts.items()]
    )
    share, size, generator = is_poor.mean(), is_sampled.sum(), np.random.default_rng(0)
    interval = cache(lambda n_poor: Estimate.of([at < n_poor for at in range(size)]))
    found = [interval(generator.choice(is_poor, size, replace=False).sum()) for _ in range(RESAMPLES)]
    held, own = (
        np.mean([each.low <= share <= each.high for each in found]),
        interval(is_poor[is_sampled].sum()),
    )
    return {"low": own.low, "high": own.high, "true_share": share, "coverage": held}


def run_rounds(photos: str, truths: Masks, work: Path, keys: list[str]) -> tuple[pd.DataFrame, dict]:
    """Returns a row for each round, and the draft on which each image was reviewed."""
    rounds, shown, rows, actions = work / "rounds", {}, [], 0
    data = photos, *(key for key in keys if key.startswith("cache_dir="))
    size = next(iter(truths.values())).shape[::-1]
    while len(shown) < len(truths):
        number = len(rows) + 1
        timed = timed_command(
            f"round {number}", "annotate", photos, f"output_dir={rounds}", "names=true", *keys
        )
        print(timed.output)
        page = drafts_on(rounds / "review.html", size)
        results = {image_id: reviewed(image_id, draft, truths) for image_id, draft in page.items()}
        decisions = [
            Decision(id, "", "draw", reviewer="simulated", origin=origin, outline=trace(mask, 1, 1024))
            for id, (mask, _, origin) in results.items()
        ]
        write_decisions(decisions, rounds / f"saved/{number}.csv")
        shown, actions = shown | page, actions + sum(each.actions for each in results.values())
        folder = api.export(*data, f"rounds={rounds}", f"output_dir={work / 'export'}")
        masks = {
            id: read(folder / "masks", id) for id in pd.read_csv(folder / "manifest.csv", dtype=str)["id"]
        }
        row = {
            "round": number,
            "cpu_seconds": timed.cpu,
            "reviewed": len(shown),
            "actions": actions / len(truths),
        }
        rows.append(row | quality(masks, truths) | sample_check(rounds / f"round_{number}", truths))
    return pd.DataFrame(rows), shown


def by_demand(drafts: dict, truths: Masks) -> pd.DataFrame:
    """Review the same drafts again, as a more and a less demanding reviewer would."""
    rows = []
    for content_at in sorted([CONTENT_AT, *OTHER_DEMANDS]):
        results = {id: reviewed(id, draft, truths, content_at) for id, draft in drafts.items()}
        effort = {"content_at": content_at, "actions": np.mean([each.actions for each in results.values()])}
        rows.append(effort | quality({id: each.mask for id, each in results.items()}, truths))
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the set's folders")
    parser.add_argument("--set", choices=SETS, default="isic")
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_annotation"))
    options, keys = parser.parse_known_args()
    (folders, subfolder), work = SETS[options.set], options.work / options.set
    shutil.rmtree(work, ignore_errors=True)
    roots = [options.data / name for name in folders]
    known = api.load_dataset(
        f"data.root=[{','.join(map(str, roots))}]", *(k for k in keys if "cache_dir=" in k)
    )
    masks = known.conditioned("none")  # the sets are reduced to this size
    truths = {row.image_id: np.array(masks[row.first_mask]) for row in known.images.itertuples()}

    photos = f"data.root=[{','.join(str(root / subfolder) for root in roots)}]"
    rounds, shown = run_rounds(photos, truths, work, keys)
    drafted, drawn = by_demand(shown, truths), by_demand(dict.fromkeys(truths), truths)
    tables = {"export after each round": rounds, "all drafts reviewed": drafted, "all drawn": drawn}
    axes = Figure(figsize=(6, 4), layout="constrained").subplots()
    for title, table in tables.items():
        print(f"\n{title}\n{table.round(3).to_string(index=False)}")
        whole = table[table["masks"] == len(truths)]
        axes.plot(whole["actions"], whole["jaccard"], "o-", label=title)
    axes.set(xlabel="Actions for each image", ylabel="Mean Jaccard", xlim=0, title="A simulated reviewer")
    axes.legend()
    axes.figure.savefig(work / "effort.png", dpi=120)
    for score in 0.9, rounds["jaccard"].iloc[-1]:
        ours, theirs = (np.interp(score, table["jaccard"], table["actions"]) for table in (drafted, drawn))
        print(f"A mean Jaccard of {score:.3f} takes {ours:.1f} actions, and {theirs:.1f} without drafts.")


if __name__ == "__main__":
    main()
