from pathlib import Path
from unicodedata import normalize

import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.manifest import load_manifest


def test_every_column(tree):
    text = (
        "ID;Image;Mask;Annotator;Tool;Skill;Group;Split;Synthetic;Notes\r\n"
        "007;..\\fotos\\a.jpg;m\\a.png;NA;T1;S2;p1;Val;TRUE;x\r\n"
        ";..\\fotos\\a.jpg;m\\a2.png;;;;;;;\r\n"
        ";b.jpg;;;;;;;false;\r\n"
    )
    columns = ["image_id", "image", "mask", "annotator", "tool", "skill", "group", "split", "synthetic"]
    assert tree.add("in/m.csv", content=text).rows("in/m.csv", columns=columns) == [
        ("007", "fotos/a.jpg", "in/m/a.png", "NA", "T1", "S2", "p1", "validation", "true"),
        ("007", "fotos/a.jpg", "in/m/a2.png", "", "", "", "p1", "validation", "true"),
        ("b", "in/b.jpg", "", "", "", "", "", "", ""),
    ]


def test_a_folder_is_read_by_its_own_manifest(tree):
    tree.add("images/a.jpg", "masks/a.png")
    tree.add("manifest.csv", "part.csv", content="image,mask,synthetic\nimages/a.jpg,masks/a.png,true")
    assert tree.rows(columns=["synthetic", "root"]) == [("true", str(tree.root))]


def test_a_manifest_for_each_split(tree):
    for name in "train", "val":
        tree.add(f"{name}.csv", content=f"image,mask\n{name}.jpg,{name}.png")
    assert tree.rows("train.csv", "val.csv", columns=["split"]) == [("train",), ("validation",)]
    assert tree.rows("val.csv", columns=["split"]) == [("",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,outline\na.jpg,a.png", "(?s)No lesion masks.*has the columns image, outline"),
        ("photo,outline\na.jpg,a.png", "has the columns photo, outline"),
        ("image,mask,mask2\na.jpg,a.png,b.png", "further masks in the column mask2"),
        ("image,mask\n", "No lesion masks"),
        ("image,mask,split\na.jpg,a.png,fold1", "line 2: split is 'fold1'"),
        ("image,mask\na.jpg,a.png\n\nTotal,1", "line 4: 'Total' is not the path of a picture"),
        ("id,image,mask\n1,a.jpg,a.png\n2,a.jpg,b.png", "line 3: the id '2' cannot stand for .*a.jpg"),
        ("id,image,mask\n1,a.jpg,a.png\n1,b.jpg,b.png", "line 3: the id '1' cannot stand for .*b.jpg"),
        ("id,image,mask\n../x,a.jpg,a.png", "without a slash"),
    ],
)
def test_bad_manifests(tree, text, message):
    with pytest.raises(UserError, match=message):
        tree.add("m.csv", content=text).load("m.csv")


def test_images_that_share_a_lesion_or_a_patient_are_one_group(tree):
    tree.add(*(f"{folder}/{id}.png" for id in "abcdefg" for folder in ("images", "masks")))
    text = "isic_id,lesion_id,patient_id\na,L1,\nb,L1,P1\nc,L2,P1\nd,L2,\ne,P1,\nf,,NA\ng,,NA\nabsent,L9,P9\n"
    tree.add("metadata.csv", content=text).add("notes.csv", content="caf\xe9;1".encode("cp1252"))
    for roots in [], ["images", "masks"]:
        assert tree.load(*roots)["group"].tolist() == ["P1", "P1", "P1", "P1", "lesion P1", "", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "€", "São João"])
def test_a_table_in_each_encoding_that_excel_saves(tree, encoding, name):
    tree.add("a.jpg", "a_mask.png").add("m.csv", content=f"image_id;patient_id\r\na;{name}".encode(encoding))
    assert tree.load()["group"].tolist() == [name]


def test_spellings_of_one_annotator_or_patient(tree):
    cells = ["bob,012", "BOB,12.0", "bob,1.2E+01", "Bob,P1", "al,p1", "al,120"]
    text = "".join(f"{number}.jpg,{number}.png,{pair}\n" for number, pair in enumerate(cells))
    table = tree.add("m.csv", content=f"image,mask,annotator,group\n{text}").load("m.csv")
    assert table["annotator"].tolist() == ["bob"] * 4 + ["al"] * 2
    assert table["group"].tolist() == ["012", "012", "012", "P1", "P1", "120"]


@pytest.mark.parametrize("header", ["filename,PatientID", "Image-ID,patient-id"])
def test_other_spellings_of_a_header(tree, header):
    tree.add("a.jpg", "a_mask.png").add("patients.csv", content=f"{header}\na.jpg,P1")
    assert tree.load()["group"].tolist() == ["P1"]


@pytest.mark.parametrize(
    "text", ["mask,rater,patient_id\na_mask.png,al,1", "id,mask,rater,patient\na,1.png,al,1"]
)
def test_a_manifest_of_masks_alone_serves_scoring(tree, text):
    tree.add("m.csv", content=text)
    table = load_manifest(DataSettings(root=tree.root / "m.csv"), need_images=False)
    assert table[["image_id", "image", "annotator", "group"]].to_numpy().tolist() == [["a", "", "al", "1"]]
    with pytest.raises(UserError, match="No images that fit the masks"):
        tree.load("m.csv")


@pytest.mark.parametrize("on_disk", ["NFC", "NFD"])
@pytest.mark.parametrize("written", ["NFC", "NFD"])
def test_a_path_finds_its_file_however_its_accents_are_stored(tree, on_disk, written):
    tree.add("a.jpg").add(normalize(on_disk, "José/a.png"), content="mask")
    tree.add("manifest.csv", content=normalize(written, "image,mask\na.jpg,José\\a.png"))
    assert Path(tree.load()["mask"][0]).read_text() == "mask"


def test_a_no_break_space_makes_no_second_annotator(tree):
    names = "Dr A", "Dr A", "Dr\N{NO-BREAK SPACE}A"
    text = "".join(f"{number}.jpg,{number}.png,{name}\n" for number, name in enumerate(names))
    table = tree.add("m.csv", content=f"image,mask,annotator\n{text}").load("m.csv")
    assert table["annotator"].tolist() == ["Dr A"] * 3


def test_an_empty_manifest_does_not_lose_the_patients_in_silence(tree):
    with pytest.raises(UserError, match=r"manifest\.csv is empty"):
        tree.add("a.jpg", "a_mask.png").add("manifest.csv", content="").load()
