"""Compiles the editable sources on the GPU host, and links them with the rest, which came compiled.

Objects and programs are kept under the digests of what went into them, so nothing is made twice.
"""

import json
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .host import cuda_includes, cuda_program
from .session import Failure, Session, Words
from .sources import EMULATION_FOLDER, INCLUDE_FOLDERS, Sources, digest


class Program(NamedTuple):
    path: Path
    spills: list[str]  # The sources in which a kernel spills registers.


class Builder:
    def __init__(self, session: Session, target: str) -> None:
        """`target` is an architecture such as "90", or "emulated"."""
        self.session = session
        self.target = target
        self.manifest = json.loads((session.root / "manifest.json").read_text())
        self.objects = session.root / "objects"
        self.compiles: dict[str, Future[Path]] = {}
        self.pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))

    def start(self, sources: Sources, program: str) -> Future[Program]:
        """Builds in the background. The result raises Failure."""
        objects = {}
        for unit in sources.units(program):
            self.require_frozen_headers(sources, unit)
            key = sources.key(unit, self.target)
            if key not in self.compiles:
                self.compiles[key] = self.pool.submit(self.compile, sources, unit, key)
            objects[unit] = self.compiles[key]
        # The pool takes its tasks in order, so a link waits only for compiles that have begun.
        return self.pool.submit(self.link, program, objects)

    def require_frozen_headers(self, sources: Sources, unit: str) -> None:
        for name in sources.closure(unit, self.target == "emulated"):
            packed = self.manifest["frozen"].get(name)
            if packed and packed != digest(sources.text(name)):
                raise Failure(
                    f"{name} has changed, and the kit's compiled code includes it. "
                    "Pack a new kit with ./run gpu-kit."
                )

    def compiler(self, sources: Sources, unit: str) -> Words:
        flags = self.manifest["flags"]
        if not sources.needs_cuda(unit):
            return ["g++", *flags["host"]]
        if self.target == "emulated":
            return ["g++", *flags["emulated"], f"-I{sources.root / EMULATION_FOLDER}", "-x", "c++"]
        if unit.endswith(".cc"):  # fmt does not compile under nvcc.
            return ["g++", *flags["host"], *cuda_includes(self.session)]
        # These are the architectures of cmake/Cuda.cmake. The probe's `wgmma` needs sm_90a.
        code = f"arch=compute_80,code=sm_{self.target}"
        if self.target == "90":
            code = "arch=compute_90a,code=sm_90a"
        return [cuda_program("nvcc"), *flags["nvcc"], "-gencode", code, "-Xptxas", "-warn-spills"]

    def compile(self, sources: Sources, unit: str, key: str) -> Path:
        made = self.objects / f"{key}.o"
        if not made.exists():
            folders = [*(sources.root / f for f in INCLUDE_FOLDERS), self.session.root / "include"]
            command = [*self.compiler(sources, unit), *(f"-I{folder}" for folder in folders)]
            self.make(made, [*command, "-c", sources.root / unit])
        return made

    def link(self, program: str, compiles: dict[str, Future[Path]]) -> Program:
        objects = {unit: future.result() for unit, future in compiles.items()}
        key = digest(self.target, str(self.session.root), *map(str, objects.values()))
        made = self.objects / key / program
        if not made.exists():
            inputs = [*objects.values(), *self.manifest["inputs"][program]]
            self.make(made, [*self.linker(), *inputs, *self.libraries()])
        return Program(made, [unit for unit, path in objects.items() if has_spills(path)])

    def linker(self) -> Words:
        if self.target != "emulated":
            return [cuda_program("nvcc"), "--no-device-link"]
        return ["g++", *self.manifest["flags"]["emulated"], *self.manifest["inputs"]["emulation"]]

    def libraries(self) -> Sequence[str]:
        folder = self.session.root / "lib"
        # The old kind of search path also holds for the libraries that these need.
        options = ["--disable-new-dtags", f"-rpath={folder}", "--as-needed"]
        if self.target == "emulated":
            options.append("--export-dynamic-symbol=nccl*")
        return [
            *(word for option in options for word in ("-Xlinker", option)),
            f"-L{folder}",
            *(f"-l:{library.name}" for library in sorted(folder.iterdir())),
        ]

    def make(self, path: Path, command: Words) -> None:
        """Only a whole file gets the final name, even if two variants make the same at once."""
        path.parent.mkdir(exist_ok=True)
        partial = path.with_stem(f"partial-{threading.get_native_id()}")
        outcome = self.session.run([*command, "-o", partial])
        outcome.check()
        path.with_suffix(".log").write_text(outcome.errors)
        partial.rename(path)


def has_spills(compiled: Path) -> bool:
    log = compiled.with_suffix(".log")
    return log.exists() and re.search("spilled|spill stores", log.read_text()) is not None
