import shutil

import pytest
from PIL import Image

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.image_list import list_images
from tests.known_networks import ellipse, photograph

PH2 = "IMD002/IMD002_"


@pytest.mark.parametrize(
    ("photographs", "others"),
    [
        (["ISIC_0000001.jpg"], ["ISIC_0000001_superpixels.png", "ISIC_0000001_Segmentation.png", "._a.jpg"]),
        (["images/a.png", "images/é 1.5.JPG"], ["masks/a.png", "masks/b.png"]),
        ([f"{PH2}Dermoscopic_Image/IMD002.bmp"], [f"{PH2}lesion/IMD002_lesion.bmp", f"{PH2}roi/R1.bmp"]),
        (["arm.jpg", "arm_2.png", "arm_lesion.jpg"], []),
        (["segmentation/a.jpg", "b.jpg"], []),
        (["a.jpg"], ["a_segmentation.png", "probabilities/a_probability.png", "overlays/a_overlay.jpg"]),
    ],
)
def test_photographs_are_taken_and_nothing_else(tmp_path, photographs, others):
    paths = [photograph(tmp_path / name, ellipse()) for name in photographs]
    for name in others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(ellipse()).convert("RGB").save(tmp_path / name)
    assert list_images([tmp_path]) == {path.stem: str(path) for path in paths}


def test_one_id_for_two_images_is_an_error_unless_they_are_copies(tmp_path):
    first = photograph(tmp_path / "one" / "a.jpg", ellipse())
    shutil.copytree(first.parent, tmp_path / "two")
    assert list_images([tmp_path, first]) == {"a": str(first)}
    photograph(tmp_path / "one" / "A.png", ellipse(x=0.5))
    with pytest.raises(UserError, match=r"share a name.*A\.png"):
        list_images([tmp_path / "one"])


def test_a_manifest_gives_its_own_ids(tmp_path):
    path = photograph(tmp_path / "a.jpg", ellipse())
    (tmp_path / "list.csv").write_text("id,image,mask\n007,a.jpg,m1.png\n007,a.jpg,m2.png\n")
    assert list_images([tmp_path / "list.csv"]) == {"007": str(path)}


def test_formats_that_may_be_unreadable_are_not_passed_over(tmp_path):
    with pytest.raises(UserError, match="holds no images"):
        list_images([tmp_path])
    photograph(tmp_path / "a.jpg", ellipse())
    for name in "a.dng", "b.HEIC", "notes.txt":
        (tmp_path / name).touch()
    assert list_images([tmp_path]) == {"a": str(tmp_path / "a.jpg"), "b": str(tmp_path / "b.HEIC")}


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "count"), [("isic_multi", 206), ("isic_attributes", 6), ("isic_fullsize", 16)]
)
def test_real_data_sets(shared_data, name, count):
    images = list_images([shared_data / name])
    assert len(images) == count
    assert all(len(image_id) == len("ISIC_0000000") for image_id in images)


@pytest.mark.parametrize("text", ["id,image,label\n007,a.jpg,nv\n", "ID;Image\n007;a.jpg\n"])
def test_a_manifest_needs_no_masks(tmp_path, text):
    path = photograph(tmp_path / "a.jpg", ellipse())
    (tmp_path / "list.csv").write_text(text)
    assert list_images([tmp_path / "list.csv"]) == {"007": str(path)}
