"""The command line, made fit for Hydra's grammar."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import exists, expanduser

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from lesion_agreement.errors import UserError

_OVERRIDE = re.compile(r"~.+|[^-=][^=]*=.*", re.DOTALL)
_OUTPUT_PATH = re.compile(r"onnx|output_dir|cache_dir")
_INPUT_PATH = re.compile(
    r"checkpoint|init|images|data\.(root|extra|synthetic|label_map|images|masks|ignore|columns\.\w+)|"
    r"test_sets\.[^.]+|selection\.(ids|table)|"
    r"paper_lists|study|results|predictions|baseline|ids"
)


@dataclass(frozen=True)
class Arguments:
    flags: tuple[str, ...]
    overrides: tuple[str, ...]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Arguments":
        """Take flags and overrides in any order, and paths as the shell gave them."""
        return cls(
            flags=tuple(word for word in words if not _OVERRIDE.fullmatch(word)),
            overrides=tuple(_checked(_quote_path(word)) for word in words if _OVERRIDE.fullmatch(word)),
        )

    def as_list(self) -> list[str]:
        return [*self.overrides, *self.flags]

    def to_run(self) -> "Arguments":
        """Hydra can print the settings of one job only, so a sweep shows those of its first."""
        if not any(flag in ("-c", "-i") or flag.startswith(("--cfg", "--info")) for flag in self.flags):
            return self
        flags = tuple(flag for flag in self.flags if flag not in ("-m", "--multirun"))
        return Arguments(flags, self.first_job().overrides)

    def first_job(self) -> "Arguments":
        """The first value of each sweep, with only the flags that say where configs are."""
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


def quoted(path: object) -> str:
    """A value that Hydra takes as it is, whatever its spaces, commas and accents."""
    return QuotedString(str(path).replace("${", r"\${"), Quote.single).with_quotes()


def _locates_config(flag: str) -> bool:
    return flag.startswith(("--config-", "-cd", "-cn", "-cp"))


def _quote_path(override: str) -> str:
    key, _, value = override.partition("=")
    name = key.lstrip("+")
    is_input = _INPUT_PATH.fullmatch(name)
    if not (is_input or _OUTPUT_PATH.fullmatch(name)) or value == "null" or value.startswith(tuple("'\"$")):
        return override
    if not value:  # an unset shell variable, which would mean the current folder
        raise UserError(f"{override} is empty. Give a path.")

    def one(path: str) -> str:
        return path if path[:1] in "'\"" or path == "null" else quoted(expanduser(path))  # noqa: PTH111

    if not is_input or exists(value):  # noqa: PTH110
        return f"{key}={one(value)}"
    if "'" in value.replace("[", ",").partition(",")[2] or '"' in value:
        return override  # the user has quoted the parts
    # What is no path as a whole is a sweep or a list of paths.
    return f"{key}=" + re.sub(r"[^,\[\]\s]([^,\[\]]*[^,\[\]\s])?", lambda part: one(part[0]), value)


def _checked(override: str) -> str:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        key, _, value = override.partition("=")
        raise UserError(
            f"Cannot read {override}. To take it as text, quote it: \"{key}='{value}'\""
        ) from None
    return override
