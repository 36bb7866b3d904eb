"""The command `download`: which function fetches which data set, and what they all share."""

import logging
from pathlib import Path

from lesion_agreement.download import challenges, imapp
from lesion_agreement.download.client import Client, has_md5
from lesion_agreement.download.settings import DownloadSettings
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import sole_writer, write_bytes

log = logging.getLogger(__name__)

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
        "isic2018_task3": (challenges.DIAGNOSIS_TERMS, challenges.fetch_challenge),
    }.get(settings.dataset, (challenges.TERMS, challenges.fetch_challenge))
    if settings.splits and fetch is not challenges.fetch_challenge:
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
