"""The command `download`: the ISIC challenges, the lists of Less is More, and what all sources share."""

import logging
import shutil
from pathlib import Path

from lesion_agreement.download import imapp
from lesion_agreement.download.client import Client, has_md5, opened_zip
from lesion_agreement.download.settings import DownloadSettings, Split
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import sole_writer, write_bytes
from lesion_agreement.progress import Progress

log = logging.getLogger(__name__)

_CHALLENGE_TERMS = """\
The ISIC challenges' images and masks are by the International Skin Imaging Collaboration, under CC0.
The LICENSE.txt and ATTRIBUTION.txt files among the images have the last word."""
_DIAGNOSIS_TERMS = """\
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


_LISTS_TERMS = """\
The lists are by Ribeiro, Avila and Valle, from the repository of their paper Less is More (2020).
It states no licence: cite the paper, and do not pass the files on."""

_LISTS_MD5 = {
    "test_dermofit.txt": "9f918729404f623db3253f3a2d2ef99f",
    "test_isic_titans_2000.txt": "8b418cd9142b760bbae21e95416db9e9",
    "test_ph2.txt": "27572007395769db997cee8dfc21ef7e",
    "train_isic_titans_clean.txt": "4fc120adc19b21ace48faf7f07f7e8bc",
    "train_isic_titans_full.txt": "6d51db32458011e48b59d3e30a774feb",
    "validation_isic_titans_clean.txt": "ca7bfa7f0431d206d7d0beb85fe1429a",
    "validation_isic_titans_full.txt": "fdbe6e56f82b58c26de5dc222ead00bf",
}


def download(settings: DownloadSettings) -> Path:
    """Fetch what the data set's folder still lacks, and return the folder."""
    terms, fetch = {
        "imapp": (imapp.TERMS, imapp.fetch_imapp),
        "less_is_more_lists": (_LISTS_TERMS, _fetch_lists),
        "isic2018_task3": (_DIAGNOSIS_TERMS, _fetch_challenge),
    }.get(settings.dataset, (_CHALLENGE_TERMS, _fetch_challenge))
    if settings.splits and fetch is not _fetch_challenge:
        raise UserError(f"{settings.dataset} has no splits to choose from. Leave the key out.")
    log.info("Terms of use:\n%s", terms)
    scratch = settings.folder / ".download"  # for unfinished files; hidden, so `data.root` passes over it
    with sole_writer(scratch / "lock"), Client(scratch, settings.retries, settings.backoff) as client:
        if not (path := settings.folder / f"TERMS_{settings.dataset}.md").exists():
            write_bytes(path, f"{terms}\n".encode())
        usage = fetch(client, settings)
    log.info("%s is complete. %s", settings.dataset, usage)
    return settings.folder


def _fetch_lists(client: Client, settings: DownloadSettings) -> str:
    """Fetch the lists of files that Less is More was trained and tested on, and return how to use them."""
    for name, md5 in _LISTS_MD5.items():
        client.fetch(f"{settings.urls.lists}/{name}", settings.folder / name, has_md5(md5))
    return f"The lists are in {settings.folder}. Those named *_clean.txt hold the paper's best samples."


def _fetch_challenge(client: Client, settings: DownloadSettings) -> str:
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
