"""`python -m lesion_agreement.download`: fetch a public data set."""

from lesion_agreement.cli.command import run_command
from lesion_agreement.download.settings import DownloadSettings


def main(settings: DownloadSettings) -> None:
    from lesion_agreement.download.sources import download  # late, to keep --help quick

    download(settings)


if __name__ == "__main__":
    run_command("download", DownloadSettings, main)
