"""A small data set whose masks are known rectangles, and what a page made from it holds."""

import json
import re

import numpy as np
import pandas as pd
from PIL import Image

from lesion_agreement import api

WIDTH, HEIGHT = 120, 60
MARKUP = "</script><img src=x onerror=alert(1)>"
ANNOTATORS = ("alice", "bob", f"=carol{MARKUP}")
WORST_FIRST = ["007", "-2+3", "c", "d", "single"]
# Each annotator's lesion runs from x=20 to this, and from y=15 to 45.
RIGHT_ENDS = {
    "c": (60, 80, None),
    "d": (None, 60, 64),
    "007": (40, 100, 44),
    "-2+3": (50, 50, 100),
    "single": (60, None, None),
}


def rectangle(right):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[15:45, 20:right] = True
    return mask


def write_data(root):
    """The image `bare` has no mask."""
    root.mkdir(parents=True)
    rows = []
    for number, (image_id, ends) in enumerate([*RIGHT_ENDS.items(), ("bare", ())]):
        Image.new("RGB", (WIDTH, HEIGHT), (200, 140 + 5 * number, 120)).save(root / f"photo{number}.png")
        about = {"id": image_id, "image": f"photo{number}.png", "site": ("arm", MARKUP)[number % 2]}
        about["remark"] = f"Private {number}"
        for annotator, folder, end in zip(ANNOTATORS, ("alice", "bob", "carol"), ends, strict=False):
            if end:
                (root / folder).mkdir(exist_ok=True)
                Image.fromarray(rectangle(end)).save(root / folder / f"{number}.png")
                rows.append(about | {"mask": f"{folder}/{number}.png", "annotator": annotator})
        rows += [] if ends else [about]
    pd.DataFrame(rows).to_csv(root / "manifest.csv", index=False)
    return root


def write_page(root, folder, *keys):
    places = f"data.root={root}", f"cache_dir={root.parent / 'cache'}", f"output_dir={folder}"
    usual = "data.size=32", "data.mask_size=60", "names=true"
    return api.review(*places, *usual, *keys).folder / "review.html"


def held_by(page):
    """Its contents, and its pictures."""
    found = re.findall(r'<script type="application/json" id="[^"]+">(.*?)</script>', page.read_text("utf-8"))
    contents, *pictures = map(json.loads, found)
    return contents, pictures
