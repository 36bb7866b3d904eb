"""The named losses, and a user's loss that takes every annotator's mask."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import sigmoid_focal_loss

from lesion_agreement import api
from lesion_agreement.cli.job import run_settings
from lesion_agreement.errors import UserError
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.losses import build_loss
from lesion_agreement.training.checkpoints import read_checkpoint
from tests.budgets import composed

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "own_method"
LOSSES = "built_in", "bce", "dice", "jaccard", "focal", "tversky", "lovasz"
RELIABILITY = "+loss._target_=my_method.AnnotatorReliability"


def settings(*keys):
    return run_settings(composed("train", keys))


def overlap(found, truth, false_positive, false_negative):
    hits = (found * truth).sum()
    return hits / (hits + false_positive * (found.sum() - hits) + false_negative * (truth.sum() - hits))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("loss=bce", binary_cross_entropy_with_logits),
        ("loss=dice", lambda x, y: 1 - overlap(x.sigmoid(), y, 0.5, 0.5)),
        ("loss=jaccard", lambda x, y: 1 - overlap(x.sigmoid(), y, 1, 1)),
        ("loss=tversky", lambda x, y: 1 - overlap(x.sigmoid(), y, 0.3, 0.7)),
        ("loss=tversky loss.options.alpha=0.4", lambda x, y: 1 - overlap(x.sigmoid(), y, 0.4, 0.7)),
        ("loss=focal", lambda x, y: sigmoid_focal_loss(x, y, alpha=-1, gamma=2, reduction="mean")),
    ],
)
def test_a_named_loss_is_its_formula(keys, expected):
    logits, noise = torch.randn(2, 3, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    truth = (noise > 0.5).float()
    loss = build_loss(settings(*keys.split()).loss)
    assert loss(logits, truth).item() == pytest.approx(expected(logits, truth).item(), rel=1e-5)


def test_only_what_reaches_a_named_loss_names_its_run():
    def of_loss(*keys):
        return {key: level for key, level in settings(*keys).effective().items() if key.startswith("loss")}

    assert of_loss("loss=built_in") == of_loss() == {"loss.jaccard_weight": 1, "loss.jaccard": "per_image"}
    assert of_loss("loss=dice", "loss.jaccard_weight=2") == {"loss": "dice"}
    assert of_loss("loss=focal", "+loss._target_=null") == {"loss": "focal", "loss.options.gamma": 2}
    own = "+loss._target_=torch.nn.MSELoss"
    assert of_loss("loss=tversky", own) == of_loss(own) == {"loss": "torch.nn.MSELoss"}


@pytest.fixture
def panel(tmp_path, monkeypatch):
    """Simulated annotators of a bright square: two exact, one wide, and one who marks pixels at random."""
    monkeypatch.syspath_prepend(EXAMPLE)
    generator, rows = np.random.default_rng(0), []
    for number in range(16):
        top, left = generator.integers(6, 14, 2)
        exact, wide = np.zeros((2, 32, 32), bool)
        exact[top : top + 12, left : left + 12] = wide[top - 4 : top + 16, left - 4 : left + 16] = True
        image = generator.integers(0, 90, (32, 32, 3)) + 150 * exact[..., None]
        Image.fromarray(image.astype(np.uint8)).save(tmp_path / f"{number}.png")
        masks = {
            "ann": exact,
            "bob": exact,
            "wide": wide,
            "": exact,
            "noisy": generator.random((32, 32)) < 0.14,
        }
        for name in list(masks)[: 5 if number % 4 else 2]:
            Image.fromarray(masks[name]).save(tmp_path / f"{number}_{name}.png")
            rows.append((f"{number}.png", f"{number}_{name}.png", name, f"p{number}"))
    pd.DataFrame(rows, columns=["image", "mask", "annotator", "patient_id"]).to_csv(
        tmp_path / "manifest.csv", index=False
    )
    yield tmp_path / "manifest.csv"
    sys.modules.pop("my_method", None)


def test_every_mask_moves_with_its_image_and_keeps_its_annotator(panel, tmp_path):
    data = api.load_dataset(f"data.root={panel}", "data.size=32", f"cache_dir={tmp_path / 'cache'}")
    numbers = data.masks["annotator"].map(["ann", "bob", "wide", "", "noisy"].index).tolist()
    batch = SegmentationDataModule(data, data, annotators=numbers, batch_size=16).batch_at(0)
    masks, annotators = batch["masks"] > 0, batch["annotators"]
    assert masks.shape == (16, 5, 32, 32) and (annotators < 0).sum() == 4 * 3
    assert not masks[annotators < 0].any()
    for image, own, who in zip(batch["image"].float().mean(3), masks, annotators.tolist(), strict=True):
        bright, exact = image > (image.min() + image.max()) / 2, own[who.index(0)]
        assert (bright & exact).sum() / (bright | exact).sum() > 0.7 and exact.equal(own[who.index(1)])
        assert 2 not in who or own[who.index(2)].sum() > 1.5 * exact.sum()


def test_the_example_learns_who_is_unreliable_and_who_draws_wide(panel, tiny):
    keys = *tiny, f"data.root={panel}", RELIABILITY, "+model._target_=my_method.SmallNet", "+model.channels=4"
    keys += "augmentation=none", "optimizer.lr=0.05", "trainer.steps_per_epoch=40"
    [folder] = api.train(*keys).runs["folder"]
    learnt = pd.DataFrame(read_checkpoint(folder / "best.ckpt")["description"]["loss"])
    learnt = learnt.set_index("annotator_names")
    assert learnt["reliability"].idxmin() == "noisy" and learnt["generosity"].idxmax() == "wide"

    panel.write_text(panel.read_text().replace(",bob,", ",ann,"))
    assert api.train(*keys, "dry_run=true").runs["work_left"].tolist() == ["to train"]
    panel.write_text(pd.read_csv(panel).assign(annotator="").to_csv(index=False))
    with pytest.raises(UserError, match="no mask has one"):
        api.train(*keys)


def test_the_second_parameter_is_the_target_whatever_its_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    exec(
        "def old(logits, masks): ...\ndef new(x, y, masks): ...\ndef odd(x, masks, annotators): ...",
        vars(main),
    )
    assert [settings(f"+loss._target_=__main__.{name}").loss.inputs for name in ("old", "new", "odd")] == [
        ["target"],
        ["target", "masks"],
        ["masks", "annotators"],
    ]
    with pytest.raises(UserError, match="excludes a loss with masks"):
        settings("+loss._target_=__main__.new", "model.styles=annotator")


@pytest.mark.slow
def test_all_losses_train_in_one_sweep_and_are_one_factor(panel, tiny):
    own = "my_method.AnnotatorReliability"
    keys = "recipe=probe", f"data.root={panel}", f"loss={','.join(LOSSES)}", f"+loss._target_=null,{own}"
    study = api.train(*tiny, *keys, "trainer.steps_per_epoch=2")
    report = api.analyze(f"study={study.folder}")
    assert set(report.results["loss"]) == {*LOSSES, own} and set(report.contrasts["factor"]) == {"loss"}
    assert not any("loss." in sentence for sentence in report.limits)
