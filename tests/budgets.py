"""What shrinks a training of any task, recipe or experiment to a fraction of a second."""

from hydra import compose, initialize_config_module

_OF_ALL = (
    *("model.encoder=test_resnet", "model.pretrained=false", "trainer.accelerator=cpu"),
    *("data.size=32", "data.mask_size=64", "data.batch_size=4", "data.num_workers=0"),
    *("trainer.max_epochs=1", "trainer.steps_per_epoch=2", "trainer.precision=32-true"),
)
_BY_TASK = {
    "segmentation": ("model.width=2",),
    "diagnosis": ("replicas.holdout=2", "replicas.test=2"),
    "attributes": ("replicas=1", "model.patch_size=16", "data.superpixels=100"),
    "synthesis": (
        *("model.width=4", "model.blocks=1", "model.downsamplings=2"),
        *("data.height=null", "data.superpixels=12"),
    ),
}


def tiny_budget(task):
    return [*_OF_ALL, *_BY_TASK[task]]


def composed(command, overrides):
    """The command's config for one job, with Hydra's own part."""
    with initialize_config_module("lesion_agreement.conf", version_base="1.3"):
        return compose(command, list(overrides), return_hydra_config=True)
