"""The segmentation sets of the ISIC challenges."""

import shutil

from lesion_agreement.data.download.archives import files_in, unpack
from lesion_agreement.data.download.client import Client
from lesion_agreement.data.download.settings import DownloadSettings, Part
from lesion_agreement.errors import UserError

TERMS = """\
The ISIC challenge segmentation data is by the International Skin Imaging Collaboration, under CC0.
The LICENSE.txt and ATTRIBUTION.txt files among the images have the last word."""

# The names of the masks' and the images' zip files, and what each split is called in them.
_ARCHIVES = {
    "isic2016": ("ISBI2016_ISIC_Part1_{}_GroundTruth", "ISBI2016_ISIC_Part1_{}_Data"),
    "isic2017": ("ISIC-2017_{}_Part1_GroundTruth", "ISIC-2017_{}_Data"),
    "isic2018": ("ISIC2018_Task1_{}_GroundTruth", "ISIC2018_Task1-2_{}_Input"),
}
_SPLITS: dict[str, dict[Part, str]] = {
    "isic2016": {"train": "Training", "test": "Test"},
    "isic2017": {"train": "Training", "validation": "Validation", "test": "Test_v2"},
    "isic2018": {"train": "Training", "validation": "Validation", "test": "Test"},
}


def fetch_challenge(client: Client, settings: DownloadSettings) -> str:
    """A folder per zip file, which appears when it is complete. Returns how to use the data."""
    splits = _SPLITS[settings.dataset]
    if absent := set(settings.splits) - set(splits):
        raise UserError(f"{settings.dataset} has no {absent.pop()} split. Choose among: {', '.join(splits)}.")
    for split in settings.splits or splits:
        for pattern in _ARCHIVES[settings.dataset]:
            _fetch_folder(client, settings, pattern.format(splits[split]))
    return f"Use it as data.root={settings.folder}"


def _fetch_folder(client: Client, settings: DownloadSettings, name: str) -> None:
    archive, unfinished = settings.scratch / f"{name}.zip", settings.scratch / name
    if not (settings.folder / name).is_dir():
        if not archive.exists():  # what an earlier, damaged archive left cannot be trusted
            shutil.rmtree(unfinished, ignore_errors=True)
        year = settings.dataset.removeprefix("isic")
        client.fetch(f"{settings.urls.challenges}/{year}/{archive.name}", archive)
        unpack(archive, files_in(archive), unfinished)
        unfinished.replace(settings.folder / name)
    archive.unlink(missing_ok=True)
