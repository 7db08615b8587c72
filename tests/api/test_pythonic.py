"""Calls that are written as a list in Python, on a model with random weights."""

import ast

import pytest
from agents import (
    NGRAM,
    TOOLS,
    auto_tools,
    calls,
    chat,
    force,
    named,
    pinned,
    tool,
    valid_calls,
)
from harness import CHAT, HELLO, MODELS, PLAIN, TINY, Server

PYTHONIC = auto_tools("pythonic")


@pytest.fixture(scope="module")
def caller():
    with Server(TINY, *NGRAM, *PYTHONIC) as started:
        yield started


def read_by_python(server, reply):
    """What Python's own parser makes of the tokens before the stop token."""
    text = server.post("/detokenize", tokens=reply["token_ids"][:-1])["prompt"]
    return [
        (call.func.id, {word.arg: ast.literal_eval(word.value) for word in call.keywords})
        for call in ast.parse(text, mode="eval").body.elts
    ]


def test_a_models_own_calls_are_read_whole_and_streamed(caller):
    text = "[weather(city='Köln', days=3), route(stops=('market',), direct=None)]"
    reply = chat(caller, **force(text), tools=TOOLS)
    assert (reply["content"], reply["finish_reason"]) == (None, "tool_calls")
    assert calls(reply) == [
        ("weather", {"city": "Köln", "days": 3}),
        ("route", {"stops": ["market"], "direct": None}),
    ]
    for prose in ("[weather](link) is a link.", "[weather(city=c) shows it]"):
        reply = chat(caller, **force(prose), tools=TOOLS)
        assert (reply["content"], calls(reply), reply["finish_reason"]) == (prose, [], "stop")


def test_a_list_that_the_token_limit_cuts_is_content(caller):
    text = f"[weather(city='{'far ' * 40}')]"
    reply = chat(caller, **force(text), tools=TOOLS, max_tokens=30)
    assert (calls(reply), reply["finish_reason"]) == ([], "length")
    assert reply["content"].startswith("[weather(city='far")


def test_forced_calls_are_valid_and_python_reads_them_alike(caller):
    fields = {"tools": TOOLS, "max_tokens": 1500}
    counts = set()
    for seed in range(8):
        reply = chat(caller, **fields, seed=seed, tool_choice="required")
        assert (reply["content"], reply["finish_reason"]) == (None, "tool_calls")
        assert calls(reply) == read_by_python(caller, reply)
        counts.add(len(valid_calls(reply)))
        one = chat(caller, **fields, seed=seed, tool_choice="required", parallel_tool_calls=False)
        assert len(valid_calls(one)) == 1
    assert min(counts) == 1 < max(counts)
    assert valid_calls(chat(caller, **fields, tool_choice=named("route"))) == ["route"]
    bare = chat(caller, tools=[tool("get-time")], tool_choice=named("get-time"))
    assert calls(bare) == [("get-time", {})]


def test_strict_tools_leave_the_model_free_to_call_or_not(caller):
    (bracket,) = caller.tokenize("[")
    fields = {"tools": TOOLS, "parallel_tool_calls": False, "max_tokens": 200}
    assert len(valid_calls(chat(caller, **fields, logit_bias={bracket: 100}))) == 1
    prose = chat(caller, **fields, logit_bias={bracket: -100})
    assert prose["content"]
    assert not calls(prose)


def test_names_that_cannot_be_written_are_refused(caller):
    fields = {"messages": HELLO, "tool_choice": "required"}
    error = caller.refusal(CHAT, **fields, tools=[tool("f(x)")])
    assert (error["param"], '"f(x)"' in error["message"]) == ("tools", True)
    spaced = {"type": "object", "properties": {"a b": {}}}
    error = caller.refusal(CHAT, **fields, tools=[tool("f", spaced, strict=True)])
    assert "'a b'" in error["message"]


def test_a_template_that_writes_python_does_not_override_the_flag():
    template = (
        "{% for m in messages %}{% for c in m.tool_calls or [] %}[{{ c.function.name }}("
        "{% for key, value in c.function.arguments.items() %}{{ key }}={{ value | tojson }}"
        "{% endfor %})]{% endfor %}{{ m.content }}{% endfor %}"
    )
    with Server(TINY, "--chat-template", template, *auto_tools("hermes")) as server:
        assert "pythonic" not in server.log
        text = "[weather(city='Bonn')]"
        assert chat(server, **force(text), tools=TOOLS)["content"] == text


def test_speculation_changes_no_call():
    fields = {"tools": TOOLS, "tool_choice": "required", "logprobs": True, "max_tokens": 300}
    # It is right where the grammar leaves little choice, and wrong inside strings.
    unrelated = pinned("draft_model", MODELS / "qwen2")
    accepted = rejected = 0
    with (
        Server(TINY, *PYTHONIC, *unrelated) as drafting,
        Server(TINY, *PYTHONIC, *PLAIN) as plain,
    ):
        for seed in range(6):
            expected, reply = (chat(server, **fields, seed=seed) for server in (plain, drafting))
            assert expected["tool_calls"]
            for key in ("message", "token_ids", "logprobs", "finish_reason"):
                assert reply[key] == expected[key]
            accepted += reply["accepted_prediction_tokens"]
            rejected += reply["rejected_prediction_tokens"]
    assert accepted > 0
    assert rejected > 0
