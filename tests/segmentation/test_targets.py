import pickle

import numpy as np
import pytest

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.masks.conditioning import condition
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.targets import LESION, Targets, kappa_weights
from tests.lesions import write_lesions


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two images each with two, one and three masks."""
    root = tmp_path_factory.mktemp("mixed")
    for n_masks, prefix in zip((2, 1, 3), "abc", strict=True):
        write_lesions(root / "data", 2, n_masks, seed=n_masks, prefix=prefix)
    return load_dataset(DataSettings(root=root / "data", size=64, mask_size=64), root / "cache")


def simpleitk_staple(masks):
    sitk = pytest.importorskip("SimpleITK")
    images = [sitk.GetImageFromArray(mask.astype(np.uint8)) for mask in masks]
    return sitk.GetArrayFromImage(sitk.STAPLE(images, 1.0)) if len(masks) > 1 else masks[0]


ORACLES = {
    "majority": lambda masks: np.mean(masks, axis=0) >= 0.5,
    "soft": lambda masks: np.mean(masks, axis=0),
    "staple": simpleitk_staple,
}


@pytest.mark.parametrize("conditioning", ["none", "bounding_box"])
@pytest.mark.parametrize("target", ORACLES)
def test_a_target_is_the_consensus_of_the_conditioned_masks(data, target, conditioning):
    targets = pickle.loads(pickle.dumps(Targets(data, target, conditioning)))  # as a loader's worker has it
    plain = data.conditioned("none")
    drawn = targets.draw(np.arange(6), np.random.default_rng(0))
    for image, levels in zip(data.images.itertuples(), drawn, strict=True):
        masks = [condition(plain[image.first_mask + at], conditioning) for at in range(image.n_masks)]
        np.testing.assert_allclose(levels / LESION, ORACLES[target](masks), atol=1 / LESION)


def test_soft_targets_keep_their_levels_through_augmentation(data):
    batches = SegmentationDataModule(data, data, batch_size=6, target="soft")
    levels = np.unique([batches.batch_at(step)["mask"] for step in range(4)]) / LESION
    np.testing.assert_allclose(levels, [0, 1 / 3, 1 / 2, 2 / 3, 1])


def test_weights_follow_kappa_and_keep_the_size_of_the_loss():
    assert kappa_weights(np.array([0.9, 0.3, -0.2, np.nan])).tolist() == pytest.approx([2.25, 0.75, 0, 1])


def test_each_image_of_a_batch_has_its_own_weight(data):
    batch = SegmentationDataModule(data, data, augmentation="none", batch_size=6, weighting="kappa").batch_at(
        0
    )
    by_image = {data.pixels()[row].tobytes(): w for row, w in enumerate(kappa_weights(data.kappas("none")))}
    assert batch["weight"].tolist() == [by_image[image.numpy().tobytes()] for image in batch["image"]]
    assert len(set(batch["weight"].tolist())) > 2


def test_the_levels_are_runs_scored_against_the_same_masks(train):
    (plain,) = train("target=random", "weighting=none")
    (other,) = set(train("target=soft", "weighting=kappa")) - {plain}
    added = other.read_record().settings.items() - plain.read_record().settings.items()
    assert added == {("target", "soft"), ("weighting", "kappa")}
    assert not {"target", "weighting", "folds"} & plain.read_record().settings.keys()
    first, second = (run.read_table("counts").eval("tp + fn") for run in (plain, other))
    assert first.equals(second)


@pytest.mark.parametrize("level", ["target=staple", "weighting=kappa"])
def test_a_level_that_would_change_nothing_is_refused(train, other_lesions, level):
    with pytest.raises(SystemExit, match=f"{level} would change nothing"):
        train(f"data.root={other_lesions}", level)
