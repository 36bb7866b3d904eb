"""Run a generator over images' maps, and lay the results out as a sheet."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from lesion_agreement.data.twins.mark import MARK
from lesion_agreement.grouping import grouped
from lesion_agreement.io.atomic import replacing
from lesion_agreement.synthesis.maps import Canvases
from lesion_agreement.synthesis.networks import Generator, input_planes, to_bytes
from lesion_agreement.training.batches import in_batches, on_device

_PIXELS_AT_ONCE = 2**19
_COLUMNS, _TILE_WIDTH, _CAPTION = 8, 256, 16
_COLORS = np.array(  # of maps.LABELS
    [
        *((0, 0, 0), (225, 225, 225), (150, 150, 150), (230, 159, 0)),
        *((86, 180, 233), (0, 158, 115), (213, 94, 0), (240, 228, 66)),
    ],
    np.uint8,
)


def draw(generator: Generator, canvases: Canvases, rows: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
    """Yield the twin of each of these images, without the canvas's padding."""
    device = next(generator.parameters()).device
    for some in in_batches(rows, max(1, _PIXELS_AT_ONCE // (canvases.form.width * canvases.form.height))):
        with torch.no_grad():
            planes = input_planes(on_device(canvases.batch(some), device), generator.n_classes)
            drawn = to_bytes(generator(planes)).cpu().numpy()
        yield from (twin[canvases.boxes[row]] for twin, row in zip(drawn, some, strict=True))


def write_sheet(generator: Generator, canvases: Canvases, path: Path) -> None:
    """Eight images, of as many classes as there are: their maps, their twins and themselves."""
    by_class = grouped(range(len(canvases)), canvases.diagnoses.__getitem__)
    rows = [row for turn in zip_longest(*by_class.values()) for row in turn if row is not None][:_COLUMNS]
    tile = _TILE_WIDTH, _TILE_WIDTH * canvases.form.height // canvases.form.width + 1
    sheet = Image.new("RGB", (len(rows) * (tile[0] + 2), 3 * (tile[1] + _CAPTION)), "white")
    for column, (row, twin) in enumerate(zip(rows, draw(generator, canvases, rows), strict=True)):
        given = {name: each[0].numpy() for name, each in canvases.batch([row]).items()}
        colors = _COLORS[given["labels"]]
        colors[given["edges"]] -= colors[given["edges"]] // 4
        pictures = {"map": colors[canvases.boxes[row]], "SYNTHETIC": twin, "source": canvases.picture(row)}
        for line, (kind, pixels) in enumerate(pictures.items()):
            left, top = column * (tile[0] + 2), line * (tile[1] + _CAPTION)
            ImageDraw.Draw(sheet).text((left + 2, top + 2), f"{kind}  {canvases.diagnoses[row]}", "black")
            sheet.paste(ImageOps.contain(Image.fromarray(pixels), tile), (left, top + _CAPTION))
    with replacing(path) as partial:
        sheet.save(partial, "JPEG", quality=90, comment=MARK)
