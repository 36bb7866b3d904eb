"""The keys of `download`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lesion_agreement.settings import Settings, as_list

Split = Literal["train", "validation", "test"]
BaseUrl = Annotated[str, Field(pattern="^https?://"), AfterValidator(lambda url: url.rstrip("/"))]
Splits = Annotated[tuple[Split, ...], BeforeValidator(as_list)]


class Urls(Settings):
    """Their defaults are in conf/download.yaml alone, so that no test can reach them by omission."""

    challenges: BaseUrl
    imapp: BaseUrl
    isic_api: BaseUrl
    lists: BaseUrl


class DownloadSettings(Settings):
    dataset: Literal[
        "imapp", "isic2016", "isic2017", "isic2018", "isic2018_task2", "isic2018_task3", "less_is_more_lists"
    ]
    urls: Urls
    output_dir: Path | None = None
    splits: Splits = ()  # of a challenge; none: all
    test_images: int = Field(2000, ge=0)
    test_seed: int = 0
    skip_missing_images: bool = False
    retries: int = Field(8, ge=0)
    backoff: float = Field(1.0, ge=0)

    @property
    def folder(self) -> Path:
        return (self.output_dir or Path("outputs", "downloads", self.dataset)).expanduser()

    @property
    def scratch(self) -> Path:
        """Unfinished files and archives. It is hidden, so `data.root` passes over it."""
        return self.folder / ".download"
