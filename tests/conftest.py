from pathlib import Path

import pytest

from tests.lesions import write_lesions

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")


@pytest.fixture(scope="session")
def shared_data():
    return SHARED_DATA


@pytest.fixture(scope="session")
def lesions(tmp_path_factory):
    """24 images with two masks each. Tests must not change them."""
    return write_lesions(tmp_path_factory.mktemp("data") / "lesions", 24)


@pytest.fixture(scope="session")
def other_lesions(tmp_path_factory):
    """6 other images with one mask each."""
    return write_lesions(tmp_path_factory.mktemp("data") / "other", 6, n_masks=1, seed=1, prefix="other")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def tiny(lesions, shared_cache, tmp_path):
    """Overrides for a training of a second or so, into `tmp_path / "study"`. Later ones win."""
    return [
        *(f"data.root={lesions}", f"cache_dir={shared_cache}", f"output_dir={tmp_path / 'study'}"),
        *(
            "model.encoder=test_resnet",
            "model.width=2",
            "model.pretrained=false",
            "trainer.accelerator=cpu",
        ),
        *("data.size=32", "data.mask_size=64", "data.batch_size=4", "trainer.max_epochs=1"),
    ]


@pytest.fixture
def train(tiny, tmp_path, monkeypatch):
    """Run the real command in this process, and return the study's runs."""
    from lesion_agreement.runs.folder import run_folders
    from lesion_agreement.train import main

    def run(*overrides, base=tiny):
        monkeypatch.setattr("sys.argv", ["train", *base, *map(str, overrides)])
        main()
        return run_folders(tmp_path / "study")

    monkeypatch.chdir(tmp_path)
    return run
