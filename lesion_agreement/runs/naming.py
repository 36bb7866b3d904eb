"""How a run gets its name, by which a repeated command finds it again.

The name ends in a hash of the run's *levels*: the settings that affect its weights, by dotted key. A level
is left out where it is null or has the value in `IMPLIED`, which is how a new key renames no stored run.

To add a key to `train`, do one of these. `tests/runs/test_released_names.py` fails until you have.

- If it affects the weights, enter in `IMPLIED` the value that behaves as before. Null needs no entry.
- Otherwise list it in `without_effect` of its settings class.

A default in `conf/` may change at any time, and then gives new runs. A value in `IMPLIED` must never change.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lesion_agreement.tasks import SEGMENTATION

Level = str | bool | int | float

BUILT_IN = "built_in"  # the level of `loss` that is binary cross-entropy with a Jaccard term
MAIN_LEVELS = ("model", "training_set", "conditioning")
FREEZING = {"model.frozen_stages": 0, "model.frozen_depthwise": False}
_OF_ALL: dict[str, Level | None] = {
    **dict.fromkeys(("data.extra", "data.decisions", "data.corrections", "cross_validation", "init")),
    "trainer.precision": "auto",
    "model.views": 2,
}
# By task, what a stored run means by a key that its levels lack.
IMPLIED: dict[str, dict[str, Level | None]] = {
    SEGMENTATION: {
        **_OF_ALL,
        **FREEZING,
        "target": "random",
        "weighting": "none",
        "validation": "closest",
        "loss": BUILT_IN,
        "model.outlines": 1,
        "model.styles": "none",
        "model.presence": False,
        "selection.equal_steps": False,
    },
    "diagnosis": {**_OF_ALL, "data.synthetic": None, "data.synthetic_classes": "all"},
    "attributes": {
        **_OF_ALL,
        **FREEZING,
        "thresholds": "half",
        "loss.jaccard_weight": 1.0,
        "loss.rare_weight": 0.0,
    },
    "synthesis": {**_OF_ALL, **FREEZING},
}
# These act only on some models or training sets, so a run may also lack them because they had no effect.
_CONDITIONAL = {*FREEZING, "model.views", "selection.equal_steps", "loss.jaccard_weight", "loss.rare_weight"}


def run_name(levels: Mapping[str, Level]) -> str:
    """Join the main levels, the seed and a hash of all the levels."""
    digest = hashlib.sha256(json.dumps(levels, sort_keys=True).encode()).hexdigest()
    words = [] if levels.get("task", SEGMENTATION) == SEGMENTATION else [levels["task"]]
    words += [levels[key] for key in MAIN_LEVELS if key in levels]
    words.append(f"seed{levels['seed']}")
    if {"cross_validation", "left_out_fold"} <= levels.keys():
        words.append(f"fold{levels['left_out_fold']}")
    return "-".join([*map(str, words), digest[:8]])


def levels_among(settings: Mapping[str, Any], task: str, without_effect: Collection[str]) -> dict[str, Level]:
    """Pick the levels from a task's settings. `without_effect` has dotted keys, and whole groups of them."""
    prefixes = tuple(f"{key}." for key in without_effect)
    return {
        key: value
        for key, value in dotted(settings)
        if value not in (None, IMPLIED[task].get(key)) and not f"{key}.".startswith(prefixes)
    }


def implied_levels() -> dict[str, Level]:
    """Return the level at which an analysis shows the runs that lack a key which other runs have."""
    return {
        key: "none" if value is None else value
        for of_task in IMPLIED.values()
        for key, value in of_task.items()
        if key not in _CONDITIONAL
    }


def dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested settings by dotted key. A list becomes text, and an empty one None."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        elif isinstance(value, tuple | list):
            yield prefix + key, ", ".join(map(str, value)) if value else None
        else:
            yield prefix + key, value
