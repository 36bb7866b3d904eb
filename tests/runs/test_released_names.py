"""A command names its run as the releases did, so that no stored run is trained again.

If a new key fails these tests, see `lesion_agreement/runs/naming.py`.
"""

import json

import pytest
from hydra.core.plugins import Plugins

from hydra_plugins.lesion_agreement_sweeper import StudySweeper
from lesion_agreement.cli.job import run_settings
from tests.budgets import composed
from tests.runs.releases import RELEASED, name_and_seed

NAMES = json.loads((RELEASED / "0.3.0/names.json").read_text())
RECIPES_OF_0_2 = json.loads((RELEASED / "0.2.0/recipes.json").read_text())

# The keys that give back what 0.4.0 changed in a recipe, by a word of the command.
AS_IN_0_3 = {
    "segmentation recipe=quick": "augmentation=standard",
    **dict.fromkeys(("segmentation recipe=probe", "=disputed_", "=suspect_masks"), "augmentation=none"),
}
# The keys that give back what 0.3.0 changed in a recipe.
SUPERPIXELS = "data.superpixels=1000 thresholds=half loss.jaccard_weight=1 loss.rare_weight=0"
AS_IN_0_2 = {
    "attributes default": SUPERPIXELS,
    "attributes demo": SUPERPIXELS,
    "attributes quick": f"{SUPERPIXELS} encoders.pooled=resnet18.tv_in1k batch_sizes.pooled=8 "
    "augmentation=standard model.max_stride=null model.frozen_stages=0 model.frozen_depthwise=false "
    "optimizer.encoder_lr_factor=0.3 trainer.steps_per_epoch=100 trainer.max_epochs=10",
    "diagnosis quick": "rare_boost=0.75 data.batch_size=32 model.frozen_stages=2 "
    "optimizer.encoder_lr_factor=0.3 trainer.steps_per_epoch=450 trainer.max_epochs=3",
    "segmentation quick": "augmentation=standard model.frozen_depthwise=false trainer.steps_per_epoch=200 "
    "trainer.max_epochs=7",
}


@pytest.mark.parametrize("keys", NAMES)
def test_a_run_has_the_name_and_the_draws_that_0_3_gave_it(keys, released_data, monkeypatch):
    monkeypatch.chdir(released_data)
    monkeypatch.syspath_prepend(released_data)
    as_before = [earlier for word, earlier in AS_IN_0_3.items() if word in keys]
    assert name_and_seed(" ".join([keys, *as_before]), released_data) == NAMES[keys]


@pytest.mark.parametrize("name", AS_IN_0_2)
def test_a_recipe_of_0_2_can_be_had_again(name):
    task, recipe = name.split()
    Plugins.instance().register(StudySweeper)
    config = composed("train", [f"task={task}", f"recipe={recipe}", *AS_IN_0_2[name].split()])
    levels = run_settings(config).effective()
    for left_to_the_data in "validation", "model.presence", "selection.equal_steps":
        levels.pop(left_to_the_data, None)
    assert levels == RECIPES_OF_0_2[name]
