"""Which probe a model's name means: a small head on a frozen encoder. Imports no torch."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

Head = Literal["probe_conv", "probe_pyramid"]
HEADS: tuple[Head, ...] = get_args(Head)


def with_probe(given: dict[str, Any], heads: Mapping[str, Head]) -> dict[str, Any]:
    """The `model` keys, with `model.probe` resolved: `heads` says which one stands in for which model."""
    given, name = dict(given), given.get("name", "")
    if given.pop("probe", False) and name not in HEADS:
        if name not in heads:
            raise ValueError(
                f"model={name} is trained whole, and has no probe. Choose another recipe, or one of "
                f"{', '.join([*heads, *HEADS])}."
            )
        given["name"] = heads[name]
    return given
