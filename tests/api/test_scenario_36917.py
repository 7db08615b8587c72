"""vllm#36917: of five chats with MTP, one is at the length limit and has no room for a draft."""

import json
from functools import partial

import pytest
from derived import hybrid_with_experts
from harness import CHAT, PATIENCE, Server, wait_for
from ranks import (
    RESTARTS,
    STEADY,
    all_at_once,
    assert_unharmed,
    bits,
    count_drafts,
    drafts,
    in_one_batch,
    plain_replies,
    verified,
)

LAUNCH = """--tensor-parallel-size 8 --dtype bfloat16 --enable-chunked-prefill
--no-enable-prefix-caching"""
LIMIT = 128
PINNED = {"adaptive": False}
FEW = {"logit_bias": {"40": 100, "41": 100}, "temperature": 2}  # Guessed now and then.


def chat(text, max_tokens=None):
    messages = [{"role": "user", "content": text}]
    fixed = {"temperature": 0, "logprobs": True, "ignore_eos": True}
    return {"messages": messages, "max_tokens": max_tokens, **fixed}


def filler(server, length):
    """The text of a chat whose prompt has that many tokens."""
    template = len(server.post("/tokenize", messages=chat("~")["messages"])["tokens"]) - 1
    return "~" * (length - template)


def mtp(k, **rest):
    return ("-sc", json.dumps({"method": "mtp", "num_speculative_tokens": k, **rest}))


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = hybrid_with_experts().save(tmp_path_factory.mktemp("36917"))
    return (folder, *LAUNCH.split(), "--max-model-len", LIMIT)


def check_the_step(flags, limit, k, length):
    with Server(*flags, *mtp(k, **length), **STEADY) as server:
        server.http.timeout = limit * PATIENCE
        # After prefill the long one needs one row. Only then have the others room for k drafts.
        long = chat(filler(server, limit - 2))
        bodies = [long, *(chat(f"Question {i}", k + 2) for i in range(4))]
        longer = [chat(f"Tell me about {i}", 12) | FEW | {"seed": i} for i in range(4)]
        longer.append(chat("Repeat yourself", 40) | {"logit_bias": {"40": 100}})  # And always.
        expected = plain_replies(flags, bodies + longer, CHAT, limit * PATIENCE)

        replies = in_one_batch(server, [partial(bits, server, body, CHAT) for body in bodies])
        assert replies == expected[:5]
        assert (replies[0][0]["finish_reason"], len(replies[0][0]["token_ids"])) == ("length", 2)
        assert count_drafts(server, k) == 4
        # One step for the request that held them up, and one for their prompts.
        assert server.metric("vllm:iteration_tokens_total_count") <= 2 + k + 1

        assert all_at_once(server, longer, CHAT) == expected[5:]
        assert min(*drafts(server), verified(server, "mtp")) > 0
        assert server.metric(RESTARTS) == 0
        assert_unharmed(server)


@pytest.mark.parametrize(
    ("k", "length"),
    [(1, {}), (1, PINNED), (6, PINNED)],
    ids=["as launched", "pinned", "rows of 1 and 7"],
)
def test_vllm_36917_the_others_still_draft_in_that_step(flags, k, length):
    """With a limit of 128, it ends with `length`, and the others draft in that very step."""
    check_the_step(flags, LIMIT, k, length)


@pytest.mark.full
def test_vllm_36917_at_the_real_limit(flags):
    """The same at the real limit of 262,144 tokens."""
    # Attention costs the square of the length, so this model has one head, and one rank.
    limit = 262144
    narrow = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
    narrow |= {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    flags += ("-tp", 1, "--max-model-len", limit, "--max-num-batched-tokens", limit + 1000)
    flags += ("--load-format", "dummy", "--hf-overrides", json.dumps({"text_config": narrow}))
    check_the_step(flags, limit, 1, PINNED)


def test_vllm_36917_the_reporters_workaround_starts_and_serves(flags):
    """The reporter's workaround, 0 speculative tokens, starts and serves."""
    with Server(*flags, *mtp(0)) as server:
        assert "Speculation is off" in server.log
        bodies = [chat("Hello", 4)]
        assert all_at_once(server, bodies, CHAT) == plain_replies(flags, bodies, CHAT)


@pytest.mark.parametrize("k", [1, 5, 8])
def test_vllm_35288_and_37035_many_requests_and_long_drafts(flags, k):
    """Related: MTP with 8 requests at once (vllm#35288), and with 5 or more drafts (vllm#37035)."""
    flags += ("-tp", 2)
    bodies = [chat(f"Tell me about {i}", 24) | FEW | {"seed": i} for i in range(8)]
    with Server(*flags, *mtp(k, **PINNED)) as server:
        replies = in_one_batch(server, [partial(bits, server, body, CHAT) for body in bodies])
        assert replies == plain_replies(flags, bodies, CHAT)
        assert count_drafts(server, k) >= len(bodies)
        assert min(drafts(server)) > 0
        assert_unharmed(server)


def test_vllm_42492_an_id_is_used_again_just_after_a_cancel(flags):
    """Related: a request's id is used again just after a cancel (vllm#42492)."""
    flags += ("-tp", 2)
    same = {**FEW, "request_id": "same", "seed": 1}
    cancelled = chat("Go on", 100) | same | {"n": 16, "stream": True}
    bodies = [chat("Something else", 12) | same]
    expected = plain_replies(flags, bodies, CHAT)
    with Server(*flags, *mtp(1, **PINNED)) as server:

        def cancel_and_reuse():
            with server.http.stream("POST", CHAT, json=cancelled) as response:
                assert response.status_code == 200
            assert all_at_once(server, bodies, CHAT) == expected
            return server.metric("vllm:request_success_total", finished_reason="abort") > 0

        wait_for(cancel_and_reuse)
        assert min(drafts(server)) > 0
        wait_for(lambda: server.metric("vllm:num_requests_running") == 0)
        assert_unharmed(server)
