import pytest
import torch
from torch import nn
from torch.nn.functional import avg_pool2d

from lesion_agreement.runs.settings import NetworkSettings
from lesion_agreement.training.encoders import checked_network


class Pooling(nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def forward(self, images):
        return self.pool(images.permute(0, 3, 1, 2).float())


PADDED = [nn.AvgPool2d(3, 1, 1), lambda planes: avg_pool2d(planes, kernel_size=3, stride=1, padding=1)]


def checked(pool):
    return checked_network(NetworkSettings(name="pool"), 8, lambda _: Pooling(pool))


@pytest.mark.parametrize(("pool", "padded"), [*((pool, True) for pool in PADDED), (nn.AvgPool2d(2), False)])
def test_only_padded_pooling_leaves_channels_last(pool, padded):
    images = torch.rand(2, 8, 8, 3)
    assert checked(pool)(images).is_contiguous() == padded
    assert not Pooling(pool)(images).is_contiguous()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
@pytest.mark.parametrize("pool", PADDED)
def test_the_gradient_on_a_gpu_equals_the_cpus(pool):
    images, weights = torch.rand(2, 8, 8, 3, requires_grad=True), torch.rand(2, 3, 8, 8)
    on_cpu, on_gpu = (
        torch.autograd.grad((checked(pool)(images.to(device)).cpu() * weights).sum(), images)[0]
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(on_gpu, on_cpu)
