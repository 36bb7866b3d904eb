"""A few images whose masks are bars, so that a mask is known by its width."""

import csv

import numpy as np
from PIL import Image

from lesion_agreement.data.decisions.loading import load_reviewed
from lesion_agreement.data.decisions.table import mask_names, short_digest
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.review.pictures import Drafts
from lesion_agreement.review.redraw import send_to_redraw
from lesion_agreement.review.settings import ReviewSettings

SIDE = 32
WIDTHS = {"007": {"ann": 10, "bob": 11, "cy": 3}, "a": {"ann": 12, "bob": 4}, "a_1": {"ann": 13}}
AS_FOUND = {image_id: list(widths.values()) for image_id, widths in WIDTHS.items()}


def bar(width):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[8:24, 6 : 6 + width] = True
    return mask


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path, **options)
    return path


def photograph(seed, size=(SIDE, SIDE)):
    colors = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)
    return np.asarray(Image.fromarray(colors).resize(size))


def widths(dataset):
    masks = dataset.conditioned("none")
    spans = zip(dataset.images["image_id"], dataset.mask_spans(), strict=True)
    return {image_id: [int(masks[row].any(axis=0).sum()) for row in span] for image_id, span in spans}


class Panel:
    def __init__(self, folder, cache):
        self.folder, self.root, self.cache = folder, folder / "data", cache
        for seed, (image_id, own) in enumerate(WIDTHS.items()):
            save(photograph(seed), self.root / "images" / f"{image_id}.png")
            for annotator, width in own.items():
                self.draw(f"data/masks/{annotator}/{image_id}.png", width)

    def draw(self, name, width):
        """Returns the top folder."""
        save(bar(width), self.folder / name)
        return self.folder / name.partition("/")[0]

    def table(self, *rows, name="decisions.csv", columns=("image_id", "mask", "decision", "mask_digest")):
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *rows])
        return self.folder / name

    def as_the_page(self, *choices, name="page.csv", **keys):
        """Each choice is an image's id, the position of its mask or None, and the decision."""
        data = self.load(**keys).after()
        names, digests = mask_names(data), data.masks["digest"].map(short_digest)
        rows = []
        for image_id, position, decision in choices:
            image = data.images["image_id"].tolist().index(image_id)
            row = data.mask_spans()[image][position or 0]
            whole = " ".join(sorted(digests[data.mask_spans()[image]]))
            mask, digest = ("", whole) if position is None else (names[row], digests[row])
            rows.append((image_id, mask, decision, digest))
        return self.table(*rows, name=name)

    def settings(self, **keys):
        return SplitDataSettings(**{"root": self.root, "size": SIDE, "mask_size": SIDE} | keys)

    def load(self, **keys):
        return load_reviewed(self.settings(**keys), self.cache, masks_optional=True)

    def after(self, decisions=None, corrections=None, **keys):
        return widths(self.load(decisions=decisions, corrections=corrections, **keys).after())

    def export(self, tool, into="review", names=True, **keys):
        settings = ReviewSettings(data=self.settings(**keys), redraw=tool, names=names)
        return send_to_redraw(self.load(**keys), Drafts(), settings, self.folder / into)
