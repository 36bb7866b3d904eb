import pytest
import torch

from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.settings import ModelSettings
from lesion_agreement.errors import UserError
from lesion_agreement.training.layers import freeze


def classifier(encoder, size=32):
    return Classifier(encoder, size, "abc", "standard", 1)


def frozen(encoder, **keys):
    network = classifier(encoder)
    freeze(network.encoder, ModelSettings(name="timm", encoder=encoder, **keys))
    return {name: not weights.requires_grad for name, weights in network.named_parameters()}


@pytest.mark.parametrize(
    ("encoder", "size", "width"),
    [
        ("inception_v4.tf_in1k", 299, 1536),
        ("resnet152.tv_in1k", 224, 2048),
        ("densenet161.tv_in1k", 224, 2208),
        ("test_vit", 48, 64),  # built for one size
        ("mobilenetv3_small_050", 50, 1024),  # its head is wider than its features
    ],
)
def test_any_timm_model_gives_a_logit_for_each_class(encoder, size, width):
    with torch.device("meta"):
        network = classifier(encoder, size).eval()
        features = network.encoder(network.scaled(torch.zeros(2, size, size, 3, dtype=torch.uint8)))
        assert features.shape == (2, width)
        assert network.head(features).shape == (2, 3)


def test_logits_stay_float32_under_mixed_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert classifier("test_resnet")(torch.zeros(2, 32, 32, 3, dtype=torch.uint8)).dtype == torch.float32


def test_freezing_takes_the_first_stages_and_the_depthwise_kernels():
    for name, is_frozen in frozen("test_convnext", frozen_stages=2, frozen_depthwise=True).items():
        assert is_frozen == any(part in name for part in ("stem", "stages.0", "stages.1", "conv_dw")), name
    for name, is_frozen in frozen("test_resnet", frozen_stages=2).items():
        assert is_frozen == name.startswith(("encoder.conv1", "encoder.bn1", "encoder.layer1")), name
    with pytest.raises(UserError, match=r"frozen_stages=9.* has 5 stages"):
        frozen("test_resnet", frozen_stages=9)


def test_a_transformers_backward_pass_ends_at_its_frozen_blocks():
    network, outputs = classifier("test_vit"), []
    freeze(network.encoder, ModelSettings(name="timm", encoder="test_vit", frozen_stages=2))
    for block in network.encoder.blocks[:3]:
        block.register_forward_hook(lambda _, __, output: outputs.append(output))
    network(torch.zeros(2, 32, 32, 3, dtype=torch.uint8))
    assert [output.requires_grad for output in outputs] == [False, False, True]
