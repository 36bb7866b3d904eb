"""A user's own parts, which `_target_` names: building them, and telling one version from another."""

import ast
import inspect
import json
import sys
from collections.abc import Collection, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Annotated, Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from pydantic import AfterValidator

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.errors import UserError
from lesion_agreement.process import environment, log_level
from lesion_agreement.runs.folder import Level

TARGET = "_target_"

# As for the built-in parts, an upgrade of these makes no new run.
_LIBRARIES = {
    *("lesion_agreement", "torch", "torchvision", "timm", "segmentation_models_pytorch", "albumentations"),
    *("pytorch_lightning", *sys.stdlib_module_names),
}


def located(target: object) -> Any:
    try:
        # albumentations asks the network for news when it is imported. Hydra logs what it also raises.
        with environment(NO_ALBUMENTATIONS_UPDATE="1"), log_level(100, "hydra.utils"):
            return get_object(str(target))
    except (ImportError, ValueError) as error:
        raise UserError(
            f"Cannot import {TARGET}={target} ({error.__cause__ or error}). Give MODULE.NAME, where the "
            "module is installed, on PYTHONPATH or in the current folder."
        ) from error


def _importable(part: dict[str, Any]) -> dict[str, Any]:
    if not part.get(TARGET):
        raise UserError(f"{part} names no class. Add {TARGET}=MODULE.NAME beside its arguments.")
    source_digest(part)
    return part


Part = Annotated[dict[str, Any], AfterValidator(_importable)]  # `_target_`, and its arguments


def with_own_part(given: dict[str, Any], built_in: Collection[str]) -> dict[str, Any]:
    """Move `_target_` and its arguments to the key `own`. A sweep's level `_target_=null` drops them.

    Its arguments are the keys that the user added, and those of the built-in part that it names.
    """
    if TARGET not in given:
        return given
    kept = {key: value for key, value in given.items() if key in built_in}
    if not given[TARGET]:
        return kept
    named = inspect.signature(located(given[TARGET])).parameters.keys() - {"name"}
    own = {k: value for k, value in given.items() if k not in kept or (k in named and value is not None)}
    return kept | {"own": own}


def build(part: dict[str, Any], **more: Any) -> Any:
    try:
        return instantiate(part, _convert_="all", **more)
    except InstantiationException as error:
        raise UserError(f"Cannot build {part[TARGET]}: {error.__cause__ or error}") from error


def levels_of(key: str, part: dict[str, Any]) -> dict[str, Level]:
    """What a part adds to the settings that name a run."""
    arguments = {
        f"{key}.{name}": value if isinstance(value, Level) else json.dumps(value, sort_keys=True)
        for name, value in part.items()
        if name != TARGET
    }
    digest = source_digest(part)
    return {key: part[TARGET], **arguments} | ({f"{key}.source_digest": digest} if digest else {})


def source_digest(part: dict[str, Any]) -> str:
    """Of the code behind the part and its arguments. Comments and layout do not count."""
    sources = sorted({source for target in _targets(part) for source in _sources(located(target))})
    return key_of(sources)[:8] if sources else ""


def modules_of(part: dict[str, Any] | None) -> set[str]:
    """The `allow_import` of a user who has named this part."""
    return {name for target in _targets(part) for name in (target, located(target).__module__)}


def refuse_unnamed(part: dict[str, Any], allowed: Collection[str], checkpoint: Path) -> None:
    """A checkpoint may call only what the allowed modules define, not what they import."""
    if "${" in repr(part):  # Hydra would resolve it, possibly to another target
        raise UserError(f"{checkpoint} holds an interpolation, which no training writes. It is not loaded.")
    prefixes = tuple(f"{name}." for name in allowed)
    for target in _targets(part):
        module = target.rpartition(".")[0]
        if f"{target}.".startswith(prefixes):
            module = getattr(located(target), "__module__", "")
            if f"{module}.".startswith(prefixes):
                continue
        raise UserError(
            f"{checkpoint} needs {target}, and loading it runs the code of {module}. "
            f"If you trust both, add allow_import={module}, or [A,B] for several modules."
        )


def _targets(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from [str(value[TARGET])] if TARGET in value else []
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _targets(each)


@cache  # by object, since an edit has no effect on this process until its module is imported again
def _sources(thing: Any) -> list[str]:
    """Its module, and those that it imports from its package or from outside the installed packages."""
    package, sources, waiting = thing.__module__.partition(".")[0], dict[str, str](), [thing.__module__]
    while waiting:
        module, top = sys.modules.get(name := waiting.pop()), name.partition(".")[0]
        file = Path(getattr(module, "__file__", None) or "")
        installed = top != package and {"site-packages", "dist-packages"} & set(file.parts)
        if not module or name in sources or top in _LIBRARIES or installed or file.suffix != ".py":
            continue
        tree = ast.parse(file.read_bytes())
        sources[name] = ast.unparse(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), module.__package__)
                waiting += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    if package == "__main__" and not sources:
        raise UserError(f"{thing.__name__} has no source file by which to name a run. Move it to a .py file.")
    return list(sources.values())
