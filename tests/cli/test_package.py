import os
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from lesion_agreement.__main__ import main
from lesion_agreement.commands import COMMANDS
from lesion_agreement.tasks import TASKS
from tests.annotated_lesions import write_annotated
from tests.faults.commands import command

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ("lesion_agreement", "conf", "hydra_plugins")

# Each command, with keys that name a folder that does not exist. `best.ckpt` is an empty file.
WRONG_FOLDERS = {
    "analyze": ["study=nowhere", "results=nowhere.csv"],
    "audit": ["data.root=nowhere", "+test_sets.ph2=nowhere"],
    "annotate": ["data.root=nowhere"],
    "export": ["data.root=nowhere", "data.root=DATA rounds=nowhere"],
    "cache": [],
    "download": [],
    "ensemble": ["study=nowhere"],
    "evaluate": [
        f"task={task} {keys}"
        for task in ("segmentation", "diagnosis", "attributes")
        for keys in ("predictions=nowhere data.root=DATA", "predictions=DATA data.root=nowhere")
    ],
    "import_runs": ["study=nowhere method=other predictions=DATA data.root=DATA"],
    "predict": ["checkpoint=nowhere images=DATA", "checkpoint=best.ckpt images=nowhere"],
    "review": ["data.root=nowhere", "data.root=DATA queue=nowhere", "data.root=DATA predictions=nowhere"],
    "second_opinion": ["data.root=nowhere", "data.root=DATA agreement=nowhere.csv"],
    "suspects": ["data.root=nowhere"],
    "synthesize": ["checkpoint=nowhere", "checkpoint=best.ckpt data.root=nowhere"],
    "train": [
        *("data.root=nowhere", "data.root=DATA data.extra=nowhere", "data.root=DATA +test_sets.ph2=nowhere"),
        *(f"task={task} data.root=nowhere" for task in TASKS),
        "task=diagnosis data.root=DATA data.synthetic=nowhere",
    ],
}
# Shows each command's help, in one process.
HELP = """
import contextlib, runpy, sys
import lesion_agreement.conf
print(lesion_agreement.conf.__file__)
for command in sys.argv[1:]:
    sys.argv[1:] = ["--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_module(f"lesion_agreement.{command}", run_name="__main__")
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True, **options)


def test_the_wheel_is_whole_and_runs_from_any_folder(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = {path.relative_to(source).as_posix() for name in SOURCES for path in (source / name).rglob("*.*")}
    python("-m", "build", "--wheel", "--no-isolation", cwd=source)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert files <= {name.replace("lesion_agreement/conf/", "conf/") for name in wheel.namelist()}
        wheel.extractall(site)

    shown = python("-c", HELP, *COMMANDS, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}).stdout
    assert shown.startswith(str(site))
    for name in COMMANDS:
        assert f"python -m lesion_agreement.{name}" in shown


def test_every_command_is_listed(capsys, monkeypatch):
    package = ROOT / "lesion_agreement"
    modules = {path.stem for path in package.glob("[!_]*.py") if '__name__ == "__main__"' in path.read_text()}
    assert modules | {path.parent.name for path in package.glob("*/__main__.py")} == set(COMMANDS)
    monkeypatch.setattr("sys.argv", ["lesion_agreement"])
    main()
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert listed == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_mistyped_key_or_folder_is_named(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_annotated(tmp_path / "DATA", 10)
    (tmp_path / "best.ckpt").touch()
    key = "cache_dir" if name in ("cache", "import_runs") else "output_dir"
    with pytest.raises(SystemExit, match=f"Did you mean {key}"):
        command(name, f"{key.replace('_', '')}=here")
    for line in WRONG_FOLDERS[name]:
        with pytest.raises(SystemExit, match="nowhere"):
            command(name, *line.split())


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("lesion_agreement", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
