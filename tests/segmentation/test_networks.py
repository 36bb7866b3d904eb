import pytest
import torch

from lesion_agreement.errors import UserError
from lesion_agreement.segmentation.networks import build_network, load_network
from lesion_agreement.segmentation.settings import ModelSettings
from lesion_agreement.training.checkpoints import write_checkpoint

IMAGES = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr("timm.models._builder.load_pretrained", refuse)


def network(name="linknet", encoder="test_resnet", pretrained=False, **others):
    return build_network(ModelSettings(name=name, encoder=encoder, pretrained=pretrained, **others), 64)


@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        ("linknet", "efficientnet_b0"),
        ("deeplab", "resnet101.tv_in1k"),
        ("deeplab", "convnext_atto"),
        ("unet", "vgg16.tv_in1k"),
    ],
)
def test_any_encoder_by_name(name, encoder):
    assert network(name, encoder)(IMAGES).shape == (2, 64, 64)


def test_missing_weights_name_the_way_out():
    with pytest.raises(UserError, match=r"no route to the hub.*dry_run=true.*model.pretrained=false"):
        network(encoder="resnet18.tv_in1k", pretrained=True)


@pytest.mark.parametrize("encoder", ["resnet18.tv_in1", "resent18"])
def test_a_mistyped_encoder_gets_suggestions(encoder):
    with pytest.raises(UserError, match=r"is not a timm model.*resnet"):
        network(encoder=encoder)


def test_an_unsuitable_encoder_is_not_blamed_on_the_weights():
    with pytest.raises(UserError, match=r"Try another than model\.encoder=test_vit"):
        network(encoder="test_vit", pretrained=True)


@pytest.mark.parametrize(("scaling", "std"), [("encoder", [0.229, 0.224, 0.225]), ("mean_only", [1.0] * 3)])
def test_a_checkpoint_keeps_its_input_scaling_and_downloads_nothing(tmp_path, scaling, std):
    built = network(encoder="resnet18.tv_in1k", input_scaling=scaling).eval()
    contents = {"description": {"network": built.description}, "state_dict": built.state_dict()}
    write_checkpoint(tmp_path / "best.ckpt", contents)
    scaled = (IMAGES / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(std)
    expected = built.body(scaled.permute(0, 3, 1, 2))[:, 0]
    torch.testing.assert_close(load_network(tmp_path / "best.ckpt")(IMAGES), expected, atol=1e-4, rtol=1e-4)


def test_fusionnet_has_the_papers_shape_and_ignores_the_encoder():
    built = network("fusionnet", pretrained=True, width=2)
    widths = [layer.out_channels for layer in built.modules() if type(layer) is torch.nn.Conv2d]
    assert widths == [width for width in (2, 4, 8, 16, 32, 16, 8, 4, 2) for _ in range(5)] + [1]
    assert built(IMAGES).shape == (2, 64, 64)
    assert built.description["encoder"] is None
