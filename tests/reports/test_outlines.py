import numpy as np
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab
from skimage.segmentation import find_boundaries

from lesion_agreement.reports.outlines import draw_outlines, draw_prediction, outline_color

RED, BLUE = (255, 0, 0), (0, 0, 255)


def test_the_outline_is_the_inner_boundary_of_the_mask_and_its_hole():
    image, mask = np.zeros((30, 40, 3), np.uint8), np.zeros((30, 40), bool)
    mask[5:25, 5:30] = True
    mask[12:15, 12:15] = False
    drawn = draw_outlines(image, [mask], [RED])
    assert np.array_equal((drawn == RED).all(axis=2), find_boundaries(mask, mode="inner"))
    assert not image.any()


def test_what_a_prediction_misses_and_adds_is_shaded_so_its_inverse_looks_wrong():
    image, mask = np.full((40, 40, 3), 100, np.uint8), np.zeros((40, 40), bool)
    mask[10:30, 10:30] = True
    right, inverted = (draw_prediction(image, [mask], each) for each in (mask, ~mask))
    assert (right[[5, 20], [5, 20]] == 100).all()
    assert (inverted[20, 20].argmax(), inverted[5, 5].argmax()) == (1, 2)  # green and blue
    disputed = draw_prediction(image, [mask, ~mask], ~mask)
    assert 100 < disputed[20, 20, 1] < inverted[20, 20, 1]


def test_masks_are_stretched_and_a_full_one_is_a_frame():
    small = np.zeros((10, 10), bool)
    small[2:6, 3:8] = True
    masks = [small, np.ones((4, 4), bool), np.zeros((4, 4), bool)]
    drawn = draw_outlines(np.zeros((40, 80, 3), np.uint8), masks, [RED, BLUE])
    rows, columns = np.nonzero((drawn == RED).all(axis=2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (8, 23, 24, 63)
    assert (drawn == BLUE).all(axis=2).sum() == 40 * 80 - 38 * 78


def test_the_colours_of_sixteen_annotators_all_look_different():
    colors = np.array([[outline_color(number) for number in range(16)]], np.uint8)
    assert pdist(rgb2lab(colors)[0]).min() > 35
