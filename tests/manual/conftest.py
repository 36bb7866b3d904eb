import gc
import os
import shutil
import socket
from dataclasses import replace

import pytest

from lesion_agreement.data import demo
from tests.annotated_lesions import write_annotated

# The manual's placeholders, as folders of generated lesions. Those of one line hold the same lesions.
SETS = (
    ({"count": 40}, ("DIR", "MULTI", "ham10000", "isic_multi")),
    ({"count": 60, "n_masks": 1}, ("ISIC2018",)),
    ({"count": 10, "n_masks": 1}, ("TEST_TRUTH", "TRUTH", "ISIC", "isic_test")),
    ({"count": 10, "n_masks": 1}, ("EXTRA", "phone")),
    ({"count": 6, "n_masks": 1}, ("PH2",)),
)


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placeholders")
    for seed, (options, (first, *others)) in enumerate(SETS):
        write_annotated(folder / first, seed=seed, prefix=f"set{seed}_", **options)
        for name in others:
            shutil.copytree(folder / first, folder / name)
    for name in ("TEST", "PHOTOS", "photos"):
        shutil.copytree(folder / "TRUTH" / "inputs", folder / name)
    return folder


@pytest.fixture
def readers_folder(generated, tmp_path, shared_cache, monkeypatch):
    """The current folder holds the placeholders. The demo is small, and there is no network."""
    monkeypatch.chdir(shutil.copytree(generated, tmp_path / "reader", copy_function=os.link))
    monkeypatch.syspath_prepend(tmp_path / "reader")  # as python -m does
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache / "manual"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("The manual needs no network."))
    sizes = zip(demo.SEGMENTATION_SETS, (40, 4, 4, 4), strict=True)
    monkeypatch.setattr(demo, "SEGMENTATION_SETS", [replace(each, n_images=size) for each, size in sizes])
    annotated = [
        replace(each, lesions=dict.fromkeys(each.lesions, lesions))
        for each, lesions in zip(demo.ANNOTATED_SETS, (3, 1), strict=True)
    ]
    monkeypatch.setattr(demo, "ANNOTATED_SETS", annotated)

    import lesion_agreement.segmentation.task  # noqa: F401

    gc.freeze()  # or every job's collection would search torch's objects
    yield
    gc.unfreeze()
