"""Which of the settings that differ between runs are factors, and how they are related."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from lesion_agreement.runs.folder import DRAWS_OF_THE_SPLIT, EQUAL_STEPS, STYLES_DIGEST
from lesion_agreement.runs.naming import MAIN_LEVELS

ABSENT = ""  # the level of a setting that has no effect on a run
FOLD = "fold"  # of a table made elsewhere
SPLIT_KEYS = (*DRAWS_OF_THE_SPLIT, FOLD)
NOT_DESIGNABLE = ("test_set", "seed", "data.digest", "data.mask_size", "data.test_fraction", *SPLIT_KEYS)

# Of keys that change together, the one that the user most likely swept gives the factor its name.
_OF_PRETRAINED = ("model.frozen_depthwise", "model.frozen_stages", "optimizer.encoder_lr_factor")
_LAST = ("model.pretrained", "model.width", *_OF_PRETRAINED, "loss.jaccard", "data.digest")
_RANKS = {"model.encoder": -1} | {key: rank for rank, key in enumerate(_LAST, 1)}
# By factor, how the keys begin that only some of its levels use, and the others do not record.
_OPTIONS = {
    "training_set": ("selection.",),
    "model": ("model.", "data.size"),
    "loss": ("loss.", "target"),
    "loss.jaccard_weight": ("loss.jaccard",),
    "model.pretrained": _OF_PRETRAINED,
    "data.synthetic": ("data.synthetic_",),
}
# These act through data.digest, and so explain why it changed.
DATA_KEYS = (
    *SPLIT_KEYS,
    "cross_validation",
    *("data.root", "data.extra", "data.synthetic", "data.synthetic_ratio", "data.synthetic_classes"),
    *("data.annotator", "data.tool", "data.skill", "data.label", "data.val_fraction", "data.test_fraction"),
    *("data.min_masks", "data.decisions", "data.corrections"),
)
# Changes that are part of what a level means, and so need no remark.
_IMPLIED = {
    ("model", "model.encoder"),
    ("model", "model.width"),
    *((key, "data.digest") for key in DATA_KEYS),
    *((f"{key}.source_digest", "data.digest") for key in DATA_KEYS),
}
REFERENCES_FIRST = (
    "none",
    "built_in",
    "linknet",
    "probe_conv",
    "all",
    "random",
    "matched",
    "random_as_predicted",
    "best",
    "opening",
    "convex_hull",
)


@dataclass(frozen=True)
class Factors:
    names: list[str]
    parents: dict[str, str]  # a nested factor, and the factor within whose levels it varies
    aliases: dict[str, list[str]]  # a setting that is no factor, and the factors that fix its value

    def nested_in(self, name: str) -> list[str]:
        """The factors that vary within this one's levels, at any depth."""
        children = [child for child, parent in self.parents.items() if parent == name]
        return [*children, *(grandchild for child in children for grandchild in self.nested_in(child))]

    def confounded_with(self, name: str) -> list[str]:
        """The settings whose effect cannot be told apart from this factor's."""
        implied = {*_IMPLIED, (name, f"{name}.source_digest")}
        return [key for key, by in self.aliases.items() if name in by and (name, key) not in implied]


def find_factors(runs: pd.DataFrame) -> Factors:
    """Sort the varied settings into factors and their aliases. `runs` has a row for each run."""
    varied = [key for key in runs if key != "seed" and runs[key].nunique() > 1]
    varied.sort(key=lambda key: (key not in MAIN_LEVELS, _RANKS.get(key, 0)))
    names: list[str] = []
    parents, aliases = {}, {}
    for key in varied:
        if key in (*SPLIT_KEYS, "data.digest") and fixes(runs, ["seed"], key) and fixes(runs, [key], "seed"):
            aliases[key] = ["seed"]
        elif fixes(runs, names, key):
            by = _fewest_that_fix(runs, names, key)
            merely_absent = runs.loc[runs[key] != ABSENT, key].nunique() == 1
            is_option = merely_absent and len(by) == 1 and key.startswith(_OPTIONS.get(by[0], f"{by[0]}."))
            if not is_option and key not in (EQUAL_STEPS, STYLES_DIGEST):
                aliases[key] = by
        else:
            if parent := next((name for name in names if _is_nested(runs, key, name)), None):
                parents[key] = parent
            names.append(key)
    return Factors(names, parents, aliases)


def fixes(rows: pd.DataFrame, keys: Sequence[str], other: str) -> bool:
    """Whether rows that agree in `keys` always agree in `other`."""
    if not keys:
        return bool(rows[other].nunique() <= 1)
    return len(rows.drop_duplicates([*keys, other])) == len(rows.drop_duplicates(list(keys)))


def level_order(level: str) -> tuple[int, float, str]:
    """A sort key that puts reference levels first and numbers by value."""
    if level in REFERENCES_FIRST:
        return 0, REFERENCES_FIRST.index(level), level
    try:
        return 1, float(level), level
    except ValueError:
        return 1, math.inf if level != ABSENT else -math.inf, level


def as_overrides(levels: Mapping[str, str]) -> str:
    """Write levels as on the command line, such as `model=unet, seed=1`."""
    return ", ".join(f"{key}={level}" for key, level in levels.items() if level != ABSENT)


def ordered(levels: Iterable[str]) -> list[str]:
    return sorted(set(levels), key=level_order)


def _fewest_that_fix(runs: pd.DataFrame, names: list[str], key: str) -> list[str]:
    needed = list(names)
    for name in reversed(names):
        if fixes(runs, rest := [other for other in needed if other != name], key):
            needed = rest
    return needed


def _is_nested(runs: pd.DataFrame, key: str, parent: str) -> bool:
    """Whether the key has no effect under some level of the parent, or each value belongs to one level."""
    return bool((runs[key] == ABSENT).groupby(runs[parent]).all().any()) or fixes(runs, [key], parent)
