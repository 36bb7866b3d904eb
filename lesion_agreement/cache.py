"""`python -m lesion_agreement.cache`: show what the cache holds, or clear it."""

import shutil
from typing import Literal

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.cache.contents import entries, in_units
from lesion_agreement.data.settings import CacheDir
from lesion_agreement.settings import Settings


class CacheSettings(Settings):
    cache_dir: CacheDir
    clear: Literal["features", "all"] | None


def main(settings: CacheSettings) -> None:
    cache_dir, freed, kept = settings.cache_dir.expanduser(), 0, 0
    for entry in entries(cache_dir):
        if settings.clear == "all" or (settings.clear and entry.is_features):
            shutil.rmtree(entry.folder)
            freed += entry.n_bytes
        else:
            print(f"{in_units(entry.n_bytes):>9}  {entry.folder.name}")
            kept += entry.n_bytes
    print(
        f"{in_units(kept):>9}  in {cache_dir}"
        + (f", after {in_units(freed)} were cleared" if settings.clear else "")
    )


if __name__ == "__main__":
    run_command("cache")
