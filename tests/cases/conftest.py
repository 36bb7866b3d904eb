import runpy
import warnings

import pytest

_SHORT = (
    *("recipe=demo", "model.pretrained=false", "model.encoder=test_resnet", "trainer.accelerator=cpu"),
    *("data.size=32", "data.batch_size=2", "trainer.max_epochs=1", "trainer.steps_per_epoch=1"),
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def command(monkeypatch):
    """Run a command in this process. A stop raises SystemExit with its message."""

    def run(name, *words):
        monkeypatch.setattr("sys.argv", [name, *_SHORT * (name in ("train", "suspects")), *map(str, words)])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*found in sys.modules", RuntimeWarning)
            runpy.run_module(f"lesion_agreement.{name}", run_name="__main__")

    return run
