"""Every pair of features gives the plainest configuration's bits, and is seen to be at work."""

import itertools
import re
from functools import partial

import pytest
from agents import tool
from feature_launch import featured, plainest
from feature_requests import Chat, requests_of
from features import (
    FEATURES,
    FLOATS,
    IMPOSSIBLE,
    STORED,
    WHILE_LOADING,
    covering_array,
    method_of,
    pairs_of,
    quick_cut,
    values_of,
)
from harness import CHAT, COMPLETIONS, HELLO, Server
from ranks import (
    FULL,
    RESTARTS,
    STEADY,
    assert_unharmed,
    count_drafts,
    drafts,
    in_one_batch,
    local_ranks,
)

CASES = covering_array()


def test_the_cases_hold_every_pair_that_can_exist():
    values = [[(name, value) for value in each] for name, each in FEATURES.items()]
    pairs = {pair for a, b in itertools.combinations(values, 2) for pair in itertools.product(a, b)}
    assert set().union(*map(pairs_of, CASES)) == pairs - IMPOSSIBLE
    assert set().union(*map(values_of, quick_cut(CASES))) == set().union(*values)


def test_what_one_request_cannot_have_together_is_refused(agent):
    resumable = {"prompt": "a", "stream": True, "resumable": True}
    for name, value in (("n", 3), ("prompt_logprobs", 0)):
        assert agent.refusal(COMPLETIONS, **resumable, **{name: value})["param"] == name
    assert agent.refusal(CHAT, messages=HELLO, stream=True, resumable=True)["param"] == "resumable"
    assert agent.refusal(CHAT, messages=HELLO, n=3, temperature=0)["param"] == "n"
    agent.refusal(CHAT, messages=HELLO, tools=[tool("a")], tool_choice="required", guided_regex="a")


def weight_bytes(server):
    size, unit = re.search(r"Loading .* ([\d.]+) (.)iB of weights", server.log).groups()
    return float(size) * 1024 ** " KM".index(unit)


@pytest.fixture(scope="module")
def unquantised(tmp_path_factory):
    """The size of each family's weights in 16 bits."""
    sizes = {}

    def size_of(case):
        if case.family not in sizes:
            flags = plainest(case._replace(weights="bfloat16"), tmp_path_factory.mktemp("size"))
            with Server(*flags) as server:
                sizes[case.family] = weight_bytes(server)
        return sizes[case.family]

    return size_of


def check_launch(case, server):
    dtype = case.weights if case.weights in FLOATS else "bfloat16"
    quantization = case.weights if case.weights in WHILE_LOADING else "none"
    stored = f" ({STORED[case.weights]['quant_method']})" if case.weights in STORED else ""
    log = server.log
    assert re.search(rf"Loading {case.family}(_text)?{re.escape(stored)} with", log)
    assert f"dtype {dtype}, quantization {quantization}," in log
    assert f"tokens of {dtype if case.cache == 'auto' else case.cache} in blocks" in log
    assert len(local_ranks(server)) == case.ranks
    assert ("Scheduling is synchronous" in log) != case.async_scheduling
    if case.drafter == "self":
        assert ("is no faster here" in log) == (case.weights in ("int4", *STORED))


def is_chunked(server):
    """Whole prompts that arrive together get their first tokens in one step."""
    steps = "vllm:iteration_tokens_total_count"
    before = server.metric(steps)
    jobs = [partial(server.complete, [n] * n, max_tokens=1) for n in (40, 60)]
    in_one_batch(server, jobs)
    return server.metric(steps) - before == 3  # With the one that they queued up behind.


def check_replies(case, requests, expected, plain):
    for request, reply in zip(requests, expected, strict=True):
        request.check(reply)
    pairs = list(zip(requests, expected, strict=True))
    assert any(request.alone(plain, {}) != reply for request, reply in pairs), "sampling was idle"
    if case.n > 1 and case.sampling != "greedy":
        chats = (reply for request, reply in pairs if request.case.n > 1)
        assert any(reply[0]["token_ids"] != reply[1]["token_ids"] for reply in chats)


def check_drafts(case, server):
    accepted = server.metric("lockstep:accepted_tokens_total", method=method_of(case))
    verified = server.metric("lockstep:draft_tokens_total", method=method_of(case))
    if case.length == "adaptive":  # It takes each draft from the source that promises most.
        assert verified > 0 and min(drafts(server)) > 0
    else:
        assert 0 < accepted < verified and count_drafts(server, case.length) > 0


def name_of(case):
    on = [(name, value) for name, value in values_of(case) if value not in (False, "none", "off")]
    return ",".join(name if value is True else f"{name}={value}" for name, value in on)


@pytest.mark.parametrize("case", CASES if FULL else quick_cut(CASES), ids=name_of)
def test_a_case_has_the_bits_of_the_plainest_configuration(case, tmp_path, unquantised):
    with Server(*plainest(case, tmp_path)) as plain:
        requests = requests_of(case, plain)
        expected = [request.alone(plain, request.sampling()) for request in requests]
        check_replies(case, requests, expected, plain)
        assert case.weights in FLOATS or weight_bytes(plain) < unquantised(case)

    with Server(*featured(case, tmp_path), **STEADY) as server:
        check_launch(case, server)
        assert requests[0].together(server) == expected[0]  # It leaves a prefix to be hit.
        if case.drafter == "suffix":  # It remembers replies that go another way halfway.
            chats = [request for request in requests if isinstance(request, Chat)]
            for chat in chats[2:4]:
                chat.ask(server, **chat.sampling() | {"frequency_penalty": 0.5})
        jobs = [partial(request.together, server) for request in requests]
        assert in_one_batch(server, jobs) == expected
        assert (server.metric("vllm:prefix_cache_hits_total") > 0) == case.prefix_caching
        assert (server.metric("vllm:num_preemptions_total") > 0) == case.preemption
        check_drafts(case, server)
        assert is_chunked(server) == (case.chunking != "off")
        assert not re.search(" ERROR |drafter failed", server.log), server.log
        assert server.metric(RESTARTS) == 0
        assert_unharmed(server)
