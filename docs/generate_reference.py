"""Write the manual's reference from the source: the keys from conf/, and Python's from the docstrings."""

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd
import yaml
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from lesion_agreement import api
from lesion_agreement.commands import COMMANDS
from lesion_agreement.tasks import TASKS

DOCS = Path(__file__).parent
CONF = DOCS.parent / "conf"
NOTICE = "<!-- Written by `make docs`. Edit the source instead. -->"
RECIPES = "default", "quick", "probe", "demo", "paper", "recod"
# Tables through which a recipe gives each model another value of one key.
BY_MODEL = "encoders", "batch_sizes", "superpixel_counts", "sizes"
# Patterns and file names, which would otherwise be read as Markdown or HTML.
CODE = re.compile(r"[\w/.+=-]*((<.*?>|{.*?}|\*|_target_)[\w/.=-]*)+")
PREDICTORS = {
    "segmentation.inference.LesionPredictor": ("probability", "outlines", "band"),
    "diagnosis.prediction.DiagnosisPredictor": ("probabilities",),
    "attributes.prediction.AttributePredictor": (),
}


def keys_of(name: str) -> dict[str, tuple[str, str]]:
    """A config file's keys, the included ones too, each with its value as written and its comment."""
    lines = (CONF / f"{name}.yaml").read_text().splitlines()

    def walk(node: yaml.Node, prefix: str) -> Iterator[tuple[str, tuple[str, str]]]:
        for key, value in node.value:
            if key.value in ("defaults", "hydra", *BY_MODEL):
                continue
            if isinstance(value, yaml.MappingNode) and not value.flow_style:
                yield from walk(value, f"{prefix}{key.value}.")
            else:
                written, _, comment = lines[key.start_mark.line].partition(": ")[2].partition(" # ")
                yield prefix + key.value, (written, comment)

    included = [keys_of(line.removeprefix("  - /")) for line in lines if line.startswith("  - /keys/")]
    return {key: row for keys in included for key, row in keys.items()} | dict(
        walk(yaml.compose("\n".join(lines)), "")
    )


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def key_table(keys: dict[str, tuple[str, str]], meanings: dict[str, str]) -> str:
    """A key without a comment means what it meant where it was first explained."""
    rows = []
    for key, (value, comment) in keys.items():
        if not (meaning := comment or meanings.get(key)):
            raise ValueError(f"{key} needs a comment in conf/.")
        meanings.setdefault(key, meaning)
        shown = "required" if value == "???" else "by recipe" if "${" in value else f"`{value}`"
        meaning = CODE.sub(r"`\g<0>`", meaning.replace("|", r"\|"))
        rows.append((f"`{key}`", shown, meaning))
    return table(("Key", "Default", "Meaning"), rows)


def recipe_table(task: str) -> str:
    """The keys in which a task's recipes differ, for its default model."""
    settings: dict[str, dict[str, Any]] = {}
    with initialize_config_module("lesion_agreement.conf", version_base="1.3"):
        for recipe in RECIPES:
            if (CONF / "recipe" / task / f"{recipe}.yaml").exists():
                config = OmegaConf.to_container(
                    compose("train", [f"task={task}", f"recipe={recipe}"]), resolve=True
                )
                settings[recipe] = pd.json_normalize(config).to_dict("records")[0]
    levels = pd.DataFrame(settings).map(lambda level: "" if level is None or level != level else f"`{level}`")
    levels = levels.replace({"`True`": "`true`", "`False`": "`false`"})
    shown = levels[(levels.nunique(axis=1) > 1) & ~levels.index.str.startswith(BY_MODEL)].sort_index()
    return table(["Key", *settings], ([f"`{key}`", *row] for key, *row in shown.itertuples()))


def keys_page() -> str:
    meanings: dict[str, str] = {}
    parts = ["# Keys", "A key is given as `KEY=VALUE`. Quote a list for the shell: `'data.root=[A,B]'`."]
    data = keys_of("data/default")
    parts += ["## Data", "These serve every command that reads a data set.", key_table(data, meanings)]
    parts += ["## train", key_table(keys_of("train"), meanings)]
    for task in TASKS:
        own = keys_of(f"recipe/{task}/default")
        if task == "synthesis":  # its one model has keys of its own
            own |= {f"model.{key}": row for key, row in keys_of("model/pix2pixhd").items()}
        own = {key: ("${recipe}", comment) for key, (_, comment) in own.items() if comment}
        own |= keys_of(f"task/keys/{task}")
        parts += [f"### task={task}", key_table(own, meanings), "Its recipes set:", recipe_table(task)]
    for name in sorted(COMMANDS.keys() - {"train"}, key=lambda name: (name != "evaluate", name)):
        own = {
            key: row
            for key, row in keys_of(name).items()
            if key not in data or (key == "data.root" and row != data[key])
        }
        meanings |= {"model.encoder": "any timm model that gives feature maps"}
        parts += [f"## {name}", f"{COMMANDS[name].purpose.capitalize()}.", key_table(own, meanings)]
    return "\n\n".join([NOTICE, *parts]) + "\n"


def entry(name: str, thing: Any) -> str:
    if is_dataclass(thing):
        call = f"{name}: {', '.join(each.name for each in fields(thing))}"
    elif inspect.isclass(thing):
        call = name
    else:
        taken = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
        call = f"{name}({', '.join(str(each.replace(annotation=each.empty)) for each in taken)})"
    if not thing.__doc__:
        raise ValueError(f"{name} needs a docstring.")
    return f"**`{call}`**\n\n{inspect.getdoc(thing)}"


def python_page() -> str:
    names = {name: getattr(api, name) for name in api.__all__}
    on_masks = {name for name, thing in names.items() if ".masks." in thing.__module__}
    classes = {name for name, thing in names.items() if inspect.isclass(thing)}
    groups = {
        "Commands and data": names.keys() - on_masks - classes,
        "What they return": classes,
        "Masks": on_masks,
    }
    parts = ["# Python", inspect.getdoc(api)]
    for title, members in groups.items():
        parts += [f"## {title}", *(entry(f"api.{name}", names[name]) for name in sorted(members))]
    parts += [
        "## Predictors",
        "`load_predictor` returns one of the following.",
        inspect.getdoc(base := resolve_name("lesion_agreement.inference.predictor.Predictor")),
        entry("predictor.assess", base.assess),
        entry("Assessment", resolve_name("lesion_agreement.inference.verdicts.Assessment")),
    ]
    for path, methods in PREDICTORS.items():
        kind = resolve_name(f"lesion_agreement.{path}")
        parts += [
            entry(kind.__name__, kind),
            *(entry(f"predictor.{name}", getattr(kind, name)) for name in methods),
        ]
    return "\n\n".join([NOTICE, *parts]) + "\n"


PAGES = {"keys.md": keys_page, "python.md": python_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
