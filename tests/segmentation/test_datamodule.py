import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from sklearn.metrics import jaccard_score

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.masks.conditioning import condition
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.module import val_jaccard
from lesion_agreement.segmentation.targets import LESION
from lesion_agreement.training.steps import draw_batch
from tests.lesions import write_lesions


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Images with one, two and three masks."""
    root = tmp_path_factory.mktemp("mixed")
    for n_masks, prefix in enumerate("abc", 1):
        write_lesions(root / "data", 3, n_masks, seed=n_masks, prefix=prefix)
    return load_dataset(DataSettings(root=root / "data", size=64, mask_size=64), root / "cache")


def test_all_annotators_are_drawn_evenly_and_with_their_own_image(data):
    batches = SegmentationDataModule(data, data, augmentation="none", batch_size=9)
    owners = np.repeat(data.images.index, data.images["n_masks"])
    rows = {
        (batches.pixels[owner].tobytes(), (batches.targets.masks[row] * np.uint8(LESION)).tobytes()): row
        for row, owner in enumerate(owners)
    }
    drawn = Counter(
        rows[image.numpy().tobytes(), mask.numpy().tobytes()]
        for step in range(600)
        for image, mask in zip(*batches.batch_at(step).values(), strict=True)
    )
    expected = 600 / data.images["n_masks"][owners]
    assert chisquare([drawn[row] for row in range(len(owners))], expected, ddof=8).pvalue > 0.01


@pytest.mark.parametrize("augmentation", ["paper", "standard"])
def test_augmentations_differ_between_workers_and_epochs(data, augmentation):
    one_image = data.subset(np.arange(9) == 0)

    def two_epochs(num_workers):
        keys = {"augmentation": augmentation, "steps_per_epoch": 4, "num_workers": num_workers}
        seen, loader = [], SegmentationDataModule(one_image, one_image, **keys).train_dataloader()
        for epoch in range(2):
            loader.sampler.set_epoch(epoch)
            seen += [np.sort(batch["image"].numpy(), axis=0).tobytes() for batch in loader]
        return seen

    with_workers = two_epochs(2)
    assert len(set(with_workers)) == 8
    assert with_workers == two_epochs(0)


def test_a_spawned_worker_gets_the_data_without_the_trainer(data):
    batches = SegmentationDataModule(data, data)
    batches.trainer = lambda: "what cannot be pickled"
    torch.testing.assert_close(pickle.loads(pickle.dumps(batches.batch_at))(3), batches.batch_at(3))


def test_an_epoch_shows_every_sample_in_full_batches():
    epochs = [
        np.concatenate([draw_batch(0, step, 17, 8)[0] for step in steps]) for steps in ([0, 1, 2], [3, 4, 5])
    ]
    assert all(len(epoch) == 24 and set(epoch) == set(range(17)) for epoch in epochs)
    assert epochs[0].tolist() != epochs[1].tolist()


def test_validation_takes_the_best_annotator_of_each_image(data):
    batches = list(SegmentationDataModule(data, data, conditioning="opening", batch_size=4).val_dataloader())
    masks = torch.cat(
        [torch.nn.functional.pad(b["masks"], (0, 0, 0, 0, 0, 3 - b["masks"].shape[1])) for b in batches]
    )
    plain = data.conditioned("none")
    # Each prediction is another annotator's opened mask, so no single annotator scores 1 on all.
    chosen = data.images["first_mask"] + data.images.index % data.images["n_masks"]
    predictions = torch.from_numpy(np.stack([condition(plain[row], "opening") for row in chosen]))
    scores = [
        val_jaccard(part, batch, "closest") for part, batch in zip(predictions.split(4), batches, strict=True)
    ]
    assert torch.cat(scores).tolist() == [1] * 9
    assert val_jaccard(predictions, {"masks": masks[:, :1], "n_masks": torch.ones(9)}, "closest").min() < 0.9


def test_padding_gives_an_empty_prediction_no_credit(data):
    batch = SegmentationDataModule(data, data).validation_batch(np.arange(9))
    assert val_jaccard(torch.zeros(9, 64, 64, dtype=torch.bool), batch, "closest").tolist() == [0] * 9


def test_the_mean_over_annotators_counts_each_mask_once(data):
    batch, masks = SegmentationDataModule(data, data).validation_batch(np.arange(9)), data.conditioned("none")
    expected = [
        np.mean([jaccard_score(masks[row].ravel(), masks[own[0]].ravel()) for row in own])
        for own in data.mask_spans()
    ]
    np.testing.assert_allclose(val_jaccard(batch["masks"][:, 0], batch, "mean"), expected, atol=1e-6)


def test_training_masks_are_conditioned_at_the_mask_size(data):
    first = data.subset(np.arange(9) == 0)
    batch = SegmentationDataModule(first, first, augmentation="none", conditioning="bounding_box").batch_at(0)
    np.testing.assert_array_equal(
        batch["mask"][0] / LESION, condition(data.conditioned("none")[0], "bounding_box")
    )
