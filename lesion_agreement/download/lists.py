"""The lists of images that the authors of Less is More trained, validated and tested on."""

from lesion_agreement.download.client import Client
from lesion_agreement.download.settings import DownloadSettings

TERMS = """\
The lists are by Ribeiro, Avila and Valle, from the repository of their paper Less is More (2020).
It states no licence: cite the paper, and do not pass the files on."""

MD5 = {
    "test_dermofit.txt": "9f918729404f623db3253f3a2d2ef99f",
    "test_isic_titans_2000.txt": "8b418cd9142b760bbae21e95416db9e9",
    "test_ph2.txt": "27572007395769db997cee8dfc21ef7e",
    "train_isic_titans_clean.txt": "4fc120adc19b21ace48faf7f07f7e8bc",
    "train_isic_titans_full.txt": "6d51db32458011e48b59d3e30a774feb",
    "validation_isic_titans_clean.txt": "ca7bfa7f0431d206d7d0beb85fe1429a",
    "validation_isic_titans_full.txt": "fdbe6e56f82b58c26de5dc222ead00bf",
}


def fetch_lists(client: Client, settings: DownloadSettings) -> str:
    """File names only, no images. Returns how to use them."""
    for name, md5 in MD5.items():
        client.fetch(f"{settings.urls.lists}/{name}", settings.folder / name, md5=md5)
    return f"The lists are in {settings.folder}. Those named *_clean.txt hold the paper's best samples."
