"""vllm#41190: the first request to a quantised hybrid with experts, on 2 ranks, with a drafter."""

import json

import pytest
from derived import Checkpoint, Tensor, awq_hybrid, nvfp4_hybrid
from harness import CHAT, DRAFTERS, Server
from ranks import RESTARTS, STEADY, assert_unharmed, bits, drafts, plain_replies, verified

# Less its --port.
LAUNCH = """--tensor-parallel-size 2 --max-model-len 65536 --gpu-memory-utilization 0.85
--max-num-batched-tokens 16384 --served-model-name qwen3.6-uncensored --reasoning-parser qwen3
--enable-auto-tool-choice --tool-call-parser hermes --trust-remote-code
--attention-backend flash_attn"""
NCCL = {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "0", "NCCL_IB_DISABLE": "1"}
FIRST = {
    "model": "qwen3.6-uncensored",
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "max_tokens": 64,
    "temperature": 0.6,
    "seed": 1,
    "logprobs": True,
    "ignore_eos": True,
}
LENGTHS = pytest.mark.parametrize(
    "length", [{}, {"adaptive": False}], ids=["as launched", "pinned"]
)


def mtp(k):
    return {"method": "qwen3_next_mtp", "num_speculative_tokens": k}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("41190")


@pytest.fixture(scope="module")
def awq(folder):
    flags = (awq_hybrid().save(folder / "awq"), *LAUNCH.split())
    return flags, plain_replies(flags, [FIRST], CHAT)[0]


def dflash(folder, layer_types):
    drafter = Checkpoint(DRAFTERS / "dflash")
    drafter.config |= {"layer_types": layer_types, "max_position_embeddings": 262144}
    path = drafter.save(folder / f"dflash-{layer_types[0]}")
    return {"method": "dflash", "model": str(path), "num_speculative_tokens": 15}


@LENGTHS
@pytest.mark.parametrize(
    ("drafter", "graphs"),
    [
        (1, "full"),
        (2, "full"),
        (2, "piecewise"),
        (2, "none"),
        ("full", "full"),
        ("sliding", "full"),
    ],
)
def test_vllm_41190_the_first_request(awq, folder, drafter, graphs, length):
    """AWQ: a cold server answers it, with MTP at k = 1 and 2, DFlash at 15, and each graph mode."""
    flags, expected = awq
    if isinstance(drafter, int):
        config = mtp(drafter)
    else:
        config = dflash(folder, [f"{drafter}_attention", "full_attention"])
    method = "mtp" if isinstance(drafter, int) else "dflash"
    flags += ("--speculative-config", json.dumps(config | length))
    flags += ("--compilation-config", json.dumps({"cudagraph_mode": graphs}))

    with Server(*flags, **NCCL, **STEADY) as server:
        assert bits(server, FIRST, CHAT) == expected
        assert min(*drafts(server), verified(server, method)) > 0
        assert server.metric(RESTARTS) == 0
        assert_unharmed(server)


@pytest.fixture(scope="module")
def nvfp4(folder):
    model = nvfp4_hybrid()
    trained = model.save(folder / "nvfp4")
    # This norm scales by 1 + weight, so the head now prefers what it took to be least likely.
    (weights,) = model.tensors["mtp.norm.weight"].rows()
    model.tensors["mtp.norm.weight"].data = Tensor.of([[-2 - value for value in weights]]).data
    flags = (*LAUNCH.split(), "-tp", 1, "--gdn-prefill-backend", "triton")
    expected = plain_replies((trained, *flags), [FIRST], CHAT)[0]
    return {"trained": trained, "wrong": model.save(folder / "wrong")}, flags, expected


@LENGTHS
@pytest.mark.parametrize("head", ["trained", "wrong"])
def test_vllm_41190_a_head_in_an_nvfp4_checkpoint(nvfp4, head, length):
    """NVFP4: a trained head is accepted; one that is always wrong only earns a warning."""
    models, flags, expected = nvfp4
    flags += ("-sc", json.dumps(mtp(2) | length))
    with Server(models[head], *flags, **NCCL, **STEADY) as server:
        assert bits(server, FIRST, CHAT) == expected
        accepted = server.metric("lockstep:accepted_tokens_total", method="mtp")
        rejected = server.metric("lockstep:draft_tokens_total", method="mtp") - accepted
        assert rejected > 0 and (accepted > 0) == (head == "trained")
        assert ("got the first token right in only 0 of" in server.log) == (head == "wrong")
        assert_unharmed(server)
