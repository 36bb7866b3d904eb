"""A run's `calibration.csv`, from which `predict coverage=` takes its band."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.errors import UserError
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.runs.checkpoints import run_of
from lesion_agreement.scoring.band import conformal_margin, least_cases

log = logging.getLogger(__name__)

_UNCALIBRATED_KEYS = ("flips", "fill_holes", "largest_component", "style", "style_from", "onnx")


class Band(NamedTuple):
    margin: float
    side: int  # of the square on which the depths were measured


def calibrated_band(checkpoints: Sequence[Path], settings: PredictSettings) -> Band:
    assert settings.coverage
    if given := [key for key in _UNCALIBRATED_KEYS if getattr(settings, key)]:
        raise UserError(
            f"The band was calibrated on the network's plain output, so coverage={settings.coverage} would "
            f"not hold with {' or '.join(given)}. Leave out one or the other."
        )
    if len(checkpoints) > 1:
        raise UserError(
            f"Each run is calibrated alone, so coverage={settings.coverage} would not hold for the mean of "
            f"{len(checkpoints)}. Give one, such as checkpoint={checkpoints[0].parent}."
        )
    if not (run := run_of(checkpoints[0])) or not (record := run.read_record()):
        raise UserError(
            f"coverage= needs the calibration that lies in the run's folder, and {checkpoints[0]} is not "
            "the best.ckpt of a run. Give the whole folder."
        )
    if (table := run.calibration()) is None:
        raise UserError(f"{run.path} is not calibrated. Repeat its train command with calibrate=true.")
    if (n_cases := table["case"].nunique()) < (needed := least_cases(settings.coverage)):
        most = 100 * n_cases // (n_cases + 1) / 100
        way_out = f"Ask for coverage={most} or less, or train" if n_cases else "Train"
        raise UserError(
            f"coverage={settings.coverage} needs {needed} validation lesions or patients that the network, "
            f"and any init, did not learn from. {run.path} has {n_cases}. {way_out} with more of them."
        )
    log.info(
        "The band is calibrated on %d lesions or patients of %s. Its promise is for images like those.",
        n_cases,
        record.data_name,
    )
    return Band(conformal_margin(table, settings.coverage), int(record.settings["data.mask_size"]))
