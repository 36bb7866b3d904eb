"""Windows, a Mac, Docker and a closed network, as far as Linux can stand in for them."""

import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
from huggingface_hub import constants as hub
from safetensors.torch import save_file

from lesion_agreement.io import atomic
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.training.encoders import from_cached_weights
from tests.training.test_device import choose

ENCODER = "test_resnet.r160_in1k"


def test_a_card_beside_a_build_without_cuda_is_named(monkeypatch, caplog):
    monkeypatch.setattr(shutil, "which", lambda name: f"C:/Windows/{name}.exe")
    assert choose(monkeypatch, None, built=[]).type == "cpu"
    assert "install a build" in caplog.text


@pytest.mark.parametrize(("megabytes", "has_workers"), [(64, False), (2048, True)])
def test_workers_need_room_in_shared_memory(monkeypatch, megabytes, has_workers):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=megabytes * 2**20))
    assert (choose(monkeypatch, (9, 0)).num_workers > 0) == has_workers


def test_windows_waits_for_a_file_that_a_spreadsheet_has_open(monkeypatch, tmp_path, caplog):
    table, waits, replace = tmp_path / "metrics.csv", [], Path.replace
    table.write_text("old")

    def refusing_at_first(source, target):
        if len(waits) < 4:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing_at_first)
    monkeypatch.setattr(atomic, "time", SimpleNamespace(sleep=waits.append))
    with pytest.raises(PermissionError):
        atomic.write_bytes(table, b"new")
    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="win32"))
    atomic.write_bytes(table, b"new")
    assert table.read_text() == "new"
    assert caplog.text.count("another program has open") == 1


def test_cached_weights_cost_no_request_to_a_hub_that_never_answers(tmp_path):
    repository, weights = tmp_path / f"models--timm--{ENCODER}", timm.create_model(ENCODER).state_dict()
    (snapshot := repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name)
    save_file(weights, snapshot / "model.safetensors")
    program = (
        "import timm; from lesion_agreement.training.encoders import from_cached_weights\n"
        f"print(from_cached_weights(lambda: timm.create_model('{ENCODER}', True)).fc.weight.sum().item())"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        printed = subprocess.check_output(
            [sys.executable, "-c", program], env=variables | {"HF_HUB_CACHE": str(tmp_path)}
        )
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert float(printed) == pytest.approx(weights["fc.weight"].sum().item())


def test_a_download_changes_no_random_number(monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "HF_HUB_OFFLINE", False)

    def head_after_encoder(cached):
        head = torch.rand(3)
        if hub.HF_HUB_OFFLINE and not cached:
            timm.create_model(ENCODER, pretrained=True, cache_dir=tmp_path)
        return head

    heads = []
    for cached in True, False:
        torch.manual_seed(0)
        heads.append(from_cached_weights(partial(head_after_encoder, cached)))
    assert torch.equal(*heads)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["segmentation", "diagnosis", "attributes", "synthesis"])
def test_spawned_loaders_give_a_sweep_the_same_losses(train, tmp_path, shared_cache, task):
    keys = [f"task={task}", "recipe=demo", "model.pretrained=false", "trainer.accelerator=cpu", "seed=0,1"]
    keys += ["trainer.max_epochs=2", "trainer.steps_per_epoch=2", "jobs=1", f"cache_dir={shared_cache}"]

    def losses(workers):
        train(f"data.num_workers={workers}", f"output_dir={tmp_path / str(workers)}", base=keys)
        return [
            run.read_table("metrics")["train_loss"].tolist() for run in run_folders(tmp_path / str(workers))
        ]

    alone, usual = losses(0), multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    try:
        assert losses(1) == alone
    finally:
        multiprocessing.set_start_method(usual, force=True)
