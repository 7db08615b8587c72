"""vllm#39295: gpt-oss with EAGLE-3 on 8 ranks, whose batch of 40 streams drains to one."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from derived import gpt_oss, gpt_oss_eagle3
from harness import COMPLETIONS, Server, wait_for
from ranks import (
    RESTARTS,
    assert_unharmed,
    bits,
    count_drafts,
    drafts,
    in_one_batch,
    plain_replies,
    verified,
)

LAUNCH = """--tensor-parallel-size 8 --max-num-seqs 256 --gpu-memory-utilization 0.96
--kv-cache-dtype fp8_e4m3 --max-model-len 65536 --enable-prefix-caching --async-scheduling"""
COMPUTED, OUTPUT = 2695, 246  # In the step that failed.
SHARED = [3 + t * t % 487 for t in range(COMPUTED - OUTPUT)]
# Both models are random. Only when few tokens are likely does the drafter often guess right.
LIKELY = {"logit_bias": {"40": 100, "41": 100}, "temperature": 2}
COMMON = {"logprobs": 1, "ignore_eos": True}
EARLY = 3
STARTED = "vllm:time_to_first_token_seconds_count"


def stream(i):
    options = [LIKELY, {"min_p": 1.0}, {"temperature": 0}, {"temperature": 1}][i % 4]
    prompt = SHARED[: 600 + 45 * i] + [7 + i] * (i % 5)
    tokens = (160, 80, 80)[i] if i < EARLY else 4 + i % 13
    return {**COMMON, **options, "prompt": prompt, "max_tokens": tokens, "seed": i}


OTHERS = [stream(i) for i in range(39)]
LAST = {**COMMON, **LIKELY, "prompt": SHARED, "max_tokens": OUTPUT + 14, "seed": 39}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("39295")
    flags = (gpt_oss().save(folder / "model"), *LAUNCH.split())
    return flags, gpt_oss_eagle3().save(folder / "eagle3"), plain_replies(flags, [*OTHERS, LAST])


@pytest.mark.parametrize("length", [{}, {"adaptive": False}], ids=["as launched", "pinned"])
def test_vllm_39295_a_busy_server_drains(report, length):
    """40 streams, with min_p and logit_bias, drain to one; then the report's very step runs."""
    flags, drafter, expected = report
    config = {"method": "eagle3", "model": str(drafter), "num_speculative_tokens": 5, **length}
    with Server(*flags, "--speculative-config", json.dumps(config)) as server:
        ended = []

        def ask(body):
            reply = bits(server, body)
            ended.append(body)
            return reply

        def ask_last():
            assert server.http.get("/load").json()["server_load"] >= len(OTHERS)
            return ask(LAST)

        # Each of the early ones is decoding when the next arrives, and when all the rest do.
        with ThreadPoolExecutor(EARLY) as pool:
            early = []
            for body in OTHERS[:EARLY]:
                early.append(pool.submit(ask, body))
                wait_for(lambda: server.metric(STARTED) == len(early))
            assert server.refusal(COMPLETIONS, prompt=[5], min_p=2, stream=True)["param"] == "min_p"
            rest = in_one_batch(server, [*(partial(ask, b) for b in OTHERS[EARLY:]), ask_last])
            assert [reply.result() for reply in early] + rest == expected
        assert ended[-1] is LAST
        assert server.metric("vllm:prefix_cache_hits_total") > 40 * 500
        assert min(*drafts(server), verified(server, "eagle3")) > 0

        # The very step: its first token comes from prefill, and leaves room for five drafts.
        output = expected[-1][0]["token_ids"]
        full_drafts = count_drafts(server, 5)
        (again,) = bits(server, {**LAST, "prompt": SHARED + output[:OUTPUT], "max_tokens": 7})
        assert again["token_ids"] == output[OUTPUT : OUTPUT + 7]
        assert not length or count_drafts(server, 5) == full_drafts + 1

        assert set(output) == {40, 41}  # logit_bias took effect, and so does min_p:
        assert bits(server, {**OTHERS[1], "min_p": 0}) != expected[1]
        assert bits(server, {**OTHERS[1], "temperature": 0}) == expected[1]
        assert server.metric(RESTARTS) == 0
        assert_unharmed(server)
