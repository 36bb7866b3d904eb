"""The code behind a user's own part, as text that changes whenever the code does."""

import ast
import dis
import importlib
import io
import linecache
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from importlib.util import cache_from_source, resolve_name
from itertools import accumulate
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import psutil

from lesion_agreement.errors import UserError, some_of

CELLS = "cells.pickle"
# As for the built-in parts, an upgrade of these makes no new run.
_LIBRARIES = {
    *("lesion_agreement", "torch", "torchvision", "timm", "segmentation_models_pytorch", "albumentations"),
    *("pytorch_lightning", *sys.stdlib_module_names),
}
# Entries of a class that say nothing of what it does, and may differ between two runs of its cell.
_NOT_BEHAVIOUR = {
    *("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__"),
}


@cache  # so that an edit during a sweep does not rename its later runs
def code_of(target: str, thing: Any) -> list[str]:
    """Return the code that a dotted name and its object rest on. Comments and layout do not count."""
    if in_main_program(target):
        return [repr(_described(thing, []))]
    is_definition = isinstance(thing, type | FunctionType)  # a `partial` does not know where it was made
    return _sources(thing.__module__ if is_definition else target.rpartition(".")[0])


def code_files(targets: Collection[str]) -> dict[str, bytes]:
    """Return the files, by their path on `sys.path`, with which another process gets the same parts.

    A notebook's definitions are pickled with the values that they use, since their cells may have run in any
    order. `cells.txt` has those cells to read.
    """
    modules, cells, files = {target.rpartition(".")[0] for target in targets}, dict[str, str](), {}

    class Noting(cloudpickle.Pickler):
        def persistent_id(self, thing: object) -> None:  # pickle shows this every object
            if isinstance(thing, ModuleType | type | FunctionType):
                modules.add(getattr(thing, "__module__", thing.__name__) or "")
            if isinstance(thing, FunctionType) and thing.__module__ == "__main__":
                cells[thing.__code__.co_filename] = "".join(linecache.getlines(thing.__code__.co_filename))

    if names := sorted(target.split(".")[1] for target in targets if in_main_program(target)):
        try:
            definitions = {name: vars(sys.modules["__main__"])[name] for name in names}
            Noting(pickled := io.BytesIO()).dump(definitions)
        except Exception as error:  # a user's value may raise anything
            raise UserError(f"Cannot pickle {some_of(names)} ({error}). Move it to a .py file.") from error
        files = {CELLS: pickled.getvalue(), "cells.txt": "\n\n# %%\n".join(cells.values()).encode()}
    for module in modules - {"__main__"}:
        for name in accumulate(module.split("."), "{}.{}".format):  # with the packages that hold it
            for own, file in _own_modules(name, "", set()):
                ending = "/__init__.py" if file.name == "__init__.py" else ".py"
                files[own.replace(".", "/") + ending] = file.read_bytes()
    return files


def in_main_program(target: str) -> bool:
    """Whether a notebook or the running script defines this name, so that no text tells what it does."""
    return target.startswith("__main__.")


def reload_edited(targets: Iterable[str]) -> None:
    """Import the modules behind these dotted names again, if one was edited while this process lived."""
    code_of.cache_clear()
    for target in targets:
        name = target.rpartition(".")[0]
        if name == "__main__" or _is_installed(name):
            continue
        files = dict(_own_modules(name, name.partition(".")[0], set()))
        if any(file.stat().st_mtime > psutil.Process().create_time() for file in files.values()):
            for module, file in files.items():
                # Python takes compiled code for current if the size and the whole second are the same.
                Path(cache_from_source(str(file))).unlink(missing_ok=True)
                importlib.reload(sys.modules[module])


def _sources(name: str) -> list[str]:
    modules = _own_modules(name, name.partition(".")[0], set())
    return [ast.unparse(ast.parse(file.read_bytes())) for _, file in modules]


def _own_modules(name: str, package: str, seen: set[str]) -> Iterator[tuple[str, Path]]:
    """Yield what a module imports from `package` or from outside the installed packages, then the module."""
    top, file = name.partition(".")[0], _file_of(name)
    if not file or name in seen or top in _LIBRARIES or (top != package and _is_installed(name)):
        return
    seen.add(name)
    for imported in _imports(sys.modules[name], file):
        yield from _own_modules(imported, package, seen)
    yield name, file


def _imports(module: ModuleType, file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _file_of(module: str) -> Path | None:
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return file if file.suffix == ".py" else None


def _is_installed(module: str) -> bool:
    file = _file_of(module)
    return bool(file and {"site-packages", "dist-packages"} & set(file.parts))


def _described(value: Any, within: list[int]) -> object:
    """Describe a value of a notebook in plain terms, with every other value that its code names."""
    if id(value) in within:  # it refers to itself
        return within.index(id(value))
    parts: Iterable[object]
    match value:
        case ModuleType():
            return value.__name__, _sources(value.__name__)
        case type() | FunctionType() if value.__module__ != "__main__":
            return value.__module__, value.__qualname__, _sources(value.__module__)
        case type():
            behaviour = {key: vars(value)[key] for key in sorted(vars(value).keys() - _NOT_BEHAVIOUR)}
            parts = value.__bases__, behaviour
        case FunctionType():
            named = {name: value.__globals__.get(name) for name in _global_names(value.__code__)}
            parts = value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, named
        case CodeType():
            parts = value.co_code, value.co_consts, value.co_names, value.co_varnames
        case CellType():
            parts = [value.cell_contents]
        case staticmethod() | classmethod():
            parts = [value.__func__]
        case property():
            parts = [value.fget]
        case partial():
            parts = value.func, value.args, value.keywords
        case MethodType():
            parts = value.__func__, value.__self__
        case dict():
            parts = value.items()
        case list() | tuple():
            parts = value
        case set() | frozenset():
            parts = sorted(value, key=repr)
        case _ if hasattr(value, "tolist"):  # an array or a tensor, whose repr leaves values out
            return value.tolist()
        case _ if hasattr(value, "__dict__"):
            parts = type(value), vars(value), re.sub(r" at 0x\w+", "", repr(value))
        case _:
            return repr(value)
    return [_described(part, [*within, id(value)]) for part in parts]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)
