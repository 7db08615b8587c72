"""Runs clang-tidy on the sources of a finished build, skipping those that have passed unchanged.

A pass is remembered under a hash of the checks, the compiler flags and the content of the source
and of every header of ours that it includes, so it holds across branches and checkouts.

Nearly all of clang-tidy's time goes to other projects' headers. So sources with the same flags are
checked as one file. A finding fails the sources that include its file, and a batch that does not
compile as one is halved.
"""

import argparse
import functools
import hashlib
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
CLANG_TIDY = "clang-tidy-19"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "tidy"
LARGEST_BATCH = 32
# Flags that change no finding, and would keep sources out of each other's batches.
IRRELEVANT = r"-O\d|-DUTF8PROC_EXPORTS|-DGTEST_HAS_PTHREAD=1"
FINDING = r"^(/[^:\n]+):\d+:\d+: error: "


class Source(NamedTuple):
    path: Path
    flags: tuple[str, ...]
    key: str
    files: frozenset[Path]  # Itself, and our headers that it includes.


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
    settings = content_hash(ROOT / ".clang-tidy") + CLANG_TIDY.encode()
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
        flags = tuple(word for word in words[1:output] if not re.fullmatch(IRRELEVANT, word))
        digest = hashlib.sha256(settings + " ".join(flags).replace(str(ROOT), "").encode())
        digest.update(b"".join(map(content_hash, files)))
        sources.append(Source(path, flags, digest.hexdigest(), frozenset(files)))
    return sources


def private_names(path: Path) -> set[str]:
    """Most names in a source's unnamed namespaces. No two sources of a batch may share one."""
    text = "".join(
        re.findall(r"^namespace \{$(.*?)^\}  // namespace$", path.read_text(), re.M | re.S)
    )
    declaration = r"^(?:class|struct|enum class|using) (\w+)|^\w[^=({\n]*\b(\w+)(?:\(| =|\{|\[)"
    names = {name for pair in re.findall(declaration, text, re.M) for name in pair if name}
    return names | {"main"} if path.name == "main.cc" else names


def make_batches(sources: list[Source]) -> list[list[Source]]:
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
    return sorted((batch for batch, _ in batches), key=len, reverse=True)


def count_failures(batch: list[Source]) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(f'#include "{source.path}"  // NOLINT\n' for source in batch)
        joined.flush()
        file = joined.name if len(batch) > 1 else batch[0].path
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(file), "--"]
        command += [*batch[0].flags, "-Wno-unknown-warning-option"]
        # Skips the templates that nothing instantiates, which are most of the libraries' headers.
        command += ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    # An error of the compiler's ends the checks early, and may come from the joining itself.
    checked = result.returncode in (0, 1) and "clang-diagnostic-error" not in result.stdout
    faulty = {Path(name).resolve() for name in re.findall(FINDING, result.stdout, re.M)}
    if result.returncode == 0 or (checked and faulty):
        passed = [source for source in batch if not faulty & source.files]
        for source in passed:
            (PASSES / source.key).touch()
        if len(batch) > 1 and "clang-diagnostic-shadow" in result.stdout:
            # What is shadowed may belong to another source.
            return sum(count_failures([source]) for source in batch if source not in passed)
        if result.returncode == 0 or len(passed) < len(batch):
            print(result.stdout, end="", flush=True)
            return len(batch) - len(passed)
    if len(batch) == 1:
        print(result.stdout or result.stderr, flush=True)
        return 1
    middle = len(batch) // 2
    return count_failures(batch[:middle]) + count_failures(batch[middle:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    PASSES.mkdir(parents=True, exist_ok=True)
    sources = read_sources(arguments.build.resolve(), arguments.paths)
    changed = [source for source in sources if not (PASSES / source.key).exists()]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failures = sum(pool.map(count_failures, make_batches(changed)))
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} sources are clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
