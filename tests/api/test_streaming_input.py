"""Resumable requests and priorities."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    BINARY,
    CHAT,
    COMPLETIONS,
    DRAFTERS,
    HELLO,
    MODELS,
    PATIENCE,
    TINY,
    Server,
    poison_embedding,
    wait_for,
)
from resumable import WITH_USAGE, Reader, Resumable, bits, drafts, fresh_segments

BRIEF = {"prompt": [5, 6], "max_tokens": 3, "ignore_eos": True, "return_token_ids": True}
# With --max-num-seqs 1, this request keeps every later request waiting until it is closed.
ENDLESS = {"prompt": [5], "n": 1024, "max_tokens": 2000, "ignore_eos": True}


def error_of(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]


def test_each_segment_equals_a_fresh_request_with_the_fields_that_its_chunk_gives_or_inherits(
    server,
):
    opening = {"temperature": 0.9, "max_tokens": 9, "logprobs": 2, "repetition_penalty": 1.3}
    own = [
        {"prompt": [5, 6, 7]},
        {"prompt": [8], "frequency_penalty": 1.5, "allowed_token_ids": [40, 41], "max_tokens": 20},
        {"prompt": [9, 9], "logit_bias": {"2": 100}, "min_tokens": 4},
        {"prompt": [10], "max_tokens": 1, "seed": 3},
        {"prompt": [11], "guided_regex": "[0-9]{3}xy[a-z]{20}", "stop": "xy", "max_tokens": 30},
        {"prompt": [12], "logprobs": None, "temperature": 0},
        {"prompt": [13]},
    ]
    usage = {"stream_options": {"include_usage": True}}
    with Resumable(server, **opening, **own[0], **usage, return_token_ids=True) as live:
        for chunk in own[1:]:
            live.send(**chunk, final=chunk is own[-1])
        segments = live.read().segments()
    seed = live.events[0]["seed"]
    expected = fresh_segments(server, [{**opening, "seed": seed, **chunk} for chunk in own])
    assert [bits(segment) for segment in segments] == expected
    assert [segment["prompt_token_ids"] for segment in segments] == [c["prompt"] for c in own]
    assert segments[2]["token_ids"][4:] == [2] and segments[4]["stop_reason"] == "xy"
    assert [event["seed"] for event in live.events if "seed" in event] == [seed] * 3 + [3] + [
        seed
    ] * 3
    assert len({(event["id"], event["created"]) for event in live.events}) == 1

    kept = prompts = 0
    for chunk, segment in zip(own, segments, strict=True):
        prompts += kept + len(chunk["prompt"])
        kept += len(chunk["prompt"]) + len(segment["token_ids"]) - 1
    total = live.events[-1]["usage"]
    assert (total["prompt_tokens"], total["completion_tokens"]) == (prompts, live.tokens)


def test_a_constraint_starts_again_in_each_segment_until_a_chunk_replaces_it(server):
    with Resumable(server, prompt="a", guided_choice=["one"]) as live:
        live.send(prompt="b", guided_decoding_backend="auto", guided_whitespace_pattern=" ?")
        live.send(prompt="c", structured_outputs={"choice": ["two"]})
        live.send(prompt="d", final=True)
        assert [segment["text"] for segment in live.read().segments()] == [
            "one",
            "one",
            "two",
            "one",
        ]


def test_the_example_program_gets_the_text_that_the_server_gives(server):
    example = Path(BINARY).parent / "examples/chat"
    printed = subprocess.run([example, TINY], capture_output=True, timeout=PATIENCE, check=True)
    with Resumable(server, prompt="Once upon a time", max_tokens=12, temperature=0) as live:
        live.send(prompt=". The next morning")
        live.send(prompt=". In the end", final=True)
        segments = live.read().segments()
    story = "".join(f"{each['text']} [end of segment {i}]\n" for i, each in enumerate(segments))
    assert printed.stdout.decode().endswith(story) and len(story) > 80


@pytest.mark.parametrize(
    ("model", "config"),
    [
        (MODELS / "gpt_oss", {"method": "self"}),
        (DRAFTERS / "hybrid", {"method": "mtp"}),
        (DRAFTERS / "dense", {"method": "eagle3", "model": str(DRAFTERS / "eagle3")}),
    ],
    ids=["sliding window", "hybrid", "eagle3"],
)
def test_a_parked_request_computes_nothing_again_even_without_the_prefix_cache(model, config):
    config = json.dumps({**config, "num_speculative_tokens": 3, "adaptive": False})
    flags = ("--no-enable-prefix-caching", "--enable-prompt-tokens-details", "--threads", 1)
    options = {"seed": 1, "temperature": 1, "max_tokens": 45, "ignore_eos": True, "logprobs": 1}
    chunks = [{**options, "prompt": [5 + i, 6, 7]} for i in range(3)]
    with Server(model, *flags, "--speculative-config", config) as server:
        with Resumable(server, **chunks[0], **WITH_USAGE, return_token_ids=True) as live:
            live.park()
            server.complete([9, 8, 7])
            live.send(**chunks[1])
            live.send(**chunks[2], final=True)
            segments = live.read().segments()
        assert [bits(segment) for segment in segments] == fresh_segments(server, chunks)
    cached = [segment["usage"]["prompt_tokens_details"]["cached_tokens"] for segment in segments]
    assert cached == [0, 47, 94]
    assert min(drafts(segments[1:])) > 0


@pytest.fixture(scope="module")
def cramped():
    memory = ("--max-model-len", 64, "--num-gpu-blocks-override", 4, "--max-num-seqs", 1)
    with Server(TINY, *memory, "--scheduling-policy", "priority", "--threads", 1) as started:
        yield started


@pytest.mark.parametrize(("length", "tokens"), [(56, 3), (57, 3), (59, 1), (60, 0), (100_000, 0)])
def test_growth_past_the_context_ends_the_request_with_length(cramped, length, tokens):
    with Resumable(cramped, **BRIEF) as live:  # It keeps 4 tokens.
        live.send(prompt=[7] * length, final=length == 56)
        last = live.read().segments()[-1]
        assert (last["segment"], last["finish_reason"], live.error) == (1, "length", None)
        assert len(last["token_ids"]) == tokens
        error_of(live.offer(prompt=[7]), 404)
    assert cramped.metric("vllm:kv_cache_usage_perc") == 0


def test_a_parked_request_is_preempted_for_one_that_needs_its_memory(cramped):
    chunks = [{**BRIEF, "seed": 1, "logprobs": 1}] * 2
    before = cramped.metric("vllm:num_preemptions_total")
    with Resumable(cramped, **chunks[0]) as live:
        live.park()
        cramped.complete([9] * 60, max_tokens=4)
        assert cramped.metric("vllm:num_preemptions_total") == before + 1
        live.send(**chunks[1], final=True)
        assert [bits(each) for each in live.read().segments()] == fresh_segments(cramped, chunks)


def test_an_urgent_request_passes_those_that_wait_and_queued_input_is_bounded():
    flags = ("--max-num-seqs", 1, "--scheduling-policy", "priority", "--threads", 1)
    with (
        Server(TINY, *flags) as server,
        Reader(server, **ENDLESS) as crowd,
        Resumable(server, **BRIEF, priority=1) as live,
    ):
        server.complete([5], priority=-1)
        assert server.metric("vllm:num_requests_waiting") > 500
        for _ in range(256):
            live.send(prompt=[5])
        refused = live.offer(prompt=[5])
        assert "256" in error_of(refused, 429)["message"] and "retry-after" in refused.headers
        live.send(final=True)
        error_of(live.offer(prompt=[5]), 409)
        crowd.response.close()
        assert live.read().finished == 257


def test_priorities_need_their_policy(server):
    assert "--scheduling-policy" in server.refusal(COMPLETIONS, prompt="a", priority=1)["message"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"n": 2},
        {"echo": True},
        {"prompt_logprobs": 0},
        {"truncate_prompt_tokens": 5},
        {"stream": False},
        {"prompt": ["a", "b"]},
        {"prompt": []},
        {"prompt": [99999]},
        {"prompt": None},
        {"max_tokens": 0},
        {"temperature": -1},
        {"guided_regex": "("},
    ],
    ids=str,
)
def test_a_bad_field_is_refused_at_the_opening_and_in_a_chunk_and_the_request_goes_on(
    server, wrong
):
    (name,) = wrong
    opening = {**BRIEF, "stream": True, "resumable": True, **wrong}
    assert server.refusal(COMPLETIONS, **opening)["param"] == name
    with Resumable(server, **BRIEF) as live:
        assert error_of(live.offer(**{"prompt": [5], **wrong}), 400)["param"] == name
        live.send(prompt=[5], final=True)
        assert live.read().finished == 2


def test_a_chunk_may_repeat_the_opening_call_but_not_change_its_salt_or_be_empty(server):
    assert server.refusal(CHAT, messages=HELLO, stream=True, resumable=True)["param"] == "resumable"
    opening = {**BRIEF, "cache_salt": "a"}
    with Resumable(server, **opening) as live:
        assert error_of(live.offer(prompt=[5], cache_salt="b"), 400)["param"] == "cache_salt"
        assert error_of(live.offer(prompt=""), 400)["param"] == "prompt"
        live.send(**opening, stream=True, resumable=True, final=True)
        assert live.read().finished == 2


def test_closing_the_stream_ends_the_request_and_frees_its_blocks(server):
    with Resumable(server, **BRIEF) as live:
        live.park()
        assert server.metric("vllm:kv_cache_usage_perc") > 0
    wait_for(lambda: server.metric("vllm:kv_cache_usage_perc") == 0)
    error_of(live.offer(final=True), 404)


def test_a_chunk_that_fails_ends_its_request_alone(tmp_path):
    folder = shutil.copytree(MODELS / "qwen2", tmp_path / "model")
    poison_embedding(folder, 77)
    safe = {**BRIEF, "allowed_token_ids": [5, 6]}
    with Server(folder) as server, Resumable(server, **safe) as a, Resumable(server, **safe) as b:
        a.send(prompt=[77])
        assert (a.read().finished, a.error["code"]) == (1, 500)
        b.send(prompt=[7], final=True)
        assert (b.read().finished, b.error) == (2, None)


def test_a_parked_request_expires():
    with (
        Server(TINY, "--streaming-input-timeout", 0.05) as server,
        Resumable(server, **BRIEF) as live,
    ):
        assert (live.read().finished, live.error["code"]) == (1, 408)
        error_of(live.offer(prompt=[5]), 404)
        assert server.metric("vllm:kv_cache_usage_perc") == 0


def test_a_parked_request_needs_the_key_and_is_neither_load_nor_a_stall_nor_in_the_way_of_a_drain():
    limits = ("--max-num-queued-reqs", 1, "--stall-timeout", 0.001, "--shutdown-timeout", 1000)
    key = {"authorization": "Bearer k", "x-request-id": "chosen"}
    with Server(TINY, "--api-key", "k", *limits) as server, Resumable(server, key, **BRIEF) as live:
        live.park()
        assert "chosen" not in live.input and len(live.input.split("/")[3]) == 32
        assert server.http.post(live.input, json={"final": True}).status_code == 401
        assert server.http.post(COMPLETIONS, json=BRIEF, headers=key).status_code == 200
        assert all(server.http.get("/health").status_code == 200 for _ in range(10))
        server.process.send_signal(signal.SIGTERM)
        assert (live.read().finished, live.error["code"]) == (1, 503)
        live.response.close()
        assert server.process.wait(PATIENCE) == 0
