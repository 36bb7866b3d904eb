"""The base of every group of typed settings."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Checked when built, immutable afterwards, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def as_list(value: object) -> Sequence[object]:
    """For keys that take nothing, one value or a list."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def paths_in(value: object) -> list[Path]:
    """Every path in some settings, however deep."""
    if isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    if isinstance(value, list | tuple):
        return [path for each in value for path in paths_in(each)]
    return [value] if isinstance(value, Path) else []
