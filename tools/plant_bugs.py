"""Plants bugs, one at a time, in a copy of the tree, and requires a test to find each.

Each of those tests is a part of what plain `./run test` runs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Finder(NamedTuple):
    target: str
    command: list[str]
    verdict: str  # What it prints when it has found a difference, as opposed to crashing.


SIMULATOR = Finder("simulate", ["build/tests/simulator/simulate", "2000"], "To repeat it")
RANKS = Finder(
    "parallel_test",
    ["build/tests/parallel/parallel_test", "--gtest_brief=1", "--gtest_filter=*EveryDrafter*"],
    "differs on rank",
)
DRAFTS = Finder(
    "drafters_test",
    ["build/tests/drafters/drafters_test", "--gtest_brief=1", "--gtest_filter=*TrainedDrafter*"],
    "[  FAILED  ]",
)


class Bug(NamedTuple):
    description: str
    file: str
    right: str
    wrong: str
    finder: Finder = SIMULATOR


BUGS = {
    "rollback": [
        Bug(
            "the trim keeps a rejected draft",
            "src/engine/engine_core.cc",
            "span.committed_end() : newest;",
            "span.committed_end() : newest + 1;",
        ),
        Bug(
            "the trim discards the last committed slot",
            "src/cache/cache_manager.cc",
            "length % size, group}",
            "length % size - 1, group}",
        ),
    ],
    "prefix cache": [
        Bug(
            "a hit overlooks that the oldest block of a window was evicted",
            "src/cache/cache_manager.cc",
            "unbroken_from[group] = index + 1;",
            "unbroken_from[group] = index;",
        ),
        Bug(
            "a snapshot is taken one token early",
            "src/cache/cache_manager.cc",
            ".rows = position - from,",
            ".rows = position - from - 1,",
        ),
    ],
    # Neither of these changes a reply.
    "drafter caches": [
        Bug(
            "a block that is used again keeps the drafter's old rows",
            "src/executor/drafting/draft_runner.cc",
            "  cache_->Invalidate(input.sequences.front());",
            "",
            DRAFTS,
        ),
        Bug(
            "a head reads the features of the wrong position",
            "src/executor/drafting/draft_cache.cc",
            "SlotsOf(sequences, shift_)",
            "SlotsOf(sequences, 0)",
            DRAFTS,
        ),
    ],
    "commit": [
        Bug(
            "a row after a rejected draft is committed",
            "src/engine/engine_core.cc",
            "(verifying && !drafted)",
            "(verifying && !drafted && accepted == 0)",
        ),
        Bug(
            "penalties do not see earlier drafts",
            "src/sampling/sampling_rules.cc",
            "    Record(draft, imagined);",
            "    Record(draft, imagined);\n    imagined.counts = history_.counts;",
        ),
    ],
    "remembered requests": [
        Bug(
            "the executor is not told that a block gave way to a shared copy",
            "src/cache/cache_manager.cc",
            "sequence.SetBlock(group, index, known);",
            "sequence.tables_[group][index] = known;",
        ),
        Bug(
            "a request that restarts loses the penalties of its output",
            "src/executor/remembered_request.cc",
            ".subspan(admitted.prompt_length))",
            ".last(0))",
        ),
        Bug(
            "the prefix cache outlives a replay that was never done",
            "src/engine/step_writer.cc",
            "  return undone;",
            "  return undone && false;",
        ),
        Bug(
            "a draft row whose mask was late is committed",
            "src/executor/step_runner.cc",
            "Count(samples[i]) - unmasked_rows",
            "Count(samples[i]) - unmasked_rows / 2",
        ),
        Bug(
            "a token whose mask was late is committed",
            "src/engine/engine_core.cc",
            "  DropUnmasked(plan, samples);",
            "",
        ),
    ],
    "sharding": [
        Bug(
            "every rank takes the first heads' attention sinks",
            "src/models/attention.cc",
            "shape.heads, 0, {split.heads})",
            "shape.heads, 0, {{0, split.heads.count}})",
            RANKS,
        ),
        Bug(
            "a drafter reads only its own rank's features, which changes no reply",
            "src/executor/drafting/draft_cache.cc",
            "  feature_columns_.Gather(out);",
            "",
            RANKS,
        ),
    ],
    "streaming input": [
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
    ],
}


def search(tree: Path, finder: Finder) -> subprocess.CompletedProcess[str]:
    subprocess.run(["ninja", "--quiet", "-C", tree / "build", finder.target], check=True)
    return subprocess.run(
        finder.command,
        cwd=tree,
        env={name: value for name, value in os.environ.items() if name != "LOCKSTEP_TEST_FULL"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "lockstep"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", ".*"))
        # With the flags of ./run, all that no bug touches comes from ccache.
        flags = ["-DLOCKSTEP_TESTS=ON", "-DCMAKE_UNITY_BUILD=ON"]
        configure = ["cmake", "-B", "build", "-G", "Ninja", *flags]
        subprocess.run(configure, cwd=tree, stdout=subprocess.DEVNULL, check=True)
        for finder in (SIMULATOR, DRAFTS, RANKS):
            if search(tree, finder).returncode != 0:
                sys.exit(f"{finder.target} fails without any planted bug.")

        for area, bug in ((area, bug) for area, bugs in BUGS.items() for bug in bugs):
            source = (tree / bug.file).read_text()
            if source.count(bug.right) != 1:
                sys.exit(f"{bug.file} must hold {bug.right!r} once. Update this script.")
            (tree / bug.file).write_text(source.replace(bug.right, bug.wrong))
            result = search(tree, bug.finder)
            (tree / bug.file).write_text(source)
            caught = result.returncode != 0 and bug.finder.verdict in result.stdout
            missed += not caught
            print(f"{'caught' if caught else 'MISSED'} ({area}): {bug.description}", flush=True)
            print("".join(f"    {line}\n" for line in result.stdout.splitlines()[-4:]), end="")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
