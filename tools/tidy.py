"""Runs clang-tidy on the sources of a finished build, skipping those that have passed unchanged.

A pass is remembered under a hash of the checks, the flags and the content of the source and of
every header of ours that it includes, so it holds across branches and checkouts.

Nearly all of clang-tidy's time goes to other projects' headers, so sources are checked in batches,
each pasted into one file: some checks ignore what is only included. A library is one batch, and
must compile as one, as it does in a unity build. Other sources are batched where they seem to fit.
"""

import argparse
import bisect
import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = [
    "clang-tidy-19",
    "--quiet",
    "--extra-arg=-Wno-unknown-warning-option",
    # Skips the templates that nothing instantiates, which saves a quarter of the time.
    "--extra-arg=-fdelayed-template-parsing",
    "--extra-arg=-Wno-delayed-template-parsing-in-cxx20",
]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "tidy"
LARGEST_BATCH = 32
# Flags that change no finding, and would keep sources out of each other's batches.
IRRELEVANT = r"-O\d|-DUTF8PROC_EXPORTS|-DGTEST_HAS_PTHREAD=1"
# The objects of a target that a unity build joins. The first group tells it from the others.
JOINED_OBJECT = r"(src/(?!ops/).*?\.dir)/"


class Source(NamedTuple):
    path: Path
    flags: tuple[str, ...]
    key: str
    library: str | None


@functools.cache
def content_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def read_dependencies(build: Path) -> dict[str, list[Path]]:
    """Our own files that each object was compiled from, as Ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    dependencies = {}
    for record in listing.strip().split("\n\n"):
        head, *lines = record.splitlines()
        paths = (Path(os.path.normpath(build / line.strip())) for line in lines)
        dependencies[head.split(":")[0]] = sorted(p for p in paths if p.is_relative_to(ROOT))
    return dependencies


def read_sources(build: Path, roots: list[Path]) -> list[Source]:
    dependencies = read_dependencies(build)
    settings = content_hash(ROOT / ".clang-tidy") + shlex.join(CLANG_TIDY).encode()
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if path.is_relative_to(build) or not any(path.is_relative_to(r.resolve()) for r in roots):
            continue
        words = shlex.split(entry["command"])
        output = words.index("-o")
        files = dependencies.get(words[output + 1])
        if not files:
            sys.exit(f"{path} has not been compiled. Build it first.")
        flags = words[1:output]
        digest = hashlib.sha256(settings + " ".join(flags).replace(str(ROOT), "").encode())
        digest.update(b"".join(map(content_hash, files)))
        relevant = tuple(flag for flag in flags if not re.fullmatch(IRRELEVANT, flag))
        joined = re.match(JOINED_OBJECT, words[output + 1])
        sources.append(Source(path, relevant, digest.hexdigest(), joined[1] if joined else None))
    return sources


def private_names(path: Path) -> set[str]:
    """Most names in a source's unnamed namespaces."""
    text = "".join(
        re.findall(r"^namespace \{$(.*?)^\}  // namespace$", path.read_text(), re.M | re.S)
    )
    declaration = r"^(?:class|struct|enum class|using) (\w+)|^\w[^=({\n]*\b(\w+)(?:\(| =|\{|\[)"
    names = {name for pair in re.findall(declaration, text, re.M) for name in pair if name}
    return names | {"main"} if path.name == "main.cc" else names


def pack(sources: list[Source]) -> list[list[Source]]:
    """Batches in which all sources have the same flags, and no two the same private name."""
    batches: list[tuple[list[Source], set[str]]] = []
    for source in sources:
        names = private_names(source.path)
        for batch, taken in batches:
            if batch[0].flags == source.flags and len(batch) < LARGEST_BATCH and not names & taken:
                batch.append(source)
                taken |= names
                break
        else:
            batches.append(([source], names))
    return [batch for batch, _ in batches]


def make_batches(sources: list[Source]) -> list[list[Source]]:
    changed = [source for source in sources if not (PASSES / source.key).exists()]
    batches = pack([source for source in changed if source.library is None])
    # A changed source may clash with one that has passed, so that one comes along.
    for library in sorted({source.library for source in changed if source.library}):
        batches.append([source for source in sources if source.library == library])
    return sorted(batches, key=len, reverse=True)


def movable_text(path: Path) -> str:
    """A source's text, with the headers beside it named by their full paths."""

    def anchor(include: re.Match[str]) -> str:
        header = path.parent / include[1]
        return f'#include "{header}"' if header.is_file() else include[0]

    return re.sub(r'^#include "(.+?)"', anchor, path.read_text(), flags=re.M)


def find_faults(batch: list[Source]) -> str:
    """What clang-tidy objects to, if anything."""
    texts = [movable_text(source.path) for source in batch]
    starts = [0, *itertools.accumulate(text.count("\n") for text in texts)]

    def origin(place: re.Match[str]) -> str:
        line = int(place[1])
        index = bisect.bisect_left(starts, line, hi=len(batch)) - 1
        return f"{batch[index].path}:{line - starts[index]}"

    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(texts)
        joined.flush()
        command = [*CLANG_TIDY, f"--config-file={ROOT / '.clang-tidy'}", joined.name]
        result = subprocess.run(
            [*command, "--", *batch[0].flags], capture_output=True, text=True, check=False
        )
    if result.returncode == 0:
        return ""
    report = result.stdout or f"{batch[0].path}: status {result.returncode}\n{result.stderr}"
    return re.sub(rf"{re.escape(joined.name)}:(\d+)", origin, report)


def check(batch: list[Source]) -> bool:
    """Remembers a pass, or prints the faults."""
    faults = find_faults(batch)
    if not faults:
        for source in batch:
            (PASSES / source.key).touch()
        return True
    if "[clang-diagnostic-" in faults and len(batch) > 1 and batch[0].library is None:
        # The compiler's complaint may come from the pasting itself.
        middle = len(batch) // 2
        return check(batch[:middle]) & check(batch[middle:])
    print(faults, flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    PASSES.mkdir(parents=True, exist_ok=True)
    sources = read_sources(arguments.build.resolve(), arguments.paths)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        clean = all(list(pool.map(check, make_batches(sources))))
    passed = sum((PASSES / source.key).exists() for source in sources)
    print(f"clang-tidy: {passed} of {len(sources)} sources have passed")
    return 0 if clean else 1


if __name__ == "__main__":
    sys.exit(main())
