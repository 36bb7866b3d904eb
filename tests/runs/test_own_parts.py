"""A user's own network, loss, augmentation, callbacks, flags and logger."""

import importlib
import shutil
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import segmentation_models_pytorch as smp
import torch
from PIL import Image

from lesion_agreement.cli.job import run_settings
from lesion_agreement.errors import UserError
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.segmentation.networks import build_network, load_network
from lesion_agreement.segmentation.settings import Architecture
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study
from lesion_agreement.training.checkpoints import read_checkpoint, write_checkpoint
from tests.budgets import composed
from tests.faults.commands import command

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "own_method"
NETWORK = "+model._target_=my_method.SmallNet"
CALLBACKS = "pytorch_lightning.callbacks"


def forget(*modules):
    for name in modules:
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE / "my_method.py", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget("my_method", "wider", "sizes")


def levels(*keys):
    return run_settings(composed("train", keys)).effective()


def weights(run):
    return torch.cat([each.flatten() for each in read_checkpoint(run.best_checkpoint)["state_dict"].values()])


def test_an_own_network_and_loss_are_crossed_with_ours_and_get_the_anova(train, tiny, project):
    keys = "+model._target_=null,my_method.SmallNet", "+model.channels=8", "output_dir=outputs/study"
    keys += "+loss._target_=null,my_method.tversky_loss", "+loss.alpha=0.4"
    train(*keys, "seed=0,1", "test_conditionings=[none]", "optimizer.lr=0.03")
    command("analyze", "study=outputs/study")
    results, anova = (pd.read_csv(project / "outputs/study" / name) for name in ("results.csv", "anova.csv"))
    assert results.groupby(["model", "loss"]).size().to_dict() == {
        (model, loss): 2
        for model in ("linknet", "my_method.SmallNet")
        for loss in ("built_in", "my_method.tversky_loss")
    }
    assert {"model", "loss"} <= set(anova["term"]) and anova["term"].str.contains("model.+loss").any()
    assert not anova["term"].str.contains("jaccard|source|channels|alpha").any()


def test_an_own_network_predicts_and_exports_only_if_its_module_is_named(train, lesions, project):
    onnxruntime = pytest.importorskip("onnxruntime")
    [run] = train(NETWORK, "+model.channels=3")
    keys = f"checkpoint={run.path}", f"images={lesions / 'inputs'}", "output_dir=masks", "onnx=own.onnx"
    forget("my_method")
    with pytest.raises(SystemExit, match="allow_import=my_method"):
        command("predict", *keys)
    assert "my_method" not in sys.modules
    command("predict", *keys, "allow_import=my_method")
    assert len(list(project.glob("masks/*_segmentation.png"))) == 24

    network = sys.modules["my_method"].SmallNet(3).eval()
    stored = read_checkpoint(run.best_checkpoint)["state_dict"]
    network.load_state_dict({name[5:]: each for name, each in stored.items() if name.startswith("body.")})
    image = np.array(Image.open(lesions / "inputs/img000.jpg").resize((32, 32)))
    scaled = (torch.tensor(image) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    expected = network(scaled.permute(2, 0, 1)[None]).sigmoid()[0, 0].detach().numpy()
    exported = onnxruntime.InferenceSession(project / "own.onnx").run(["probability"], {"image": image})[0]
    np.testing.assert_allclose(exported, expected, atol=1e-4)
    np.testing.assert_allclose(
        load_predictor(run.path, allow_import="my_method").probability(image), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    "own",
    [
        {"_target_": "my_method.SmallNet", "channels": {"_target_": "builtins.int"}},
        {"_target_": "my_method.nn.Identity"},
        {"_target_": "my_method_two.Net"},
        {"_target_": "my_method.SmallNet", "channels": "${oc.decode:'4'}"},
    ],
)
def test_naming_a_module_allows_only_what_it_defines(own, project):
    write_checkpoint(project / "best.ckpt", {"description": {"network": {"own": own}}})
    with pytest.raises(UserError, match=r"allow_import=|interpolation"):
        load_network(project / "best.ckpt", ["my_method"])


def test_a_change_to_the_code_makes_a_new_run_and_a_comment_does_not(project):
    def name(sizes, comment=""):
        (project / "sizes.py").write_text(sizes)
        source = "from my_method import SmallNet\nfrom sizes import WIDE\ndef net(): return SmallNet(WIDE)"
        (project / "wider.py").write_text(source + comment)
        forget("wider", "sizes")
        return levels("+model._target_=wider.net")

    assert name("WIDE = 4") == name("WIDE = (4)", "  # wide") != name("WIDE = 5")


def test_a_checkpoint_says_that_its_code_has_changed(train, project, caplog):
    [run] = train(NETWORK)
    assert "has changed" not in caplog.text
    (project / "my_method.py").write_text((EXAMPLE / "my_method.py").read_text().replace("ReLU", "GELU"))
    forget("my_method")
    load_predictor(run.path, allow_import="my_method")
    assert "my_method.SmallNet has changed" in caplog.text
    assert len(train(NETWORK)) == 2


def test_only_the_keys_that_reach_a_part_name_its_run():
    assert levels(NETWORK, "model=unet", "model.pretrained=false") == levels(NETWORK, "model.pretrained=true")
    assert levels("+model._target_=null", "+model.channels=3", "+callbacks.a._target_=null") == levels()
    assert levels("+trainer.log_every_n_steps=1", "+trainer.gradient_clip_val=null") == levels()
    unet = "+model._target_=segmentation_models_pytorch.Unet"
    assert levels(unet, "+model.encoder_weights=null") != levels(unet)


def test_an_own_pipeline_draws_anew_for_each_step_whatever_the_workers(train, project):
    keys = "+augmentation._target_=my_method.flips_and_blur", "+augmentation.blur=1.0", "trainer.max_epochs=2"
    [run] = train(*keys)
    train(*keys, "data.num_workers=2", "output_dir=workers")
    assert weights(run).equal(weights(run_folders(project / "workers")[0]))
    assert run.read_record().settings["augmentation"] == "my_method.flips_and_blur"
    swept = train("augmentation=none,{_target_:albumentations.D4}", "output_dir=swept")
    assert len(swept) == 1 and len(run_folders(project / "swept")) == 2


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("+model._target_=nowhere.Net", "Cannot import _target_=nowhere.Net"),
        ("model._target_=my_method.SmallNet", "plus sign"),
        (f"{NETWORK} +model.chanels=3", "unexpected keyword argument 'chanels'"),
        ("+model.channels=3", "no key model.channels"),
        ("+model._target_=torch.nn.Identity", r"logits \[B, 1, S, S\].*not \[1, 3, 32, 32\]"),
        ("+loss._target_=torch.nn.MSELoss +loss.reduction=none", "into one number"),
        ("+loss._target_=torch.nn.MSELoss weighting=kappa", "needs the built-in loss"),
        ("+augmentation._target_=albumentations.Normalize", "must keep images uint8"),
        ("augmentation=strong", "Input should be 'none', 'paper', 'standard', 'wide' or 'features'"),
        ("+callbacks.a._target_=torch.nn.Identity", "must be a pytorch_lightning.Callback"),
        ("+trainer.gradient_clip=1", "no key trainer.gradient_clip"),
        ("+trainer.max_steps=3", "trainer.steps_per_epoch"),
    ],
)
def test_a_mistake_is_named_before_anything_is_stored(train, project, keys, named):
    with pytest.raises(SystemExit, match=named):
        train(*keys.split())
    assert not list(project.glob("study/*/*"))


def test_callbacks_and_flags_are_factors(train, project):
    keys = (
        f"+callbacks.ema._target_=null,{CALLBACKS}.EMAWeightAveraging",
        "+trainer.gradient_clip_val=0.1,1.0",
    )
    train(
        *keys,
        "+callbacks.ema.decay=0.5",
        "test_conditionings=[none]",
        "trainer.precision=bf16-mixed",
        "trainer.steps_per_epoch=2",
    )
    factors = analyze(load_study(project / "study")).design.factors.names
    assert factors == ["callbacks.ema", "trainer.gradient_clip_val"]


def test_the_stored_weights_are_the_averaged_ones_that_were_validated(train):
    keys = f"+callbacks.ema._target_={CALLBACKS}.EMAWeightAveraging", "+callbacks.ema.decay=0.9"
    [run] = train(*keys, f"+callbacks.all._target_={CALLBACKS}.ModelCheckpoint")
    [theirs] = map(read_checkpoint, run.path.glob("checkpoints/*.ckpt"))
    name, ours = "body.segmentation_head.0.weight", read_checkpoint(run.best_checkpoint)["state_dict"]
    assert ours[name].equal(theirs["state_dict"][f"network.{name}"])
    assert not ours[name].equal(theirs["current_model_state"][f"network.{name}"])


def test_flags_reach_the_trainer_and_the_schedule(train):
    keys = (
        "+trainer.check_val_every_n_epoch=2",
        "+trainer.accumulate_grad_batches=2",
        "trainer.steps_per_epoch=2",
    )
    [run] = train(*keys, "trainer.max_epochs=4", "optimizer.schedule=linear", "optimizer.lr=0.01")
    metrics = run.read_table("metrics")
    assert metrics["lr"].tolist() == pytest.approx([0.01, 0.01, 0.01, 0.005])
    assert metrics["val_jaccard"].isna().tolist() == [True, False, True, False]
    assert run.read_record().best_epoch in (1, 3)
    command("analyze", "study=study")


def test_a_logger_gets_the_settings_and_each_epoch(train):
    [run] = train("+logger._target_=pytorch_lightning.loggers.CSVLogger", "trainer.max_epochs=2")
    [folder] = run.path.glob("lightning_logs/*")
    logged = pd.read_csv(folder / "metrics.csv").groupby("epoch").first()
    for figure in "lr", "train_loss", "val_jaccard":
        assert logged[figure].tolist() == pytest.approx(run.read_table("metrics")[figure].tolist())
    assert "optimizer.lr" in (folder / "hparams.yaml").read_text()


def test_every_architecture_of_the_library_has_a_name():
    assert set(smp.MODEL_ARCHITECTURES_MAPPING) <= set(get_args(Architecture))


@pytest.mark.parametrize("name", sorted(smp.MODEL_ARCHITECTURES_MAPPING))
def test_an_architecture_is_the_librarys_own(name):
    encoder = "test_vit" if name == "dpt" else "test_resnet"
    settings = run_settings(
        composed("train", [f"model={name}", f"model.encoder={encoder}", "model.pretrained=false"])
    )
    assert type(build_network(settings.model, 128).body) is smp.MODEL_ARCHITECTURES_MAPPING[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(smp.MODEL_ARCHITECTURES_MAPPING))
def test_an_architecture_trains_predicts_and_exports(train, other_lesions, project, name):
    encoder = ["model.encoder=test_vit"] if name == "dpt" else []
    [run] = train(f"model={name}", *encoder, "data.size=128", "trainer.steps_per_epoch=2")
    command("predict", f"checkpoint={run.path}", f"images={other_lesions}", "output_dir=masks", "onnx=a.onnx")
    assert len(list(project.glob("masks/*.png"))) == 6 and (project / "a.onnx").is_file()
