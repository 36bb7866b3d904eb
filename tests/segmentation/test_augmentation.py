import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from torch.nn.functional import affine_grid, grid_sample

from lesion_agreement.augmentation.grids import draw_motions, moved
from lesion_agreement.augmentation.phones import from_afar
from lesion_agreement.augmentation.pipelines import Augmenter, Colour, Contrast
from tests.lesions import disk

IMAGE = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
MASK = disk(20, 28, 12).view(np.uint8)


def augmenter(name):
    augment = Augmenter(name)
    augment.draw_from(np.random.default_rng(0))
    return augment


@pytest.mark.parametrize(
    ("ours", "pillow"), [(Contrast, ImageEnhance.Contrast), (Colour, ImageEnhance.Color)]
)
@pytest.mark.parametrize("factor", [0.13, 0.5, 0.61, 0.97])
def test_equal_to_pillow_but_for_rounding(ours, pillow, factor):
    for image in (IMAGE, IMAGE // 3, IMAGE // 2 + 128):
        expected = np.asarray(pillow(Image.fromarray(image)).enhance(factor)).astype(int)
        difference = np.abs(ours(p=1).apply(image, factor=factor) - expected)
        # Newer versions of Pillow round the blend, and one grey in a thousand is a level off OpenCV's.
        assert difference.max() <= 2
        assert np.mean(difference > 1) < 0.002


def test_factors_are_the_papers():
    transform = Contrast(p=1)
    transform.set_random_seed(0)
    factors = [transform.get_params()["factor"] for _ in range(2000)]
    assert (np.mean(factors), np.std(factors)) == pytest.approx((0.5, 0.1), abs=0.01)


def test_noise_has_sd_2_and_does_not_wrap():
    augment = augmenter("paper")
    noise = augment(np.full_like(IMAGE, 100), MASK, 1)[0] - 100.0
    assert (noise.mean(), noise.std()) == pytest.approx((0, 2), abs=0.06)
    assert augment(np.full_like(IMAGE, 255), MASK, 1)[0].min() > 240
    assert augment(np.zeros_like(IMAGE), MASK, 1)[0].max() < 15


def test_each_noisy_view_has_noise_of_its_own():
    augment = augmenter("paper")
    noises = [augment(np.full_like(IMAGE, 100), MASK, 1)[0].ravel() for _ in range(30)]
    assert np.abs(np.corrcoef(noises) - np.eye(30)).max() < 5 / np.sqrt(IMAGE.size)


def test_the_paper_shows_four_views_and_leaves_the_mask():
    augment = augmenter("paper")
    views = [augment(IMAGE, MASK, view) for view in range(augment.n_views)]
    assert [np.array_equal(image, IMAGE) for image, _ in views] == [True, False, False, False]
    assert all(np.array_equal(mask, MASK) for _, mask in views)


def test_the_mask_moves_with_its_image():
    augment = augmenter("standard")
    for _ in range(20):
        image, mask = augment(np.repeat(255 * MASK[..., None], 3, 2), MASK, 0)
        bright = image[..., 1] > 120
        assert (bright & (mask > 0)).sum() / (bright | (mask > 0)).sum() > 0.9


@pytest.mark.parametrize(
    ("shape", "kind", "tolerance"), [((4, 7, 7, 40), torch.half, 0.5), ((4, 28, 28), torch.uint8, 0.8)]
)
def test_features_and_masks_move_as_by_grid_sample(shape, kind, tolerance):
    generator = np.random.default_rng(0)
    squares, motions = torch.tensor(generator.integers(256, size=shape)).to(kind), draw_motions(4, generator)
    planes = squares.reshape(*shape[:3], -1).permute(0, 3, 1, 2).float()
    points = affine_grid(torch.tensor(motions), planes.shape, align_corners=False)
    expected = grid_sample(planes, points, padding_mode="border", align_corners=False).permute(0, 2, 3, 1)
    found = moved(squares, motions)
    assert found.dtype == kind and (found - expected.reshape(shape)).abs().max() < tolerance


def test_from_afar_the_lesion_is_smaller_and_alone_and_lies_under_its_masks():
    lesion = disk(26, 36, 20)
    masks = np.dstack([255 * lesion, 85 * lesion]).astype(np.uint8)
    skin = np.full_like(IMAGE, 100)
    for seed in range(20):  # one seed gives both the same blotches
        (view, moved_masks), (plain, _) = (
            from_afar(image, masks, np.random.default_rng(seed))
            for image in (np.where(lesion[..., None], 20, skin), skin)
        )
        differs, mask = np.abs(view[..., 0] / plain[..., 0] - 1) > 0.3, moved_masks[..., 0] > 0
        assert 0.005 < mask.mean() < 0.17
        assert (differs & mask).sum() / (differs | mask).sum() > 0.75
        assert np.array_equal(moved_masks[..., 1], 85 * mask)


def test_from_afar_takes_no_black_frame_for_the_skin():
    lesion = disk(32, 32, 12)
    image = np.where(disk(32, 32, 22)[..., None], np.full_like(IMAGE, 160), 0)
    image[lesion > 0] = 80
    for seed in range(20):
        view, mask = from_afar(image, lesion.astype(np.uint8), np.random.default_rng(seed))
        assert view[mask > 0][:, 0].mean() > 30


@pytest.mark.parametrize("level", [0, 255])
def test_wide_takes_an_empty_or_a_full_mask(level):
    augment = augmenter("wide")
    for _ in range(20):
        image, mask = augment(IMAGE, np.full_like(MASK, level), 0)
        assert mask.max() == level and mask.shape == MASK.shape and image.std() > 5
