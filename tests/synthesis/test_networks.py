import pytest
import timm
import torch
from torch import nn

from lesion_agreement.synthesis.losses import VggLoss, feature_matching, least_squares
from lesion_agreement.synthesis.networks import Discriminators, Generator, input_planes, to_bytes, to_signed


def maps(diagnosis=0):
    labels = torch.ones(1, 16, 32, dtype=torch.uint8)
    labels[:, :, :4], labels[:, 4:12, 12:24] = 0, 2
    return {
        "labels": labels,
        "edges": torch.eye(16, 32, dtype=torch.bool)[None],
        "class": torch.tensor([diagnosis]),
    }


def test_the_papers_networks_have_their_sizes():
    with torch.device("meta"):
        generator, discriminators = Generator(64, 4, 9, "transposed"), Discriminators(64)
        planes = torch.empty(1, 9, 512, 1024)
        outputs = discriminators(planes, generator(planes))
    down_and_up = 2 * 9 * (64 * 128 + 128 * 256 + 256 * 512 + 512 * 1024)
    expected = 49 * 64 * (9 + 3) + 3 + down_and_up + 9 * 2 * 9 * 1024**2
    assert sum(weights.numel() for weights in generator.parameters()) == expected
    assert [[layer.shape[1] for layer in scale] for scale in outputs] == [[64, 128, 256, 512, 1]] * 2
    assert [scale[-1].shape[2:] for scale in outputs] == [(67, 131), (35, 67)]


def test_the_input_is_eight_labels_and_the_edges():
    batch = maps()
    planes = input_planes(batch, 0)
    assert torch.equal(planes[:, :8], nn.functional.one_hot(batch["labels"].long(), 8).permute(0, 3, 1, 2))
    assert torch.equal(planes[:, 8:], batch["edges"][:, None])


@pytest.mark.parametrize("upsampling", ["transposed", "resize"])
def test_the_class_reaches_the_image_and_the_padding_stays_black(upsampling):
    torch.manual_seed(0)
    generator = Generator(4, 2, 1, upsampling, n_classes=2)
    first, second = (generator(input_planes(maps(diagnosis), 2)) for diagnosis in (0, 1))
    assert (first - second)[..., 4:12, 12:24].abs().mean() > 0.02
    assert not to_bytes(first)[:, :, :4].any()


def test_pixels_survive_the_scaling():
    pixels = torch.arange(256, dtype=torch.uint8).reshape(1, 16, 16, 1).expand(-1, -1, -1, 3)
    assert torch.equal(to_bytes(to_signed(pixels)), pixels)


def test_losses_worked_out_on_paper():
    fake = [[torch.tensor([1.0, 3.0]), torch.tensor([0.0, 0.5])], [torch.tensor([4.0]), torch.tensor([2.0])]]
    real = [[torch.zeros_like(layer) for layer in scale] for scale in fake]
    assert least_squares(fake, 1) == (1 + 0.25) / 2 + 1
    assert feature_matching(fake, real) == (2 + 4) / 2


def test_the_vgg_loss_is_that_of_the_first_relu_of_each_block():
    loss = VggLoss(pretrained=False)
    fake, real = 2 * torch.rand(2, 1, 3, 16, 16) - 1
    mean, std = (
        torch.tensor(values)[:, None, None]
        for values in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    )
    starts = [0, *(at + 1 for at, layer in enumerate(loss.features) if isinstance(layer, nn.MaxPool2d))]
    both = ((torch.cat([fake, real]) + 1) / 2 - mean) / std
    differences = [loss.features[: start + 2](both).diff(dim=0).abs().mean() for start in starts]
    expected = sum(
        difference / share for difference, share in zip(differences, (32, 16, 8, 4, 1), strict=True)
    )
    assert loss(fake.requires_grad_(), real).item() == pytest.approx(expected.item(), rel=1e-4)
    assert torch.autograd.grad(loss(fake, real), fake)[0].any()


def test_the_generators_gradient_passes_no_channels_last_pooling():
    """On CUDA that gradient is wrong (pytorch/pytorch#188344)."""
    planes, discriminators, layouts = input_planes(maps(), 0), Discriminators(4), []
    discriminators.halve.register_forward_hook(
        lambda _, inputs, __: layouts.append(inputs[0].is_contiguous())
    )
    discriminators(planes, Generator(4, 1, 1, "resize")(planes))
    assert layouts == [True]
