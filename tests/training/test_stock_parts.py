"""Our modules and DataModules under a user's own Trainer, and what a command leaves of the process."""

import ast
import gc
import logging
import os
import re
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint

from lesion_agreement.attributes.datamodule import AttributeDataModule
from lesion_agreement.attributes.module import AttributeModule
from lesion_agreement.attributes.networks import make_network
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.diagnosis.datamodule import DiagnosisDataModule
from lesion_agreement.diagnosis.module import DiagnosisModule
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.synthesis.datamodule import SynthesisDataModule
from lesion_agreement.synthesis.maps import Canvases, MapFormat
from lesion_agreement.synthesis.module import SynthesisModule
from lesion_agreement.synthesis.networks import Generator
from tests.annotated_lesions import write_annotated

ROOT = Path(__file__).resolve().parents[2]
NEEDS = {"segmentation": "masks", "diagnosis": "labels", "attributes": "attributes", "synthesis": "maps"}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    settings = DataSettings(root=write_annotated(folder / "data", 12), size=32, mask_size=32)

    def build(task, **keys):
        torch.manual_seed(0)
        dataset, keys = load_dataset(settings, folder / "cache", NEEDS[task]), {"batch_size": 4, **keys}
        both = dataset.subset(np.arange(12) < 8), dataset.subset(np.arange(12) >= 8)
        if task == "segmentation":
            return SegmentationModule(Segmenter("linknet", "test_resnet", 32)), SegmentationDataModule(
                *both, **keys
            )
        if task == "diagnosis":
            data = DiagnosisDataModule(*both, size=32, **keys)
            network = Classifier("test_resnet", 32, dataset.classes, "standard", replicas=0)
            return DiagnosisModule(network, data.balancing), data
        if task == "attributes":
            data = AttributeDataModule(*both, **keys)
            return AttributeModule(make_network("pooled", "test_resnet", 32), data), data
        form = MapFormat(width=32, height=32, superpixels=12, attributes=(), classes=())
        module = SynthesisModule(Generator(4, 2, 1, "resize"), pretrained_vgg=False)
        return module, SynthesisDataModule(Canvases(both[0], form), **keys)

    return build


def fit(module, data, folder, *callbacks, ckpt_path=None):
    """Three epochs under a Trainer with Lightning's defaults. Returns it, and each step's batch and rate."""
    steps = []

    def note(trainer, _, batch, __):
        steps.append((batch["image"].numpy().tobytes(), trainer.optimizers[0].param_groups[0]["lr"]))

    callbacks = [LambdaCallback(on_train_batch_start=note), *callbacks]
    trainer = Trainer(max_epochs=3, accelerator="cpu", default_root_dir=folder, callbacks=callbacks)
    trainer.fit(module, data, ckpt_path=ckpt_path)
    return trainer, steps


@pytest.mark.parametrize("task", NEEDS)
def test_a_plain_trainer_trains_on_new_batches_in_every_epoch(parts, task, tmp_path):
    module, data = parts(task)
    assert isinstance(module, LightningModule) and isinstance(data, LightningDataModule)
    assert module.automatic_optimization == (task != "synthesis")
    before = torch.cat([weights.detach().flatten() for weights in module.network.parameters()])
    trainer, steps = fit(module, data, tmp_path)
    batches, rates = zip(*steps, strict=True)
    assert len(set(batches)) == 6
    assert rates[-1] < rates[1]
    assert not before.equal(torch.cat([weights.flatten() for weights in module.network.parameters()]))
    assert {"train_loss", module.monitor or "discriminator_loss"} <= set(trainer.callback_metrics)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_plain_trainer_resumes_with_the_next_epoch(parts, tmp_path, workers):
    every_epoch = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    _, whole = fit(*parts("segmentation"), tmp_path, every_epoch)
    _, resumed = fit(
        *parts("segmentation", num_workers=workers), tmp_path, ckpt_path=tmp_path / "epoch=0.ckpt"
    )
    assert resumed == whole[2:]


def test_a_training_leaves_the_process_as_it_was(train):
    def state():
        levels = [
            logging.getLogger(name).level for name in ("pytorch_lightning.utilities", "lightning_fabric")
        ]
        flags = torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
        generator = torch.get_rng_state().numpy().tobytes()
        return (
            levels,
            flags,
            generator,
            cv2.getNumThreads(),
            gc.get_threshold(),
            dict(os.environ),
            [*warnings.filters],
        )

    train("seed=1")  # libraries set some of these when they are imported
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        cv2.setNumThreads(3), gc.set_threshold(701), logging.getLogger("lightning_fabric").setLevel(11)
        before = state()
        train("+trainer.deterministic=true")
        assert state() == before
    cv2.setNumThreads(-1)


def test_no_private_name_of_a_library_is_used():
    """Attributes of `self` count too, unless the package itself sets them."""
    trees = {
        path: ast.parse(path.read_text())
        for package in ("lesion_agreement", "hydra_plugins")
        for path in (ROOT / package).rglob("*.py")
    }
    nodes = [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]
    ours = {"_make", "_fields", "_replace", "_asdict", "_exit"}  # documented, of named tuples and os
    ours |= {node.name for _, node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    ours |= {node.id for _, node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    ours |= {
        node.attr
        for _, node in nodes
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }
    used = set()
    for path, node in nodes:
        if isinstance(node, ast.Attribute) and node.attr not in ours:
            used.add((path.name, node.attr))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            dotted = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            used |= {(path.name, part) for name in dotted for part in name.split(".")}
    assert not {(file, name) for file, name in used if re.fullmatch(r"_[^_].*", name)}
