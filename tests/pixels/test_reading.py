import struct
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from lesion_agreement.errors import UserError
from lesion_agreement.io.problems import BadFile
from lesion_agreement.pixels.orientation import Geometry, to_displayed
from lesion_agreement.pixels.reading import MaskSource, read_displayed, read_geometry, read_image, read_mask

COLORS = Image.fromarray(np.random.default_rng(0).integers(60, 200, (3, 4, 3), np.uint8)).resize((80, 60))
GREY = np.asarray(COLORS.convert("L"))
LESION = np.zeros((60, 80), bool)
LESION[10:30, 12:50] = LESION[10:45, 12:25] = True


def tag(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def displayed(pixels, orientation):
    image = Image.fromarray(pixels)
    image.info["exif"] = tag(orientation).tobytes()
    shown = ImageOps.exif_transpose(image)
    return Image.fromarray(np.asarray(shown))


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("rgb.bmp", COLORS, COLORS),
        ("cmyk.jpg", COLORS.convert("CMYK"), COLORS),
        ("alpha.png", Image.merge("RGBA", [*COLORS.split(), Image.new("L", COLORS.size, 200)]), COLORS),
        ("palette.png", COLORS.quantize(), COLORS),
        ("grey.jpg", Image.fromarray(GREY), GREY[..., None]),
        ("16_bit.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY[..., None]),
        ("8_in_16_bit.tif", Image.fromarray(GREY.astype(np.uint16)), GREY[..., None]),
        ("12_in_16_bit.png", Image.fromarray(GREY.astype(np.uint16) * 16), GREY[..., None]),
        ("photograph.avif", COLORS, COLORS),
        ("photograph.jfif", COLORS, COLORS),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), GREY[..., None]),
    ],
)
def test_an_image_form_gives_its_colors(tmp_path, name, image, expected):
    image.save(tmp_path / name, quality=95)
    picture = read_image(tmp_path / name)
    assert picture.pixels.shape == (60, 80, 3)
    assert np.abs(picture.pixels - np.asarray(expected, float)).mean() < 3
    small = read_image(tmp_path / name, 32).pixels
    assert np.abs(small - np.asarray(Image.fromarray(picture.pixels).resize((32, 32)), float)).max() <= 1


@pytest.mark.parametrize(("black", "white"), [(-1000, 1000), (-900, -100), (-32768, 32767)])
def test_a_signed_image_keeps_its_range(tmp_path, black, white):
    ramp = np.linspace(black, white, 256).round().astype(np.int16)
    tifffile.imwrite(tmp_path / "scan.tif", np.tile(ramp, (4, 1)))
    assert np.abs(read_image(tmp_path / "scan.tif").pixels[0, :, 0] - np.arange(256)).max() <= 1


@pytest.mark.parametrize("gain", [1, 16, 257])
@pytest.mark.parametrize("orientation", [None, 1, 3, 6, 7])
def test_colors_in_16_bits_keep_their_brightness(tmp_path, orientation, gain):
    deep = np.asarray(COLORS).astype(np.uint16) * gain
    if orientation:
        tifffile.imwrite(path := tmp_path / "deep.tif", deep, extratags=[(274, "H", 1, orientation)])
    else:
        cv2.imwrite(path := tmp_path / "deep.png", deep[..., ::-1])
    assert np.abs(read_image(path).pixels - np.asarray(COLORS, float)).max() <= 1


def write_heic(path, orientation=1):
    pillow_heif.from_pillow(COLORS).save(path, exif=tag(orientation).tobytes(), quality=95)
    return path


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_a_heic_is_read_upright(tmp_path, orientation):
    path = write_heic(tmp_path / "phone.HEIC", orientation)
    upright = displayed(np.asarray(COLORS), orientation)
    assert read_geometry(path) == (*upright.size, 1)
    for pixels in read_image(path).pixels, read_displayed(path, 100)[0]:
        assert np.abs(pixels - np.asarray(upright, float)).mean() < 3


def test_a_heic_without_its_library_names_the_extra(tmp_path, monkeypatch):
    path = write_heic(tmp_path / "phone.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match=r"phone\.heic .*\[heic\]"):
        read_image(path)


def test_a_large_jpeg_decoded_small_matches_a_full_decode(tmp_path):
    path = tmp_path / "large.jpg"
    COLORS.resize((2051, 1029)).save(path)
    picture = read_image(path, 256)
    with Image.open(path) as full:
        assert np.abs(picture.pixels - np.asarray(full.resize((256, 256)), float)).mean() < 1
    assert picture.geometry == (2051, 1029, 1)
    assert np.array_equal(picture.thumbnail, read_image(path, 64).thumbnail)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_images_are_read_as_stored(tmp_path, suffix, orientation):
    path = tmp_path / f"image.{suffix}"
    COLORS.save(path, exif=tag(orientation), quality=95)
    picture = read_image(path)
    assert picture.geometry == read_image(path, 32).geometry == read_geometry(path) == (80, 60, orientation)
    assert np.abs(picture.pixels - np.asarray(COLORS, float)).mean() < 3
    assert np.array_equal(to_displayed(picture.pixels, orientation), displayed(picture.pixels, orientation))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("frame", ["stored", "displayed"])
def test_masks_line_up_or_the_tag_is_named(tmp_path, frame, orientation):
    path = tmp_path / "mask.png"
    displayed(LESION, orientation if frame == "displayed" else 1).save(path)
    source = MaskSource(path, Geometry(160, 120, orientation))
    other = "stored" if frame == "displayed" else "displayed"
    assert np.array_equal(read_mask(source._replace(frame=frame)).lesion, LESION)
    assert np.array_equal(read_mask(source._replace(frame=other, stated_frame=frame)).lesion, LESION)
    if orientation in (2, 3, 4):
        with pytest.raises(BadFile, match=f"EXIF orientation {orientation}.*data.mask_orientation"):
            read_mask(source)
        assert np.array_equal(read_mask(source._replace(stated_frame=frame)).lesion, LESION)
    else:
        assert np.array_equal(read_mask(source).lesion, LESION)
        assert np.array_equal(read_mask(source._replace(stated_frame=other)).lesion, LESION)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["mask.png", "mask.tif"])
def test_a_mask_with_its_images_tag_needs_no_setting(tmp_path, name, orientation):
    Image.fromarray(LESION).save(tmp_path / name, exif=tag(orientation))
    assert np.array_equal(
        read_mask(MaskSource(tmp_path / name, Geometry(80, 60, orientation))).lesion, LESION
    )


def test_a_square_image_turned_by_its_tag_is_ambiguous(tmp_path):
    Image.fromarray(LESION[:, :60]).save(tmp_path / "mask.png")
    with pytest.raises(BadFile, match="EXIF orientation 6"):
        read_mask(MaskSource(tmp_path / "mask.png", Geometry(60, 60, 6)))


def test_a_scaled_mask_fits_and_another_shape_does_not(tmp_path):
    path = tmp_path / "mask.png"
    Image.fromarray(LESION).save(path)
    assert np.array_equal(read_mask(MaskSource(path, Geometry(1022, 767))).lesion, LESION)
    for width, height in (60, 80), (80, 80), (1022, 740):
        with pytest.raises(BadFile, match=f"80x60, another shape than its image of {width}x{height}"):
            read_mask(MaskSource(path, Geometry(width, height)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "gif", "webp", "avif", "heic"])
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_file_cut_anywhere_is_refused(tmp_path, suffix, mode):
    path = tmp_path / f"cut.{suffix}"
    pillow_heif.register_heif_opener()
    COLORS.convert(mode).save(path)
    whole = path.read_bytes()
    for length in [0, 3, 9, 20, 40, 100, len(whole) // 2, len(whole) - 50]:
        path.write_bytes(whole[:length])
        for read in (lambda: read_image(path, 32), lambda: read_mask(MaskSource(path))):
            with pytest.raises(BadFile, match=r"truncated|unreadable"):
                read()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_300, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    path = tmp_path / "huge.png"
    COLORS.save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(BadFile, match="limit of 150 megapixels"):
        read_image(path, 32)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_a_mask_whose_checksum_fails_is_damaged(tmp_path, mode):
    Image.fromarray(np.pad(np.ones((8, 8), bool), 8)).convert(mode).save(path := tmp_path / "mask.png")
    assert read_mask(MaskSource(path)).lesion.sum() == 64
    contents = bytearray(path.read_bytes())
    contents[-13] ^= 1  # the last byte before the closing chunk
    path.write_bytes(contents)
    with pytest.raises(BadFile, match="damaged"):
        read_mask(MaskSource(path))
