"""Rank, decide, correct, sweep and analyse, with planted faults: `python -m benchmarks.loop --data DIR KEYS`.

The reviewer is simulated. It looks at the first quarter of the queue, asks for a redo of each mask that is
far from its true file, and hands that file back as the correction. KEYS go to every command.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd

from benchmarks.planted import plant
from benchmarks.processes import timed_command

PLANTED, REVIEWED = 0.15, 0.25
NOTICED_BELOW = 0.8  # Jaccard with the true mask


def decide(masks: pd.DataFrame, suspects: pd.DataFrame) -> pd.DataFrame:
    queue, faults = suspects["image_id"].drop_duplicates(), masks[masks["fault"] != "none"]
    for share in (0.1, REVIEWED):
        shown = queue.head(round(share * len(queue)))
        found = faults[faults["image_id"].isin(shown)]
        print(
            f"The first {len(shown)} of {len(queue)} images hold {len(found)} of the "
            f"{faults['image_id'].isin(queue).sum()} faults, and {found['image_id'].nunique()} have one."
        )
    seen = masks[masks["image_id"].isin(shown)]
    decisions = (seen["jaccard"] < NOTICED_BELOW).map({True: "redo", False: "keep"})
    return seen[["image_id", "mask"]].assign(decision=decisions, reviewer="simulated")


def redraw(export: Path, masks: pd.DataFrame, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    true_files = masks.set_index("mask")["true_mask"]
    for row in pd.read_csv(export.with_name("png_codes_do_not_send.csv")).itertuples():
        shutil.copyfile(true_files[row.replaces.split()[0]], folder / Path(row.file).with_suffix(".png"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the three isic_ folders")
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_loop"))
    options, keys = parser.parse_known_args()
    work, roots = options.work, [options.data / "isic_multi", options.data / "isic_single"]
    masks = plant(roots, PLANTED, work / "data")
    data = f"data.root={work / 'data'}", "data.lesion_color=white", *keys  # two faults look inverted
    tested = *data, f"+test_sets.isic={options.data / 'isic_test'}", "data.overlap=drop_from_training"

    timed_command("rank", "suspects", *tested, "recipe=probe", f"output_dir={work / 'suspects'}")
    timed_command("the page", "review", *data, f"queue={work / 'suspects'}", f"output_dir={work / 'review'}")
    decisions, redrawn = work / "decisions.csv", work / "redrawn"
    decide(masks, pd.read_csv(work / "suspects/suspects.csv")).to_csv(decisions, index=False)
    export = f"data.decisions={decisions}", "redraw=png", f"output_dir={work / 'redraw'}"
    timed_command("the export", "review", *data, *export)
    redraw(work / "redraw/png", masks, redrawn)
    levels = f"data.decisions=null,{decisions}", f"data.corrections=null,{redrawn}", "seed=0,1,2,3,4"
    timed_command("the sweep", "train", *tested, "recipe=probe", *levels, f"output_dir={work / 'study'}")
    print(timed_command("the analysis", "analyze", f"study={work / 'study'}").output)


if __name__ == "__main__":
    main()
