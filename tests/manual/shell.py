"""Bash runs a block, but hands its programs to this process, which imports torch only once."""

import os
import shlex
import subprocess
import sys

HANDED_OVER = ("python", "make", "pip")


def run_script(script, run):
    """Call `run(words)` for each handed-over command, once bash has expanded its words."""
    commands, send = os.pipe()
    wait, answers = os.pipe()
    prelude = [
        "set -euo pipefail",
        f"export PYTHON={shlex.quote(sys.executable)}",  # for reproduce.sh
        f"hand_over() {{ {{ printf '%s\\0' \"$@\"; echo; }} >&{send}; read -r _ <&{wait}; }}",
        *(f'{program}() {{ hand_over {program} "$@"; }}' for program in HANDED_OVER),
    ]
    command = ["bash", "-c", "\n".join([*prelude, script])]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=(send, wait)) as bash:
        os.close(send)
        os.close(wait)
        with os.fdopen(commands) as lines, os.fdopen(answers, "wb", buffering=0) as done:
            for line in lines:
                run(line.split("\0")[:-1])
                done.write(b"\n")
    assert bash.returncode == 0, f"bash failed in:\n{script}"
