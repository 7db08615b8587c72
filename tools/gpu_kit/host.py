"""Finds what the GPU host has."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .session import Failure, Session

DEFAULT_ARCHITECTURE = "90"  # For a host without a GPU, where the kernels are only compiled.


def cuda_program(name: str) -> str:
    found = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/local/cuda/bin")
    if found is None:
        raise Failure(f"{name} is missing. Put the bin folder of CUDA 12.8 or later on the PATH.")
    return found


def cuda_includes(session: Session) -> list[str]:
    """The flags with which nvcc lets a compiler find CUDA's headers."""
    plan = session.run([cuda_program("nvcc"), "--dryrun", "-x", "cu", "-c", os.devnull]).errors
    return shlex.split(" ".join(re.findall(r"^#\$ INCLUDES=(.*)", plan, re.M)))


def cuda_library(name: str) -> Path | None:
    """The toolkit's copy of a library, or else pip's, which PyTorch brings, or the system's."""
    toolkit = Path(cuda_program("nvcc")).resolve().parents[1]
    places = [(toolkit, "lib*"), (toolkit, "targets/*/lib")]
    places += [(Path(folder), "nvidia/*/lib") for folder in sys.path]
    places += [(Path("/usr/lib"), "*-linux-gnu")]
    found = (path for top, below in places for path in sorted(top.glob(f"{below}/{name}")))
    return next(found, None)


def architecture(session: Session) -> str:
    """That of the first GPU, such as "90"."""
    if shutil.which("nvidia-smi"):
        session.run(["nvidia-smi"], most=10)  # For the log.
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        if found := re.match(r"(\d+)\.(\d)", session.run(query, most=10).out):
            return found[1] + found[2]
    return DEFAULT_ARCHITECTURE
