"""A few seconds of `./run soak`, which judges all but the memory in so short a run."""

import sys

from harness import BINARY, ROOT, run


def test_a_short_soak_passes():
    short = (
        "--requests",
        "300",
        "--seconds",
        "0",
        "--heavy-seconds",
        "0",
        "--",
        "--idle-timeout",
        "4",
    )
    result = run([sys.executable, "-m", "tools.soak", "--program", BINARY, *short], cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
