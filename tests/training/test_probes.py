import shutil
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
import timm
import torch
from PIL import Image

from lesion_agreement import api, cache
from lesion_agreement.data.cache import store as store_module
from lesion_agreement.data.cache.arrays import Rows
from lesion_agreement.data.cache.contents import entries
from lesion_agreement.data.cache.store import Record, Store
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.training import callbacks
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.probes import features
from lesion_agreement.training.probes.encoder import FrozenEncoder
from lesion_agreement.training.probes.features import Features, FeatureSource
from tests.annotated_lesions import write_annotated
from tests.training.plans import trained

PROBE = (
    *("recipe=probe", "model.encoder=test_vit", "model.pretrained=false", "trainer.accelerator=cpu"),
    *("data.size=64", "data.mask_size=64", "data.batch_size=4", "trainer.precision=32-true"),
    *("trainer.max_epochs=1", "trainer.steps_per_epoch=3", "jobs=1", "augmentation=standard"),
)


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return write_annotated(tmp_path_factory.mktemp("annotated"), 20)


@pytest.fixture
def probe(annotated, tmp_path, monkeypatch):
    def run(*keys, study="study"):
        api.train(*PROBE, f"data.root={annotated}", "cache_dir=cache", f"output_dir={study}", *keys)
        return run_folders(tmp_path / study)

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def one_probe(annotated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = f"data.root={annotated}", f"cache_dir={tmp_path / 'cache'}"
    return lambda *keys, study="study": trained(tmp_path / study, *PROBE, *places, *keys)


@pytest.fixture
def encoded(monkeypatch):
    """The pixels of every view that passes through an encoder, but for the blank one that tries it."""
    seen, forward = [], FrozenEncoder.forward

    def noting(self, images):
        seen.extend(image.numpy().tobytes() for image in images if image.any())
        return forward(self, images)

    monkeypatch.setattr(FrozenEncoder, "forward", noting)
    return seen


def weights(run):
    return read_checkpoint(run.best_checkpoint)["state_dict"]


def test_a_transformers_features_are_the_normalised_tokens_of_its_blocks():
    encoder, images = FrozenEncoder("test_vit2", 64), torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    plain, outputs = timm.create_model("test_vit2", img_size=64).eval(), []
    plain.load_state_dict(encoder.model.model.state_dict(), strict=False)
    for block in plain.blocks[1::2]:
        block.register_forward_hook(
            lambda _, __, output: outputs.append(output[:, plain.num_prefix_tokens :])
        )
    mean, std = (torch.tensor(plain.pretrained_cfg[name]) for name in ("mean", "std"))
    plain(((images / 255 - mean) / std).permute(0, 3, 1, 2))
    expected = [(t - t.mean(2, True)) / (t.var(2, correction=0, keepdim=True) + 1e-5).sqrt() for t in outputs]
    torch.testing.assert_close(encoder(images).flatten(1, 2), torch.cat(expected, 2), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_convnext", "test_efficientnet", "test_mambaout", "test_vit"]
)
def test_any_kind_of_encoder_gives_one_grid_and_never_changes(name):
    encoder, images = FrozenEncoder(name, 72).train(), torch.randint(256, (2, 72, 72, 3), dtype=torch.uint8)
    digest, both = encoder.digest(), encoder(images)
    assert both.shape == (2, 4, 4, encoder.channels)
    torch.testing.assert_close(encoder(images[:1]), both[:1], atol=1e-3, rtol=0)
    assert encoder.digest() == digest == FrozenEncoder(name, 72).digest()


def test_each_view_is_computed_once_for_all_runs_folds_and_tasks(probe, one_probe, encoded, caplog):
    probe("model=deeplab", "cross_validation=2", "conditioning=convex_hull", "target=staple")
    assert "take" in caplog.text and "Later runs share them" in caplog.text
    one_probe("task=diagnosis", study="diagnosis")
    one_probe("task=attributes", study="attributes")
    assert 30 < len(encoded) == len(set(encoded)) <= 2 * 20
    before = len(encoded)
    one_probe("task=diagnosis", "seed=1", "model=probe_pyramid", study="diagnosis")
    assert len(encoded) == before


def test_other_weights_get_features_of_their_own(lesions, tmp_path):
    data = api.load_dataset(f"data.root={lesions}", f"cache_dir={tmp_path}", "data.size=32")
    encoder = FrozenEncoder("test_vit", 32)
    first = Features(encoder, data).batch([0])["features"]
    encoder.model.model.patch_embed.proj.weight.neg_()
    second, expected = (
        Features(encoder, data).batch([0])["features"],
        encoder(torch.tensor(data.pixels()[0])[None]),
    )
    assert not torch.equal(first, second)
    torch.testing.assert_close(second.float(), expected, atol=5e-3, rtol=0)


def test_masks_and_maps_lie_over_the_lesion_in_every_view(lesions, shared_cache):
    data = api.load_dataset(f"data.root={lesions}", f"cache_dir={shared_cache}", "data.size=128")
    data = data.subset(np.arange(24) % 4 == 1)
    source = FeatureSource(FrozenEncoder("test_vit", 128), n_views=4)
    batches = SegmentationDataModule(data, data, features=source, batch_size=24, num_workers=2)
    assert batches.train_dataloader().num_workers == 0
    batch = batches.batch_at(0)
    dark, lesion = batch["image"].float().mean(3) < 110, batch["mask"] > 120
    assert ((dark & lesion).sum((1, 2)) / (dark | lesion).sum((1, 2))).min() > 0.75
    assert len({image.numpy().tobytes() for image in batch["image"]}) == 24
    mask = data.conditioned("none", 128)[0].astype(np.uint8) * 255
    for sample in range(4):
        numbers = batches.training_features.shrunk_map(sample, mask.astype(np.int16))
        assert ((numbers > 0) == (batches.training_features.shrunk_mask(sample, mask) > 127)).mean() > 0.98


def test_a_checkpoint_alone_predicts_what_its_run_scored_and_exports(one_probe, annotated, tmp_path):
    run = one_probe("trainer.steps_per_epoch=60")
    counts = run.read_table("counts").query("test_conditioning == 'none' and mask == 0")
    assert (counts["tp"] / counts[["tp", "fp", "fn"]].sum(axis=1)).mean() > 0.7
    shutil.move(run.best_checkpoint, "moved.ckpt")
    shutil.rmtree("cache")
    predictor = api.load_predictor("moved.ckpt")
    for row in counts.itertuples():
        area = predictor(annotated / "inputs" / f"{row.image_id}.jpg").sum()
        assert area == pytest.approx(row.tp + row.fp, rel=0.02)
    api.predict("checkpoint=moved.ckpt", "onnx=probe.onnx")  # which compares the two before it writes
    assert (tmp_path / "probe.onnx").is_file()


def test_diagnoses_and_attributes_from_the_cache_are_those_of_predict(one_probe, annotated):
    run = one_probe("task=diagnosis")
    stored = run.read_table("predictions").set_index("image_id").filter(like="p_")
    predicted = [api.load_predictor(run.path)(annotated / "inputs" / f"{name}.jpg") for name in stored.index]
    np.testing.assert_allclose(stored, predicted, atol=0.01)

    run = one_probe("task=attributes", "trainer.steps_per_epoch=40", "min_superpixels=0", study="attributes")
    api.predict(
        "checkpoint=attributes", f"images={annotated / 'inputs'}", "output_dir=masks", "cache_dir=cache"
    )
    counts = run.read_table("counts")
    files = "masks/" + counts["image_id"] + "_attribute_" + counts["attribute"] + ".png"
    areas = [np.count_nonzero(Image.open(file)) for file in files]
    assert areas == list(counts["tp"] + counts["fp"]) and any(areas)


def test_only_the_training_part_has_a_say_in_the_weights(one_probe, annotated):
    first = one_probe()
    shutil.copytree(annotated, "changed")
    for name in first.read_table("split").query("split != 'train'")["image_id"]:
        Image.open(path := f"changed/inputs/{name}.jpg").point(lambda level: level // 2).save(path)
    second = one_probe("data.root=changed", study="other")
    assert first.read_record().val_score != second.read_record().val_score
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)
    frozen = {f"probe.encoder.{name}": w for name, w in FrozenEncoder("test_vit", 64).state_dict().items()}
    torch.testing.assert_close({name: weights(first)[name] for name in frozen}, frozen, atol=0, rtol=0)


def test_a_resumed_probe_ends_alike_though_the_cache_was_cleared(one_probe, monkeypatch, caplog):
    caplog.set_level("INFO")
    seed = callbacks.epoch_seed
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(callbacks, "epoch_seed", lambda s, e: sys.exit(1) if e == 2 else seed(s, e))
        one_probe("trainer.max_epochs=3")
    shutil.rmtree("cache")
    resumed, unbroken = one_probe("trainer.max_epochs=3"), one_probe("trainer.max_epochs=3", study="other")
    assert "resuming after epoch 2" in caplog.text
    pd.testing.assert_frame_equal(
        resumed.read_table("counts"), unbroken.read_table("counts"), check_exact=True
    )


def test_the_papers_design_keeps_its_factor_and_reports_probes(probe):
    runs = probe("experiment=less_is_more", "seed=0,1", "training_set=all", "conditioning=none")
    assert {run.read_record().settings["model"] for run in runs} == {"probe_conv", "probe_pyramid"}
    page = (api.analyze("study=study").folder / "report.html").read_text().lower()
    assert "probe_pyramid" in page and "frozen encoder" in page
    assert "linknet" not in page and "deeplab" not in page


def test_suspects_judges_from_the_cache(annotated, encoded, tmp_path, monkeypatch):
    from lesion_agreement.suspects import main

    keys = f"data.root={annotated}", f"cache_dir={tmp_path / 'cache'}", f"output_dir={tmp_path / 'out'}"
    monkeypatch.setattr("sys.argv", ["suspects", *PROBE, *keys, "folds=2", "trainer.steps_per_epoch=40"])
    main()
    table = pd.read_csv(tmp_path / "out" / "suspects.csv")
    far_off = {f"img{index:03}_segmentation_1.png" for index in range(0, 20, 4)}
    assert set(table["mask"][:5]) == far_off
    assert len(encoded) == len(set(encoded))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("model=unet", "model=unet is trained whole, and has no probe"),
        ("task=attributes model=patches", "pooled, probe_conv, probe_pyramid"),
        ("task=synthesis", "task=synthesis has no recipe=probe"),
        ("augmentation=paper", "few cached views"),
        ("model.probe=false augmentation=features", "moves a probe's features"),
        ("model.input_scaling=mean_only", "A probe takes neither"),
        ("model.encoder=tset_vit", "is not a timm model"),
    ],
)
def test_what_a_probe_cannot_do_is_named(probe, keys, message):
    with pytest.raises(UserError, match=message):
        probe(*keys.split())


def test_the_size_is_stated_first_and_a_small_disk_stops_the_command(probe, tmp_path, monkeypatch, caplog):
    def stored():
        return sum(entry.n_bytes for entry in entries(tmp_path / "cache") if entry.is_features)

    probe("dry_run=true")
    stated = float(caplog.text.partition(" take ")[2].partition(" kB")[0])
    with monkeypatch.context() as patch, pytest.raises(UserError, match="00 kB are free"):
        usage = shutil.disk_usage(tmp_path)._replace(free=1000)
        patch.setattr(features.shutil, "disk_usage", lambda _: usage)
        probe()
    assert not stored() and not run_folders(tmp_path / "study")
    probe()
    assert stored() == pytest.approx(1000 * stated, rel=0.02)


def test_the_cache_command_clears_only_what_it_is_asked_to(one_probe, tmp_path, capsys):
    def shown(clear):
        capsys.readouterr()
        cache.main(cache.CacheSettings(cache_dir=tmp_path / "cache", clear=clear))
        return capsys.readouterr().out

    one_probe()
    (mine := tmp_path / "cache" / "mine" / "features-of-mine").mkdir(parents=True)
    assert "features-test_vit-64" in shown(None)
    shown("features")
    assert "features" not in (left := shown(None).partition(" in ")[0]) and "images-64" in left
    (demo := tmp_path / "cache" / "demo-0123abcd" / "demo" / "images").mkdir(parents=True)
    shown("all")
    assert not entries(tmp_path / "cache") and mine.is_dir() and not demo.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count mapped pages otherwise")
def test_reading_a_large_store_does_not_keep_it_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_MOST_MAPPED_BYTES", 2**23)
    store, keys = Store(tmp_path, "large", (), 2**20), list(map(str, range(96)))
    rows = Rows(lambda: store.fetch(keys, lambda at: Record((), bytes([at]) * 2**20), ""), (2**20,))
    before = psutil.Process().memory_info().rss
    assert [rows[at].max() for at in range(96)] == list(range(96))
    assert psutil.Process().memory_info().rss - before < 2**25
