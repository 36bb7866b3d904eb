"""The `data.*` keys that say which files are read, and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_cache_path
from pydantic import BeforeValidator, Field

from lesion_agreement.ingest.settings import IngestSettings, Names, Need, Paths  # noqa: F401
from lesion_agreement.settings import as_list


def default_cache_dir() -> Path:
    return user_cache_path("lesion_agreement")


CacheDir = Annotated[Path, BeforeValidator(lambda value: value or default_cache_dir())]
GRID_SIDE = 64  # data.superpixels=0 asks for this many plain cells along each side


class DataSettings(IngestSettings):
    size: int = Field(256, ge=32, le=4096)
    mask_size: int = Field(256, ge=16, le=4096)
    min_masks: int = Field(1, ge=1)
    skip_bad_files: bool = False
    annotator: Names = ()
    tool: Names = ()
    skill: Names = ()
    mask_orientation: Literal["stored", "displayed"] | None = None
    lesion_color: Literal["white", "black"] | None = None
    label_map: Path | None = None
    decisions: Paths = ()
    corrections: Paths = ()
    conflicts: Literal["stop", "last"] = "stop"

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
