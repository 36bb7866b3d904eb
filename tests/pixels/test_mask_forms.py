import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter

from lesion_agreement.io.problems import BadFile
from lesion_agreement.pixels.reading import MaskSource, read_mask

ROWS, COLUMNS = np.mgrid[:120, :160]


def disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


LESION = disc(55, 70, 35) | disc(75, 100, 22)
SHAPES = {
    "ordinary": LESION,
    "small, off centre": disc(18, 22, 9),
    "over most of the border": disc(60, 80, 93),
}


def painted(mask, lesion, background, dtype=np.uint8):
    return np.array([background, lesion], dtype)[mask.astype(int)]


def picture(mask, lesion=255, background=0, dtype=np.uint8):
    return Image.fromarray(painted(mask, lesion, background, dtype))


def palette(mask, lesion, background, colors):
    image = picture(mask, lesion, background)
    image.putpalette(colors)
    return image


def smooth(image, radius=1.5):
    return image.filter(ImageFilter.GaussianBlur(radius))


def read(path):
    return read_mask(MaskSource(path)).lesion


EXACT = {
    "clean.png": lambda m, p: picture(m).save(p),
    "zero_one.png": lambda m, p: picture(m, 1).save(p),
    "one_two.png": lambda m, p: picture(m, 2, 1).save(p),
    "one_bit.png": lambda m, p: Image.fromarray(m).save(p),
    "one_bit.bmp": lambda m, p: Image.fromarray(m).save(p),
    "16_bit.png": lambda m, p: picture(m, 65535, 0, np.uint16).save(p),
    "16_bit_zero_one.png": lambda m, p: picture(m, 1, 0, np.uint16).save(p),
    "16_bit_big_endian.tif": lambda m, p: tifffile.imwrite(p, painted(m, 256, 0, np.uint16), byteorder=">"),
    "16_bit_rgb_zero_one.png": lambda m, p: cv2.imwrite(str(p), painted(m, [1] * 3, [0] * 3, np.uint16)),
    "32_bit.tif": lambda m, p: picture(m, 1, 0, np.int32).save(p),
    "float.tif": lambda m, p: picture(m, 1, 0, np.float32).save(p),
    "rgb.bmp": lambda m, p: picture(m).convert("RGB").save(p),
    "cmyk.tif": lambda m, p: picture(m).convert("CMYK").save(p),
    "dark_red.png": lambda m, p: picture(m, (128, 0, 0), (0, 0, 0)).save(p),
    "faint_blue.png": lambda m, p: picture(m, (0, 0, 1), (0, 0, 0)).save(p),
    "viridis.png": lambda m, p: picture(m, (253, 231, 36, 255), (68, 1, 84, 255)).save(p),
    "rgba.png": lambda m, p: picture(m).convert("RGBA").save(p),
    "alpha_on_black.png": lambda m, p: picture(m, (0, 0, 0, 255), (0, 0, 0, 0)).save(p),
    "alpha_on_white.png": lambda m, p: picture(m, (255, 255), (255, 0)).save(p),
    "black_on_clear_white.png": lambda m, p: picture(m, (0, 0, 0, 255), (255, 255, 255, 0)).save(p),
    "translucent_red.png": lambda m, p: picture(m, (255, 0, 0, 100), (0, 0, 0, 0)).save(p),
    "translucent_on_opaque.png": lambda m, p: picture(m, (255, 255, 255, 200), (0, 0, 0, 255)).save(p),
    "voc_palette.png": lambda m, p: palette(m, 1, 0, [0, 0, 0, 128, 0, 0]).save(p),
    "blank_palette.png": lambda m, p: palette(m, 1, 0, [0] * 6).save(p),
    "white_first_palette.png": lambda m, p: palette(m, 0, 1, [255] * 3 + [0] * 3).save(p),
    "clear_palette.png": lambda m, p: palette(m, 1, 0, [255] * 3 + [0] * 3).save(p, transparency=0),
    "white_is_zero_16.tif": lambda m, p: tifffile.imwrite(p, m.astype(np.uint16), photometric="miniswhite"),
    "clean.gif": lambda m, p: picture(m).convert("RGB").save(p),
    "quality_95.jpg": lambda m, p: picture(m).save(p, quality=95),
    "quality_75.jpg": lambda m, p: picture(m).convert("RGB").save(p),
}
AT_THE_EDGE = {
    "smooth.png": lambda m, p: smooth(picture(m)).save(p),
    "smooth_palette.png": lambda m, p: smooth(picture(m)).convert("RGB").quantize().save(p),
    "smooth_red.png": lambda m, p: smooth(picture(m, (128, 0, 0), (0, 0, 0))).save(p),
    "smooth_alpha.png": lambda m, p: smooth(picture(m, (9, 9, 9, 255), (9, 9, 9, 0))).save(p),
    "supersampled.png": lambda m, p: (
        picture(m).resize((320, 240), 0).rotate(0, translate=(1, 0)).reduce(2).save(p)
    ),
    "quality_20.jpg": lambda m, p: picture(m).save(p, quality=20),
    "dark_red.jpg": lambda m, p: picture(m, (128, 0, 0), (0, 0, 0)).save(p),
    "green.jpg": lambda m, p: picture(m, (0, 255, 0), (0, 0, 0)).save(p, quality=50),
    "lossy.webp": lambda m, p: picture(m).save(p),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", EXACT)
def test_a_form_gives_the_clean_mask(tmp_path, name, shape):
    EXACT[name](SHAPES[shape], tmp_path / name)
    assert np.array_equal(read(tmp_path / name), SHAPES[shape])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", AT_THE_EDGE)
def test_a_smoothed_form_differs_only_on_the_outline(tmp_path, name, shape):
    mask = SHAPES[shape]
    AT_THE_EDGE[name](mask, tmp_path / name)
    outline = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))).astype(bool)
    wrong = read(tmp_path / name) != mask
    assert not wrong[~outline].any()
    assert wrong.sum() < outline.sum() / 4


@pytest.mark.parametrize("name", sorted((EXACT | AT_THE_EDGE).keys() - {"one_two.png", "viridis.png"}))
def test_an_empty_mask_is_empty_in_every_form(tmp_path, name):
    (EXACT | AT_THE_EDGE)[name](np.zeros_like(LESION), tmp_path / name)
    assert not read(tmp_path / name).any()


@pytest.mark.parametrize(
    "name", ["clean.png", "zero_one.png", "dark_red.png", "voc_palette.png", "clean.gif", "quality_75.jpg"]
)
def test_a_full_mask_is_full(tmp_path, name):
    EXACT[name](np.ones_like(LESION), tmp_path / name)
    assert read(tmp_path / name).all()


CLASSES = LESION.astype(int) + disc(55, 70, 12)
OUTLINED = 2 * LESION - cv2.erode(LESION.astype(np.uint8), np.ones((3, 3)))


@pytest.mark.parametrize(
    ("name", "labels", "colors"),
    [
        ("indices.png", CLASSES, [0, 1, 2]),
        ("greys.png", CLASSES, [0, 128, 255]),
        ("greys.jpg", CLASSES, [0, 128, 255]),
        ("void.png", CLASSES, [0, 1, 255]),
        ("thin_void.png", OUTLINED, [0, 1, 255]),
        ("colors.png", CLASSES, [(0, 0, 0), (128, 0, 0), (0, 128, 0)]),
        ("colors.gif", CLASSES, [(0, 0, 0), (128, 0, 0), (0, 128, 0)]),
        ("colors.jpg", CLASSES, [(0, 0, 0), (255, 0, 0), (0, 0, 255)]),
        ("clear.png", CLASSES, [(0, 0, 0, 0), (255, 0, 0, 255), (0, 0, 255, 255)]),
    ],
)
def test_several_classes_are_refused(tmp_path, name, labels, colors):
    Image.fromarray(np.array(colors, np.uint8)[labels]).save(tmp_path / name)
    with pytest.raises(BadFile, match=f"{name}: has several classes"):
        read(tmp_path / name)


def test_a_zero_one_jpeg_is_refused_and_not_read_as_empty(tmp_path):
    picture(LESION, 1).save(tmp_path / "faint.jpg")
    with pytest.raises(BadFile, match="too faint"):
        read(tmp_path / "faint.jpg")


def test_a_stack_is_refused(tmp_path):
    picture(LESION).save(tmp_path / "stack.tif", save_all=True, append_images=[picture(~LESION)])
    with pytest.raises(BadFile, match="several pages"):
        read(tmp_path / "stack.tif")


@pytest.mark.realdata
def test_photographs_are_not_taken_for_masks(shared_data):
    for path in sorted((shared_data / "isic_multi/inputs").iterdir())[::10]:
        with pytest.raises(BadFile):
            read(path)
