"""Plants bugs, one at a time, in a copy of the tree, and requires the simulator to find each."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Bug(NamedTuple):
    description: str
    file: str
    right: str
    wrong: str


BUGS = [
    Bug(
        "the trim keeps a rejected draft",
        "src/engine/engine_core.cc",
        "span.committed_end() : newest;",
        "span.committed_end() : newest + 1;",
    ),
    Bug(
        "the trim discards the last committed slot",
        "src/cache/cache_manager.cc",
        "{table.back(), length % size}",
        "{table.back(), length % size - 1}",
    ),
    Bug(
        "a row after a rejected draft is committed",
        "src/engine/engine_core.cc",
        "(verifying && !drafted)",
        "(verifying && !drafted && accepted == 0)",
    ),
    Bug(
        "a sliding window drops a block that it still sees",
        "src/cache/cache_layout.h",
        "position - windows[group] + 1",
        "position - windows[group] + 2",
    ),
    Bug(
        "a snapshot is taken one token early",
        "src/cache/cache_manager.cc",
        ".rows = position - from,",
        ".rows = position - from - 1,",
    ),
    Bug(
        "penalties do not see earlier drafts",
        "src/sampling/sampling_rules.cc",
        "    Record(draft, imagined);",
        "    Record(draft, imagined);\n    imagined.counts = history_.counts;",
    ),
    Bug(
        "a segment's last token stays in the kept context",
        "src/engine/resumable_requests.cc",
        "request.context.pop_back();",
        "",
    ),
    Bug(
        "a parked cache outlives its request",
        "src/engine/engine_core.cc",
        "cache_.Unpark(id);",
        "",
    ),
]


def simulate(tree: Path) -> subprocess.CompletedProcess[str]:
    subprocess.run(["ninja", "--quiet", "-C", tree / "build", "simulate"], check=True)
    program = tree / "build/tests/simulator/simulate"
    return subprocess.run([program, "2000"], capture_output=True, text=True, check=False)


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "lockstep"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", ".*"))
        configure = ["cmake", "-B", "build", "-G", "Ninja", "-DLOCKSTEP_TESTS=ON"]
        subprocess.run(configure, cwd=tree, stdout=subprocess.DEVNULL, check=True)
        if simulate(tree).returncode != 0:
            sys.exit("The simulator fails without any planted bug.")

        for bug in BUGS:
            source = (tree / bug.file).read_text()
            if source.count(bug.right) != 1:
                sys.exit(f"{bug.file} must hold {bug.right!r} once. Update this script.")
            (tree / bug.file).write_text(source.replace(bug.right, bug.wrong))
            result = simulate(tree)
            (tree / bug.file).write_text(source)
            caught = result.returncode != 0 and "To repeat it" in result.stderr
            missed += not caught
            print(f"{'caught' if caught else 'MISSED'}: {bug.description}", flush=True)
            print("".join(f"    {line}\n" for line in result.stderr.splitlines()), end="")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
