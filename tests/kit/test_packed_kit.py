"""Packs the GPU kit, unpacks it elsewhere, and runs it as on a GPU host."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gpu_kit.cli import LONG_STAGES, STAGES
from gpu_kit.sources import Sources

ROOT = Path(__file__).resolve().parents[2]
pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not shutil.which("nvcc"), reason="The kit needs nvcc"),
]


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    archive = folder / "kit.tar.xz"
    pack = [sys.executable, "-m", "tools.gpu_kit.pack", "build", archive]
    subprocess.run(pack, cwd=ROOT, check=True)
    assert archive.stat().st_size <= 24 << 20
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder / "lockstep-gpu-kit"


def run(kit, out, *words, **variables):
    """Without site-packages, which the host need not have."""
    command = [sys.executable, "-S", kit / "kit", "--patience", "30", "--out", out, *words]
    environment = {**os.environ, **variables}
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=kit.parent, env=environment
    )
    return result.returncode, result.stdout + result.stderr


def test_without_a_gpu_the_kernels_compile_and_every_stage_says_so(kit, tmp_path):
    stages = [*STAGES, *LONG_STAGES]
    status, summary = run(kit, tmp_path, "--arch", "90", *stages, CUDA_VISIBLE_DEVICES="")
    assert status == 1
    assert "build passed" in summary
    assert "spills" not in summary
    assert re.findall(r"^(\w+) FAILED after \d+ s: no GPU", summary, re.M) == stages


def test_the_programs_need_no_package_beyond_the_compilers(kit, tmp_path):
    assert run(kit, tmp_path, "--arch", "90", "build")[0] == 0
    listing = subprocess.check_output(["ldd", "lockstep", "gpu_test"], cwd=kit, text=True)
    loaded = map(Path, re.findall(r"=> (\S+)", listing))
    foreign = {path.name.split(".")[0] for path in loaded if not path.is_relative_to(kit)}
    assert foreign <= {"libc", "libm", "libresolv", "libstdc++", "libgcc_s"}

    sources = Sources(kit)
    files = {name for unit in sources.units("gpu_bench") for name in sources.closure(unit)}
    included = {h for name in files for h in re.findall(r"#include <(.+)>", sources.text(name))}
    beyond_cpp = {h for h in included if "." in h and not (kit / "include" / h).exists()}
    assert beyond_cpp <= {"cuda_runtime.h", "dlfcn.h", "fnmatch.h"}


def test_every_stage_passes_under_emulation(kit, tmp_path):
    status, summary = run(kit, tmp_path, "--emulated", "--sources", ROOT)
    assert status == 0, summary
    assert re.findall(r"^(\w+) passed in", summary, re.M) == ["build", *STAGES]
    assert "mma: the bits of ampere" in summary
    assert summary.count("replies equal a plain server's on cuda") == 3
    lines = (tmp_path / "measurements.jsonl").read_text().splitlines()
    names = {json.loads(line)["name"] for line in lines}
    assert {json.loads(line)["portable"] for line in lines} == {False, True}
    assert {"copy", "product/int4/up/prefill", "attention/batch", "batch"} <= names


def test_a_sweep_times_a_sound_variant_and_rejects_a_wrong_one(kit, tmp_path):
    words = ["--emulated", "sweep", "product/int4/up/prefill"]
    status, summary = run(kit, tmp_path, *words, "mma_some_rows.cu:kResidentBlocks=1")
    assert status == 0, summary
    assert re.search(r"product/int4/up/prefill( +[\d.]+){2} +[01]$", summary, re.M)

    status, summary = run(kit, tmp_path, "--portable", *words, "kFloatBias=0x4C400000")
    assert status == 1
    assert re.search("1: kFloatBias=0x4C400000: .* differs from the scalar recipe", summary)


def test_an_edit_that_the_compiled_code_would_miss_is_refused(kit, tmp_path):
    for folder in ("src", "bench"):
        shutil.copytree(kit / folder, tmp_path / folder)
    with (tmp_path / "src/ops/ops.h").open("a") as header:
        header.write("struct Another {};\n")
    status, summary = run(kit, tmp_path, "--arch", "90", "--sources", tmp_path)
    assert status == 1
    assert "src/ops/ops.h has changed" in summary
