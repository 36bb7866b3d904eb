import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_class_weight

from lesion_agreement.diagnosis.datamodule import balance_classes
from lesion_agreement.diagnosis.module import DiagnosisModule
from lesion_agreement.diagnosis.networks import Classifier

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 3], [900, 100, 36]))  # class 2 has no image
PRESENT = [0, 1, 3]


def test_weights_are_the_commonest_count_over_each_class():
    weights = balance_classes(LABELS, 4, "weights", 0).weights
    expected = compute_class_weight("balanced", classes=np.array(PRESENT), y=LABELS)
    assert weights[PRESENT] == pytest.approx(expected / expected[0])
    assert weights == pytest.approx([1, 9, 1, 25])


@pytest.mark.parametrize("balance", ["weights", "sampling", "logits", "mixed"])
def test_a_network_that_cannot_tell_images_apart_learns_equal_probabilities(balance):
    rows, weights, offsets, *_ = balance_classes(LABELS, 4, balance, 0)
    assert set(rows) == set(range(len(LABELS)))
    best_in_training = np.bincount(LABELS[rows], minlength=4) * weights
    at_test_time = best_in_training / np.exp(offsets)
    assert at_test_time / at_test_time.sum() == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3], abs=0.002)


def test_none_changes_nothing_and_a_boost_leans_towards_rare_classes():
    plain = balance_classes(LABELS, 4, "none", 0)
    assert plain.rows.tolist() == list(range(len(LABELS)))
    assert (plain.weights == 1).all() and not plain.offsets.any()
    assert np.exp(balance_classes(LABELS, 4, "sampling", 0.5).favour) == pytest.approx([1, 3, 1, 5])


def test_the_favour_is_stored_with_the_network_and_acts_outside_training():
    arguments = "test_vit", 32, ("a", "b"), "none", 0
    network, loaded = Classifier(*arguments), Classifier(*arguments)
    network.favour += torch.tensor([0.0, 2.0])
    loaded.load_state_dict(network.state_dict())
    images = torch.zeros(2, 32, 32, 3, dtype=torch.uint8)
    torch.testing.assert_close(loaded.eval()(images) - loaded.train()(images), torch.tensor([[0.0, 2.0]] * 2))


class LogitsByClass(torch.nn.Embedding):
    """A network that tells the classes apart without fail: its image is the class's number."""

    def __init__(self, n_classes):
        super().__init__(n_classes, n_classes, _weight=torch.zeros(n_classes, n_classes))
        self.register_buffer("favour", torch.zeros(n_classes))


def loss_of(network, labels, balance, smoothing, boost=0.5):
    module = DiagnosisModule(network, balance_classes(labels, 3, balance, boost), label_smoothing=smoothing)
    module.log_means = lambda *_, **__: None
    return lambda: module.training_step({"image": torch.arange(3), "label": torch.arange(3)})


@pytest.mark.parametrize("balance", ["none", "weights", "sampling", "logits", "mixed"])
@pytest.mark.parametrize("smoothing", [0.1, 0.4])
def test_label_smoothing_does_not_turn_a_clear_common_case_into_the_rarest_class(balance, smoothing):
    network = LogitsByClass(3)
    loss = loss_of(network, np.repeat([0, 1, 2], [580, 100, 10]), balance, smoothing)  # as uneven as HAM10000
    optimizer = torch.optim.Adam(network.parameters(), lr=0.1)
    for _ in range(300):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    assert (network.weight + network.favour).argmax(1).tolist() == [0, 1, 2]


def test_without_offsets_or_a_boost_label_smoothing_is_pytorchs():
    network = LogitsByClass(3)
    torch.nn.init.normal_(network.weight)
    expected = torch.nn.functional.cross_entropy(network.weight, torch.arange(3), label_smoothing=0.1)
    torch.testing.assert_close(loss_of(network, np.array([0, 0, 1, 2]), "sampling", 0.1, 0)(), expected)
