"""The keys of `synthesize`. Imports nothing slow."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesion_agreement.data.settings import CacheDir, DataSettings, Paths, default_cache_dir
from lesion_agreement.runs.trainer_settings import Accelerator
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from


@defaults_from("synthesize", "data")
class SourceSettings(DataSettings):
    """The sizes and the split are the generator's."""

    extra: Paths = FROM_CONF


@defaults_from("synthesize")
class SynthesizeSettings(Settings):
    checkpoint: Paths
    data: SourceSettings = SourceSettings()
    part: Literal["training", "all"] = FROM_CONF
    output_dir: Path | None = FROM_CONF
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    accelerator: Accelerator = FROM_CONF
