"""What stops a command for lack of a role, and what must not."""

import pandas as pd
import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.manifest import ingest
from lesion_agreement.ingest.questions import OpenQuestions


def add_pairs(tree, folder_of, count=24):
    return tree.add(*(f"{folder_of(n)}x{n}{end}" for n in range(count) for end in (".jpg", "_mask.png")))


def add_column(tree, name, value_of):
    lines = [f"image,{name}", *(f"x{n},{value_of(n)}" for n in range(24))]
    return add_pairs(tree, lambda n: "").add("m.csv", content="\n".join(lines))


def test_a_table_of_all_patients_explains_their_folders(tree):
    lines = ["image,patient_id", *(f"x{n},{n // 4}" for n in range(24))]
    table = add_pairs(tree, lambda n: f"Q{n // 4}/").add("m.csv", content="\n".join(lines)).load()
    assert set(table["group"]) == set("012345")


@pytest.mark.parametrize("form", ["case {}/", "patient_{}/"])
def test_a_folder_around_each_image_leaves_the_digest_alone(tree, form):
    assert set(add_pairs(tree, form.format).load()["group"]) == {""}


def test_two_splits_that_disagree(tree):
    add_pairs(tree, lambda n: ("test/", "train/")[n > 3])
    tree.add("m.csv", content="image,split\nx0,train\nx9,test")
    with pytest.raises(OpenQuestions, match="line 2 puts x0 in the split train") as stop:
        tree.load()
    folders, table = (
        tree.load(**keys).query("split == 'test'")["image_id"].tolist()
        for keys in ({"ignore": "split"}, {"columns": {"split": "split"}})
    )
    assert (folders, table) == (["x0", "x1", "x2", "x3"], ["x1", "x2", "x3", "x9"])
    assert "data.columns.split=split" in str(stop.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.xls", "x"),
        ("m.xlsx", "x"),
        ("m.jsonl", '{"f": "x0.jpg", "patient": 1}\n{"f": "x1.jpg", "patient": 1}'),
    ],
)
def test_a_table_that_cannot_be_read(tree, name, content):
    with pytest.raises(OpenQuestions, match=name) as stop:
        add_pairs(tree, lambda n: "").add(name, content=content).load()
    assert len(tree.load(**stop.value.args[0].answers["To go on without what it says"])) == 24


def test_the_sheets_that_name_the_images_count(tree):
    add_pairs(tree, lambda n: "", 3)
    with pd.ExcelWriter(tree.root / "m.xlsx") as book:
        pd.DataFrame({"variable": ["image", "age"], "meaning": "text"}).to_excel(book, sheet_name="Codebook")
        for sheet, images in {"train": ["x0", "x1"], "test": ["x2"]}.items():
            pd.DataFrame({"image": images, "patient_id": sheet[:2]}).to_excel(book, sheet_name=sheet)
    assert tree.rows(columns=["split", "group"]) == [("test", "te"), ("train", "tr"), ("train", "tr")]


def test_unmatched_lines_beside_unmatched_images_stop(tree):
    add_pairs(tree, lambda n: "", 3).add("m.csv", content="image,patient_id\nx0,A\nx1,A\nx_2,B")
    with pytest.raises(OpenQuestions, match=r"names x_2, which no image is called.* the images x2"):
        tree.load()
    assert len(tree.add("m.csv", content="image,patient_id\nx0,A\nx1,A\nx2,B\ngone,B").load()) == 3
    assert len(tree.add("m.csv", content="image,patient_id\nx0,A").load()) == 3


def test_all_questions_come_at_once_and_only_where_the_split_counts(tree):
    add_column(tree, "is_test", lambda n: n % 2).add("patch_test.csv", content="image\nx3")
    tree.add("other.xls", "splits.yaml", content="test: [x1, x2]")
    with pytest.raises(OpenQuestions) as stop:
        tree.load()
    assert len(stop.value.args) == 4
    assert len(ingest(DataSettings(root=tree.root))[0]) == 24


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x0.nrrd", ""),
        ("labels/x0.nii.gz", ""),
        ("masks/x0.npy", ""),
        ("masks/x0.dcm", ""),
        ("scan.dcm", ""),
        ("x0.geojson", "{}"),
        ("via.json", '{"x0.jpg": {"regions": [{"shape_attributes": {}}]}}'),
        ("via.csv", "filename,region_shape_attributes\nx0.jpg,{}"),
        ("ann/x0.jpg.json", '{"objects": [{"classTitle": "lesion"}]}'),
    ],
)
def test_a_format_that_is_not_read_is_named(tree, name, content):
    with pytest.raises(OpenQuestions, match=f"{name} is in a format that is not read.*Export") as stop:
        add_pairs(tree, lambda n: "", 2).add(name, content=content).load()
    assert len(tree.load(**stop.value.args[0].answers["To go on without them"])) == 2


def test_an_original_beside_its_picture_is_no_loss(tree):
    assert len(add_pairs(tree, lambda n: "", 2).add("raw/x0.dcm", "x1.CR2").load()) == 2


def test_patterns_state_any_layout(tree):
    work = [(split, who, n) for split in ("Test", "train") for who in ("a_b", "c") for n in (1, 2)]
    tree.add(*(f"{split}/K{n}/scan_1.tif" for split, _, n in work), "scans/junk.png")
    tree.add(*(f"drawn/{split}-K{n}-scan_1_{who}.gif" for split, who, n in work))
    keys = {"images": "{split}/{group}/{id}.tif", "masks": "drawn/{split}-{group}-{id}_{annotator}"}
    assert tree.rows(columns=["image", "mask", "annotator", "group", "split"], **keys) == sorted(
        (f"{split}/K{n}/scan_1.tif", f"drawn/{split}-K{n}-scan_1_{who}.gif", who, f"K{n}", split.lower())
        for split, who, n in work
    )


def test_another_manifest_does_not_shrink_its_folder(tree):
    add_pairs(tree, lambda n: "", 3)
    tree.add("some.csv", content="image,mask,annotator\nx0.jpg,x0_mask.png,al")
    assert tree.load()["annotator"].tolist() == ["al", "", ""]
    (tree.root / "some.csv").rename(tree.root / "manifest.csv")
    assert tree.load()["image_id"].tolist() == ["x0"]
