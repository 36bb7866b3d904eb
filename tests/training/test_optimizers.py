import copy

import pytest
import torch

from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.training.optimizers import make_optimizer


@pytest.fixture
def uninitialised_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("overflows", [0, 1])
def test_sgd_learns_as_usual_after_the_loss_scaler_skips_its_first_step(
    uninitialised_memory_is_nan, momentum, overflows
):
    ours = torch.nn.Linear(3, 1)
    plain = copy.deepcopy(ours)
    settings = OptimizerSettings(name="sgd", lr=0.1, weight_decay=0, momentum=momentum, schedule="constant")
    optimizers = {
        ours: make_optimizer(ours, settings),
        plain: torch.optim.SGD(plain.parameters(), lr=0.1, momentum=momentum),
    }
    for network, optimizer in optimizers.items():
        scaler = torch.amp.GradScaler("cpu")
        for factor in [*[torch.inf] * overflows, 1, 2]:
            optimizer.zero_grad()
            scaler.scale(factor * network(torch.ones(3)).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
