"""vllm#42490: two updates to one live request, while it drafts and shares a prefix."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, MODELS, PATIENCE, PLAIN, ROOT, Server, join_choices, wait_for
from resumable import WITH_USAGE, Reader, Resumable, bits, drafts, fresh_segments

GPTQ_INT8 = (ROOT / "tests/fixtures/formats/gptq8", "--tokenizer", MODELS / "qwen3", "--threads", 1)
FLAGS = ("--async-scheduling", "--enable-prefix-caching", "--enable-prompt-tokens-details")
SHARED = [10 + i * i // 3 % 3 for i in range(32)]
SEGMENT = 160
SAMPLED = {"allowed_token_ids": [10, 11, 12], "seed": 7, "logprobs": 0, "return_token_ids": True}
OTHERS = [{**SAMPLED, "prompt": [*SHARED, 20 + i], "max_tokens": 4 * SEGMENT} for i in range(2)]
CHUNKS = [
    {**SAMPLED, "prompt": prompt, "max_tokens": SEGMENT}
    for prompt in ([*SHARED, 22], [30, 10, 11], [31, 12, 12, 10])
]


def moments():
    """After how many tokens of the stream each append is sent.

    A client cannot hold the server at a step; the tests of the library do.
    """
    yield from itertools.combinations_with_replacement((0, 1, SEGMENT), 2)
    yield from ((1, SEGMENT + 1), (SEGMENT, 2 * SEGMENT))
    if os.environ.get("LOCKSTEP_TEST_FULL"):
        yield from ((first, SEGMENT + first) for first in range(SEGMENT))


@pytest.mark.parametrize("case", ["ThroughTheLibrary", "WhileAStepIsInFlight"])
def test_vllm_42490_with_both_appends_at_every_step(case):
    """Engine API, both appends at every step: real ids only, and the segments of fresh requests."""
    program = Path(BINARY).parent / "tests/library/library_test"
    line = [program, f"--gtest_filter=Vllm42490.{case}*"]
    result = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0 and "[  PASSED  ] 2 tests" in result.stdout, result.stdout


@pytest.fixture(scope="module")
def expected():
    with Server(*GPTQ_INT8, *PLAIN, "--no-enable-prefix-caching") as plain:
        return [fresh_segments(plain, [body])[0] for body in OTHERS], fresh_segments(plain, CHUNKS)


@pytest.mark.parametrize("extra", [{}, {"adaptive": False}], ids=["as launched", "full drafts"])
def test_vllm_42490_through_http(expected, extra):
    """The same through HTTP, on GPTQ-Int8, with a prefix hit beside two running requests."""
    config = json.dumps({"method": "ngram", "num_speculative_tokens": 4, **extra})
    salts = map(str, itertools.count())  # No case finds another's prefix.
    heard = []

    def run(first_append, second_append):
        """Whether the second append met a running segment, with both others still running."""
        salt = next(salts)
        finished = server.metric("vllm:request_success_total")
        with (
            Reader(server, **OTHERS[0], cache_salt=salt) as first,
            Reader(server, **OTHERS[1], cache_salt=salt) as second,
            Resumable(server, **CHUNKS[0], cache_salt=salt, **WITH_USAGE) as third,
        ):
            third.read(lambda: third.tokens >= first_append).send(prompt=CHUNKS[1]["prompt"])
            third.read(lambda: third.tokens >= second_append).send(prompt=CHUNKS[2]["prompt"])
            in_flight = server.metric("vllm:request_success_total") == finished + 1
            third.send(final=True)
            segments = third.read().segments()
            others = [bits(join_choices(each.read().events)[0]) for each in (first, second)]
        assert (others, [bits(segment) for segment in segments]) == expected
        assert segments[0]["usage"]["prompt_tokens_details"]["cached_tokens"] == len(SHARED)
        heard.extend(segments)
        return in_flight

    with Server(*GPTQ_INT8, *FLAGS, "--speculative-config", config) as server:
        if sum(run(*moment) for moment in moments()) == 0:
            wait_for(lambda: run(0, SEGMENT))
        assert min(drafts(heard)) > 0
        assert fresh_segments(server, CHUNKS[:1]) == expected[1][:1]
        assert server.metric("vllm:kv_cache_usage_perc") == 0
