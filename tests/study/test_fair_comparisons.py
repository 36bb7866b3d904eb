import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from lesion_agreement import api
from lesion_agreement.data.splits.selection import Selection, select
from lesion_agreement.training.checkpoints import read_checkpoint
from tests.lesions import write_lesions

pytestmark = pytest.mark.usefixtures("no_figures")

IDS = [f"img{index:03}" for index in range(24)]


def selected(run):
    return set(run.read_table("split").query("selected")["image_id"])


def by_level(runs, key="training_set"):
    return {run.read_record().settings.get(key): run for run in runs}


@pytest.mark.parametrize(("recipe", "equal"), [("default", True), ("paper", False)])
def test_every_training_set_gets_the_steps_of_the_whole_but_in_the_papers_recipe(train, recipe, equal):
    runs = train(f"recipe={recipe}", "training_set=all,best", "data.batch_size=2", "jobs=1")
    whole, best = (by_level(runs)[name].read_table("metrics")["step"].max() for name in ("all", "best"))
    assert (best == whole) if equal else (best < whole)
    limits = " ".join(api.analyze("study=study").limits)
    assert ("took fewer steps" in limits) != equal and "equal_steps cannot" not in limits
    assert "cannot tell better masks from fewer images, or from lesions of other sizes" in limits


def test_a_review_that_drops_images_shortens_no_epoch(train, tmp_path):
    pd.DataFrame({"image_id": IDS[:9], "mask": "", "decision": "drop"}).to_csv(
        tmp_path / "d.csv", index=False
    )
    runs = train("recipe=default", "data.decisions=null,d.csv", "data.batch_size=2", "jobs=1")
    assert len({run.read_record().n_train for run in runs}) == 2
    assert len({run.read_table("metrics")["step"].max() for run in runs}) == 1


def test_matched_has_the_number_and_the_sizes_of_best_and_random_only_the_number():
    generator = np.random.default_rng(0)
    sizes = generator.random(400)
    images = pd.DataFrame({"image_id": [f"i{n}" for n in range(400)], "size": sizes})
    images = images.assign(
        kappa=1 - sizes + generator.normal(0, 0.3, 400), split=["train", "validation"] * 200
    )
    best, matched, random = (select(images, name, Selection(), 0) for name in ("best", "matched", "random"))
    assert matched[::2].sum() == random[::2].sum() == best[::2].sum() and matched.sum() == best.sum()
    assert stats.ks_2samp(sizes[best], sizes[matched]).pvalue > 0.9
    assert stats.ks_2samp(sizes[best], sizes[random]).pvalue < 0.001
    assert (matched != best).mean() > 0.15 and (matched != select(images, "matched", Selection(), 1)).any()


@pytest.mark.parametrize(
    "keys", ["by=dice threshold=0.6", "by=hd95 threshold=5", "by=assd keep_fraction=0.75"]
)
def test_the_worklist_and_the_selection_go_by_any_measure(lesions, shared_cache, tmp_path, keys):
    places = (
        f"data.root={lesions}",
        f"cache_dir={shared_cache}",
        f"output_dir={tmp_path}",
        "data.mask_size=64",
    )
    audit = api.audit(
        *places, *(f"selection.{key}" for key in keys.split()), "conditionings=none", "report=false"
    )
    assert (
        set(audit.worklist.query("not kept")["image_id"])
        == set(audit.worklist["image_id"][:6])
        == {*IDS[::4]}
    )
    values = audit.worklist[by := keys.split()[0][3:]]
    assert values.is_monotonic_increasing if by == "dice" else values.is_monotonic_decreasing


def test_images_with_one_mask_are_selected_by_a_table_or_by_lists_and_unlisted_ones_stay(train, tmp_path):
    root = f"data.root={write_lesions(tmp_path / 'single', 24, n_masks=1)}"
    pd.DataFrame({"image_id": IDS[:12], "mean_dice": [0.3, 0.9] * 6}).to_csv(
        tmp_path / "known.csv", index=False
    )
    (tmp_path / "full.txt").write_text("\n".join(IDS[:12]))
    (tmp_path / "clean.txt").write_text("\n".join(IDS[1:12:2]))
    runs = by_level(
        train(
            root,
            "training_set=all,best,matched",
            "selection.by=dice",
            "selection.agreement=known.csv",
            "jobs=1",
        )
    )
    whole, best, matched = (selected(runs[name]) for name in ("all", "best", "matched"))
    assert best == whole - set(IDS[:12:2]) and len(matched) == len(best) and whole - matched <= set(IDS[:12])
    runs = train(root, "training_set=best", "selection.ids=clean.txt", "selection.among=full.txt")
    assert [selected(run) for run in runs if "selection.among" in run.read_record().settings] == [best]


def test_where_an_annotator_sees_no_lesion_the_epoch_is_chosen_by_the_mean(train, lesions, tmp_path):
    root = shutil.copytree(lesions, tmp_path / "blank")
    for name in IDS[::2]:
        Image.new("1", (64, 64)).save(root / "targets" / f"{name}_segmentation_1.png")
    keys = "recipe=default", "+model._target_=tests.known_networks.Blank", "validation=auto,closest", "jobs=1"
    runs = by_level(train(f"data.root={root}", *keys), "validation")
    validated = runs["mean"].read_table("split").query("split == 'validation'")["image_id"]
    share = validated.isin(IDS[::2]).mean()
    assert runs[None].read_record().val_score == pytest.approx(share) and share > 0
    assert runs["mean"].read_record().val_score == pytest.approx(share / 2)


def test_there_a_network_learns_whether_there_is_a_lesion_but_in_the_papers_recipes(train, lesions, tmp_path):
    root = shutil.copytree(lesions, tmp_path / "blank")
    Image.new("1", (64, 64)).save(root / "targets" / f"{IDS[0]}_segmentation_1.png")
    [plain] = train("recipe=default")
    runs = train(f"data.root={root}", "data.always_hold_out=true", "recipe=default,paper", "jobs=1")
    found = {
        (run == plain, run.read_record().settings["augmentation"]): "presence"
        in read_checkpoint(run.best_checkpoint)["description"]["network"]
        for run in runs
    }
    assert found == {(True, "standard"): False, (False, "standard"): True, (False, "paper"): False}
