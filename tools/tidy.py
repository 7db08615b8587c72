"""Runs clang-tidy on the sources of a finished build, skipping those that have passed unchanged.

A pass is remembered under a hash of the checks, the compiler flags and the content of the source
and of every header of ours that it includes, so it holds across branches and checkouts.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = "clang-tidy-19"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep" / "tidy"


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


def check(build: Path, source: str, key: str) -> bool:
    if (PASSES / key).exists():
        return True
    result = subprocess.run(
        [CLANG_TIDY, "-p", build, "--quiet", "--extra-arg=-Wno-unknown-warning-option", source],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    (PASSES / key).touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    PASSES.mkdir(parents=True, exist_ok=True)
    dependencies = read_dependencies(build)
    settings = content_hash(ROOT / ".clang-tidy") + CLANG_TIDY.encode()
    keys = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if not any(Path(entry["file"]).is_relative_to(p.resolve()) for p in arguments.paths):
            continue
        words = entry["command"].split()
        files = dependencies.get(words[words.index("-o") + 1])
        if not files:
            sys.exit(f"{entry['file']} has not been compiled. Build it first.")
        digest = hashlib.sha256(settings + entry["command"].replace(str(ROOT), "").encode())
        digest.update(b"".join(map(content_hash, files)))
        keys[entry["file"]] = digest.hexdigest()

    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(functools.partial(check, build), keys, keys.values()))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} sources are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
