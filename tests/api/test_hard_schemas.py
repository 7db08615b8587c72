"""Constraints that are too large, slow or hopeless trouble only their own request."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import jsonschema
import pytest
from agents import chat, schema_format
from harness import COMPLETIONS, PATIENCE, join_choices

BOOLEAN = {"type": "boolean"}
BYSTANDER = {
    "prompt": "Hello",
    "seed": 3,
    "n": 2,
    "max_tokens": 500,
    "ignore_eos": True,
    "logprobs": 0,
}


@pytest.fixture(scope="module")
def beside_a_stream(server):
    """A context in which a plain stream is repeated. Each must equal that of an idle server."""

    def stream():
        return join_choices(server.stream(COMPLETIONS, **BYSTANDER))

    quiet = stream()

    def repeat(warm, done):
        try:
            while not done.is_set():
                assert stream() == quiet
                warm.set()
        finally:
            warm.set()

    @contextmanager
    def context():
        warm, done = threading.Event(), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            streams = pool.submit(repeat, warm, done)
            try:
                assert warm.wait(PATIENCE)
                yield
            finally:
                done.set()
            streams.result()

    return context


def padded(size):
    """A schema of exactly `size` bytes."""
    return json.dumps(BOOLEAN).ljust(size)


def nested(depth):
    schema = BOOLEAN
    for _ in range(depth - 1):
        schema = {"type": "array", "items": schema}
    return json.dumps(schema)


def chained(references):
    links = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(1, references)}
    return json.dumps({"$ref": "#/$defs/d1", "$defs": {**links, f"d{references}": BOOLEAN}})


def optional_properties(count):
    return {"type": "object", "properties": {f"p{i:05}": BOOLEAN for i in range(count)}}


@pytest.mark.parametrize(
    ("schema", "within", "past", "message"),
    [
        (padded, 2**20 - 100, 2**20 + 1, "over 1048576 bytes"),
        (nested, 128, 129, "more than 128 levels"),
        (chained, 64, 65, "a chain of over 64"),
    ],
    ids=["size", "depth", "references"],
)
def test_a_schema_is_enforced_within_its_limit_and_refused_past_it(
    server, beside_a_stream, schema, within, past, message
):
    with beside_a_stream():
        for stream in (False, True):
            error = server.refusal(
                COMPLETIONS, prompt="Hi", guided_json=schema(past), stream=stream
            )
            assert error["param"] == "guided_json"
            assert message in error["message"]
        reply = server.complete("Hi", guided_json=schema(within))
        assert reply["text"].startswith(("true", "false", "["))


def test_a_schema_whose_grammar_is_too_large_is_refused(server, beside_a_stream):
    response_format = schema_format(optional_properties(20_000))
    with beside_a_stream():
        error = server.refusal(COMPLETIONS, prompt="Hi", response_format=response_format)
    assert error["param"] == "response_format"
    assert "over 30000 rules" in error["message"]


def test_slow_masks_change_neither_their_own_reply_nor_another(server, beside_a_stream):
    schema = optional_properties(600)
    # The model leans to the next property in order, and to adding another.
    bias = {server.tokenize(text)[0]: 20 for text in '0,"'}
    fields = {"response_format": schema_format(schema), "logit_bias": bias, "logprobs": True}

    def reply():
        choice = chat(server, max_tokens=2000, **fields)
        return choice["content"], choice["token_ids"], choice["logprobs"]

    with beside_a_stream():
        crowded = reply()  # First, so that the compile and the first masks have company.
    assert reply() == crowded
    value = json.loads(crowded[0])
    jsonschema.validate(value, schema)
    assert len(value) >= 3


def test_a_dead_end_fails_its_request_alone(server, beside_a_stream):
    # After three tokens the pattern needs a letter that the request has ruled out.
    fields = {"guided_regex": "QQQZ", "allowed_token_ids": server.tokenize("Q")}
    with beside_a_stream():
        error = server.refusal(COMPLETIONS, 400, prompt="Hi", **fields)
        *events, last = server.stream(COMPLETIONS, prompt="Hi", **fields)
        assert server.complete("Hi", guided_regex="QQQZ")["text"] == "QQQZ"
    assert "left no token" in error["message"]
    assert last == {"error": error}
    assert join_choices(events)[0]["text"] == "QQQ"


@pytest.mark.parametrize("more", [{}, {"stream_interval": 4}, {"resumable": True}], ids=str)
def test_a_stream_that_fails_has_the_same_text_with_and_without_drafts(server, more):
    fields = {"guided_regex": "Q{10}Z", "allowed_token_ids": server.tokenize("Q"), **more}
    accepted = "vllm:spec_decode_num_accepted_tokens_total"
    for drafts in (0, 5):
        before = server.metric(accepted)
        *events, last = server.stream(
            COMPLETIONS, prompt="Q" * 20, num_speculative_tokens=drafts, **fields
        )
        assert (server.metric(accepted) > before) == (drafts > 0)
        assert "".join(event["choices"][0]["text"] for event in events) == "Q" * 10
        assert last["error"]["code"] == 400
