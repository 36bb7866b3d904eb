"""The base of every group of typed settings."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Checked when built, immutable afterwards, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def as_list(value: object) -> Sequence[object]:
    """For keys that take nothing, one value or a list."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]
