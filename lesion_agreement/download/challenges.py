"""The data sets of the ISIC challenges."""

import shutil
from pathlib import Path

from lesion_agreement.download.client import Client, opened_zip
from lesion_agreement.download.settings import DownloadSettings, Split
from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress

TERMS = """\
The ISIC challenges' images and masks are by the International Skin Imaging Collaboration, under CC0.
The LICENSE.txt and ATTRIBUTION.txt files among the images have the last word."""
DIAGNOSIS_TERMS = """\
The data of ISIC 2018 Task 3 is HAM10000, (c) ViDIR Group, Department of Dermatology, Medical University of
Vienna (doi:10.1038/sdata.2018.161), and other sources. It is under CC BY-NC: no commercial use.
The LICENSE.txt and ATTRIBUTION.txt files among the images have the last word."""

# The names of the truth's and the images' zip files, and what each split is called in them.
_ARCHIVES = {
    "isic2016": ("ISBI2016_ISIC_Part1_{}_GroundTruth", "ISBI2016_ISIC_Part1_{}_Data"),
    "isic2017": ("ISIC-2017_{}_Part1_GroundTruth", "ISIC-2017_{}_Data"),
    "isic2018": ("ISIC2018_Task1_{}_GroundTruth", "ISIC2018_Task1-2_{}_Input"),
    "isic2018_task2": ("ISIC2018_Task2_{}_GroundTruth", "ISIC2018_Task1-2_{}_Input"),
    "isic2018_task3": ("ISIC2018_Task3_{}_GroundTruth", "ISIC2018_Task3_{}_Input"),
}
_REVISED = {"ISIC2018_Task2_Training_GroundTruth": "ISIC2018_Task2_Training_GroundTruth_v3"}
_LESION_GROUPS = "ISIC2018_Task3_Training_LesionGroupings.csv"
_SPLITS: dict[str, dict[Split, str]] = {
    "isic2016": {"train": "Training", "test": "Test"},
    "isic2017": {"train": "Training", "validation": "Validation", "test": "Test_v2"},
    "isic2018": {"train": "Training", "validation": "Validation", "test": "Test"},
}


def fetch_challenge(client: Client, settings: DownloadSettings) -> str:
    """Make a folder of each zip file, and return how to use the data."""
    challenge = settings.dataset.partition("_")[0]
    splits, address = _SPLITS[challenge], f"{settings.urls.challenges}/{challenge.removeprefix('isic')}"
    if absent := set(settings.splits) - set(splits):
        raise UserError(f"{settings.dataset} has no {absent.pop()} split. Choose among: {', '.join(splits)}.")
    for split in settings.splits or splits:
        # First, so that no interrupted download can be split without it.
        if (settings.dataset, split) == ("isic2018_task3", "train"):
            client.fetch(f"{address}/{_LESION_GROUPS}", settings.folder / _LESION_GROUPS)
        for pattern in _ARCHIVES[settings.dataset]:
            name = pattern.format(splits[split])
            name = _REVISED.get(name, name)
            _fetch_folder(client, f"{address}/{name}.zip", settings.folder / name)
    return f"Use it as data.root={settings.folder}"


def _fetch_folder(client: Client, url: str, folder: Path) -> None:
    """Unpack a zip file into the scratch folder, and then move its contents to `folder` in one step."""
    archive, unfinished = client.scratch / f"{folder.name}.zip", client.scratch / folder.name
    if not folder.is_dir():
        shutil.rmtree(unfinished, ignore_errors=True)
        with opened_zip(client.fetch(url, archive)) as zipped:
            names = [name for name in zipped.namelist() if "__MACOSX/" not in name]
            for name in Progress(names, f"Unpacking {archive.name}"):
                zipped.extract(name, unfinished)  # it makes no links, and stays within the folder
        first, *others = unfinished.iterdir()
        (first if first.is_dir() and not others else unfinished).replace(folder)
    archive.unlink(missing_ok=True)
