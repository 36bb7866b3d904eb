"""The base of every group of typed settings. A class checks its keys, and `conf/` has their defaults."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NewType, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter

FROM_CONF: Any = object()  # the default of a field, until `defaults_from` puts that of `conf/` in its place

Text = NewType("Text", str)  # a value that the command line takes as typed, with any commas and brackets


class Settings(BaseModel):
    """Checked when built, immutable afterwards, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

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


S = TypeVar("S", bound=Settings)


def defaults_from(file: str, *group: str) -> Callable[[type[S]], type[S]]:
    """Give a class's `FROM_CONF` fields their values in `conf/<file>.yaml`, under the keys `group`.

    Hydra passes every key, so these defaults serve settings that Python builds.
    """

    def decorate(settings_type: type[S]) -> type[S]:
        values = _conf_values(file, *group)
        for name, field in settings_type.model_fields.items():
            if field.default is FROM_CONF:  # the class is built at its first use, and so takes this in
                field.default = TypeAdapter(field.rebuild_annotation()).validate_python(values[name])
        return settings_type

    return decorate


def _conf_values(file: str, *group: str) -> dict[str, Any]:
    """Return a group's values in a config file, and in the files of `conf/keys` that it includes."""
    values = _conf_file(file)
    included = [name for name in values.get("defaults", []) if str(name).startswith("/keys/")]
    for key in group:
        values = values.get(key, {})
    return dict(ChainMap(values, *(_conf_values(name[1:], *group) for name in included)))


@cache
def _conf_file(name: str) -> dict[str, Any]:
    return yaml.safe_load(files("lesion_agreement.conf").joinpath(f"{name}.yaml").read_bytes())


def as_list(value: object) -> Sequence[object]:
    """Read a key that takes nothing, one value or a list."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def paths_in(value: object) -> list[Path]:
    """List every path in some settings, however deep."""
    if isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    if isinstance(value, list | tuple):
        return [path for each in value for path in paths_in(each)]
    return [value] if isinstance(value, Path) else []
