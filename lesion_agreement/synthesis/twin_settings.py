"""The keys of `synthesize`. Imports nothing slow."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesion_agreement.data.settings import CacheDir, DataSettings, Paths, default_cache_dir
from lesion_agreement.runs.trainer_settings import Accelerator
from lesion_agreement.settings import Settings


class SourceSettings(DataSettings):
    """The sizes and the split are the generator's."""

    extra: Paths = ()


class SynthesizeSettings(Settings):
    checkpoint: Paths
    data: SourceSettings = SourceSettings()
    part: Literal["training", "all"] = "training"
    output_dir: Path | None = None
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    accelerator: Accelerator = "auto"
