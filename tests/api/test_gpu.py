"""The server on emulated GPUs: the same program, linked with tests/cuda/emulation."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from harness import COMPLETIONS, TINY, Server, failed_start, join_choices

EMULATED = str(harness.ROOT / "build" / "tests" / "cuda" / "lockstep_emulated")
SMALL = ("--max-model-len", 64, "--num-gpu-blocks-override", 16)
PORTABLE = ("--numerics", "portable")
FIXTURES = harness.ROOT / "tests" / "fixtures"
MXFP4 = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}
GPT_OSS = (FIXTURES / "parallel/gpt_oss", "--load-format", "dummy")
FAMILIES = {
    "dense": (TINY, "--dtype", "float16"),
    "dense_int8": (TINY, "--dtype", "bfloat16", "--quantization", "int8"),
    "hybrid": (FIXTURES / "drafters/hybrid",),
    "hybrid_int4": (FIXTURES / "drafters/hybrid", "--quantization", "int4"),
    "gpt_oss": GPT_OSS,
    "gpt_oss_mxfp4": (*GPT_OSS, "--hf-overrides", json.dumps({"quantization_config": MXFP4})),
}
LENGTH = 32
BODIES = [
    {"prompt": [5, 6, 7 + i], "seed": i, "max_tokens": LENGTH, "ignore_eos": True, "logprobs": 1}
    for i in range(2)
]


def streams(server):
    with ThreadPoolExecutor(len(BODIES)) as pool:
        events = list(pool.map(lambda body: server.stream(COMPLETIONS, **body), BODIES))
    return [(join_choices(each), each[0]["system_fingerprint"]) for each in events]


@pytest.fixture(scope="module")
def on_the_cpu():
    with Server(TINY, *SMALL, "--device", "cpu") as server:
        assert " on cpu " in server.log
        return streams(server)


@pytest.fixture
def emulated(monkeypatch):
    monkeypatch.setattr(harness, "BINARY", EMULATED)
    monkeypatch.setattr(harness, "GPUS", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_device_error_loses_no_stream(on_the_cpu, emulated, tmp_path, ranks):
    fault, contexts = tmp_path / "fault", tmp_path / "contexts"
    variables = {"EMULATED_FAULT": str(fault), "EMULATED_CONTEXTS": str(contexts)}
    with Server(TINY, *SMALL, *harness.PLAIN, *PORTABLE, "-tp", ranks, **variables) as server:
        assert "has not yet run on hardware" in server.log
        assert " on cuda:0 " in server.log
        fault.touch()
        assert streams(server) == on_the_cpu
        assert not fault.exists()
        assert "an illegal memory access" in server.log
        opened = contexts.read_text().split()
        assert len(set(opened)) == 2 * ranks
        assert str(server.process.pid) not in opened


@pytest.mark.full
@pytest.mark.parametrize(("arithmetic", "major"), [("ampere", 8), ("hopper", 9)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_device_error_changes_no_bit_on_tensor_cores(
    emulated, tmp_path, family, arithmetic, major
):
    fault, card = tmp_path / "fault", tmp_path / "card"
    card.write_text(str(major))
    variables = {"EMULATED_FAULT": str(fault), "EMULATED_CARD": str(card)}
    with Server(*FAMILIES[family], *SMALL, *harness.PLAIN, **variables) as server:
        assert re.search(f"Arithmetic +{arithmetic}", server.log)
        fault.touch()
        interrupted = streams(server)
        assert not fault.exists()
        assert "an illegal memory access" in server.log
        assert streams(server) == interrupted


@pytest.mark.parametrize("flag", ["--enforce-eager", "-cc.cudagraph_mode=none"])
def test_flags_turn_graphs_off(on_the_cpu, emulated, tmp_path, flag):
    fault = tmp_path / "fault"  # Only a graph can set it off.
    line = (TINY, *SMALL, *harness.PLAIN, *PORTABLE, flag)
    with Server(*line, EMULATED_FAULT=str(fault)) as server:
        fault.touch()
        assert streams(server) == on_the_cpu
        assert fault.exists()
        assert "CUDA graphs are off" in server.log


def test_each_rank_needs_a_visible_gpu(emulated, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert "2 ranks, which need a GPU each, but it shows 1" in failed_start(TINY, "-tp", 2)


def test_the_real_binary_needs_no_cuda_library_and_says_why_it_has_no_gpu(monkeypatch):
    assert not re.search("libcu(da|blas)|libnccl", harness.run(["ldd", harness.BINARY]).stdout)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no GPU can be used" in failed_start(TINY, "--device", "cuda")
    assert "FULL_DECODE_ONLY" in failed_start(TINY, "-cc.cudagraph_mode=sometimes")
