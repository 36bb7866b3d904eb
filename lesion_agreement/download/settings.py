"""The keys of `download`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from

Split = Literal["train", "validation", "test"]
BaseUrl = Annotated[str, Field(pattern="^https?://"), AfterValidator(lambda url: url.rstrip("/"))]
Splits = Annotated[tuple[Split, ...], BeforeValidator(as_list)]


class Urls(Settings):
    """Their defaults are in conf/download.yaml alone, so that no test can reach them by omission."""

    challenges: BaseUrl
    imapp: BaseUrl
    isic_api: BaseUrl
    lists: BaseUrl


@defaults_from("download")
class DownloadSettings(Settings):
    dataset: Literal[
        "imapp", "isic2016", "isic2017", "isic2018", "isic2018_task2", "isic2018_task3", "less_is_more_lists"
    ]
    urls: Urls
    output_dir: Path | None = FROM_CONF
    splits: Splits = FROM_CONF  # of a challenge; none: all
    test_images: int = Field(FROM_CONF, ge=0)
    test_seed: int = FROM_CONF
    skip_missing_images: bool = FROM_CONF
    retries: int = Field(FROM_CONF, ge=0)
    backoff: float = Field(FROM_CONF, ge=0)

    @property
    def folder(self) -> Path:
        return (self.output_dir or Path("outputs", "downloads", self.dataset)).expanduser()
