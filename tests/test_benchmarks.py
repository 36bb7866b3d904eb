"""The benchmarks that no machine here can run whole still fit the package."""

import pkgutil
from importlib import import_module

import pytest
import torch

import benchmarks
from benchmarks import gpu
from benchmarks.scale import write_lesions
from lesion_agreement import api
from tests.budgets import tiny_budget


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_imports_only_what_exists(name):
    if name == "training":
        pytest.importorskip("monai")
    assert import_module(f"benchmarks.{name}").__doc__


@pytest.mark.slow
def test_the_gpus_checks_run_on_a_cpu(tmp_path):
    data = api.load_dataset(
        f"data.root={write_lesions(16, tmp_path / 'few')}", "data.size=64", f"cache_dir={tmp_path}"
    )
    assert gpu.check_precision(data, "cpu", torch.float16, steps=10)
    keys = [key for key in tiny_budget("segmentation") if "max_epochs" not in key]
    assert 0 < gpu.estimate_study(tmp_path, keys, jobs=1, images=12, test_images=4) < 10
