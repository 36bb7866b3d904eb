"""The `data.*` keys that say which files are read, and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_cache_path
from pydantic import BeforeValidator, Field

from lesion_agreement.ingest.settings import IngestSettings, Names, Paths
from lesion_agreement.settings import FROM_CONF, as_list, defaults_from


def default_cache_dir() -> Path:
    return user_cache_path("lesion_agreement")


CacheDir = Annotated[Path, BeforeValidator(lambda value: value or default_cache_dir())]
GRID_SIDE = 64  # data.superpixels=0 asks for this many plain cells along each side


@defaults_from("data/default", "data")
class DataSettings(IngestSettings):
    size: int = Field(FROM_CONF, ge=32, le=4096)
    mask_size: int = Field(FROM_CONF, ge=16, le=4096)
    min_masks: int = Field(FROM_CONF, ge=1)
    skip_bad_files: bool = FROM_CONF
    annotator: Names = FROM_CONF
    tool: Names = FROM_CONF
    skill: Names = FROM_CONF
    mask_orientation: Literal["stored", "displayed"] | None = FROM_CONF
    lesion_color: Literal["white", "black"] | None = FROM_CONF
    label_map: Path | None = FROM_CONF
    decisions: Paths = FROM_CONF
    corrections: Paths = FROM_CONF
    conflicts: Literal["stop", "last"] = FROM_CONF

    @property
    def is_reviewed(self) -> bool:
        return bool(self.decisions or self.corrections)

    def unfiltered(self) -> Self:
        """The filters choose what is trained on. On the split or a test set they would change the scores."""
        return self.model_copy(update={"annotator": (), "tool": (), "skill": ()})

    def changed(self) -> dict[str, Sequence[object]]:
        """The values of the keys that are not at their default, but for the working sizes."""
        values = self.model_dump(exclude_defaults=True, exclude={"size", "mask_size"})
        values |= {f"columns.{role}": names for role, names in values.pop("columns", {}).items()}
        return {key: as_list(value) for key, value in values.items()}
