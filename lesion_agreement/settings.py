"""The base of every group of typed settings."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Checked when built, immutable afterwards, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
