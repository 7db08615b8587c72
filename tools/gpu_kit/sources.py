"""The C++ sources that the kit compiles on the GPU host, and what each one includes."""

import functools
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

# All other code comes compiled.
EDITABLE = ("src/ops/cuda/", "bench/gpu/")
INCLUDE_FOLDERS = ("src", "tests")
EMULATION_FOLDER = "tests/cuda/emulation/include"
# The folders that hold those sources and every header of ours that they include.
FOLDERS = ("src", "bench", "tests/cuda/emulation")


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]


class Sources:
    """A tree with the repository's layout. It must not change while this object lives."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.text = functools.cache(lambda name: (root / name).read_text())
        self.includes = functools.cache(self.find_includes)

    def names(self, folders: Iterable[str], *suffixes: str) -> list[str]:
        paths = (path for folder in folders for path in (self.root / folder).rglob("*"))
        return sorted(str(p.relative_to(self.root)) for p in paths if p.suffix in suffixes)

    def units(self, program: str) -> list[str]:
        """The editable sources that `program` is linked from."""
        folders = EDITABLE if program == "gpu_bench" else EDITABLE[:1]
        return [name for name in self.names(folders, ".cc", ".cu") if "/absent." not in name]

    def find_includes(self, name: str, emulated: bool) -> list[str]:
        """The files of the tree that this one names."""
        folders = [str(Path(name).parent), *[EMULATION_FOLDER] * emulated, *INCLUDE_FOLDERS]
        found = []
        for header in re.findall(r'^#include ["<](.+?)[">]', self.text(name), re.M):
            places = (os.path.normpath(f"{folder}/{header}") for folder in folders)
            found += [place for place in places if (self.root / place).is_file()][:1]
        return found

    def closure(self, name: str, emulated: bool = False) -> list[str]:
        """The file, and all of the tree that it includes, directly or not."""
        found = [name]
        for file in found:
            found += [header for header in self.includes(file, emulated) if header not in found]
        return found

    def needs_cuda(self, name: str) -> bool:
        return any("<cuda_runtime.h>" in self.text(file) for file in self.closure(name))

    def key(self, name: str, target: str) -> str:
        """Names the object for `target`. A source without CUDA's header has one for all."""
        if not self.needs_cuda(name):
            target = "host"
        return digest(name, target, *map(self.text, self.closure(name, target == "emulated")))
