import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("lesion_agreement", "conf", "hydra_plugins")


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
    for command in ("audit", "train", "analyze", "predict", "evaluate", "download"):
        shown = python("-m", f"lesion_agreement.{command}", "--help", **installed).stdout
        assert f"python -m lesion_agreement.{command}" in shown


def test_only_training_imports_torch():
    modules = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for package in ("masks", "data", "scoring", "study", "reports", "cli")
        for path in (ROOT / "lesion_agreement" / package).rglob("[!_]*.py")
    ]
    assert (
        python("-c", f"import sys, {', '.join(modules)}; print('torch' in sys.modules)").stdout == "False\n"
    )
