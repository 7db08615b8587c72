"""Runs clang-tidy on the sources of a finished build, skipping those that have passed unchanged.

A pass is remembered under a hash of the checks, the flags and the content of the source and of
every header of ours that it includes, so it holds across branches and checkouts.

Most of clang-tidy's time goes to other projects' headers, so sources are checked in batches. Each
is pasted into one file, because some checks ignore what is only included. A library is one batch,
which also shows that its private names are unique, as a unity build needs. The sources of
another target are batched where they seem to fit.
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
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
VERSION = 22 if shutil.which("clang-tidy-22") else 19
# GCC reports deprecations. Clang would also report those that libstdc++ 12 uses itself.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]
# Nearly every batch includes these, so they are precompiled.
COMMON_HEADERS = """algorithm chrono condition_variable deque filesystem functional map memory mutex
optional random set span thread unordered_map variant vector fmt/format.h nlohmann/json.hpp
gmock/gmock.h"""
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "tidy"
LARGEST_BATCH = 32
BATCHES_TO_PRECOMPILE = 4
# Flags that change no finding, and would keep sources out of each other's batches.
IRRELEVANT = r"-O\d|-DUTF8PROC_EXPORTS|-DGTEST_HAS_PTHREAD=1"
GCC_PRECOMPILED_HEADER = r" -Winvalid-pch -include .*?/cmake_pch\.hxx\"?"
# The build folders of the libraries that a unity build joins.
LIBRARY = r"src/(?!ops/)"


# A precompiled header for each set of language flags that has one.
Precompiled = dict[tuple[str, ...], Path]


class Source(NamedTuple):
    path: Path
    flags: tuple[str, ...]
    key: str
    target: str  # Its build folder.

    @property
    def in_library(self) -> bool:
        return re.match(LIBRARY, self.target) is not None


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
        ours = (path for path in paths if path.is_relative_to(ROOT) and path.parent.name != "Unity")
        dependencies[head.split(":")[0]] = sorted(ours)
    return dependencies


def members(unit: Path) -> list[Path]:
    """The sources that a unity build joins in a translation unit, or else the file itself."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'^#include "(.+)"$', unit.read_text(), re.M)]


def read_sources(build: Path, roots: list[Path]) -> list[Source]:
    dependencies = read_dependencies(build)
    settings = content_hash(ROOT / ".clang-tidy") + repr((VERSION, CLANG_FLAGS)).encode()
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        paths = [
            path
            for path in members(Path(entry["file"]))
            if not path.is_relative_to(build) and any(map(path.is_relative_to, roots))
        ]
        if not paths:
            continue
        words = shlex.split(re.sub(GCC_PRECOMPILED_HEADER, "", entry["command"]))
        output = words.index("-o")
        files = dependencies.get(words[output + 1])
        if not files:
            sys.exit(f"{paths[0]} has not been compiled. Build it first.")
        flags = tuple(flag for flag in words[1:output] if not re.fullmatch(IRRELEVANT, flag))
        inputs = settings + b"".join(map(content_hash, files))
        target = words[output + 1].partition(".dir/")[0]
        for path in paths:
            command = " ".join([*flags, str(path)]).replace(str(ROOT), "")
            key = hashlib.sha256(inputs + command.encode()).hexdigest()
            sources.append(Source(path, flags, key, target))
    # A unity build joins them in this order.
    return sorted(sources, key=lambda source: str(source.path))


def private_names(path: Path) -> set[str]:
    """Most names in a source's unnamed namespaces."""
    text = "".join(
        re.findall(r"^namespace \{$(.*?)^\}  // namespace$", path.read_text(), re.M | re.S)
    )
    declaration = r"^(?:class|struct|enum class) (\w+)|^\w[^=({\n]*\b(\w+)(?:\(| =|\{|\[)"
    names = {name for pair in re.findall(declaration, text, re.M) for name in pair if name}
    return names | {"main"} if path.name == "main.cc" else names


def pack(sources: list[Source]) -> list[list[Source]]:
    """Batches whose sources have the same target and flags, and no private name in common."""
    batches: list[tuple[list[Source], set[str]]] = []
    for source in sources:
        names = private_names(source.path)
        for batch, taken in batches:
            alike = (batch[0].target, batch[0].flags) == (source.target, source.flags)
            if alike and len(batch) < LARGEST_BATCH and not names & taken:
                batch.append(source)
                taken |= names
                break
        else:
            batches.append(([source], names))
    return [batch for batch, _ in batches]


def make_batches(sources: list[Source]) -> list[list[Source]]:
    changed = [source for source in sources if not (PASSES / source.key).exists()]
    batches = pack([source for source in changed if not source.in_library])
    # A changed source may clash with one that has passed, so that one comes along.
    for library in sorted({source.target for source in changed if source.in_library}):
        batches.append([source for source in sources if source.target == library])
    return sorted(batches, key=len, reverse=True)


def movable_text(path: Path) -> str:
    """A source's text, with the headers beside it named by their full paths."""

    def anchor(include: re.Match[str]) -> str:
        header = path.parent / include[1]
        return f'#include "{header}"' if header.is_file() else include[0]

    return re.sub(r'^#include "(.+?)"', anchor, path.read_text(), flags=re.M)


def language_flags(batch: list[Source]) -> tuple[str, ...]:
    """The flags that a precompiled header must share with the batch that uses it."""
    return tuple(flag for flag in batch[0].flags if flag.startswith(("-std=", "-f", "-m")))


def precompile(batches: list[list[Source]], folder: Path) -> Precompiled:
    """Precompiles the common headers for each set of flags that enough batches have."""
    header = folder / "common.h"
    header.write_text("".join(f"#include <{name}>\n" for name in COMMON_HEADERS.split()))
    outputs: Precompiled = {}
    for flags, count in Counter(map(language_flags, batches)).items():
        if count >= BATCHES_TO_PRECOMPILE:
            outputs[flags] = folder / f"{len(outputs)}.pch"
            command = [f"clang++-{VERSION}", *flags, *CLANG_FLAGS, "-fpch-instantiate-templates"]
            subprocess.run([*command, "-x", "c++-header", header, "-o", outputs[flags]], check=True)
    return outputs


def find_faults(batch: list[Source], precompiled: Precompiled) -> str:
    """What clang-tidy objects to, if anything."""
    texts = [movable_text(source.path) for source in batch]
    starts = [0, *itertools.accumulate(text.count("\n") for text in texts)]

    def origin(location: re.Match[str]) -> str:
        line = int(location[1])
        index = bisect.bisect_left(starts, line, hi=len(batch)) - 1
        return f"{batch[index].path}:{line - starts[index]}"

    flags = [*batch[0].flags, *CLANG_FLAGS]
    if header := precompiled.get(language_flags(batch)):
        flags += ["-include-pch", str(header)]
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(texts)
        joined.flush()
        tidy = [f"clang-tidy-{VERSION}", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        result = subprocess.run(
            [*tidy, joined.name, "--", *flags], capture_output=True, text=True, check=False
        )
    if result.returncode == 0:
        return ""
    report = result.stdout or f"{batch[0].path}: status {result.returncode}\n{result.stderr}"
    return re.sub(rf"{re.escape(joined.name)}:(\d+)", origin, report)


def check(batch: list[Source], precompiled: Precompiled) -> bool:
    """Remembers a pass, or prints the faults."""
    faults = find_faults(batch, precompiled)
    if not faults:
        for source in batch:
            (PASSES / source.key).touch()
        return True
    if "[clang-diagnostic-" in faults and len(batch) > 1 and not batch[0].in_library:
        # The compiler's complaint may come from the pasting itself.
        middle = len(batch) // 2
        return check(batch[:middle], precompiled) & check(batch[middle:], precompiled)
    print(faults, flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    PASSES.mkdir(parents=True, exist_ok=True)
    sources = read_sources(arguments.build.resolve(), [path.resolve() for path in arguments.paths])
    batches = make_batches(sources)
    # Huge pages spare clang most of its page faults.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        precompiled = precompile(batches, Path(folder))
        clean = all(list(pool.map(lambda batch: check(batch, precompiled), batches)))
    passed = sum((PASSES / source.key).exists() for source in sources)
    print(f"clang-tidy: {passed} of {len(sources)} sources have passed")
    return 0 if clean else 1


if __name__ == "__main__":
    sys.exit(main())
