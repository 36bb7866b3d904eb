"""A predictor as one ONNX file, with its resizing and scaling inside."""

import json
import logging
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from lesion_agreement.errors import UserError
from lesion_agreement.inference.verdicts import NO_THRESHOLDS, UNFAMILIAR_ABOVE
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.process import log_level
from lesion_agreement.segmentation.inference import LesionPredictor, mean_logits
from lesion_agreement.segmentation.networks import mask_confidence

log = logging.getLogger(__name__)

_OPSET = 18  # the first whose Resize has antialiasing
_TOLERANCE = 0.005  # of the mean probability; Pillow first reduces a large image by averaging
_SCORE_TOLERANCE = 0.05  # of the unfamiliarity, relative to its value or its threshold
_FOR_VERDICTS = ["unfamiliarity", "unfamiliarity_threshold", "confidence", "confidence_threshold"]
_MOST_BYTES = 2 * 10**9  # of one protocol buffer


class _WholeImage(nn.Module):
    """uint8 RGB [H, W, 3] to a mask of 0 and 255 and probabilities, both [H, W], and `_FOR_VERDICTS`."""

    def __init__(self, predictor: LesionPredictor) -> None:
        super().__init__()
        self.predictor, self.ensemble = predictor, predictor.ensemble

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        planes = image.permute(2, 0, 1)[None].float()
        squares = [_squashed(planes, size) for size in self.ensemble.sizes]
        votes, _, unfamiliarity = self.predictor.run(squares)
        small = mean_logits(votes)
        logits = interpolate(small[None], image.shape[:2], mode="bilinear")[0, 0]
        drawn = ((logits > 0) * 255).to(torch.uint8), logits.sigmoid()
        if not self.predictor.familiarities:
            return drawn
        highest, least = map(planes.new_tensor, (UNFAMILIAR_ABOVE, self.predictor.least_confidence))
        return *drawn, unfamiliarity[0], highest, mask_confidence(small[0]), least


def _squashed(planes: Tensor, size: int) -> Tensor:
    """Resize as Pillow does, which rounds after the width and again after the height. A probe notices."""
    for shape in (planes.shape[2], size), (size, size):
        planes = (interpolate(planes, shape, mode="bicubic", antialias=True) + 0.5).floor().clamp(0, 255)
    return planes.permute(0, 2, 3, 1)


def export_onnx(predictor: LesionPredictor, path: Path) -> None:
    """Write the file if onnxruntime agrees with the predictor."""
    _refuse_unfit(predictor, path)
    log.info("Exporting to ONNX.")
    if not predictor.familiarities:
        log.warning("%s Until then, the file gives only the mask and its probabilities.", NO_THRESHOLDS)
    import onnxruntime

    # The exporter remarks on its own internals.
    with log_level(logging.ERROR, "torch.onnx", "onnxscript", "onnx_ir"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _WholeImage(predictor).eval(),
            (torch.tensor(_test_card(300, 400), device=predictor.device),),
            input_names=["image"],
            output_names=["mask", "probability", *(_FOR_VERDICTS if predictor.familiarities else [])],
            dynamic_shapes=({0: "height", 1: "width"},),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(_metadata(predictor))
    model = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    difference = 0.0
    for card in _test_card(150, 200), _test_card(701, 523):
        _, probability, *scores = session.run(None, {"image": card})
        difference = max(float(np.abs(probability - predictor.probability(card)).mean()), difference)
        ours = predictor.assess(card).unfamiliarity
        same_score = not scores or abs(scores[0] - ours) <= _SCORE_TOLERANCE * max(ours, UNFAMILIAR_ABOVE)
        if not (difference <= _TOLERANCE and same_score):
            raise UserError(
                f"onnxruntime disagrees with PyTorch (the probabilities differ by {difference:.4f} on "
                f"average), so {path} was not written. Try newer releases of torch and onnxscript."
            )
    with Outputs(path.parent, "predict", [path.name], only_names=True, key="onnx").writing() as staging:
        write_bytes(staging / path.name, model)
    log.info("Wrote %s. In onnxruntime its probabilities differ by %.5f.", path, difference)


def _metadata(predictor: LesionPredictor) -> dict[str, str]:
    thresholds = {"unfamiliarity": UNFAMILIAR_ABOVE, "confidence": predictor.least_confidence}
    return {
        "input": "image: uint8 RGB [height, width, 3] of any size, which the graph resizes and scales",
        "training_size": json.dumps(predictor.ensemble.sizes),
        "classes": json.dumps(["skin", "lesion"]),
        "version": version("lesion_agreement"),
        "format_version": "1",
        **{f"{name}_threshold": str(value) for name, value in thresholds.items() if predictor.familiarities},
    }


def _refuse_unfit(predictor: LesionPredictor, path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise UserError(f"onnx={path} must name a file that ends in .onnx, such as onnx=outputs/model.onnx.")
    if predictor.settings.fill_holes or predictor.settings.largest_component:
        raise UserError("An ONNX graph cannot hold fill_holes or largest_component. Export without them.")
    if (size := sum(weights.nbytes for weights in predictor.ensemble.parameters())) > _MOST_BYTES:
        raise UserError(f"The weights take {size / 1e9:.1f} GB, and an ONNX file holds 2. Export fewer runs.")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError('onnx= needs an extra. In the project\'s folder: pip install ".[onnx]"')


def _test_card(height: int, width: int) -> NDArray[np.uint8]:
    """A dark spot, off centre, on blotchy skin."""
    blotches = np.random.default_rng(0).normal((200, 160, 140), 12, (9, 9, 3))
    blotches[2:6, 3:8] *= 0.45
    return np.asarray(Image.fromarray(blotches.astype(np.uint8)).resize((width, height)))
