import pytest
import torch

from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.training.packing import packed_for_cpu


@pytest.mark.parametrize(
    "network",
    [
        ("linknet", "test_resnet", 32),
        ("deeplab", "test_efficientnet", 64),
        ("unet", "test_convnext", 64),
        ("fusionnet", None, 32, 4),
    ],
)
@torch.inference_mode()
def test_outputs_stay_the_same_and_the_original_stays_plain(network):
    plain = Segmenter(*network).eval()
    layers = [type(layer) for layer in plain.modules()]
    packed = packed_for_cpu(plain)
    for count in 1, 4:
        images = torch.randint(256, (count, network[2], network[2], 3), dtype=torch.uint8)
        assert torch.allclose(packed(images), plain(images), atol=1e-4)
    assert [type(layer) for layer in plain.modules()] == layers
