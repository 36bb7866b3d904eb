"""The demo's folders in the cache: each is generated once, and counts once it is complete."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lesion_agreement import demo
from lesion_agreement.demo.sets import ANNOTATED_SETS, SEGMENTATION_SETS, AnnotatedSet, DemoSet
from lesion_agreement.ingest.settings import Need
from lesion_agreement.io.atomic import sole_writer, write_bytes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoData:
    """Folders that each hold a `manifest.csv` of synthetic images."""

    root: Path
    test_sets: dict[str, Path]


def demo_data(cache_dir: Path, need: Need = "masks") -> DemoData:
    """The synthetic training set and its test sets, generated in `cache_dir` if they are not there."""
    folder = cache_dir.expanduser().absolute() / f"demo-{_generator_version()}"
    sets: Sequence[DemoSet | AnnotatedSet] = SEGMENTATION_SETS
    if need != "masks":
        sets, folder = ANNOTATED_SETS, folder / "annotated"
    for demo_set in sets:
        _provide(demo_set, folder / demo_set.name)
    return DemoData(folder / sets[0].name, {test.name: folder / test.name for test in sets[1:]})


def _generator_version() -> str:
    """A hash of the painter's source, so that no release takes another's lesions for its own."""
    sources = sorted(Path(demo.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]


def _provide(demo_set: DemoSet | AnnotatedSet, folder: Path) -> None:
    """Write the set's files, unless its manifest, which comes last, is there."""
    if (folder / "manifest.csv").exists():
        return
    with sole_writer(folder.with_suffix(".lock")):
        if not (folder / "manifest.csv").exists():  # the lock's last owner may have done the work
            log.info("Generating synthetic lesions in %s", folder)
            for name, content in demo_set.files():
                write_bytes(folder / name, content)
