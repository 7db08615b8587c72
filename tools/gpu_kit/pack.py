"""Packs a finished build as the GPU kit.

The kit has the sources of the back end and of gpu_bench, and all that the build links with those:
objects, archives, and the shared libraries that a host with only a compiler lacks.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .sources import EDITABLE, EMULATION_FOLDER, FOLDERS, Sources, digest

ROOT = Path(__file__).resolve().parents[2]
NAME = "lockstep-gpu-kit"
LIMIT = 24 << 20
PROGRAMS = {
    "lockstep": "lockstep",
    "gpu_test": "tests/cuda/gpu_test",
    "gpu_bench": "bench/gpu/gpu_bench",
}
EMULATED_SERVER = "tests/cuda/lockstep_emulated"
FIXTURES = ["drafters/dense", "drafters/hybrid", "drafters/eagle3", "parallel", "models", "formats"]
FILES = [
    *("LICENSE", "docs/internals/gpu-kit.md", "bench/shapes", "tools/reference/tensor_cores.py"),
    *(f"tests/fixtures/{name}" for name in FIXTURES),
]
OTHERS_HEADERS = ["fmt", "nlohmann"]
# What comes with the host's compilers.
TOOLCHAIN = re.compile(r"lib(c|m|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s|cudart_static)\.")
UNUSED = shutil.ignore_patterns("__pycache__", "expected", "expected.*")


def copy(source: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, to, ignore=UNUSED)
    else:
        shutil.copy(source, to)


def command_for(build: Path, target: str) -> list[str]:
    return shlex.split(
        subprocess.check_output(["ninja", "-C", build, "-t", "commands", "-s", target], text=True)
    )


def link_inputs(build: Path, program: str) -> list[str]:
    """The objects and archives in their order, but for those that the host makes or has."""
    return [
        word
        for word in command_for(build, program)
        if word.endswith((".o", ".a"))
        and not any(folder in word for folder in EDITABLE)
        and not TOOLCHAIN.match(Path(word).name)
    ]


def copy_inputs(build: Path, kit: Path) -> dict[str, list[str]]:
    inputs = {name: link_inputs(build, program) for name, program in PROGRAMS.items()}
    emulated = link_inputs(build, EMULATED_SERVER)
    inputs["emulation"] = [word for word in emulated if word not in inputs["lockstep"]]
    places = {word: f"compiled/{word.lstrip('/')}" for words in inputs.values() for word in words}
    for word, place in places.items():
        copy(build / word, kit / place)
    return {name: [places[word] for word in words] for name, words in inputs.items()}


def copy_libraries(build: Path, kit: Path) -> None:
    listing = subprocess.check_output(["ldd", *PROGRAMS.values()], cwd=build, text=True)
    for library in map(Path, set(re.findall(r"=> (/\S+)", listing))):
        if not TOOLCHAIN.match(library.name):
            copy(library, kit / "lib" / library.name)


def portable(words: Iterable[str]) -> list[str]:
    """The flags that decide the code, and name no path."""
    return [word for word in words if re.match(r"-(O|D|f|m|std)", word) and "/" not in word]


def copy_objects(build: Path, kit: Path, sources: Sources) -> dict[str, list[str]]:
    """Saves the host from compiling what is unchanged and for no GPU. Returns the build's flags."""
    nvcc = command_for(build, "src/ops/cuda/kernels/rows.cu.o")
    flags = {"nvcc": nvcc[nvcc.index("-std=c++20") : nvcc.index("-ccbin")]}
    flags["nvcc"] += [word for word in nvcc if word.startswith("-diag-")]
    units = {str(ROOT / unit): unit for unit in sources.units("gpu_bench")}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit, words = units.get(entry["file"]), shlex.split(entry["command"])
        emulated = EMULATION_FOLDER in entry["command"]
        if unit is None or (sources.needs_cuda(unit) and not emulated):
            continue
        made = build / words[words.index("-o") + 1]
        copy(made, kit / "objects" / f"{sources.key(unit, 'emulated')}.o")
        if unit.endswith(("/launcher.cc", "/rows.cu")):
            flags["emulated" if emulated else "host"] = portable(words)
    return flags


def frozen_headers(sources: Sources) -> dict[str, str]:
    """The digests of the headers that the compiled code includes."""

    def is_left_out(name: str) -> bool:
        """The tests that set up the emulated machine are not part of gpu_test."""
        machine = "tests/cuda/emulation/machine.h"
        return name.endswith("_test.cc") and machine in sources.closure(name)

    compiled = [
        name
        for name in sources.names(["src", "tests/cuda"], ".cc")
        if not name.startswith(EDITABLE) and not is_left_out(name)
    ]
    headers = {header for name in compiled for header in sources.closure(name, emulated=True)[1:]}
    return {header: digest(sources.text(header)) for header in sorted(headers)}


def gather(build: Path, kit: Path) -> None:
    sources = Sources(ROOT)
    for name in [*FILES, *sources.names(FOLDERS, ".h", ".cuh"), *sources.units("gpu_bench")]:
        copy(ROOT / name, kit / name)
    for name in OTHERS_HEADERS:
        copy(Path("/usr/include") / name, kit / "include" / name)
    copy(Path(__file__).parent, kit / "gpu_kit")
    (kit / "gpu_kit" / "kit").rename(kit / "kit")
    copy_libraries(build, kit)
    manifest = {
        "inputs": copy_inputs(build, kit),
        "flags": copy_objects(build, kit, sources),
        "frozen": frozen_headers(sources),
    }
    (kit / "manifest.json").write_text(json.dumps(manifest, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("archive", type=Path, help="a .tar.xz to write")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gather(arguments.build.resolve(), Path(folder, NAME))
        with tarfile.open(arguments.archive, "w:xz", preset=3) as archive:
            archive.add(Path(folder, NAME), NAME)
    size = arguments.archive.stat().st_size
    print(f"{arguments.archive}: {size / 2**20:.1f} MiB. Unpack it and run {NAME}/kit.")
    if size > LIMIT:
        sys.exit(f"That is more than {LIMIT >> 20} MiB.")


if __name__ == "__main__":
    main()
