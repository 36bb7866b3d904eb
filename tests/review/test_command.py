import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Polygon
from PIL import ExifTags, Image, ImageOps
from scipy.ndimage import gaussian_filter

from lesion_agreement import api
from lesion_agreement.data.decisions.outlines import trace
from lesion_agreement.data.prediction_folder import prediction_outputs
from tests.review.pages import MARKUP, WORST_FIRST, held_by, rectangle, write_data, write_page


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("review") / "lesions")


def ids_of(page):
    return [image["id"] for image in held_by(page)[0]["images"]]


def filled(traced):
    """The pixels whose centres lie within an odd number of the path's rings."""
    *rings, frame = traced.split("z")
    width, height = map(int, frame.split("x"))
    rows, columns = np.mgrid[1:height:2, 1:width:2]
    inside = np.zeros(rows.size, bool)
    for ring in rings:
        corners = np.array(re.findall(r"-?\d+", ring), int).reshape(-1, 2).cumsum(axis=0)
        inside ^= Polygon(corners).contains_points(np.column_stack([columns.ravel(), rows.ravel()]))
    return inside.reshape(rows.shape)


def test_the_default_queue_is_the_worklist_and_then_the_rest(root, tmp_path):
    contents, pictures = held_by(write_page(root, tmp_path))
    assert [image["id"] for image in contents["images"]] == [*WORST_FIRST, "bare"]
    worst, _, pair, *_, bare = contents["images"]
    assert [mask["annotator"] for mask in worst["masks"] if mask["odd"]] == ["bob"]
    kappa = api.cohens_kappa(rectangle(60), rectangle(80))
    assert dict(pair["scores"]) == pytest.approx({"kappa": kappa, "dice": 0.8}, abs=1e-4)
    for mask, end in zip(worst["masks"], (44, 40, 100), strict=True):
        assert np.array_equal(filled(pictures[0]["masks"][mask["code"]]), rectangle(end))
    assert bare["masks"] == []
    assert len(pictures) == 6


def test_parts_of_a_queue_keep_their_ranks_and_colours(root, tmp_path):
    contents, _ = held_by(write_page(root, tmp_path, "skip=2", "limit=2"))
    assert [(image["rank"], image["id"]) for image in contents["images"]] == [(3, "c"), (4, "d")]
    assert contents["annotators"] == held_by(write_page(root, tmp_path))[0]["annotators"]


def test_any_table_is_a_queue_as_a_spreadsheet_saves_it(root, tmp_path):
    table = tmp_path / "second_opinion.csv"
    table.write_text("\ufeffImage ID;expected_dice;phone\nbare;0,25;5550100\n7;0,5;\n'-2+3;;\nbare;0,9;\n")
    page = write_page(root, tmp_path / "out", f"queue={tmp_path}")
    assert [(image["id"], image["scores"]) for image in held_by(page)[0]["images"]] == [
        ("bare", [["expected_dice", 0.25]]),
        ("007", [["expected_dice", 0.5]]),
        ("-2+3", []),
    ]
    assert "5550100" not in page.read_text("utf-8")


def test_a_suspects_scores_go_to_its_mask_unless_that_has_changed(root, tmp_path, caplog):
    alice, _ = held_by(write_page(root, tmp_path))[0]["images"][2]["masks"]
    table = tmp_path / "suspects.csv"
    rows = f"c,0.png,0.2,{alice['digest']}\nc,0.png,0.7,m000000000000\n"
    table.write_text(f"image_id,mask,predicted_kappa,mask_digest\n{rows}")
    [image] = held_by(write_page(root, tmp_path, f"queue={table}"))[0]["images"]
    assert [mask["scores"] for mask in image["masks"]] == [[["predicted_kappa", 0.2]], []]
    assert "masks that have changed" in caplog.text


def test_a_predictors_doubt_brings_its_outlines_to_images_without_masks(tmp_path):
    photos, masks = tmp_path / "photos", tmp_path / "predicted"
    photos.mkdir()
    with prediction_outputs(masks, "model", {}).writing() as staging:
        for name, end in ("a", 50), ("b", 90):
            Image.new("RGB", (240, 120), (200, end, 90)).save(photos / f"{name}.jpg")
            Image.fromarray(rectangle(end)).save(staging / f"{name}_segmentation.png")
        (staging / "doubt.csv").write_text("rank,image_id,doubt,format_version\n1,b,0.6,1\n2,a,0.1,1\n")
    contents, pictures = held_by(write_page(photos, tmp_path / "out", f"queue={masks}"))
    assert [image["scores"] for image in contents["images"]] == [[["doubt", 0.6]], [["doubt", 0.1]]]
    assert np.array_equal(filled(pictures[0]["draft"]), rectangle(90))
    with pytest.raises(api.UserError, match="No lesion masks"):
        write_page(photos, tmp_path / "out")


@pytest.mark.parametrize(("orientation", "extension"), [(6, "jpg"), (3, "png"), (7, "tif")])
def test_a_photograph_is_upright_and_reduced_and_loses_its_tags(orientation, extension, tmp_path):
    root, lesion = tmp_path / "data", rectangle(50).repeat(4, 0).repeat(4, 1)
    root.mkdir()
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: "Private"})
    Image.fromarray(np.uint8(~lesion) * 255).convert("RGB").save(root / f"a.{extension}", exif=tags)
    Image.fromarray(lesion).save(root / "a_mask.png")
    page = write_page(root, tmp_path / "out", "picture_size=120", "data.mask_orientation=stored")
    [picture] = held_by(page)[1]
    jpeg = base64.b64decode(picture["jpeg"])
    upright = np.asarray(ImageOps.exif_transpose(Image.open(root / f"a.{extension}")))[::4, ::4, 0] < 128
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(jpeg)))[..., 0] < 128, upright)
    assert np.array_equal(filled(*picture["masks"].values()), upright)
    assert b"Private" not in jpeg


def test_an_outline_encloses_its_pixels_and_smooths_only_long_edges():
    generator = np.random.default_rng(0)
    speckled, smooth = (
        generator.random((20, 30)) < 0.3,
        gaussian_filter(generator.normal(size=(90, 150)), 6) > 0,
    )
    for mask in speckled, smooth, np.ones((1, 1), bool), np.ones((9, 7), bool), np.zeros((5, 8), bool):
        assert np.mean(filled(trace(mask, 1, 1024)) != mask) <= (0.002 if mask is smooth else 0)


def test_the_page_holds_no_path_and_only_metadata_that_repeats(root, tmp_path):
    page = write_page(root, tmp_path)
    assert held_by(page)[0]["metadata"] == ["site"]
    assert not any(text in page.read_text("utf-8") for text in ("Private", str(root.parent), MARKUP))
    assert held_by(write_page(root, tmp_path, "metadata=Remark"))[0]["images"][0]["metadata"] == ["Private 2"]
    assert held_by(write_page(root, tmp_path, "metadata=[]"))[0]["metadata"] == []


def test_what_repeats_only_within_a_patient_stays_out(tmp_path):
    root = write_data(tmp_path / "lesions")
    patients = {"c": 0, "d": 0, "007": 0, "-2+3": 1, "single": 1, "bare": 1}
    table = pd.read_csv(root / "manifest.csv", dtype=str)
    patient = table["id"].map(patients)
    table.assign(patient_id=patient, born=1950 + patient).to_csv(root / "manifest.csv", index=False)
    assert "born" not in held_by(write_page(root, tmp_path / "out"))[0]["metadata"]
    assert held_by(write_page(root, tmp_path / "out", "metadata=born"))[0]["metadata"] == ["born"]


def test_a_blind_page_holds_no_names_or_scores(root, tmp_path):
    page = write_page(root, tmp_path, "blind=true")
    contents, pictures = held_by(page)
    assert not re.search("alice|bob|carol|arm|kappa|dice|odd|png", str(contents))
    assert not re.search("alice|bob|carol", str([picture["masks"] for picture in pictures]))

    def names(*keys):
        images = held_by(write_page(root, tmp_path, *keys))[0]["images"]
        return {mask["code"]: mask["name"] for image in images for mask in image["masks"]}

    real = names()
    first = {real[image["masks"][0]["name"]].split("/")[0] for image in contents["images"][:4]}
    assert len(first) > 1, "the order tells who drew a mask"
    assert len(real) == 11, "two equal masks have one name"
    assert names("data.annotator=bob").items() <= real.items()


@pytest.mark.parametrize(
    ("table", "key", "named"),
    [
        ("name,score\nc,1\n", "", "no column image_id"),
        ("image_id\nc\nstranger\n", "", "1 images that lesions lacks: stranger"),
        ("image_id\n", "", "names no image"),
        ("image_id\nsingle\n", "data.min_masks=2", "names no image"),
        ("image_id,format_version\nc,2\n", "", "format version 2"),
        ("image_id\nc\n", "skip=1", "leaves nothing"),
        ("image_id\nc\n", "metadata=age", "It has site, remark"),
    ],
)
def test_bad_input_is_named(table, key, named, root, tmp_path):
    (tmp_path / "queue.csv").write_text(table)
    with pytest.raises(api.UserError, match=named):
        write_page(root, tmp_path / "out", f"queue={tmp_path / 'queue.csv'}", *key.split())
    assert not (tmp_path / "out").exists()


def test_no_file_is_lost_to_a_new_page(root, tmp_path):
    page = write_page(root, tmp_path / "out", "limit=1")
    (page.parent / "decisions.csv").write_text("mine")
    (tmp_path / "masks").mkdir()
    Image.new("L", (50, 50)).save(tmp_path / "masks" / "c.png")
    with pytest.raises(api.UserError, match="squashed=true"):
        write_page(root, page.parent, f"predictions={tmp_path / 'masks'}")
    assert ids_of(page) == ["007"]
    write_page(root, page.parent, f"predictions={tmp_path / 'masks'}", "squashed=true")
    assert [bool(picture["draft"]) for picture in held_by(page)[1]] == [False, False, True, *[False] * 3]
    page.write_text("edited")
    with pytest.raises(api.UserError, match="changed since"):
        write_page(root, page.parent)
    assert (page.parent / "decisions.csv").read_text() == "mine"
