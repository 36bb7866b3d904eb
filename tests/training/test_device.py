import pytest
import torch

from lesion_agreement.errors import UserError
from lesion_agreement.runs.trainer_settings import OptimizerSettings, TrainerSettings
from lesion_agreement.training.device import Device
from lesion_agreement.training.optimizers import (
    make_optimizer,
    rate_factor,
    triangle,
)

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120"]


@pytest.fixture(autouse=True)
def no_reservation(monkeypatch):
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


def choose(monkeypatch, capability, cpu_bfloat16=False, cards=0, built=CUDA_13, **settings):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: bool(built))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "card")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": cpu_bfloat16})
    return Device.choose(TrainerSettings(max_epochs=1, **settings))


@pytest.mark.parametrize(
    ("capability", "kind", "precision"),
    [(None, "cpu", "32-true"), ((7, 5), "cuda", "16-mixed"), ((9, 0), "cuda", "bf16-mixed")],
)
def test_precision_suits_the_card(monkeypatch, capability, kind, precision):
    device = choose(monkeypatch, capability)
    assert (device.type, device.precision) == (kind, precision)


def test_a_gpu_that_is_not_there_is_an_error(monkeypatch):
    assert choose(monkeypatch, (9, 0), accelerator="cpu").type == "cpu"
    with pytest.raises(UserError, match="no CUDA GPU"):
        choose(monkeypatch, None, accelerator="gpu")


@pytest.mark.parametrize("name", ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES"])
def test_a_job_that_reserved_a_gpu_does_not_fall_back_to_the_cpu(monkeypatch, name):
    monkeypatch.setenv(name, "0")
    with pytest.raises(UserError, match=f"{name} reserves a GPU.*nvidia-smi.*trainer.accelerator=cpu"):
        choose(monkeypatch, None)
    assert choose(monkeypatch, None, accelerator="cpu").type == "cpu"


@pytest.mark.parametrize("hidden", ["", "-1", "NoDevFiles"])
def test_hidden_cards_are_no_reservation(monkeypatch, caplog, hidden):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert choose(monkeypatch, None).type == "cpu"
    assert not caplog.text


@pytest.mark.parametrize("capability", [None, (7, 0), (6, 1), (13, 0)])
def test_a_card_that_torch_cannot_drive_is_named_with_the_way_out(monkeypatch, caplog, capability):
    assert choose(monkeypatch, capability, cards=1).type == "cpu"
    assert "update its driver" in caplog.text
    with pytest.raises(UserError, match="cu126"):
        choose(monkeypatch, capability, cards=1, accelerator="gpu")


@pytest.mark.parametrize(
    ("capability", "built"), [((8, 9), CUDA_13), ((13, 0), [*CUDA_13, "compute_120"]), ((9, 4), ["gfx942"])]
)
def test_a_card_needs_no_code_of_its_very_own(monkeypatch, capability, built):
    assert choose(monkeypatch, capability, built=built).type == "cuda"


def test_the_optimiser_is_fused_and_its_rate_warms_up_then_falls():
    settings = OptimizerSettings(name="adamw", lr=2, weight_decay=0, schedule="cosine")
    assert make_optimizer(torch.nn.Linear(1, 1), settings).defaults["fused"]
    # With False, torch would not choose its foreach kernels either.
    assert make_optimizer(torch.nn.Linear(1, 1), settings, fused=False).defaults["fused"] is None
    rates = [2 * rate_factor("cosine", step, 20) for step in (0, 1, 11, 19)]
    assert rates == pytest.approx([1, 2, 1, 0.015], abs=0.001)


def test_the_step_and_linear_schedules_are_the_papers():
    assert [rate_factor("step", step, 30 * 750) for step in (0, 12 * 750 - 1, 12 * 750)] == [1, 1, 0.1]
    assert [rate_factor("linear", step, 200) for step in (0, 100, 150, 200)] == [1, 1, 0.5, 0]


def test_a_cpu_with_bfloat16_uses_it_unless_told_otherwise(monkeypatch):
    assert choose(monkeypatch, None, cpu_bfloat16=True).precision == "bf16-mixed"
    assert choose(monkeypatch, None, cpu_bfloat16=True, precision="32-true").precision == "32-true"


def test_the_cyclic_rate_equals_pytorchs():
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))])
    oracle = torch.optim.lr_scheduler.CyclicLR(optimizer, 1e-5, 1e-4, step_size_up=500)
    for step in range(2200):
        assert 1e-4 * triangle(step) == pytest.approx(oracle.get_last_lr()[0])
        optimizer.step()
        oracle.step()


def test_the_encoder_learns_at_its_own_rate():
    network = torch.nn.ModuleDict({"encoder": torch.nn.Linear(1, 1), "decoder": torch.nn.Linear(1, 1)})
    settings = OptimizerSettings(
        name="adam", lr=1, encoder_lr_factor=0.1, weight_decay=0, schedule="constant"
    )
    before = {name: layer.bias.item() for name, layer in network.items()}
    sum(layer.bias for layer in network.values()).backward()
    optimizer = make_optimizer(network, settings)
    optimizer.step()
    steps = {name: before[name] - layer.bias.item() for name, layer in network.items()}
    assert steps == pytest.approx({"encoder": 0.1, "decoder": 1}, rel=1e-4)
