"""The demo's folders in the cache: generated once, and mended where files are lost or damaged."""

import hashlib
import json
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from lesion_agreement import demo
from lesion_agreement.demo.sets import ANNOTATED_SETS, SEGMENTATION_SETS, AnnotatedSet, DemoSet
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.settings import Need

log = logging.getLogger(__name__)

_CHECKSUMS = "checksums.json"


@dataclass(frozen=True)
class DemoData:
    """Folders that each hold a `manifest.csv` of synthetic images."""

    root: Path
    test_sets: dict[str, Path]


def demo_data(cache_dir: Path, need: Need = "masks") -> DemoData:
    """The synthetic training set and its test sets, generated in `cache_dir` if they are not there."""
    folder = cache_dir.absolute() / f"demo-{_generator_version()}"
    sets: Sequence[DemoSet | AnnotatedSet] = SEGMENTATION_SETS
    if need != "masks":
        sets, folder = ANNOTATED_SETS, folder / "annotated"
    try:
        for demo_set in sets:
            _provide(demo_set, folder / demo_set.name)
    except OSError as error:
        raise UserError(
            f"Cannot write the demo data to {folder}: {error}. Set cache_dir to a writable folder with "
            "20 MB free."
        ) from error
    return DemoData(folder / sets[0].name, {test.name: folder / test.name for test in sets[1:]})


def _generator_version() -> str:
    """A hash of the painter's source, so that no release takes another's lesions for its own."""
    sources = sorted(Path(demo.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]


def _provide(demo_set: DemoSet | AnnotatedSet, folder: Path) -> None:
    if _is_intact(folder):
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _is_intact(folder):
            _write(demo_set, folder)


def _is_intact(folder: Path) -> bool:
    try:
        checksums = json.loads((folder / _CHECKSUMS).read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return all(_holds(folder / name, checksum) for name, checksum in checksums.items())


def _holds(path: Path, checksum: int) -> bool:
    return path.is_file() and zlib.crc32(path.read_bytes()) == checksum


def _write(demo_set: DemoSet | AnnotatedSet, folder: Path) -> None:
    """Write the checksums last, and leave sound files alone, since another run may be reading them."""
    log.info("Generating synthetic lesions in %s", folder)
    checksums = {}
    for name, content in demo_set.files():
        path = folder / name
        checksums[name] = zlib.crc32(content)
        if not _holds(path, checksums[name]):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    (folder / _CHECKSUMS).write_text(json.dumps(checksums), encoding="utf-8")
