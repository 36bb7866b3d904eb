"""Each image's consensus as a PNG, from its masks at their own size."""

from pathlib import Path

import numpy as np

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.prediction_folder import file_names, png_bytes
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.masks.consensus import Consensus, consensus
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import read_mask

_NAME = "consensus/{}_segmentation.png"


def consensus_names(dataset: Dataset) -> list[str]:
    return file_names(dataset.images["image_id"], [_NAME])


def export_consensus(dataset: Dataset, method: Consensus, folder: Path) -> None:
    """Write `consensus_names` in `folder`, each at the size of the image's largest mask."""

    def export(image_id: str) -> None:
        masks = [read_mask(source).lesion for source in sources[image_id]]
        height, width = max(masks, key=np.size).shape
        shares = consensus([resize_mask(mask, height, width) for mask in masks], method)
        levels = (shares * 255).round().astype(np.uint8) if method == "soft" else shares >= 0.5
        orientation = sources[image_id][0].image.orientation
        write_bytes(folder / _NAME.format(image_id), png_bytes(levels, orientation))

    sources = dataset.masks.groupby("image_id")["source"].agg(list)
    list(on_all_cores(export, sources.index, "Writing consensus masks"))
