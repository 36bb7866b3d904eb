"""Every public function on masks reads each form of a mask alike, and refuses what is none."""

import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

from lesion_agreement import masks
from lesion_agreement.masks.checks import as_mask
from lesion_agreement.masks.consensus import majority
from tests.lesions import disk

MASKS = [disk(30, 30, 15) & ~disk(30, 30, 4) | disk(5, 5, 3), disk(34, 30, 12), disk(22, 36, 18)]
OTHER_ARGUMENTS = {"conditioning": "convex_hull", "method": "staple", "height": 20, "width": 30}
OTHER_ARGUMENTS["image"] = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
FUNCTIONS = {
    name: function
    for module in pkgutil.iter_modules(masks.__path__, f"{masks.__name__}.")
    for name, function in inspect.getmembers(import_module(module.name), inspect.isfunction)
    if function.__module__ == module.name and not name.startswith("_")
}
for name in "jaccard", "dice", "recall", "positive_part", "as_masks":  # the first take counts or logits
    del FUNCTIONS[name]
ON_SEVERAL = [name for name, f in FUNCTIONS.items() if {"masks", "second", "truth"} & set(f.__annotations__)]
ON_SEVERAL.remove("lesion_contrast")  # which takes any sizes
FORMS = {
    "0/255": lambda mask: mask * np.uint8(255),
    "0/1": lambda mask: mask.astype(np.uint8),
    "int64": lambda mask: mask * 255,
    "float": lambda mask: mask.astype(np.float32),
    "lists": lambda mask: mask.tolist(),
    "1-bit picture": lambda mask: np.asarray(Image.fromarray(mask)),  # booleans whose bytes are 255
}
NO_MASKS = {
    "probabilities": lambda mask: mask * 0.8 + 0.1,
    "faint": lambda mask: mask * 0.1,
    "classes": lambda mask: mask + np.eye(64, dtype=int) * 2,
    "1 and 255": lambda mask: np.where(mask, 255, np.eye(64)),
    "NaN": lambda mask: np.where(mask, 1, np.nan),
    "RGB": lambda mask: np.dstack([mask] * 3),
    "a path": lambda mask: "mask.png",
}


def call(name, given):
    left, known = iter(given), OTHER_ARGUMENTS | {"masks": given}
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    return FUNCTIONS[name](*(known[each] if each in known else next(left) for each in parameters))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_form_gives_the_result_of_booleans(name):
    expected = np.asarray(call(name, MASKS))
    for form, convert in FORMS.items():
        for given in [convert(mask) for mask in MASKS], [convert(MASKS[0]), *MASKS[1:]]:
            np.testing.assert_array_equal(np.asarray(call(name, given)), expected, form, strict=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_is_no_mask_is_refused(name):
    for spoil in NO_MASKS.values():
        with pytest.raises(ValueError, match="A mask "):
            call(name, [spoil(MASKS[0]), *MASKS[1:]])


@pytest.mark.parametrize("name", ON_SEVERAL)
def test_unequal_shapes_are_refused_even_where_they_broadcast(name):
    for other in MASKS[1][:1], MASKS[1][:50]:
        with pytest.raises(ValueError, match="one shape"):
            call(name, [MASKS[0], other])


def test_the_majority_of_grey_levels_is_not_their_union():
    votes = np.array([[[255, 255, 255, 0]], [[255, 255, 0, 0]], [[255, 0, 0, 0]]], np.uint8)
    assert majority(votes).tolist() == [[True, True, False, False]]


def test_booleans_are_not_copied():
    assert as_mask(MASKS[0]) is MASKS[0]
