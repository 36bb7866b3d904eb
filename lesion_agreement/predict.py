"""`python -m lesion_agreement.predict`: masks, attributes or diagnoses for your own images."""

import logging
from typing import TYPE_CHECKING, cast

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.inference.settings import PredictSettings

if TYPE_CHECKING:
    from lesion_agreement.inference.predictor import Tables
    from lesion_agreement.segmentation.inference import LesionPredictor

log = logging.getLogger(__name__)


def predict(settings: PredictSettings) -> "Tables":
    """Raises `UserError` for an unreadable image, after the others are written."""
    from lesion_agreement.inference.loading import predictor_for
    from lesion_agreement.ingest.image_list import list_images

    if not settings.images and not settings.onnx:
        raise UserError("Give images=DIR_OR_FILE to predict, or onnx=FILE.onnx to export.")
    images = list_images(settings.images)
    predictor = predictor_for(settings)
    for checkpoint in predictor.checkpoints:
        log.info("Model: %s", checkpoint)
    if settings.onnx:
        from lesion_agreement.segmentation.export import export_onnx

        export_onnx(cast("LesionPredictor", predictor), settings.onnx)  # no other task takes the key
    return predictor.predict(images, settings.output_folder()) if images else {}


if __name__ == "__main__":
    run_command("predict")
