import json
import os
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from lesion_agreement.tasks import TASKS
from tests.annotated_lesions import write_annotated

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ("lesion_agreement", "conf", "hydra_plugins")

# Each command, with keys that name a folder that does not exist. `best.ckpt` is an empty file.
COMMANDS = {
    "analyze": ["study=nowhere", "results=nowhere.csv"],
    "audit": ["data.root=nowhere", "+test_sets.ph2=nowhere"],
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
# Runs command lines one after another, and notes how each ended and what was imported by then.
IN_ONE_PROCESS = """
import json, runpy, sys
command, *lines = sys.argv[1:]
ends = {}
for line in lines:
    sys.argv[1:] = line.split()
    try:
        runpy.run_module(f"lesion_agreement.{command}", run_name="__main__")
    except SystemExit as end:
        ends[line] = end.code, sorted({"torch", "pandas", "cv2"} & sys.modules.keys())
with open("ends.json", "w") as file:
    json.dump(ends, file)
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

    installed = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert (
        str(site) in python("-c", "import lesion_agreement.conf as c; print(c.__file__)", **installed).stdout
    )
    for command in COMMANDS:
        shown = python("-m", f"lesion_agreement.{command}", "--help", **installed).stdout
        assert f"python -m lesion_agreement.{command}" in shown


def test_every_command_is_listed():
    modules = (ROOT / "lesion_agreement").glob("[!_]*.py")
    found = {path.stem for path in modules if '__name__ == "__main__"' in path.read_text()}
    found |= {path.parent.name for path in ROOT.glob("lesion_agreement/*/__main__.py")}
    assert found == set(COMMANDS)
    listed = [
        line.split()[0] for line in python("-m", "lesion_agreement").stdout.splitlines() if line[:2] == "  "
    ]
    assert sorted(listed) == sorted(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_typing_errors_wait_for_no_slow_import(command, tmp_path):
    write_annotated(tmp_path / "DATA", 10)
    (tmp_path / "best.ckpt").touch()
    tasks = ["", *(f"task={task} " for task in TASKS if command == "train")]
    folder = "cache_dir" if command in ("cache", "import_runs") else "output_dir"
    helps, typos = ([task + word for task in tasks] for word in ("--help", f"{folder.replace('_', '')}=here"))
    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}}
    python("-c", IN_ONE_PROCESS, command, *helps, *typos, *COMMANDS[command], **elsewhere)
    ends = json.loads((tmp_path / "ends.json").read_text())

    # Some keys are defined beside the code that selects, splits and conditions.
    needed = {"audit": ["cv2", "pandas"], "review": ["pandas"], "second_opinion": ["pandas"]}.get(command, [])
    assert [ends[line] for line in helps] == [[0, needed]] * len(helps)
    for lines, named in ((typos, f"Did you mean {folder}?"), (COMMANDS[command], "nowhere")):
        for line in lines:
            message, imported = ends[line]
            assert named in message, line
            assert "torch" not in imported, line


def test_only_training_imports_torch():
    modules = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for package in ("masks", "data", "scoring", "evaluation", "runs", "study", "reports", "cli")
        for path in (ROOT / "lesion_agreement" / package).rglob("[!_]*.py")
    ]
    assert (
        python("-c", f"import sys, {', '.join(modules)}; print('torch' in sys.modules)").stdout == "False\n"
    )


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("lesion_agreement", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
