"""The base of every group of typed settings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Checked when built, immutable afterwards, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def key_types(cls) -> Iterator[tuple[str, Any]]:
        """Yield each dotted key with its type. `test_sets.*` stands for the keys that a user adds there."""
        for name, field in cls.model_fields.items():
            kind = field.annotation
            yield name, kind
            if get_origin(kind) is dict:
                yield f"{name}.*", get_args(kind)[1]
            elif isinstance(kind, type) and issubclass(kind, Settings):
                yield from ((f"{name}.{key}", inner) for key, inner in kind.key_types())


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
