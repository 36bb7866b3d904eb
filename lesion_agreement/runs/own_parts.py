"""A user's own parts, which `_target_` names: building them, and telling one version from another."""

import inspect
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from pydantic import AfterValidator

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.errors import UserError
from lesion_agreement.process import environment, log_level
from lesion_agreement.runs.naming import Level
from lesion_agreement.runs.own_code import code_of

TARGET = "_target_"


def located(target: object) -> Any:
    """Import and return the class or function that a dotted name means."""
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
    """Return what a part adds to the settings that name a run."""
    arguments = {
        f"{key}.{name}": value if isinstance(value, Level) else json.dumps(value, sort_keys=True)
        for name, value in part.items()
        if name != TARGET
    }
    digest = source_digest(part)
    return {key: part[TARGET], **arguments} | ({f"{key}.source_digest": digest} if digest else {})


def source_digest(part: dict[str, Any]) -> str:
    """Return a digest of the code behind a part, and behind the parts among its arguments."""
    sources = sorted({source for target in targets_in(part) for source in code_of(target, located(target))})
    return key_of(sources)[:8] if sources else ""


def modules_of(part: dict[str, Any] | None) -> set[str]:
    """Return the `allow_import` of a user who has named this part."""
    return {name for target in targets_in(part) for name in (target, located(target).__module__)}


def refuse_unnamed(part: dict[str, Any], allowed: Collection[str], checkpoint: Path) -> None:
    """Stop if a checkpoint would call anything that the allowed modules do not themselves define."""
    if "${" in repr(part):  # Hydra would resolve it, possibly to another target
        raise UserError(f"{checkpoint} holds an interpolation, which no training writes. It is not loaded.")
    prefixes = tuple(f"{name}." for name in allowed)
    for target in targets_in(part):
        module = target.rpartition(".")[0]
        if f"{target}.".startswith(prefixes):
            module = getattr(located(target), "__module__", "")
            if f"{module}.".startswith(prefixes):
                continue
        raise UserError(
            f"{checkpoint} needs {target}, and loading it runs the code of {module}. "
            f"If you trust both, add allow_import={module}, or [A,B] for several modules."
        )


def targets_in(value: object) -> Iterator[str]:
    """Yield every `_target_` in some keys, however deep."""
    if isinstance(value, dict):
        yield from [str(value[TARGET])] if TARGET in value else []
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from targets_in(each)
