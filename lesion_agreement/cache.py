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
    cache_dir = settings.cache_dir.expanduser()
    for entry in entries(cache_dir):
        is_cleared = settings.clear == "all" or (settings.clear and entry.is_features)
        if is_cleared:
            shutil.rmtree(entry.folder)
        print(f"{in_units(entry.n_bytes):>9}  {entry.folder.name}" + (", cleared" if is_cleared else ""))
    print(f"{in_units(sum(entry.n_bytes for entry in entries(cache_dir))):>9}  in {cache_dir}")


if __name__ == "__main__":
    run_command("cache")
