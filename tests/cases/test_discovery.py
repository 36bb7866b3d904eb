"""Folders and tables as people keep them, through the commands."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cases.files import outline, photograph, write, write_pairs

PATIENT_OF = {f"x{number}": number // 2 for number in range(12)}
PATIENTS = ["image_id,patient_id", *(f"{image},P{patient}" for image, patient in PATIENT_OF.items())]
TEST_IMAGES = ["x0", "x1", "x2"]


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture
def understood(command):
    """The manifest that a dry run writes."""

    def run(*keys):
        command("train", "dry_run=true", "output_dir=dry", *keys)
        return table("dry/manifest.csv")

    return run


@pytest.fixture
def parts(command):
    def run(*keys):
        command("train", "output_dir=study", *keys)
        (folder,) = Path("study/runs").iterdir()
        return table(folder / "split.csv").set_index("image_id")["split"]

    return run


def offered(stop, reading):
    """The keys that a stop offers for a reading, as a shell passes them on."""
    return shlex.split(re.search(rf"  {reading}: (.*)", str(stop.value))[1])


def patients_by_path():
    write_pairs("d", range(12))
    write(
        "d/meta.csv", ["image_path,patient_id", *(f"images/{x}.jpg,P{who}" for x, who in PATIENT_OF.items())]
    )


def patient_folders():
    for number in range(12):
        write_pairs(f"d/Patient {number // 2}", [number], "x{}.jpg", "x{}_mask.png")


def patients_in_workbook():
    write_pairs("d", range(12))
    pd.DataFrame([line.split(",") for line in ["Visits", *PATIENTS]]).to_excel(
        "d/m.xlsx", header=False, index=False
    )


def lesions_numbered_per_patient():
    write_pairs("d", range(12))
    write("d/m.csv", ["image,subject_id,lesion_id", *(f"x{n},{n // 2},{n % 2 + 1}" for n in range(12))])


def table_beside_roots():
    write_pairs("d", range(12), "HAM_images/x{}.jpg", "HAM_segmentations/x{}.png")
    write("d/HAM_metadata.csv", [line.replace("patient", "lesion") for line in PATIENTS])
    return "[d/HAM_images,d/HAM_segmentations]"


@pytest.mark.parametrize(
    "build",
    [
        patients_by_path,
        patient_folders,
        patients_in_workbook,
        lesions_numbered_per_patient,
        table_beside_roots,
    ],
)
def test_no_patient_is_divided(parts, build):
    split = parts(f"data.root={build() or 'd'}")
    assert sorted(split.index) == sorted(PATIENT_OF)
    assert (split.groupby(PATIENT_OF).nunique() == 1).all()
    assert split.nunique() == 3


def test_same_names_per_patient(understood):
    for number in range(12):
        write_pairs(f"d/patient_{number // 2}", [number], f"{number % 2}.jpg", f"{number % 2}_mask.png")
    write("d/m.csv", ["image,patient_id", *(f"patient_{n // 2}/{n % 2}.jpg,P{n // 2}" for n in range(12))])
    found = understood("data.root=d")
    assert found["group"].tolist() == [f"P{number // 2}" for number in range(12)]


@pytest.mark.parametrize(
    ("root", "test", "place"),
    [
        ("[d/one,d/m.csv]", "d/two", "d/m.csv"),
        ("d/one", "d/two", "d/one/m.csv"),
        ("d/one", "[d/two,m.csv]", "m.csv"),
    ],
)
def test_a_table_among_any_roots_serves_all_sets(command, root, test, place):
    write_pairs("d/one", range(0, 12, 2))
    write_pairs("d/two", range(1, 12, 2))
    write(place, PATIENTS)
    with pytest.raises(SystemExit, match=r"(?s)x1 ~ x0.*data.overlap"):
        command("train", f"data.root={root}", f"+test_sets.t={test}")


def test_a_table_says_nothing_of_another_sets_image_of_the_same_name(understood):
    write_pairs("a", range(12))
    write("a/m.csv", PATIENTS)
    write_pairs("b", [100], "images/x0.jpg", "masks/x0.png")
    assert len(understood("data.root=a", "+test_sets.t=b")) == 12


def part_of(number):
    return "test" if f"x{number}" in TEST_IMAGES else "train"


def manifest_over_split_folders():
    for number in range(12):
        write_pairs(f"d/{part_of(number)}", [number])
    write(
        "d/files.csv",
        ["image,mask", *(f"{part_of(n)}/images/x{n}.jpg,{part_of(n)}/masks/x{n}.png" for n in range(12))],
    )


def that_manifest_as_the_root():
    manifest_over_split_folders()
    return ["data.root=d/files.csv"]


def split_table():
    write_pairs("d", range(12))
    write("d/split.csv", ["image_id,usage", *(f"x{n},{part_of(n).title()}" for n in range(12))])


def list_of_test_images():
    write_pairs("d", range(12))
    write("d/ImageSets/test.txt", TEST_IMAGES)


def labels_and_test_table():
    for number in range(12):
        write(f"d/images/x{number}.jpg", photograph(number))
    lines = [f"x{number},{'ab'[number % 2]}" for number in range(12)]
    write("d/test.csv", ["image,label", *lines[:3]])
    write("d/labels.csv", ["image,label", *lines[3:]])
    return ["task=diagnosis"]


@pytest.mark.parametrize(
    "build",
    [
        manifest_over_split_folders,
        that_manifest_as_the_root,
        split_table,
        list_of_test_images,
        labels_and_test_table,
    ],
)
def test_named_test_images_are_never_trained_on(parts, build):
    split = parts("data.root=d", *build() or [])
    assert sorted(split.index) == sorted(PATIENT_OF.keys() - TEST_IMAGES)
    (record,) = Path("study/runs").glob("*/run.json")
    assert json.loads(record.read_text())["test_sets"]["test"]["n_images"] == 3


@pytest.mark.parametrize("other", ["results/deeplab", "deeplab"])
def test_other_model_as_truth(command, other):
    write_pairs("d", range(4), mask="masks/x{}_segmentation.png")
    for number in range(4):
        write(f"d/results/unet/x{number}_segmentation.png", outline(number, 9))
        write(f"d/{other}/x{number}_segmentation.png", outline(number, 10))
    keys = ["predictions=d/results/unet", "data.root=d", "output_dir=out"]
    if other == "deeplab":
        with pytest.raises(SystemExit, match=r"deeplab/x.* may or may not be an annotator's") as stop:
            command("evaluate", *keys)
        keys += offered(stop, "If not")
    command("evaluate", *keys)
    right = np.mean(
        [(outline(n) & outline(n, 9)).sum() / (outline(n) | outline(n, 9)).sum() for n in range(4)]
    )
    assert json.loads(Path("out/summary.json").read_text())["jaccard"] == pytest.approx(right)


def test_second_lesion(command):
    second = np.zeros_like(outline(0))
    second[:6, :9] = True
    write_pairs("d/benign", range(6), "benign ({}).png", "benign ({})_mask.png")
    write("d/benign/benign (2)_mask_1.png", second)
    with pytest.raises(SystemExit, match="never overlap") as stop:
        command("audit", "data.root=d")

    command("audit", "data.root=d", "output_dir=two", *offered(stop, "If annotators"))
    assert table("two/pairs.csv")["image_id"].tolist() == ["benign (2)"]

    joined = offered(stop, "To join the lesions")
    command("audit", "data.root=d", "output_dir=one", *joined)
    assert set(table("one/agreement.csv")["n_masks"]) == {"1"}
    for number in range(6):
        write(f"p/benign ({number}).png", outline(number) | (second & (number == 2)))
    for keys in ["data.root=d", *joined], ["data.root=one/manifest.csv"]:
        command("evaluate", "predictions=p", "output_dir=out", *keys)
        assert json.loads(Path("out/summary.json").read_text())["jaccard"] == 1


def test_field_of_view(command):
    write_pairs("d", range(1, 7), "images/{:02}_test.tif", "1st_manual/{:02}_manual1.gif")
    for number in range(1, 7):
        write(f"d/2nd_manual/{number:02}_manual2.gif", outline(number, 1))
        write(f"d/mask/{number:02}_test_mask.gif", outline(50 + number))
    with pytest.raises(SystemExit, match=r"(?s)1st_manual.*2nd_manual.*manifest") as stop:
        command("audit", "data.root=d", "data.skip_bad_files=true")
    command("audit", "data.root=d", "output_dir=out", *offered(stop, "If these are the truth"))
    found = table("out/manifest.csv")
    assert found["annotator"].tolist() == ["1st_manual", "2nd_manual"] * 6
    assert (table("out/pairs.csv")["dice"].astype(float) > 0.9).all()


@pytest.mark.parametrize("columns", ["male,female", "left,right"])
def test_side_table(understood, columns):
    for number in range(12):
        write(f"d/{('melanoma', 'nevus')[number % 2]}/x{number}.jpg", photograph(number))
    write(
        "d/p.csv", [f"image,age,{columns}", *(f"x{n},{30 + n},{int(n < 5)},{int(n >= 5)}" for n in range(12))]
    )
    keys = ["task=diagnosis", "data.root=d"]
    if columns == "left,right":
        with pytest.raises(SystemExit, match=r"melanoma, nevus, or left, right as .*p.csv") as stop:
            understood(*keys)
        keys += offered(stop, "For the folders")
    found = understood(*keys).set_index("id")
    assert found.loc[["x0", "x1"], ["label", "age"]].to_numpy().tolist() == [
        ["melanoma", "30"],
        ["nevus", "31"],
    ]


def test_row_numbers_as_ids(command):
    for reader in 1, 2:
        write_pairs("d", range(1, 9), "images/{}.jpg", f"masks/r{reader}/{{}}.png")
    write("keep.csv", ["id,image", *(f"{row},{row + 4}.jpg" for row in range(1, 5))])
    command("audit", "data.root=d", "selection.ids=keep.csv", "output_dir=out")
    assert sorted(table("out/worklist.csv").query("kept == 'True'")["image_id"]) == ["5", "6", "7", "8"]


@pytest.mark.parametrize("root", ["[d,redo.json]", "[d/images,d/masks,redo.json]"])
def test_correction_export(understood, root):
    for reader in 1, 2:
        write_pairs("d", range(6), mask=f"masks/r{reader}/x{{}}.png")
    region = {"original_width": 80, "original_height": 64, "value": {"points": [[9, 9], [90, 9], [50, 90]]}}
    task = {"data": {"image": "/data/upload/1/0a1b2c3d-x3.jpg"}, "annotations": [{"result": [region]}]}
    write("redo.json", json.dumps([task]))
    masks = understood(f"data.root={root}")["id"].value_counts()
    assert masks.to_dict() == {f"x{number}": 2 + (number == 3) for number in range(6)}


def test_nnunet_raw(understood):
    write_pairs("d", range(6), "imagesTr/case_{:03}_0000.png", "labelsTr/case_{:03}.png")
    write("d/imagesTs/case_100_0000.png", photograph(100))
    found = understood("data.root=d")
    assert found["mask"].tolist() == [f"../d/labelsTr/case_{number:03}.png" for number in range(6)]


def test_target_column(understood):
    names = ["unknown"] * 6 + ["nevus"] * 3 + ["melanoma"] * 3
    for number in range(12):
        write(f"d/jpeg/train/x{number}.jpg", photograph(number))
    write(
        "d/train.csv", ["image_name,diagnosis,target", *(f"x{n},{names[n]},{int(n > 8)}" for n in range(12))]
    )
    with pytest.raises(SystemExit, match="6 images have no diagnosis but a target") as stop:
        understood("task=diagnosis", "data.root=d")
    found = understood("task=diagnosis", "data.root=d", *offered(stop, "For target"))
    assert found["label"].value_counts().to_dict() == {"0": 9, "1": 3}


def test_unknown_id_column(understood):
    names = [f"{number * 7919:x}fe" for number in range(1, 9)]
    for number, name in enumerate(names):
        write(f"d/images/{name}.jpg", photograph(number))
    labels = dict(zip(names, "ab" * 4, strict=True))
    write("d/skin.csv", ["md5hash,scale,label", *(f"{name},3,{label}" for name, label in labels.items())])
    assert understood("task=diagnosis", "data.root=d").set_index("id")["label"].to_dict() == labels


def test_deep_folders(understood):
    write_pairs("d", range(5))
    folders = ["d" + "/x" * depth for depth in range(1, 1101)]
    try:
        list(map(os.mkdir, folders))
        assert len(understood("data.root=d")) == 5
    finally:
        list(map(os.rmdir, reversed(folders)))  # pytest's own clean-up would recurse too deeply


def test_our_own_results_in_the_data_change_nothing(command):
    for reader in 1, 2:
        write_pairs(".", range(8), mask=f"masks/r{reader}/x{{}}.png")
    command("audit", "data.root=.", "output_dir=outputs/audit", "consensus=majority")
    before = Path("outputs/audit/manifest.csv").read_text()
    command("train", "data.root=.", "output_dir=outputs/study")
    command("predict", "checkpoint=outputs/study", "images=.", "output_dir=outputs/new", "overlays=true")
    command("analyze", "study=outputs/study")
    command("audit", "data.root=.", "output_dir=.")
    write_pairs(".", [8], mask="masks/r1/x{}.png")
    command("audit", "data.root=.", "output_dir=outputs/audit")
    assert Path("outputs/audit/manifest.csv").read_text().startswith(before)
    assert len(table("outputs/audit/manifest.csv")) == 17


@pytest.mark.parametrize("task", ["segmentation", "diagnosis"])
def test_the_written_manifest_gives_the_same_runs(command, task):
    patient_folders()
    write("d/m.csv", ["image,dx,site", *(f"x{n},{('mel', 'nv')[n % 2]},=arm" for n in range(12))])
    command("train", f"task={task}", "data.root=d", "output_dir=study", "dry_run=true")
    for root in "d", "study/manifest.csv":
        command("train", f"task={task}", f"data.root={root}", "output_dir=study")
    assert len(list(Path("study/runs").iterdir())) == 1
    assert set(table("study/manifest.csv")["site"]) == {"'=arm"}


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.masks=gt/{id}.png", r"fits no picture.*images/x0\.jpg"),
        ("data.masks=masks/*.png", r"needs the field \{id\}"),
        ("data.images={name}/{id}.jpg", "The other fields are"),
        ("data.columns.group=patiant", "no column of any table"),
    ],
)
def test_a_mistyped_key_is_refused(command, key, message):
    patients_by_path()
    with pytest.raises(SystemExit, match=message):
        command("audit", "data.root=d", key)
