import logging
import unicodedata

import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.io.outputs import Outputs

ID = "ISIC_0000001"
PAIRS = {
    "paper": (f"inputs/{ID}.jpg", f"targets/{ID}_segmentation_0.png"),
    "ISIC, flat": (f"{ID}.jpg", f"{ID}_Segmentation.png"),
    "PH2": (
        "PH2 Dataset images/IMD002/IMD002_Dermoscopic_Image/IMD002.bmp",
        "PH2 Dataset images/IMD002/IMD002_lesion/IMD002_lesion.bmp",
    ),
    "Dermofit": ("AK/B644b/B644b.png", "AK/B644b/B644bmask.png"),
    "Dermofit, twin trees": ("originalImages/AK/P109/P109.png", "originalMasks/AK/P109/P109mask.png"),
    "equal names": ("images/a.png", "masks/a.png"),
    "equal names in one folder": ("a.jpg", "a.png"),
    "masks below the images": ("a.png", "masks/a.png"),
    "JPEG masks": ("Images/a.jpeg", "GroundTruth/a.jpg"),
    "suffix": ("images/a.JPG", "masks/a_mask.PNG"),
    "suffix among the images": ("images/a.tif", "images/a-seg.tif"),
    "suffix in a misleading folder": ("segmentation_data/a.png", "segmentation_data/a_mask.png"),
    "prefix": ("x/image_001.png", "y/mask_001.png"),
    "a folder per image": ("case 1/image.png", "case 1/mask.png"),
    "a misleading wrapper": ("mole_prediction/images/a.png", "mole_prediction/masks/a.png"),
    "two extensions": ("images/a.jpg", "masks/a.jpg.png"),
    "dots": ("images/1.2.840_b.jpg", "masks/1.2.840_b_mask.png"),
    "letter case": ("images/Case7.jpg", "masks/case7.png"),
    "accents": ("images/lesão 1.jpg", unicodedata.normalize("NFD", "masks/lesão 1.png")),
    "image named like a mask": ("left_lesion.jpg", "left_lesion_mask.png"),
    "equal names like a mask's": ("images/skin_lesion_1.jpg", "masks/skin_lesion_1.png"),
    "ids like missing values": ("images/NA.jpg", "masks/NA.png"),
}


@pytest.mark.parametrize(("image", "mask"), PAIRS.values(), ids=PAIRS)
def test_a_mask_finds_its_image_among_litter(tree, image, mask):
    folder, _, name = f"./{mask}".rpartition("/")
    tree.add(
        image,
        mask,
        f"{folder}/._{name}",
        f"__MACOSX/{mask}",
        ".DS_Store",
        f"{folder}/Thumbs.db",
        "LICENSE.txt",
    )
    assert tree.rows() == [(image, mask)]
    table = tree.load()
    assert table["image_id"][0] == image.rpartition("/")[2].rpartition(".")[0]
    assert table.loc[0, ["annotator", "split", "region", "root"]].tolist() == ["", "", "", str(tree.root)]


@pytest.mark.parametrize("suffix", ["", "_mask", "_segmentation_0", "_alice"])
def test_ids_that_are_prefixes_and_files_without_partner(tree, suffix):
    tree.add("images/img1.jpg", "images/img10.jpg", "images/img2.jpg")
    tree.add(*(f"masks/{name}{suffix}.png" for name in ("img1", "img10", "img100")))
    assert tree.rows() == [
        ("", f"masks/img100{suffix}.png"),
        ("images/img1.jpg", f"masks/img1{suffix}.png"),
        ("images/img10.jpg", f"masks/img10{suffix}.png"),
        ("images/img2.jpg", ""),
    ]


def test_the_mask_of_a_missing_image_is_not_a_second_opinion(tree):
    tree.add("images/p1.jpg", "masks/p1.png", "masks/p1_2.png")
    assert tree.rows() == [("", "masks/p1_2.png"), ("images/p1.jpg", "masks/p1.png")]


@pytest.mark.parametrize(
    "pattern",
    [
        "{who}/{id}.png",
        "masks/{who}/{id}.png",
        "{who}/masks/{id}.png",
        "masks_{who}/{id}.png",
        "{who}/{id}_mask.png",
        "{who}/class_{id}/{id}.png",
        "masks/{id}_{who}.png",
        "masks/{id}_{who}_mask.png",
        "masks/{id}_mask_{who}.png",
        "masks/{id}/{who}.png",
        "{who}/SegmentationClass/{id}.png",
    ],
)
def test_annotators(tree, pattern):
    work = [("a", "alice"), ("a", "bob"), ("b", "alice"), ("c", "carol")]
    tree.add(*(f"images/{id}.jpg" for id in "abc"), *(pattern.format(id=id, who=who) for id, who in work))
    assert tree.rows(columns=["image_id", "annotator"]) == work


def test_annotators_who_each_have_a_copy_of_the_images(tree):
    tree.add("alice/images/a.jpg", "bob/images/a.jpg", content="same").add(
        "alice/masks/a.png", "bob/masks/a.png"
    )
    expected = [("a", "alice/images/a.jpg", "alice"), ("a", "alice/images/a.jpg", "bob")]
    for roots in [], ["alice", "bob"], ["bob", "alice"]:
        assert tree.rows(*roots, columns=["image_id", "image", "annotator"]) == expected


def test_isic_challenges_keep_their_splits(tree, caplog):
    caplog.set_level(logging.INFO)
    folders = {
        ("ISIC-2017_Training_Data", "ISIC-2017_Training_Part1_GroundTruth"): "train",
        ("ISIC-2017_Test_v2_Data", "ISIC-2017_Test_v2_Part1_GroundTruth"): "test",
        ("ISBI2016_ISIC_Part1_Test_Data", "ISBI2016_ISIC_Part1_Test_GroundTruth"): "test",
        ("ISIC2018_Task1-2_Validation_Input", "ISIC2018_Task1_Validation_GroundTruth"): "validation",
    }
    for number, (images, masks) in enumerate(folders):
        id = f"ISIC_000000{number}"
        tree.add(
            f"{images}/{images}/{id}.jpg",
            f"{images}/{images}/{id}_superpixels.png",
            f"{images}/ATTRIBUTION.txt",
        )
        tree.add(f"{masks}/{masks}/{id}_segmentation.png", f"Task2/{id}_attribute_milia_like_cyst.png")
    tree.add(
        "ISIC-2017_Training_Data/metadata.csv", content="image_id,age_approximate,sex\nISIC_0000000,55,male\n"
    )
    table = tree.load()
    assert table["split"].tolist() == list(folders.values())
    assert set(table["frame"]) == {"stored"}
    assert set(table["annotator"]) == {""}
    assert "superpixel maps (4), attribute masks (4)" in caplog.text
    for (images, masks), split in folders.items():
        assert tree.load(images, masks)["split"].tolist() == [split]


def test_imapp_keeps_its_factors_and_drops_the_consensus(tree):
    tree.add(f"images/{ID}.JPG", f"segs/{ID}_A04_T1_S2_545d08aa.png", f"segs/{ID}_A15_T3_S1_54ea8ac3.png")
    tree.add(f"segs/{ID}_ST_ST_ST_ST.png", f"segs/{ID}_MV_MV_MV_MV.png")
    assert tree.rows(columns=["annotator", "tool", "skill"]) == [("A04", "T1", "S2"), ("A15", "T3", "S1")]


def test_archive_dump(tree):
    tree.add(f"Images/{ID}.jpeg", f"Segmentation/{ID}_expert.png", f"Segmentation/{ID}_novice.png")
    tree.add(f"Descriptions/{ID}.json", content={"name": ID})
    assert tree.rows(columns=["image_id", "skill"]) == [(ID, "expert"), (ID, "novice")]


@pytest.mark.parametrize(
    "other",
    [
        "IMD002/IMD002_roi/IMD002_R1_Label4.bmp",
        "SegmentationObject/IMD002.png",
        "predictions/IMD002_mask.png",
    ],
)
def test_pictures_that_are_no_annotator(tree, other):
    tree.add("images/IMD002.bmp", "SegmentationClass/IMD002.png", other)
    assert tree.rows() == [("images/IMD002.bmp", "SegmentationClass/IMD002.png")]


@pytest.mark.parametrize("pattern", ["{split}/{kind}/1.png", "{kind}/{split}/1.png", "{split}_{kind}/1.png"])
def test_equal_names_in_two_splits_are_two_images(tree, pattern):
    files = {
        split: [pattern.format(split=split, kind=kind) for kind in ("images", "masks")]
        for split in ("test", "val")
    }
    tree.add(*files["test"], *files["val"])
    assert tree.rows(columns=["image_id", "image", "mask", "split", "annotator"]) == [
        ("test_1", *files["test"], "test", ""),
        ("val_1", *files["val"], "validation", ""),
    ]


def test_a_word_in_every_path_is_no_split(tree):
    tree.add("test_study/images/a.jpg", "test_study/masks/a.png")
    assert tree.rows(columns=["split"]) == [("",)]


def test_a_link_back_up_is_not_followed(tree):
    tree.add("images/a.jpg", "masks/a.png")
    (tree.root / "masks" / "loop").symlink_to(tree.root)
    assert tree.rows() == [("images/a.jpg", "masks/a.png")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["photos/a.jpg", "photos/b.jpg"], r"(?s)No lesion masks.*photos: 2 \.jpg \(a.jpg, b.jpg\)"),
        (["masks/a_mask.png"], "No images"),
        (["images/a.jpg", "masks/alice_a.png"], "No images that fit the masks"),
        (["data.zip"], r"(?s)No images or masks.*1 \.zip"),
        (["images/a.jpg", "images/a.png", "masks/a.png"], "could be any of"),
    ],
)
def test_when_no_reading_fits_or_two_do(tree, files, message):
    with pytest.raises(UserError, match=message) as raised:
        tree.add(*files).load()
    assert "image,mask,annotator" in str(raised.value)


def test_a_missing_root_is_named(tree):
    with pytest.raises(UserError, match="nowhere does not exist"):
        tree.load("nowhere")


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("{}/1.jpg", "{}/{}/1_mask.png"),
        ("images/{}/1.jpg", "masks/{1}/{0}/1.png"),
        ("{}/images/1.jpg", "{}/masks_{}/1.png"),
    ],
)
def test_every_patient_has_an_image_1(tree, image, masks):
    work = [(patient, who) for patient in ("p1/v1", "p1/v2", "p2/v1") for who in ("alice", "bob")]
    tree.add(*(image.format(patient) for patient, _ in work), *(masks.format(*pair) for pair in work))
    assert tree.rows(columns=["image_id", "image", "mask", "annotator"]) == [
        (f"{patient.replace('/', '_')}_1", image.format(patient), masks.format(patient, who), who)
        for patient, who in work
    ]


@pytest.mark.parametrize(
    "other",
    [
        *(f"{folder}/a_mask.png" for folder in ("masks - Copy", "masks_old", "masks_256x256", "hair_masks")),
        *(f"masks/a_mask{ending}" for ending in (" (1).png", " copy.png", "_pred.png", ".jpg")),
        "masks/staple/a.png",
        "predicted_masks/a.png",
    ],
)
def test_a_copy_or_a_programs_result_is_no_annotator(tree, other, caplog):
    tree.add("images/a.jpg", "masks/a_mask.png", other)
    assert tree.rows(columns=["mask", "annotator"]) == [("masks/a_mask.png", "")]
    assert other in caplog.text


def test_resized_masks_count_where_there_are_no_others(tree):
    assert tree.add("images/a.jpg", "masks_resized/a.png").rows() == [("images/a.jpg", "masks_resized/a.png")]


@pytest.mark.parametrize(
    ("image", "mask", "roots"),
    [
        ("{}set/images", "{}set/masks", [""]),
        ("{}x", "{}y", [""]),
        ("{}_set/images", "{}_set/masks", ["{}_set"]),
        ("{}/images", "{}/masks", ["{}/images", "{}/masks"]),
    ],
)
def test_a_split_is_not_lost(tree, image, mask, roots):
    splits = {"a": "train", "b": "test"}
    for id, split in splits.items():
        tree.add(f"{image.format(split)}/{id}.jpg", f"{mask.format(split)}/{id}.png")
    roots = [root.format(split) for split in splits.values() for root in roots]
    assert tree.rows(*roots, columns=["image_id", "split"]) == list(splits.items())


def test_a_test_and_a_retest_are_no_split(tree):
    tree.add("images/a.jpg", "masks/test/a.png", "masks/retest/a.png")
    assert tree.rows(columns=["split"]) == [("",), ("",)]


def test_a_word_that_ends_all_masks_names_no_annotator(tree):
    tree.add("Imgs/a.jpg", "Maps1/a_classimg.png", "Maps2/a_classimg.png")
    assert tree.rows(columns=["annotator"]) == [("Maps1",), ("Maps2",)]


def test_annotators_named_after_their_tools(tree):
    tree.add("RawImages/a.png", "Annotations/Al_ImageJ/seg_a.png", "Annotations/Al_Amira/seg_a.png")
    assert tree.rows(columns=["annotator"]) == [("Al_Amira",), ("Al_ImageJ",)]


def test_an_offered_pattern_fits_other_splits_and_formats(tree):
    tree.add(
        "test/images/a.jpg", "test/masks/a.png", "test/unet/a.png", "train/images/b.jpg", "train/masks/b.png"
    )
    with pytest.raises(UserError, match="may or may not be an annotator's") as stop:
        tree.load()
    tree.add("valid/images/c.jpeg", "valid/masks/c.tif")
    assert tree.rows(columns=["mask"], **stop.value.args[0].answers["If not"]) == [
        ("test/masks/a.png",),
        ("train/masks/b.png",),
        ("valid/masks/c.tif",),
    ]


@pytest.mark.parametrize("folder", ["masks", "alice"])
def test_masks_predicted_into_the_root_count_only_for_images_without_another(tree, folder):
    tree.add("images/a.jpg", "images/b.jpg", f"{folder}/a.png")
    with Outputs(tree.root, "predict").writing() as staging:
        for name in "a_segmentation.png", "b_segmentation.png", "b_outline.png":
            (staging / name).write_text(name)
    assert tree.rows(columns=["mask", "origin"]) == sorted(
        [(f"{folder}/a.png", ""), ("b_segmentation.png", "unreviewed_draft")]
    )
