"""vllm#36917: of five chats with MTP, one is at the length limit and has no room for a draft."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from derived import hybrid_with_experts
from harness import CHAT, PATIENCE, Server, wait_for
from ranks import (
    FULL,
    RESTARTS,
    all_at_once,
    assert_unharmed,
    bits,
    drafts,
    local_ranks,
    plain_replies,
    signal_ranks,
    until_it_arises,
)

LAUNCH = """--tensor-parallel-size 8 --dtype bfloat16 --enable-chunked-prefill
--no-enable-prefix-caching"""
LIMIT = 128
PINNED = {"adaptive": False}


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


def count_drafts(server, length):
    up_to = [server.metric("lockstep:draft_length_bucket", le=str(n)) for n in (length - 1, length)]
    return up_to[1] - up_to[0]


def in_one_batch(server, bodies):
    """They queue up behind a step that a frozen rank holds."""

    def await_open(count):
        wait_for(lambda: server.http.get("/load").json()["server_load"] == count)

    with ThreadPoolExecutor(len(bodies) + 1) as pool:
        signal_ranks(server, local_ranks(server)[:1], signal.SIGSTOP)
        pool.submit(server.complete, "a", max_tokens=1)
        await_open(1)
        replies = [pool.submit(bits, server, body, CHAT) for body in bodies]
        await_open(1 + len(bodies))
        signal_ranks(server, local_ranks(server)[:1], signal.SIGCONT)
        return [reply.result() for reply in replies]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = hybrid_with_experts().save(tmp_path_factory.mktemp("36917"))
    return (folder, *LAUNCH.split(), "--max-model-len", LIMIT)


def check_the_step(flags, limit, k, length):
    """Returns whether the others drafted, and drafts were then accepted and rejected."""
    with Server(*flags, *mtp(k, **length)) as server:
        server.http.timeout = limit * PATIENCE
        # After prefill the long one needs one row. Only then have the others room for k drafts.
        long = chat(filler(server, limit - 2))
        bodies = [long, *(chat(f"Question {i}", k + 2) for i in range(4))]
        few = {"logit_bias": {"40": 100, "41": 100}, "temperature": 2}  # Guessed now and then.
        longer = [chat(f"Tell me about {i}", 12) | few | {"seed": i} for i in range(4)]
        longer.append(chat("Repeat yourself", 40) | {"logit_bias": {"40": 100}})  # And always.
        expected = plain_replies(flags, bodies + longer, CHAT, limit * PATIENCE)

        replies = in_one_batch(server, bodies)
        assert replies == expected[:5]
        assert (replies[0][0]["finish_reason"], len(replies[0][0]["token_ids"])) == ("length", 2)
        drafted = count_drafts(server, k) == 4 if length else sum(drafts(server)) > 0
        # One step for the request that held them up, and one for their prompts.
        assert server.metric("vllm:iteration_tokens_total_count") <= 2 + k + 1

        assert all_at_once(server, longer, CHAT) == expected[5:]
        made = drafts(server)
        assert server.metric(RESTARTS) == 0
        assert_unharmed(server)
    return drafted and min(made) > 0


@pytest.mark.parametrize(
    ("k", "length"),
    [(1, {}), (1, PINNED), (6, PINNED)],
    ids=["as launched", "pinned", "rows of 1 and 7"],
)
def test_vllm_36917_the_others_still_draft_in_that_step(flags, k, length):
    until_it_arises(lambda: check_the_step(flags, LIMIT, k, length), pinned=length)


@pytest.mark.skipif(not FULL, reason="takes minutes: ./run test --full")
def test_vllm_36917_at_the_real_limit(flags):
    """Attention costs the square of the length, so this model has one head, and one rank."""
    limit = 262144
    narrow = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
    narrow |= {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    flags += ("-tp", 1, "--max-model-len", limit, "--max-num-batched-tokens", limit + 1000)
    flags += ("--load-format", "dummy", "--hf-overrides", json.dumps({"text_config": narrow}))
    assert check_the_step(flags, limit, 1, PINNED)


def test_vllm_36917_the_reporters_workaround_starts_and_serves(flags):
    with Server(*flags, *mtp(0)) as server:
        assert "Speculation is off" in server.log
        bodies = [chat("Hello", 4)]
        assert all_at_once(server, bodies, CHAT) == plain_replies(flags, bodies, CHAT)
