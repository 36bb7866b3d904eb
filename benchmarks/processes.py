"""Time and peak memory of a whole process."""

import json
import subprocess
import sys
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small process stands between.
_WATCHER = """
import json, os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
wall, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
print("\\n", json.dumps([status, wall, cpu, used.ru_maxrss]))
"""


class Timed(NamedTuple):
    wall: float
    cpu: float
    output: str


def timed(title: str, *arguments: object, fails: bool = False) -> Timed:
    """Run Python with these arguments, and print what it took."""
    ran = subprocess.run(
        [sys.executable, "-Sc", _WATCHER, *map(str, arguments)], capture_output=True, text=True
    )
    output, _, figures = ran.stdout.rstrip().rpartition("\n")
    status, wall, cpu, peak = json.loads(figures)
    if bool(status) != fails:
        sys.exit(f"{title} ended with status {status}:\n{output}\n{ran.stderr}")
    print(f"  {title}: {wall:.1f} s ({cpu:.1f} s of CPU time), peak {peak / 1024:.0f} MB", flush=True)
    return Timed(wall, cpu, output)


def timed_command(title: str, name: str, *keys: object, fails: bool = False) -> Timed:
    return timed(title, "-m", f"lesion_agreement.{name}", *keys, fails=fails)
