import numpy as np
import pytest
import torch
from scipy.ndimage import label
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from lesion_agreement import api
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.heads import Heads
from lesion_agreement.segmentation.losses import matched, segmentation_loss, soft_ged
from lesion_agreement.segmentation.networks import Segmenter
from tests.lesions import disk

MASKS = torch.tensor(np.float32([disk(30, 30, radius) for radius in (8, 12, 16, 20)]))


@pytest.mark.parametrize("seed", range(5))
def test_the_matching_is_the_hungarian_methods_under_the_loss(seed):
    logits = (
        torch.randn(4, 64, 64, generator=torch.Generator().manual_seed(seed)) * 3
        + 2 * MASKS.roll(seed, 0)
        - 3
    )
    costs = [[segmentation_loss(each[None, None], mask[None, None]) for each in logits] for mask in MASKS]
    paired, weights = matched(logits[None], MASKS[None], torch.tensor([4]), torch.ones(1))
    assert torch.equal(paired[0], logits[linear_sum_assignment(costs)[1]]) and (weights == 1).all()


def test_a_lone_mask_goes_to_its_nearest_outline_unless_the_others_saw_nothing():
    logits, masks = (20 * MASKS - 10)[None], MASKS[[2, 2, 2, 2]][None]
    paired, weights = matched(logits, masks, torch.tensor([1]), torch.ones(1))
    assert torch.equal(paired[0, 0], logits[0, 2]) and weights.tolist() == [[1, 0, 0, 0]]
    assert torch.equal(matched(logits, masks, torch.tensor([1]), torch.tensor([0.25]))[0][0, 0], logits[0, 0])
    assert not matched(logits, 0 * masks, torch.tensor([0]), torch.zeros(1))[1].any()


@pytest.mark.parametrize(
    ("share", "n_drawn"), [(0.05, 0), (0.25, 1), (0.45, 2), (0.55, 2), (0.7, 3), (0.9, 4)]
)
def test_as_many_outlines_are_drawn_as_annotators_would_see_a_lesion(share, n_drawn):
    shapes = 20 * MASKS - 10
    planes = torch.cat([shapes[:1], shapes, torch.full((1, 64, 64), share).logit()])
    masks, outlines = Heads.of(planes[None], 1, 4).drawn()
    assert ((outlines[0, :n_drawn] > 0) != MASKS[:n_drawn]).sum((1, 2)).le(8).all() and (
        outlines[0, n_drawn:] < 0
    ).all()
    assert (masks > 0).any() == (share > 0.5)


@pytest.mark.parametrize(
    ("architecture", "encoder", "width"),
    [("linknet", "test_resnet", None), ("fusionnet", None, 2), ("probe_pyramid", "test_vit", None)],
)
def test_every_kind_of_network_takes_both_heads(architecture, encoder, width):
    network = Segmenter(architecture, encoder, 64, width, outlines=3, styles=["a", "b"], style="b").eval()
    images = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    masks, outlines = network(images, every_head=True).drawn()
    assert masks.shape == outlines.shape == (2, 3, 64, 64)
    assert torch.equal(network(images), masks[:, 2])
    assert torch.equal(network.with_outlines(images), torch.cat([masks[:, 2:], outlines], 1))


def test_an_images_masks_move_with_it_and_keep_their_styles(lesions, shared_cache):
    data = api.load_dataset(f"data.root={lesions}", f"cache_dir={shared_cache}", "data.size=64")
    data = data.subset(np.arange(24) % 4 > 0)  # where the second mask is the wider
    heads = {"outlines": 6, "styles": [1, 2] * 18}
    batch = SegmentationDataModule(data, data, batch_size=12, target="soft", **heads).batch_at(0)
    first, second, *repeats = batch["masks"].int().unbind(1)
    assert torch.equal((first + second) // 2, batch["mask"].int())
    assert torch.equal(torch.stack(repeats), torch.stack([first, second] * 2))
    assert torch.equal(batch["style"] == 2, first.sum((1, 2)) > second.sum((1, 2)))
    assert set(batch["style"].tolist()) == {1, 2} and batch["n_masks"].tolist() == [2] * 12


def test_the_soft_ged_of_sharp_outlines_is_the_ged_less_the_masks_own_term():
    masks = MASKS.roll(3, 2)
    ours, theirs = MASKS.flatten(1).numpy() > 0, masks[:3].flatten(1).numpy() > 0
    expected = 2 * cdist(ours, theirs, "jaccard").mean() - cdist(ours, ours, "jaccard").mean()
    found = soft_ged((40 * MASKS - 20)[None], masks[None], torch.tensor([[1.0, 1, 1, 0]]))
    assert found.item() == pytest.approx(expected, abs=0.003)


def test_a_checkerboard_does_not_reach_the_outlines():
    board = torch.tensor([[3.0, -3], [-3, 3]]).tile(32, 32)
    outlines = Heads.of((4 * MASKS - 2 + board)[None], 1, 2).outlines
    assert [label(each > 0)[1] for each in outlines[0]] == [1, 1]
