import subprocess
import sys

import pytest

from lesion_agreement.data.attributes.files import find_attribute_files
from lesion_agreement.data.labels import read_labels
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.download.sources import download
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.manifest import load_manifest

PUBLISHED = {
    2016: {
        "train": ("ISBI2016_ISIC_Part1_Training_Data", "ISBI2016_ISIC_Part1_Training_GroundTruth"),
        "test": ("ISBI2016_ISIC_Part1_Test_Data", "ISBI2016_ISIC_Part1_Test_GroundTruth"),
    },
    2017: {
        "train": ("ISIC-2017_Training_Data", "ISIC-2017_Training_Part1_GroundTruth"),
        "validation": ("ISIC-2017_Validation_Data", "ISIC-2017_Validation_Part1_GroundTruth"),
        "test": ("ISIC-2017_Test_v2_Data", "ISIC-2017_Test_v2_Part1_GroundTruth"),
    },
    2018: {
        "train": ("ISIC2018_Task1-2_Training_Input", "ISIC2018_Task1_Training_GroundTruth"),
        "validation": ("ISIC2018_Task1-2_Validation_Input", "ISIC2018_Task1_Validation_GroundTruth"),
        "test": ("ISIC2018_Task1-2_Test_Input", "ISIC2018_Task1_Test_GroundTruth"),
    },
}
TEST_MASKS = "/challenges/2016/ISBI2016_ISIC_Part1_Test_GroundTruth.zip"


@pytest.fixture(autouse=True)
def challenges(server, picture):
    for year, splits in PUBLISHED.items():
        for number, (images, masks) in enumerate(splits.values()):
            image = {
                f"{images}/ISIC_000000{number}.jpg": picture("JPEG", number),
                f"{images}/LICENSE.txt": "CC0",
            }
            mask = {f"{masks}/ISIC_000000{number}_segmentation.png": picture("PNG", number)}
            server.add_zip(f"/challenges/{year}/{images}.zip", image)
            server.add_zip(f"/challenges/{year}/{masks}.zip", mask)


@pytest.mark.parametrize("year", PUBLISHED)
def test_a_challenge_loads_with_its_splits_and_is_fetched_once(server, settings, year):
    for path in server.files:
        server.faults[path] = [429, "drop"]
    folder = download(settings(dataset=f"isic{year}"))
    manifest = load_manifest(DataSettings(root=folder)).sort_values("image_id")
    assert list(manifest["split"]) == list(PUBLISHED[year])
    assert manifest[["image", "mask"]].ne("").all(axis=None)
    assert not list(folder.rglob("*.zip"))
    server.requests.clear()
    download(settings(dataset=f"isic{year}"))
    assert server.requests == []


def test_the_command_shows_the_terms_and_fetches_one_split(server, tmp_path):
    urls = [f"urls.{name}={url}" for name, url in server.urls.items()]
    command = [sys.executable, "-m", "lesion_agreement.download", *urls, "dataset=isic2017", "splits=test"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "CC0" in done.stdout + done.stderr
    folders = {path.name for path in (tmp_path / "outputs/downloads/isic2017").glob("ISIC*")}
    assert folders == set(PUBLISHED[2017]["test"])


@pytest.mark.parametrize("name", ["../stray.png", "a/../../stray.png", r"..\stray.png", "{tmp}/stray.png"])
def test_an_archive_that_points_outside_is_unpacked_inside(server, settings, tmp_path, name):
    server.add_zip(TEST_MASKS, {"fine.png": "", name.format(tmp=tmp_path): ""})
    folder = download(settings(dataset="isic2016", splits="test")) / PUBLISHED[2016]["test"][1]
    assert [path.is_relative_to(folder) for path in tmp_path.rglob("*.png")] == [True, True]


def test_a_damaged_archive_leaves_no_folder_and_is_fetched_anew(server, settings):
    server.add_zip(TEST_MASKS, {"a.png": "first", "b.png": "second"})
    intact, chosen = server.files[TEST_MASKS], settings(dataset="isic2016", splits="test")
    server.files[TEST_MASKS] = intact.replace(b"second", b"secont")
    with pytest.raises(UserError, match="damaged"):
        download(chosen)
    assert not list(chosen.folder.glob("ISBI*"))
    server.files[TEST_MASKS] = intact
    assert [path.read_text() for path in download(chosen).glob("*/b.png")] == ["second"]


@pytest.mark.parametrize("dataset", ["isic2016", "imapp"])
def test_a_split_that_does_not_exist_is_refused(settings, dataset):
    with pytest.raises(UserError, match=f"{dataset} has no"):
        download(settings(dataset=dataset, splits="validation"))


def test_task_2_loads_with_its_attributes_and_splits(server, settings, picture):
    truths = ["Training_GroundTruth_v3", "Validation_GroundTruth", "Test_GroundTruth"]
    for number, truth in enumerate(truths):
        name = f"ISIC2018_Task2_{truth}"
        mask = {f"{name}/ISIC_000000{number}_attribute_streaks.png": picture("PNG", number)}
        server.add_zip(f"/challenges/2018/{name}.zip", mask)
    files = find_attribute_files(DataSettings(root=download(settings(dataset="isic2018_task2"))))
    assert files["split"].tolist() == ["train", "validation", "test"]
    assert files[["image", "streaks"]].ne("").all(axis=None)


def test_task_3_loads_with_its_labels_lesions_and_splits(server, settings, picture):
    for number, split in enumerate(["Training", "Validation", "Test"]):
        name, image_id = f"ISIC2018_Task3_{split}", f"ISIC_003000{number}"
        flags = ",".join(str(float(at == number)) for at in range(7))
        truth = f"image,MEL,NV,BCC,AKIEC,BKL,DF,VASC\n{image_id},{flags}\n"
        server.add_zip(f"/challenges/2018/{name}_GroundTruth.zip", {f"{name}_GroundTruth.csv": truth})
        server.add_zip(f"/challenges/2018/{name}_Input.zip", {f"{image_id}.jpg": picture("JPEG", number)})
    groups = "/challenges/2018/ISIC2018_Task3_Training_LesionGroupings.csv"
    server.files[groups] = b"image,lesion_id,diagnosis_confirm_type\nISIC_0030000,HAM_1,histopathology\n"
    folder = download(settings(dataset="isic2018_task3"))
    assert read_labels(DataSettings(root=folder))[0][["label", "group", "split"]].to_numpy().tolist() == [
        ["MEL", "HAM_1", "train"],
        ["NV", "", "validation"],
        ["BCC", "", "test"],
    ]
    assert "CC BY-NC" in (folder / "TERMS_isic2018_task3.md").read_text()
    server.requests.clear()
    download(settings(dataset="isic2018_task3"))
    assert server.requests == []
