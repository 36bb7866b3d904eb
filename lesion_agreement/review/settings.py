"""The keys of `review`, which `conf/review.yaml` explains."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesion_agreement.data.settings import CacheDir, Names, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.settings import Settings

Tool = Literal["label_studio", "cvat", "png"]


class ReviewSettings(Settings):
    data: SplitDataSettings = SplitDataSettings()
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = None
    queue: Path | None = None
    skip: int = Field(0, ge=0)
    limit: int | None = Field(None, ge=1)
    names: bool = False
    blind: bool = False
    reviewer: str | None = None
    metadata: Names | None = None
    picture_size: int = Field(1024, ge=64, le=8192)
    predictions: Path | None = None
    squashed: bool = False
    prediction_orientation: Literal["stored", "displayed"] | None = None
    redraw: Tool | None = None
