import copy

import pytest
import torch
from torch import nn

from lesion_agreement.segmentation.networks import build_network
from lesion_agreement.segmentation.settings import ModelSettings
from lesion_agreement.training.layers import Linear, with_fast_layers


@pytest.mark.parametrize("shape", [(6,), (3, 6), (2, 5, 7, 6)])
def test_the_fast_layer_has_the_values_and_gradients_of_pytorchs(shape, monkeypatch):
    monkeypatch.setattr(Linear, "pays", True)
    theirs = nn.Linear(6, 4)
    ours = with_fast_layers(copy.deepcopy(theirs))
    assert type(ours) is Linear
    inputs, results = torch.randn(shape, requires_grad=True), []
    for layer in (theirs, ours):
        outputs = layer(inputs)
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), [inputs, *layer.parameters()])])
    torch.testing.assert_close(*results)


def test_without_avx512_the_layer_is_pytorchs_own(monkeypatch):
    monkeypatch.setattr(Linear, "pays", False)
    assert Linear(6, 4)(torch.randn(3, 6)).grad_fn.name() == "AddmmBackward0"


@pytest.mark.parametrize("name", ["linknet", "deeplab"])
def test_a_segmenter_freezes_only_its_encoder(name, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)
    model = ModelSettings(name=name, encoder="test_convnext", frozen_stages=1, frozen_depthwise=True)
    for key, weights in build_network(model, 64).named_parameters():
        is_frozen = "encoder" in key and any(part in key for part in ("stem", "stages_0", "conv_dw"))
        assert weights.requires_grad != is_frozen, key


def test_an_encoder_with_random_weights_learns_whole():
    model = ModelSettings(name="linknet", encoder="test_convnext", pretrained=False, frozen_stages=1)
    assert all(weights.requires_grad for weights in build_network(model, 64).parameters())
