"""A predictor as one ONNX file, with its resizing and scaling inside."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.process import log_level
from lesion_agreement.segmentation.inference import Ensemble, LesionPredictor

_OPSET = 18  # the first whose Resize has antialiasing
_TOLERANCE = 0.005  # of the mean probability; the two resizes round a few pixels differently
_MOST_BYTES = 2 * 10**9  # of one protocol buffer


class _WholeImage(nn.Module):
    """uint8 RGB [H, W, 3] to a uint8 mask of 0 and 255, and float32 probabilities, both [H, W]."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        planes = image.permute(2, 0, 1)[None].float()
        resized = [interpolate(planes, size, mode="bicubic", antialias=True) for size in self.ensemble.sizes]
        logits = self.ensemble([each[0].permute(1, 2, 0).round().clamp(0, 255) for each in resized])
        logits = interpolate(logits[None, None], image.shape[:2], mode="bilinear")[0, 0]
        return ((logits > 0) * 255).to(torch.uint8), logits.sigmoid()


def export_onnx(predictor: LesionPredictor, path: str | Path) -> float:
    """Write the file if onnxruntime agrees with the predictor. Returns their mean difference."""
    _refuse_unfit(predictor, path := Path(path))
    import onnxruntime

    # The exporter remarks on its own internals.
    with log_level(logging.ERROR, "torch.onnx", "onnxscript", "onnx_ir"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _WholeImage(predictor.ensemble).eval(),
            (torch.tensor(_test_card(300, 400), device=predictor.device),),
            input_names=["image"],
            output_names=["mask", "probability"],
            dynamic_shapes=({0: "height", 1: "width"},),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    model = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    difference = max(
        float(np.abs(session.run(["probability"], {"image": card})[0] - predictor.probability(card)).mean())
        for card in (_test_card(150, 200), _test_card(701, 523))
    )
    if not difference <= _TOLERANCE:
        raise UserError(
            f"In onnxruntime the probabilities differ by {difference:.4f} on average, over the limit of "
            f"{_TOLERANCE}, so {path} was not written. Try newer releases of torch and onnxscript."
        )
    with Outputs(path.parent, "predict", [path.name], only_names=True, key="onnx").writing() as staging:
        write_bytes(staging / path.name, model)
    return difference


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
