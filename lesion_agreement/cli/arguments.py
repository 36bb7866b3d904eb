"""The command line, made fit for Hydra's grammar."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from os.path import exists, expanduser
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from lesion_agreement.commands import COMMANDS
from lesion_agreement.errors import UserError
from lesion_agreement.settings import Text

_OVERRIDE = re.compile(r"~.+|[^-=][^=]*=.*", re.DOTALL)
_SWEEP_FUNCTION = re.compile(r"(choice|range|glob|sort|shuffle)\(.*\)")
_LIST_ITEM = re.compile(r"[^,\[\]\s]([^,\[\]]*[^,\[\]\s])?")


@dataclass(frozen=True)
class Arguments:
    flags: tuple[str, ...]
    overrides: tuple[str, ...]

    @classmethod
    def parse(cls, words: Sequence[str], command: str = "train") -> "Arguments":
        """Take a command's flags and overrides in any order, and paths and names as the shell gave them."""
        overrides = [word for word in words if _OVERRIDE.fullmatch(word)]
        key_types = COMMANDS[command].key_types() if overrides else []  # --help need not load them
        needless = ("-m", "--multirun") if COMMANDS[command].tasks else ()  # train always sweeps
        return cls(
            flags=tuple(word for word in words if word not in (*overrides, *needless)),
            overrides=tuple(_checked(_with_quotes(override, key_types)) for override in overrides),
        )

    def for_hydra(self) -> list[str]:
        """Return the words. If the settings are to be printed, they are the first job's: Hydra prints one."""
        if any(flag in ("-c", "-i") or flag.startswith(("--cfg", "--info")) for flag in self.flags):
            return [*self.first_job().overrides, *self.flags]
        return [*self.overrides, *self.flags]

    def first_job(self) -> "Arguments":
        """Keep the first value of each sweep, with only the flags that say where configs are."""
        overrides = [
            f"{parsed.get_key_element()}={next(parsed.sweep_string_iterator())}"
            if parsed.is_sweep_override() and parsed.is_discrete_sweep()
            else str(parsed.input_line)
            for parsed in OverridesParser.create().parse_overrides(list(self.overrides))
        ]
        flags = [
            flag
            for previous, flag in zip(("", *self.flags), self.flags, strict=False)
            if _locates_config(flag) or (_locates_config(previous) and "=" not in previous)
        ]
        return Arguments(tuple(flags), tuple(overrides))

    def with_paths_apart(self, command: str, placed: Callable[[str], str]) -> list[tuple[str, list | None]]:
        """Pair each word with None, but a key of paths with its levels, in which every path is `placed`."""

        def level(value: Any) -> Any:
            if isinstance(value, list):
                return [level(each) for each in value]
            text = value.text if isinstance(value, QuotedString) else str(value)
            return None if value is None else placed(text.replace(r"\${", "${"))

        words: list[tuple[str, list | None]] = [(flag, None) for flag in self.flags]
        key_types, parser = COMMANDS[command].key_types(), OverridesParser.create()
        for word, parsed in zip(self.overrides, parser.parse_overrides(list(self.overrides)), strict=True):
            key, _, value = word.partition("=")
            if {Path, tuple[Path, ...]}.isdisjoint(_forms_of(key, key_types)) or value.startswith("$"):
                words.append((word, None))
            else:
                values = parsed.sweep_iterator() if parsed.is_sweep_override() else [parsed.value()]
                words.append((key, [level(each) for each in values]))
        return words


def quoted(path: object) -> str:
    """Quote a value so that Hydra takes it as it is, whatever its spaces, commas and accents."""
    return QuotedString(str(path).replace("${", r"\${"), Quote.single).with_quotes()


def _locates_config(flag: str) -> bool:
    return flag.startswith(("--config-", "-cd", "-cn", "-cp"))


def _with_quotes(override: str, key_types: Sequence[tuple[str, Any]]) -> str:
    """Quote the value of a key that takes a text, a path, or a list of paths or names."""
    key, _, value = override.partition("=")
    forms = _forms_of(key, key_types)
    if Text in forms:
        return override if re.fullmatch(r"""(['"]).*\1""", value) else f"{key}={quoted(value)}"
    takes_list = tuple[Path, ...] in forms or tuple[str, ...] in forms
    if not (takes_list or Path in forms):
        return override
    if not value.strip("'\""):  # an unset shell variable, which would mean the current folder
        raise UserError(f"{override} is empty. Give a value, or leave the key out.")
    if value.startswith("$") or _SWEEP_FUNCTION.fullmatch(value):
        return override
    # Several values of a single path are a sweep. A new output folder may have a comma in its name.
    is_sweep = all(_is_for_hydra(item) or _exists(item) for item in value.split(","))
    if _is_for_hydra(value) or _exists(value) or not (takes_list or is_sweep):
        return f"{key}={_quoted_item(value)}"
    if "'" in value.replace("[", ",").partition(",")[2] or '"' in value:
        return override  # the user has quoted the items
    return f"{key}={_LIST_ITEM.sub(lambda item: _quoted_item(item[0]), value)}"


def _forms_of(key: str, key_types: Sequence[tuple[str, Any]]) -> list[Any]:
    return [form for name, kind in key_types if fnmatchcase(key.lstrip("+"), name) for form in _forms(kind)]


def _forms(kind: Any) -> list[Any]:
    """Return the plain types that an annotation allows, without its unions and validators."""
    if get_origin(kind) is Annotated:
        return _forms(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [form for each in get_args(kind) for form in _forms(each)]
    return [kind]


def _is_for_hydra(item: str) -> bool:
    return item == "null" or item.startswith(("'", '"'))


def _exists(path: str) -> bool:
    return exists(expanduser(path))  # noqa: PTH110, PTH111 (Path raises on an overlong name or an unknown user)


def _quoted_item(item: str) -> str:
    return item if _is_for_hydra(item) else quoted(expanduser(item))  # noqa: PTH111


def _checked(override: str) -> str:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        key, _, value = override.partition("=")
        raise UserError(
            f"Cannot read {override}. To take it as text, quote it: \"{key}='{value}'\""
        ) from None
    return override
