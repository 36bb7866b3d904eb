"""What stops a command for lack of a role, and what must not."""

import logging

import pandas as pd
import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.search import Unexplained


def add_pairs(tree, folder_of, count=24):
    return tree.add(*(f"{folder_of(n)}x{n}{end}" for n in range(count) for end in (".jpg", "_mask.png")))


def add_column(tree, name, value_of):
    lines = [f"image,{name}", *(f"x{n},{value_of(n)}" for n in range(24))]
    return add_pairs(tree, lambda n: "").add("m.csv", content="\n".join(lines))


@pytest.mark.parametrize("name", ["P{:02}", "{:03}", "fold_{}", "a{}f3e"])
def test_folders_that_look_like_cases_or_folds(tree, name):
    with pytest.raises(Unexplained) as stop:
        add_pairs(tree, lambda n: name.format(n // 4) + "/").load()
    together, apart = (tree.load(**keys)["group"] for keys in stop.value.readings.values())
    assert sorted(together) == [name.format(n // 4) for n in range(24)]
    assert set(apart) == {""}


@pytest.mark.parametrize("name", ["site_{}", "2021-0{}-17", "201{}", "batch{}", "HAM_part_{}", "Clinic {}"])
def test_other_folders_stop_nothing_and_are_logged(tree, caplog, name):
    caplog.set_level(logging.INFO)
    assert set(add_pairs(tree, lambda n: name.format(n // 4 + 1) + "/").load()["group"]) == {""}
    assert f"folders such as {name.format(1)} (6)" in caplog.text


def test_a_table_of_all_patients_explains_their_folders(tree):
    lines = ["image,patient_id", *(f"x{n},{n // 4}" for n in range(24))]
    table = add_pairs(tree, lambda n: f"Q{n // 4}/").add("m.csv", content="\n".join(lines)).load()
    assert set(table["group"]) == set("012345")


@pytest.mark.parametrize("form", ["case {}/", "patient_{}/"])
def test_a_folder_around_each_image_leaves_the_digest_alone(tree, form):
    assert set(add_pairs(tree, form.format).load()["group"]) == {""}


@pytest.mark.parametrize(
    ("name", "value"), [("visit_id", "{}"), ("Kennung", "K{:03}"), ("fold", "{}"), ("group", "g{}")]
)
def test_columns_that_look_like_cases_or_folds(tree, name, value):
    add_column(tree, name, lambda n: value.format(n // 4))
    if name != "group":
        with pytest.raises(Unexplained, match=f"The column {name} of .*m.csv"):
            tree.load()
    assert tree.load(columns={"group": name})["group"].nunique() == 6
    assert set(tree.load(ignore=name)["group"]) == {""}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("age", "{}"), ("patient_age", "4{}"), ("site_id", "S{}"), ("taken", "2020-01-1{}")),
        *(("thickness", "0.{}"), ("icd10", "C43.{}"), ("group", "control"), ("skin_type", "{}")),
    ],
)
def test_other_columns_stop_nothing(tree, name, value):
    assert set(add_column(tree, name, lambda n: value.format(n // 4)).load()["group"]) == {""}


def test_two_splits_that_disagree(tree):
    add_pairs(tree, lambda n: ("test/", "train/")[n > 3])
    tree.add("m.csv", content="image,split\nx0,train\nx9,test")
    with pytest.raises(Unexplained, match="line 2 puts x0 in the split train") as stop:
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
    with pytest.raises(Unexplained, match=name) as stop:
        add_pairs(tree, lambda n: "").add(name, content=content).load()
    assert len(tree.load(**stop.value.readings["To pass it over"])) == 24


def test_a_workbook_with_two_tables(tree):
    add_pairs(tree, lambda n: "")
    with pd.ExcelWriter(tree.root / "m.xlsx") as book:
        for sheet in "train", "test":
            pd.DataFrame({"image": ["x0"], "age": [3]}).to_excel(book, sheet_name=sheet)
    with pytest.raises(UserError, match="has the sheets train, test"):
        tree.load()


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
    add_pairs(tree, lambda n: "", 3).add("odd/y.jpg", "odd/drawn.png")
    tree.add("some.csv", content="image,mask\nx0.jpg,x0_mask.png\nodd/y.jpg,odd/drawn.png")
    assert tree.load()["image_id"].tolist() == ["x0", "x1", "x2", "y"]
    (tree.root / "some.csv").rename(tree.root / "manifest.csv")
    assert tree.load()["image_id"].tolist() == ["x0", "y"]
