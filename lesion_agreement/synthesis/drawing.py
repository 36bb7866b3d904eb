"""Load a generator, run it over images' maps, and lay the results out as a sheet."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.data.twins.mark import MARK
from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.io.atomic import replacing
from lesion_agreement.synthesis.maps import Canvases, MapFormat
from lesion_agreement.synthesis.networks import Generator, input_planes, to_bytes
from lesion_agreement.training.batches import on_device
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.encoders import network_of

_PIXELS_AT_ONCE = 2**19
_COLUMNS, _TILE_WIDTH, _CAPTION = 8, 256, 16
_COLORS = np.array(  # of maps.LABELS
    [
        *((0, 0, 0), (225, 225, 225), (150, 150, 150), (230, 159, 0)),
        *((86, 180, 233), (0, 158, 115), (213, 94, 0), (240, 228, 66)),
    ],
    np.uint8,
)


class Twin(NamedTuple):
    """A generated image with the real one and its maps, without the canvas's padding."""

    row: int
    synthetic: NDArray[np.uint8]
    real: NDArray[np.uint8]
    labels: NDArray[np.uint8]
    edges: NDArray[np.bool_]


class Training(NamedTuple):
    """All that a generator's checkpoint says of how it was trained."""

    form: MapFormat
    data_keys: dict[str, Any]  # the `data.*` keys that split its data and set the working sizes
    held_out: bool
    mask_models: Seen  # what the models saw that predicted its masks


def load_generator(checkpoint: Path) -> tuple[Generator, Training]:
    contents = read_checkpoint(checkpoint)
    facts = contents.get("description", {})
    if (task := facts.get("task")) != "synthesis":
        found = f"a network of task={task}" if task else "no finished network"
        raise UserError(f"{checkpoint} holds {found}. Give the best.ckpt of a run with task=synthesis.")
    stored = facts.get("mask_models")  # version 1 has none
    models = Seen(complete=False) if stored is None else Seen.from_bytes(stored.numpy(), checkpoint)
    training = Training(MapFormat(**facts["form"]), facts["data"], facts["held_out"], models)
    return network_of(contents, Generator), training


def draw(generator: Generator, canvases: Canvases, rows: Sequence[int]) -> Iterator[Twin]:
    device = next(generator.parameters()).device
    batch_size = max(1, _PIXELS_AT_ONCE // (canvases.form.width * canvases.form.height))
    for start in range(0, len(rows), batch_size):
        some = rows[start : start + batch_size]
        batch = canvases.batch(some)
        with torch.no_grad():
            drawn = to_bytes(generator(input_planes(on_device(batch, device), generator.n_classes))).cpu()
        arrays = [values.numpy() for values in (drawn, batch["image"], batch["labels"], batch["edges"])]
        for at, row in enumerate(some):
            yield Twin(row, *(values[at][canvases.boxes[row]] for values in arrays))


def write_sheet(generator: Generator, canvases: Canvases, *paths: Path) -> None:
    """Eight images, of as many classes as there are: their maps, their twins and themselves."""
    by_class = grouped(range(len(canvases)), canvases.diagnoses.__getitem__)
    rows = [row for turn in zip_longest(*by_class.values()) for row in turn if row is not None][:_COLUMNS]
    drawings = list(draw(generator, canvases, rows))
    shapes = [drawing.labels.shape for drawing in drawings]
    tile = _TILE_WIDTH, max(min(_TILE_WIDTH, _TILE_WIDTH * height // width + 1) for height, width in shapes)
    sheet = Image.new("RGB", (len(rows) * (tile[0] + 2), 3 * (tile[1] + _CAPTION)), "white")
    for column, drawing in enumerate(drawings):
        colors = _COLORS[drawing.labels]
        colors[drawing.edges] -= colors[drawing.edges] // 4
        pictures = {"map": colors, "SYNTHETIC": drawing.synthetic, "source": drawing.real}
        for line, (kind, pixels) in enumerate(pictures.items()):
            left, top = column * (tile[0] + 2), line * (tile[1] + _CAPTION)
            caption = f"{kind}  {canvases.diagnoses[drawing.row]}"
            ImageDraw.Draw(sheet).text((left + 2, top + 2), caption, "black")
            sheet.paste(ImageOps.contain(Image.fromarray(pixels), tile), (left, top + _CAPTION))
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            sheet.save(partial, "JPEG", quality=90, comment=MARK)
