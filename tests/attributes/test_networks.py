import numpy as np
import pytest
import torch
from scipy import ndimage

from lesion_agreement.attributes.networks import make_network, overlap_loss, patch_scene, pool
from lesion_agreement.augmentation.views import Replica, draw_replicas
from lesion_agreement.augmentation.warps import turn_and_zoom
from lesion_agreement.data.attributes.superpixels import survey
from tests.attributes.chequers import grid


def test_pooling_agrees_with_scipy():
    logits, numbers = torch.randn(2, 3, 9, 9), torch.randint(4, (2, 9, 9))
    means, shares = pool(logits, numbers)
    assert means[1, :4, 2].tolist() == pytest.approx(ndimage.mean(logits[1, 2], numbers[1], range(4)), 1e-3)
    assert shares[1, 3] == pytest.approx((numbers[1] == 3).float().mean())
    assert not means[:, 4:].any()


def test_the_loss_by_hand_and_no_gradient_for_an_unknown_attribute():
    logits = torch.zeros(1, 2, 2, requires_grad=True)
    loss = overlap_loss(logits, torch.tensor([[[1.0, 0], [0, 0]]]), torch.tensor([[[0.75, 0], [0.25, 0]]]))
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2) + 1 - 0.375 / 0.875, abs=2e-3)
    assert logits.grad[0].sign().tolist() == [[-1, 0], [1, 0]]


def test_the_patch_loss_is_cross_entropy_and_forgives_what_is_unknown():
    network = make_network("patches", "test_resnet", 16).eval()
    patches, labels = torch.randint(256, (3, 16, 16, 3)), torch.tensor([0, 4, 5])
    loss = network.loss({"image": patches, "allowed": torch.eye(6, dtype=torch.bool)[labels]})
    assert loss.item() == pytest.approx(torch.nn.functional.cross_entropy(network(patches), labels).item())
    forgiven = network.loss({"image": patches, "allowed": torch.ones(3, 6, dtype=torch.bool)})
    assert forgiven.item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("kind", ["pooled", "patches"])
def test_a_mirrored_replica_speaks_of_the_same_superpixels(kind):
    network = make_network(kind, "test_resnet", 33).eval()
    numbers = grid(3, 3)[:33, :33].astype(np.uint16) * 2  # with unused numbers
    image = np.random.default_rng(0).integers(256, size=(33, 33, 3), dtype=np.uint8)
    plain = network.read(dict.fromkeys((None, 33), image), numbers)
    mirrored = network.read(dict.fromkeys((None, 33), image[::-1]), numbers[::-1].copy())
    if kind == "patches":  # a centroid between two rows rounds either way
        mirrored["rows"] = 32 - plain["rows"].flip(1)
    with torch.no_grad():
        result = network.probabilities([plain], [Replica((1,))])[0]
        assert torch.allclose(result, network.probabilities([mirrored], [Replica()])[0], atol=1e-6)
    assert result.any(1).nonzero()[:, 0].tolist() == list(range(0, 18, 2))


def test_patches_lie_around_their_superpixels():
    numbers = grid(2, 3).astype(np.uint16)
    scene = patch_scene(np.dstack([numbers.astype(np.uint8)] * 3), *survey(numbers), side=8)
    for number, rows, columns in zip(scene["numbers"], scene["rows"], scene["columns"], strict=True):
        assert (scene["image"][rows][:, columns] == number).all()


def test_the_papers_network_takes_both_patch_sizes():
    with torch.device("meta"):
        network = make_network("patches", "inception_v4", 128).eval()
        assert [network(torch.zeros(2, side, side, 3)).shape for side in (128, 299)] == [(2, 6)] * 2


def test_replicas_follow_the_seed():
    image = torch.randint(60, 200, (1, 8, 8, 3))
    first, again, other = (torch.cat([r.show(image) for r in draw_replicas(16, seed)]) for seed in (0, 0, 1))
    assert len(first.unique(dim=0)) == 16
    assert first.equal(again) and not first.equal(other)
    assert [replica.show(image).equal(image) for replica in draw_replicas(0, 0)] == [True]


def test_augmentation_moves_the_map_with_the_image_and_keeps_the_centre():
    numbers = grid(3, 3).astype(np.int16)
    image = np.dstack([np.isin(numbers, (0, 1, 4)) * np.uint8(255)] * 3)
    for seed in range(8):
        moved, moved_numbers = turn_and_zoom(np.random.default_rng(seed), image, numbers)
        assert np.mean((moved[..., 0] > 128) == np.isin(moved_numbers, (0, 1, 4))) > 0.98
        assert moved_numbers[18, 18] == 4
