"""Mask values, polarity and orientation, and which files are predictions."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from lesion_agreement.data.attributes.masks import attribute_masks
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.masks.resize import resize_mask
from tests.cases.files import outline, photograph, write

EMPTY = np.zeros_like(outline(0))
CORNER = np.hypot(*np.indices(EMPTY.shape)) < 20
ORDINARY = [outline(number) for number in range(10)]
WITH_BLANKS = [*ORDINARY[:4], EMPTY, EMPTY, ~EMPTY]


def painted(skin, lesion, extension="png", **options):
    colors = np.array([skin, lesion], np.uint8)
    return lambda stem, mask: write(f"{stem}.{extension}", colors[mask.astype(int)], **options)


def indexed(colors, lesion=1):
    def save(stem, mask):
        picture = Image.fromarray((mask == bool(lesion)).astype(np.uint8))
        picture.putpalette(colors)
        picture.save(write(f"{stem}.png", ""))

    return save


def white_is_zero(stem, mask):
    tifffile.imwrite(write(f"{stem}.tif", ""), mask * np.uint8(255), photometric="miniswhite")


PLAIN, BLACK_ON_WHITE = painted(0, 255), painted(255, 0)
VIRIDIS = painted((68, 1, 84, 255), (253, 231, 36, 255))
WHITE_FIRST = [255] * 3 + [0] * 3
FORMS = {
    "viridis": (VIRIDIS, None),
    "1 and 2": (painted(1, 2), None),
    "0 and 1": (painted(0, 1), None),
    "grey ground": (painted(128, 255), None),
    "black on clear": (painted((0, 0, 0, 0), (0, 0, 0, 255)), None),
    "coloured palette": (indexed([0, 0, 200, 250, 250, 0]), None),
    "palette, white lesion": (indexed(WHITE_FIRST, lesion=0), None),
    "palette, black lesion, stated": (indexed(WHITE_FIRST), "black"),
    "palette, white lesion, stated": (indexed(WHITE_FIRST, lesion=0), "white"),
    "inverted table, stated": (white_is_zero, "black"),
    "black on white": (BLACK_ON_WHITE, "black"),
    "red on white": (painted((255, 255, 255), (200, 0, 0)), "black"),
}


def write_set(pattern, masks, form=PLAIN):
    for number, mask in enumerate(masks):
        write(f"d/images/x{number}.jpg", photograph(number))
        form(pattern.format(number), mask)


def load(need="masks", **keys):
    return load_dataset(DataSettings(root="d", size=32, mask_size=32, **keys), Path("cache"), need)


def small(masks):
    return [resize_mask(mask, 32, 32) for mask in masks]


@pytest.fixture
def jaccard(command):
    def run(*keys):
        command("evaluate", "predictions=p", "data.root=d", "output_dir=scores", *keys)
        return json.loads(Path("scores/summary.json").read_text())["jaccard"]

    return run


@pytest.mark.parametrize("name", FORMS)
def test_blank_masks_and_corner_lesions_follow_their_set(jaccard, name):
    form, color = FORMS[name]
    masks = [*WITH_BLANKS, CORNER]
    write_set("d/masks/x{}", masks, form)
    write_set("p/x{}", masks, form)
    np.testing.assert_array_equal(list(load(lesion_color=color).conditioned("none")), small(masks))
    assert jaccard(*[f"data.lesion_color={color}", f"predictions_color={color}"] * bool(color)) == 1
    rows = Path("scores/scores.csv").read_text().splitlines()
    empty = rows[0].split(",").index("empty_prediction")
    assert [row.split(",")[empty] == "True" for row in rows[1:]] == [not mask.any() for mask in masks]


def test_coloured_blank(jaccard):
    write_set("d/masks/x{}", WITH_BLANKS)
    write_set("p/x{}", WITH_BLANKS, VIRIDIS)
    assert jaccard() == 1


def test_a_coloured_blank_in_a_jpeg():
    write_set("d/masks/x{}", WITH_BLANKS, painted((68, 1, 84), (253, 231, 36), "jpg"))
    assert load().masks["area"].tolist()[4:] == [0, 0, 1]


def test_blanks_of_a_colour_that_nothing_explains(jaccard):
    write_set("d/masks/x{}", [EMPTY] * 3)
    write_set("p/x{}", [EMPTY] * 3, VIRIDIS)
    with pytest.raises(SystemExit, match=r"x0\.png.*all of one colour.*predictions_color=black"):
        jaccard()
    assert (jaccard("predictions_color=black"), jaccard("predictions_color=white")) == (1, 0)


def test_an_annotator_who_drew_nothing_is_read_like_the_others():
    write_set("d/masks/one/x{}", ORDINARY[:2], VIRIDIS)
    write_set("d/masks/two/x{}", [EMPTY] * 2, VIRIDIS)
    assert (load().masks["area"] > 0).tolist() == [True, False] * 2


def test_values_may_differ_between_files():
    write_set("d/masks/x{}", WITH_BLANKS, painted(0, 1))
    PLAIN("d/masks/x0", ORDINARY[0])
    np.testing.assert_array_equal(list(load().conditioned("none")), small(WITH_BLANKS))


@pytest.mark.parametrize("form", [indexed(WHITE_FIRST), white_is_zero])
def test_a_palette_that_shows_the_lesion_black_needs_the_key(form):
    write_set("d/masks/x{}", ORDINARY[:2], form)
    with pytest.raises(UserError, match="2 of 2 masks look inverted"):
        load()


def test_few_inverted(jaccard):
    write_set("d/masks/x{}", ORDINARY)
    write_set("d/masks/x{}", ORDINARY[:2], BLACK_ON_WHITE)
    write_set("p/x{}", ORDINARY)
    with pytest.raises(
        SystemExit, match=r"x0\.png.*x1\.png: 2 of 10 masks look inverted.*lesion_color=black"
    ):
        jaccard()
    with pytest.raises(UserError, match="2 of 10 masks look inverted"):
        load(skip_bad_files=True)
    assert jaccard("data.lesion_color=black") == 1
    assert jaccard("data.lesion_color=white") == pytest.approx(0.8)
    np.testing.assert_array_equal(list(load(lesion_color="black").conditioned("none")), small(ORDINARY))


@pytest.mark.parametrize("name", ["viridis", "black on white"])
def test_attribute_masks_follow_their_set(jaccard, name):
    form, color = FORMS[name]
    write_set("d/masks/x{}_attribute_pigment_network", WITH_BLANKS, form)
    write_set("p/x{}_attribute_pigment_network", WITH_BLANKS)
    if color:
        with pytest.raises(UserError, match="look inverted"):
            load("attributes")
        assert (
            load("attributes", lesion_color="white").digest != load("attributes", lesion_color=color).digest
        )
    bits = attribute_masks(load("attributes", lesion_color=color), *EMPTY.shape)
    np.testing.assert_array_equal(list(bits), WITH_BLANKS)
    assert jaccard("task=attributes", f"data.lesion_color={color or 'null'}") == 1


@pytest.mark.parametrize("name", ["ISIC_000000{}", "x{}"])
def test_orientation_key(jaccard, name):
    upside_down = Image.Exif()
    upside_down[274] = 3
    for number in range(3):
        write(f"d/images/{name.format(number)}.jpg", photograph(number), exif=upside_down)
        write(f"d/masks/{name.format(number)}.png", np.rot90(CORNER, 2))
        write(f"p/{name.format(number)}.png", CORNER, exif=upside_down)
    assert jaccard("data.mask_orientation=displayed") == 1
    assert jaccard("data.mask_orientation=stored") == 0
    np.testing.assert_array_equal(
        load(mask_orientation="displayed").conditioned("none")[0], small([CORNER])[0]
    )
