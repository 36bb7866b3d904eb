import shutil

import pytest
import torch

from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.training.checkpoints import read_checkpoint, write_checkpoint
from lesion_agreement.training.fine_tuning import load_first_weights
from tests.annotated_lesions import write_annotated
from tests.budgets import tiny_budget
from tests.faults.commands import TASKS, command
from tests.training.plans import trained

HARDLY = "optimizer.lr=1e-9", "seed=1"


@pytest.fixture(scope="module")
def first(lesions, shared_cache, tmp_path_factory):
    places = f"data.root={lesions}", f"cache_dir={shared_cache}"
    return trained(tmp_path_factory.mktemp("first"), *places, *tiny_budget("segmentation"))


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return write_annotated(tmp_path_factory.mktemp("annotated"), 20)


@pytest.fixture
def train_task(annotated, shared_cache, tmp_path):
    def run(task, study, *keys):
        places = f"data.root={annotated}", f"cache_dir={shared_cache}"
        run = trained(tmp_path / study, f"task={task}", *tiny_budget(task), *places, *keys)
        stored = read_checkpoint(run.best_checkpoint)["state_dict"]
        return run, {name: values for name, values in stored.items() if values.ndim > 1}

    return run


@pytest.mark.parametrize("task", TASKS)
def test_a_run_starts_from_the_first_weights(train_task, task):
    keys = ["loss.vgg_weight=0"] if task == "synthesis" else []
    first, weights = train_task(task, "first", *keys)
    torch.testing.assert_close(train_task(task, "second", f"init={first.path}", *HARDLY, *keys)[1], weights)


def test_a_classifier_of_other_classes_gets_a_new_last_layer(train_task):
    first, before = train_task("diagnosis", "first", "data.classes=[NV,MEL,BCC]")
    _, after = train_task("diagnosis", "second", f"init={first.path}", *HARDLY, "data.classes=[BCC,MEL,NV]")
    assert not torch.allclose(before.pop("head.weight"), after.pop("head.weight"), atol=1e-5)
    torch.testing.assert_close(after, before)


@pytest.mark.parametrize("model", ["linknet", "probe_conv"])
def test_each_annotator_keeps_their_style_when_others_join_or_leave(model, tmp_path):
    def network(*styles, **keys):
        return Segmenter(model, "test_resnet", 32, styles=styles, **keys).eval()

    first, images = network("ann", "cy"), torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    description = {"task": "segmentation", "network": first.description}
    write_checkpoint(tmp_path / "first", {"description": description, "state_dict": first.state_dict()})
    common, ann, cy = first(images, every_head=True).masks.unbind(1)
    for second, expected in [
        (network("ann", "bob", "cy"), [common, ann, common, cy]),
        (network("cy", "dee"), [common, cy, common]),
        (network(presence=True), [common]),
    ]:
        load_first_weights(second, tmp_path / "first", "segmentation")
        torch.testing.assert_close(second(images, every_head=True).masks, torch.stack(expected, 1))


def test_init_is_a_factor_that_its_path_does_not_name(train, first, tmp_path):
    moved = shutil.copy(first.best_checkpoint, tmp_path / "my weights.ckpt")
    assert len(train(f"init=null,{first.path}", "seed=0,1")) == len(train(f"init={moved}")) == 4
    command("analyze", "study=study")
    assert "\ninit," in (tmp_path / "study/anova.csv").read_text()


def test_a_test_image_that_the_first_model_saw_stops_the_run_or_is_dropped(train, first):
    keys = f"init={first.path}", "data.split_seed=1", "data.test_fraction=0.5"
    with pytest.raises(SystemExit, match=r"init=.* has seen .* test set holdout.*drop_from_test"):
        train(*keys)
    [run] = train(*keys, "data.overlap=drop_from_test")
    unseen = set(first.read_table("split").query("split == 'holdout'")["image_id"])
    assert set() < set(run.read_table("counts")["image_id"]) <= unseen


def test_what_the_first_model_saw_is_handed_on(train, first, lesions, other_lesions):
    [second] = train(f"init={first.path}", f"data.root={other_lesions}")
    command("predict", f"checkpoint={second.path}", f"images={lesions}", "output_dir=masks")
    with pytest.raises(SystemExit, match="overlap="):
        command("evaluate", "predictions=masks", f"data.root={lesions}")
    with pytest.raises(SystemExit, match="has seen the cases of 19 images of test set old"):
        train(f"init={second.path}", f"data.root={other_lesions}", f"+test_sets.old={lesions}")


def test_folds_cannot_judge_what_the_first_model_saw(first, tiny):
    with pytest.raises(SystemExit, match="that the folds are to judge"):
        command("suspects", *tiny, "folds=2", f"init={first.path}")


def test_another_network_or_an_unknown_past_is_refused(train, first, tmp_path):
    with pytest.raises(SystemExit, match=r"holds another network \(architecture linknet"):
        train(f"init={first.path}", "model=unet")
    with pytest.raises(SystemExit, match="scales its images differently"):
        train(f"init={first.path}", "model.input_scaling=mean_only")
    contents = read_checkpoint(first.best_checkpoint)
    del contents["seen"]  # as in 0.2.0
    torch.save(contents, tmp_path / "old.ckpt")
    with pytest.raises(SystemExit, match="Nothing says which images"):
        train("init=old.ckpt")


def test_cross_validation_tests_no_image_that_the_first_model_saw(train, first):
    with pytest.raises(SystemExit, match=r"has seen .* test set out_of_fold"):
        train(f"init={first.path}", "cross_validation=2")
    runs = train(f"init={first.path}", "cross_validation=2", "data.overlap=drop_from_test")
    tested = {image for run in runs for image in run.read_table("counts")["image_id"]}
    assert tested == set(first.read_table("split").query("split == 'holdout'")["image_id"])
