"""`python -m lesion_agreement.predict`: masks for your own images, or the model as an ONNX file."""

import logging
from pathlib import Path

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.settings import Paths
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.settings import Settings
from lesion_agreement.training.settings import Accelerator

log = logging.getLogger(__name__)


class PredictSettings(Settings):
    checkpoint: Paths
    images: Paths = ()
    output_dir: Path | None = None
    flips: bool = False
    fill_holes: bool = False
    largest_component: bool = False
    probabilities: bool = False
    overlays: bool = False
    measurements: bool = False
    onnx: Path | None = None
    accelerator: Accelerator = "auto"
    cache_dir: Path | None = None


def predict(settings: PredictSettings) -> None:
    """Raises `UserError` if an image could not be read, after all the others are written."""
    from lesion_agreement.data.image_list import list_images

    if not settings.images and not settings.onnx:
        raise UserError("Give images=DIR_OR_FILE to predict, or onnx=FILE.onnx to export.")
    images = list_images(settings.images)

    # These load torch, which a wrong path to the images need not wait for.
    from lesion_agreement.segmentation.export import export_onnx
    from lesion_agreement.segmentation.inference import load_predictor
    from lesion_agreement.segmentation.prediction import write_predictions

    predictor = load_predictor(
        settings.checkpoint,
        **settings.model_dump(include={"flips", "fill_holes", "largest_component", "accelerator"}),
    )
    for checkpoint in predictor.checkpoints:
        log.info("Model: %s", checkpoint)
    if settings.onnx:
        log.info("Exporting to ONNX.")
        difference = export_onnx(predictor, settings.onnx)
        log.info("Wrote %s. In onnxruntime its probabilities differ by %.5f.", settings.onnx, difference)
    if not images:
        return

    folder = settings.output_dir or Path("outputs", "predictions", settings.images[0].resolve().stem)
    extras = settings.model_dump(include={"probabilities", "overlays", "measurements"})
    lesions, failures = write_predictions(predictor, images, folder, **extras)
    log.info("Wrote %d masks to %s.", len(lesions), folder)
    if empty := [lesion.image_id for lesion in lesions if not lesion.area_px]:
        log.warning("No lesion was found in %d images: %s.", len(empty), some_of(empty))
    if failures:
        lines = "".join(f"\n  {failure}" for failure in failures)
        raise UserError(
            f"{len(failures)} of {len(images)} images could not be read, and have no mask:{lines}"
        )


if __name__ == "__main__":
    run_command("predict", PredictSettings, predict)
