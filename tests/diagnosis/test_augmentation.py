import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.stats import ks_2samp
from torchvision.transforms import InterpolationMode, RandomResizedCrop
from torchvision.transforms import functional as oracle

from lesion_agreement.augmentation import scenario_j
from lesion_agreement.diagnosis.views import Photograph, Views


def picture(size=80, seed=0):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(size, size, 3)), (4, 4, 0))
    return np.clip(128 + 50 * smooth / smooth.std(), 0, 255).astype(np.uint8)


def through(function, pixels, *arguments, **options):
    planes = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    return 255 * function(planes, *arguments, **options).permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    ("name", "amount"),
    [
        *((name, factor) for name in ("brightness", "contrast", "saturation") for factor in (0.7, 1.3)),
        *(("hue", turns) for turns in (-0.1, 0.0, 0.1)),
    ],
)
def test_colour_steps_are_torchvisions(name, amount):
    ours = getattr(scenario_j, f"adjust_{name}")(picture(), amount)
    errors = np.abs(ours - through(getattr(oracle, f"adjust_{name}"), picture(), amount))
    assert ours.dtype == np.uint8
    assert errors.mean() < 1
    assert errors.max() < (12 if name == "hue" else 1)  # a hue has 256 steps, as in Pillow


@pytest.mark.parametrize(("angle", "shear", "scale"), [(70, 20, 1.2), (-35, -15, 0.8), (0, 0, 1)])
def test_affine_is_torchvisions_on_a_mirrored_image(angle, shear, scale):
    mirrored = np.pad(picture(), [(80, 80), (80, 80), (0, 0)], mode="symmetric")
    expected = through(oracle.affine, mirrored, angle, [0, 0], scale, [shear, 0], InterpolationMode.BILINEAR)
    assert np.abs(scenario_j.affine(picture(), angle, shear, scale) - expected[80:-80, 80:-80]).max() < 1.5


@pytest.mark.parametrize(("width", "height"), [(600, 450), (500, 500), (300, 900), (4000, 500)])
def test_crops_are_distributed_as_torchvisions_on_the_unsquashed_image(width, height):
    torch.manual_seed(0)
    generator, image = np.random.default_rng(0), torch.empty(1, height, width)
    theirs = np.array([RandomResizedCrop.get_params(image, (0.4, 1), (3 / 4, 4 / 3)) for _ in range(600)])
    boxes = np.array([scenario_j.draw_crop(width / height, generator) for _ in range(600)]) * np.tile(
        [width, height], 2
    )
    ours = np.column_stack([boxes[:, [1, 0]], (boxes[:, 2:] - boxes[:, :2])[:, ::-1]])
    for mine, expected in zip(ours.T, theirs.T, strict=True):
        blur = np.random.default_rng(1).normal(0, 5, (2, 600))  # theirs are whole pixels
        assert ks_2samp(mine + blur[0], expected + blur[1]).pvalue > 0.001


@pytest.mark.parametrize("augmentation", ["standard", "scenario_j"])
def test_a_replica_depends_on_the_pixels_the_number_and_the_seed_alone(augmentation):
    views, photograph = Views(augmentation, 64), Photograph(picture(), 4 / 3)
    replicas = [views.replica(photograph, number).tobytes() for number in range(12)]
    assert len(set(replicas)) == 12
    copy = Photograph(np.asfortranarray(picture()), 4 / 3)
    assert [views.replica(copy, number).tobytes() for number in reversed(range(12))] == replicas[::-1]
    assert views.replica(photograph, 11, seed=1).tobytes() != replicas[11]


def test_the_first_eight_replicas_are_the_symmetries_of_the_whole_image():
    pixels = picture(64)
    found = {Views("none", 64).replica(Photograph(pixels, 1), number).tobytes() for number in range(8)}
    assert found == {np.rot90(side, turns).tobytes() for side in (pixels, pixels[::-1]) for turns in range(4)}


def test_standard_views_keep_a_central_lesion_and_vary_its_shape_as_a_square_crop_does():
    rows, columns = np.indices((80, 80)) - 39.5
    disc = np.where(np.hypot(rows, columns)[..., None] < 10, 40, [200, 200, 200]).astype(np.uint8)
    generator, stretches = np.random.default_rng(0), []
    for _ in range(100):
        lesion = np.argwhere(Views("standard", 64).random(Photograph(disc, 1), generator)[..., 1] < 110)
        assert np.abs(lesion.mean(axis=0) - 31.5).max() < 26
        stretches.append(np.sqrt(np.divide(*np.linalg.eigvalsh(np.cov(lesion.T))[::-1])))
    assert 4 / 3 < np.quantile(stretches, 0.9) < 1.6
