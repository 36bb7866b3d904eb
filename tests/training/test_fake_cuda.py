"""Each task's forward pass and loss on fake CUDA tensors, which refuse a tensor that is left on the CPU."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from lesion_agreement.augmentation.views import draw_replicas
from lesion_agreement.segmentation.inference import Ensemble
from tests.annotated_lesions import write_annotated
from tests.budgets import tiny_budget
from tests.training.plans import trained

pytestmark = pytest.mark.filterwarnings("ignore:You are trying to `self.log")


class Built(BaseException):
    """Ends a run where its training would begin."""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_annotated(folder := tmp_path_factory.mktemp("fake_cuda") / "data", count=20)
    return folder


@pytest.fixture
def build(root, shared_cache, tmp_path, monkeypatch):
    """The module and the DataModule, as train makes them."""

    def stop(module, datamodule, *_):
        raise Built(module, datamodule)

    def build(task, *keys):
        monkeypatch.setattr("lesion_agreement.training.run.fit", stop)
        places = f"data.root={root}", f"cache_dir={shared_cache}"
        with pytest.raises(Built) as built:
            trained(tmp_path, f"task={task}", *places, *tiny_budget(task), *keys)
        return built.value.args

    return build


def fake_cuda(*parts):
    """A mode in which these modules and batches are on a GPU. Only registered tensors move."""
    mode = FakeTensorMode(allow_non_fake_inputs=True)

    def moved(values):
        return mode.from_tensor(values.detach()).to("cuda:0")

    with mode:
        for part in parts:
            if isinstance(part, dict):
                part.update({name: moved(values) for name, values in part.items()})
                continue
            part._device = torch.device("cuda", 0)
            for layer in part.modules():
                for store in (layer._parameters, layer._buffers):
                    store.update(
                        {name: moved(values) for name, values in store.items() if values is not None}
                    )
    return mode


@pytest.mark.parametrize(
    "keys",
    [
        "segmentation",
        "segmentation model=deeplab recipe=paper target=soft weighting=kappa",
        "segmentation model=fusionnet model.presence=true",
        "segmentation model.outlines=3",
        "segmentation recipe=probe model=deeplab",
        "diagnosis",
        "diagnosis recipe=probe",
        "attributes",
        "attributes model=patches",
        "attributes recipe=probe",
        "synthesis recipe=quick",
    ],
)
def test_a_step_keeps_every_tensor_on_the_gpu(build, keys):
    module, datamodule = build(*keys.split())
    batch, losses = next(iter(datamodule.train_dataloader())), []
    module._optimize = lambda loss, *_: losses.append(loss)  # the GAN steps its optimisers itself
    with fake_cuda(module, batch):
        returned = module.train().training_step(batch)
    assert {(loss.device.type, loss.ndim) for loss in losses or [returned]} == {("cuda", 0)}


def test_lesions_are_validated_and_predicted_on_the_gpu(build):
    module, datamodule = build("segmentation")
    batch = next(iter(datamodule.val_dataloader()))
    with fake_cuda(module, batch):
        module.eval().validation_step(batch)
        assert Ensemble([module.network], flips=True)([batch["image"]]).is_cuda


@pytest.mark.parametrize("model", ["pooled", "patches"])
def test_attributes_are_predicted_on_the_gpu(build, model):
    module, datamodule = build("attributes", f"model={model}")
    scene = next(iter(datamodule.val_dataloader()))
    with fake_cuda(module, scene):
        assert module.network.eval().probabilities([scene], draw_replicas(2, 0)).is_cuda


def test_a_tensor_left_on_the_cpu_is_noticed(build):
    module, datamodule = build("diagnosis")
    batch, offsets = next(iter(datamodule.train_dataloader())), module.offsets
    with fake_cuda(module, batch), pytest.raises(RuntimeError, match=r"(?i)device"):
        module.offsets = offsets
        module.training_step(batch)
