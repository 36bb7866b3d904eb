import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torch.nn.functional import interpolate

from lesion_agreement.augmentation.views import SYMMETRIES
from lesion_agreement.errors import UserError
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.pixels.reading import squashed
from lesion_agreement.segmentation.export import _squashed, export_onnx
from lesion_agreement.segmentation.inference import Ensemble, LesionPredictor
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.training.checkpoints import write_checkpoint
from tests.known_networks import Darkness, ellipse, jaccard, painted


def predictor_of(*members, flips=False, **options):
    made = LesionPredictor((), PredictSettings(checkpoint=(), accelerator="cpu", **options))
    made.ensemble = Ensemble(members, flips).eval()
    made.sizes = made.ensemble.sizes
    return made


def logits_of(network, image):
    size = network.description["size"]
    return network(torch.tensor(np.asarray(Image.fromarray(image).resize((size, size))))[None])[None]


@pytest.mark.parametrize("shape", [(150, 210), (200, 90), (20, 30), (1, 1)])
@pytest.mark.parametrize("x", [0.0, 0.4, 9.0])
def test_one_network_gives_the_mask_of_a_plain_upsample(shape, x):
    network, image = Darkness(tilt=0.3), painted(ellipse(*shape, x=x))
    plain = interpolate(logits_of(network, image), shape, mode="bilinear")[0, 0]
    assert np.array_equal(predictor_of(network)(image), plain > 0)
    assert np.allclose(predictor_of(network).probability(image), plain.sigmoid(), atol=1e-4)


def test_an_ensemble_averages_probabilities_at_the_largest_size():
    members, image = (Darkness(32, level=250), Darkness(64)), painted(ellipse(64, 64))
    own = [interpolate(logits_of(member, image), 64, mode="bilinear").sigmoid()[0, 0] for member in members]
    assert np.allclose(predictor_of(*members).probability(image), (own[0] + own[1]) / 2, atol=1e-4)


def test_flips_are_turned_back_and_averaged():
    network, image = Darkness(tilt=2), painted(ellipse(64, 64))
    single = predictor_of(network).probability
    views = [np.flip(single(np.flip(image, axes)), axes) for axes in [(), 0, 1, (0, 1)]]
    assert np.allclose(predictor_of(network, flips=True).probability(image), np.mean(views, 0), atol=1e-4)


def test_holes_and_specks_are_tidied_only_on_request():
    whole, speck = ellipse(radius=0.3), ellipse(x=0.85, y=0.85, radius=0.08)
    image = painted(whole & ~ellipse(radius=0.1) | speck)
    raw = predictor_of(Darkness())(image)
    assert not raw[60, 73] and raw[127, 178]
    assert np.array_equal(predictor_of(Darkness(), fill_holes=True)(image), ndimage.binary_fill_holes(raw))
    assert jaccard(predictor_of(Darkness(), fill_holes=True, largest_component=True)(image), whole) > 0.97


def test_wrong_pixels_and_diverged_networks_are_errors():
    with pytest.raises(UserError, match=r"not float64 \[8, 8, 3\]"):
        predictor_of(Darkness())(np.zeros((8, 8, 3)))
    with pytest.raises(UserError, match="not finite"):
        predictor_of(Darkness(level=float("nan")))(painted(ellipse()))


def test_a_foreign_file_is_refused_and_its_code_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"format_version": 1, "description": Touch()}, tmp_path / "code.ckpt")
    write_checkpoint(tmp_path / "other.ckpt", {"state_dict": {}})
    (tmp_path / "text.ckpt").write_text("hello")
    for name in "code", "other", "text":
        with pytest.raises(UserError, match=f"{name}.ckpt"):
            load_predictor(tmp_path / f"{name}.ckpt")
    assert not (tmp_path / "ran").exists()


def test_onnx_takes_any_size_and_agrees_with_an_ensemble(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    predictor = predictor_of(Segmenter("linknet", "test_resnet", 32), Darkness(64, tilt=1), flips=True)
    export_onnx(predictor, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["model.onnx"]
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for shape in (40, 25), (64, 64), (900, 1300):
        image = painted(ellipse(*shape))
        mask, probability = session.run(["mask", "probability"], {"image": image})
        assert mask.dtype == np.uint8 and set(np.unique(mask)) == {0, 255}
        assert jaccard(mask > 0, predictor(image)) > 0.99
        assert np.abs(probability - predictor.probability(image)).mean() < 0.002


def test_the_graph_resizes_as_the_predictor_does():
    pixels = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    ours = _squashed(torch.from_numpy(pixels).permute(2, 0, 1)[None].float(), 64)[0].numpy()
    assert (ours != squashed(Image.fromarray(pixels), 64)).mean() < 0.001


def test_onnx_refuses_what_it_would_lose(tmp_path):
    with pytest.raises(UserError, match="cannot hold fill_holes"):
        export_onnx(predictor_of(Darkness(), fill_holes=True), tmp_path / "model.onnx")
    with pytest.raises(UserError, match=r"ends in \.onnx"):
        export_onnx(predictor_of(Darkness()), tmp_path / "best.ckpt")


def test_an_export_replaces_no_other_file(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"another network")
    with pytest.raises(UserError, match=r"did not write: model\.onnx\nChoose another onnx"):
        export_onnx(predictor_of(Darkness()), path)
    assert path.read_bytes() == b"another network"


def test_the_symmetries_are_the_quarter_turns_and_then_their_mirror_images():
    square = np.arange(9).reshape(3, 3)
    turns = [np.rot90(square, quarters) for quarters in (0, 2, 1, 3)]
    moved = [view.move(torch.from_numpy(square)[None])[0] for view in SYMMETRIES]
    assert np.array_equal(moved, [*turns, *map(np.fliplr, turns)])
