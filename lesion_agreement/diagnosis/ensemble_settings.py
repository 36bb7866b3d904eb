"""The keys of `ensemble`. Imports nothing slow."""

import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from

Method = Literal["mean", "best", "stack"]

_LONGEST_NAME = 150


@defaults_from("ensemble")
class EnsembleSettings(Settings):
    study: Path
    method: Method = FROM_CONF
    where: dict[str, tuple[bool | int | float | str | None, ...]] = FROM_CONF
    k: int | None = Field(FROM_CONF, ge=1)
    fit_on: str = FROM_CONF
    seed: int = Field(FROM_CONF, ge=0, lt=2**32)
    output_dir: Path | None = FROM_CONF

    @field_validator("where", mode="before")
    @classmethod
    def _dotted_keys(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ValueError("write a filter as +where.KEY=VALUE, such as +where.model=resnet152")
        return dict(_dotted(given))

    @model_validator(mode="after")
    def _k_is_for_best(self) -> Self:
        if self.k and self.method != "best":
            raise ValueError(f"k={self.k} is for method=best. method={self.method} takes every run.")
        return self

    def output_folder(self) -> Path:
        """Named by what was asked for, so that two ensembles of a study do not replace each other."""
        choices = self.model_dump(include={"k", "fit_on", "seed"}, exclude_defaults=True)
        words = [f"{key}_{value}" for key, value in choices.items()]
        for key, values in sorted(self.where.items()):
            words.append("_".join([key, *("null" if value is None else str(value) for value in values)]))
        name = re.sub(r"[^\w.-]+", "_", "-".join([self.method, *words]))
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 9]}-{zlib.crc32(name.encode()):08x}"
        return self.output_dir or self.study / "ensembles" / name


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, as_list(value) or [None]
