import numpy as np
import pytest

from lesion_agreement.masks.shape import tortuosity
from tests.lesions import disk


def test_detail_does_not_depend_on_size_or_on_the_number_of_parts():
    shapes = [disk(32, 32, 8), disk(32, 32, 30), disk(10, 10, 8) | disk(50, 50, 8), np.ones((9, 40), bool)]
    assert [tortuosity(shape) for shape in shapes] == pytest.approx([1.04] * 4, abs=0.05)


def test_bays_and_holes_add_their_length():
    square = np.ones((41, 41), bool)
    bay, hole = square.copy(), square.copy()
    bay[:20, 18:23] = hole[10:30, 10:30] = False
    corner = 2 - np.sqrt(2)  # the outline cuts each inner corner
    assert tortuosity(bay) == pytest.approx((160 + 2 * 20 - 2 * corner) / 160)
    assert tortuosity(hole) == pytest.approx((160 + 4 * 21 - 4 * corner) / 160)


def test_no_outline_has_no_detail():
    assert np.isnan([tortuosity(np.zeros((8, 8), bool)), tortuosity(disk(9, 9, 0))]).all()
