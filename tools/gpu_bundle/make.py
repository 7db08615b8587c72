"""Packs a finished build with all that `check_gpu` needs on a machine without a network.

That is the programs, their libraries but for the C library, the fixtures, and this very Python with
the packages that the scenarios import. The machine needs a driver, and a glibc as new as this one.
"""

import argparse
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
LIMIT = 64 << 20
PROGRAMS = ["lockstep", "tests/cuda/gpu_test", "bench/gpu/gpu_bench"]
SOURCES = ["tests/api", "tests/fixtures", "bench/shapes", "bench/prompts", "docs"]
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv|util)\.so")
PACKAGES = ["pytest", "httpx", "openai", "anthropic", "jsonschema"]
UNUSED = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "dist-packages", "config-3*", "test", "idlelib", "tkinter"),
    *("_tkinter*", "ensurepip", "lib2to3", "distutils"),
)


def copy_package(name: str, folder: Path, copied: set[str]) -> None:
    """With all that it requires."""
    package = metadata.distribution(name)
    if package.name in copied:
        return
    copied.add(package.name)
    for file in package.files or []:
        if not {"..", "__pycache__"} & set(file.parts):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.locate(), folder / file)
    for needed in map(Requirement, package.requires or []):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            copy_package(needed.name, folder, copied)


def libraries_of(files: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, check=False).stdout
    found = map(Path, re.findall(r"=> (/\S+)", listing))
    return {library for library in found if not GLIBC.match(library.name)}


def gather(build: Path, bundle: Path) -> None:
    for folder in ("bin", "lib"):
        (bundle / folder).mkdir(parents=True)
    for program in PROGRAMS:
        shutil.copy(build / program, bundle / "bin")
    shutil.copy(sys.executable, bundle / "bin" / "python")
    stdlib = bundle / "python" / "lib" / Path(sysconfig.get_path("stdlib")).name
    shutil.copytree(sysconfig.get_path("stdlib"), stdlib, ignore=UNUSED)
    # Debian's Python looks for packages in a folder of another name, but all look here.
    copied: set[str] = set()
    for package in PACKAGES:
        copy_package(package, stdlib, copied)

    programs = list((bundle / "bin").iterdir())
    for library in libraries_of([*programs, *stdlib.glob("lib-dynload/*.so")]):
        shutil.copy(library, bundle / "lib")
    own = [*programs, *(bundle / "lib").glob("libpython*"), *stdlib.glob("lib-dynload/*.so")]
    subprocess.run(["strip", *own], check=True)

    for source in SOURCES:
        shutil.copytree(ROOT / source, bundle / source, ignore=UNUSED)
    for file in ("pyproject.toml", "LICENSE", "src/server/openapi.json"):
        (bundle / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, bundle / file)
    shutil.copy(Path(__file__).parent / "check_gpu", bundle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("archive", type=Path, help="a .tar.gz to write")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gather(arguments.build, Path(folder) / "lockstep-gpu")
        subprocess.run(["tar", "-czf", arguments.archive, "-C", folder, "lockstep-gpu"], check=True)
    size = arguments.archive.stat().st_size
    print(f"{arguments.archive}: {size / 2**20:.1f} MiB. Unpack it and run lockstep-gpu/check_gpu.")
    if size >= LIMIT:
        sys.exit(f"That is not under {LIMIT >> 20} MiB.")


if __name__ == "__main__":
    main()
