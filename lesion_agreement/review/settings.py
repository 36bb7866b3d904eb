"""The keys of `review`, which `conf/review.yaml` explains."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesion_agreement.data.settings import CacheDir, Names, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

Tool = Literal["label_studio", "cvat", "png"]


@defaults_from("review")
class ReviewSettings(Settings):
    data: SplitDataSettings = SplitDataSettings()
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = FROM_CONF
    queue: Path | None = FROM_CONF
    skip: int = Field(FROM_CONF, ge=0)
    limit: int | None = Field(FROM_CONF, ge=1)
    names: bool = FROM_CONF
    blind: bool = FROM_CONF
    reviewer: str | None = FROM_CONF
    metadata: Names | None = FROM_CONF
    picture_size: int = Field(FROM_CONF, ge=64, le=8192)
    predictions: Path | None = FROM_CONF
    squashed: bool = FROM_CONF
    prediction_orientation: Literal["stored", "displayed"] | None = FROM_CONF
    redraw: Tool | None = FROM_CONF
