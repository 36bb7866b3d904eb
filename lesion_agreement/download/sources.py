"""Which function fetches which data set, and what all downloads share."""

import logging
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from lesion_agreement.download import challenges, imapp, lists
from lesion_agreement.download.client import Client
from lesion_agreement.download.settings import DownloadSettings
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import write_bytes

log = logging.getLogger(__name__)

_CHALLENGE = (challenges.TERMS, challenges.fetch_challenge)
_SOURCES = {
    "imapp": (imapp.TERMS, imapp.fetch_imapp),
    "isic2016": _CHALLENGE,
    "isic2017": _CHALLENGE,
    "isic2018": _CHALLENGE,
    "isic2018_task2": _CHALLENGE,
    "isic2018_task3": (challenges.DIAGNOSIS_TERMS, challenges.fetch_challenge),
    "less_is_more_lists": (lists.TERMS, lists.fetch_lists),
}


def download(settings: DownloadSettings) -> Path:
    """Fetch what the data set's folder still lacks, and return the folder."""
    terms, fetch = _SOURCES[settings.dataset]
    if settings.splits and fetch is not challenges.fetch_challenge:
        raise UserError(
            f"`splits` picks among a challenge's splits, and {settings.dataset} has none. Drop it."
        )
    log.info("Terms of use:\n%s", terms)
    try:
        settings.scratch.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(settings.scratch / "lock", blocking=False),
            closing(Client(settings.scratch, settings.retries, settings.backoff)) as client,
        ):
            if not (path := settings.folder / f"TERMS_{settings.dataset}.md").exists():
                write_bytes(path, f"{terms}\n".encode())
            usage = fetch(client, settings)
    except Timeout:
        raise UserError(f"Another download is writing to {settings.folder}. Wait for it to end.") from None
    except OSError as error:
        raise UserError(
            f"The download into {settings.folder} stopped: {error}. "
            "Put that right and run the same command again, or choose another output_dir."
        ) from error
    log.info("%s is complete. %s", settings.dataset, usage)
    return settings.folder
