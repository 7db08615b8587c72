"""/v1/messages, through Anthropic's client and as Claude Code uses it."""

from typing import Literal

import anthropic
import jsonschema
import pydantic
import pytest
from agents import WEATHER
from dialects import MESSAGES, call_markup, claude, named_events, prompt_of, saying, whole
from harness import COMPLETIONS, HELLO, TINY, Server, wait_for
from openapi import conforming

ASK = {"model": "tiny", "messages": HELLO, "max_tokens": 300}
WEATHER_TOOL = {"name": "weather", "description": "Sky.", "input_schema": WEATHER}
OSLO = '{"city": "Oslo"}'
TURN = "<think>Cold é?</think>I will look." + call_markup("weather", OSLO) * 2
CACHED = {"cache_control": {"type": "ephemeral"}}


def summary(message):
    random = {"id", "signature", "parsed_output"}
    blocks = [block.model_dump(exclude=random, exclude_none=True) for block in message.content]
    usage = message.usage.input_tokens, message.usage.output_tokens
    return blocks, message.stop_reason, message.stop_sequence, usage, message.seed


def converse(server, extra=None, **fields):
    """A whole reply, which the client's accumulator must build from a stream too."""
    client = claude(server)
    request = {**ASK, **fields, "extra_body": {"seed": 0, **(extra or {})}}
    response = client.messages.with_raw_response.create(**request)
    reply = anthropic.types.Message.model_validate(conforming(response.http_response))
    with client.messages.stream(**request) as stream:
        assert summary(stream.get_final_message()) == summary(reply)
    return reply


def test_thinking_text_and_calls_are_blocks_that_go_back_as_they_came(agent):
    reply = converse(agent, saying(TURN), tools=[WEATHER_TOOL])
    call = {"type": "tool_use", "name": "weather", "input": {"city": "Oslo"}}
    assert summary(reply)[:2] == (
        [
            {"type": "thinking", "thinking": "Cold é?"},
            {"type": "text", "text": "I will look."},
            *[call] * 2,
        ],
        "tool_use",
    )
    assert reply.content[0].signature

    first, second = (block.id for block in reply.content[2:])
    results = [
        {"type": "tool_result", "tool_use_id": first, "content": "Snow", "is_error": False},
        {"type": "text", "text": "Well?", **CACHED},
        {
            "type": "tool_result",
            "tool_use_id": second,
            "content": [{"type": "text", "text": "Ice"}],
        },
    ]
    request = {
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cch=1f3a;"},
            {"type": "text", "text": "Be brief.", **CACHED},
        ],
        "messages": [
            *HELLO,
            {"role": "assistant", "content": reply.model_dump()["content"]},
            {"role": "user", "content": results},
        ],
        "tools": [{**WEATHER_TOOL, **CACHED}],
    }
    function = {"name": "weather", "arguments": OSLO}
    made = [{"id": i, "type": "function", "function": function} for i in (first, second)]
    described = {"name": "weather", "description": "Sky.", "parameters": WEATHER}
    expected = agent.render(
        [
            {"role": "system", "content": "Be brief."},
            *HELLO,
            {
                "role": "assistant",
                "content": "I will look.",
                "reasoning": "Cold é?",
                "tool_calls": made,
            },
            {"role": "tool", "tool_call_id": first, "content": "Snow"},
            {"role": "tool", "tool_call_id": second, "content": "Ice"},
            {"role": "user", "content": "Well?"},
        ],
        tools=[{"type": "function", "function": described}],
    )
    assert prompt_of(agent, MESSAGES, **request, metadata={"user_id": "u"}) == expected
    counted = claude(agent).beta.messages.count_tokens(model="tiny", **request)
    assert counted.input_tokens == len(agent.tokenize(expected))


def test_events_come_in_anthropics_order(agent):
    events = named_events(agent, MESSAGES, **ASK, **saying("<think>A</think>B"))
    assert [event.get("delta", event).get("type", event["type"]) for event in events] == [
        *("message_start", "content_block_start", "thinking_delta", "signature_delta"),
        *("content_block_stop", "content_block_start", "text_delta", "content_block_stop"),
        *("message_delta", "message_stop"),
    ]


@pytest.mark.parametrize(
    "choice",
    [{"type": "tool", "name": "weather"}, {"type": "any", "disable_parallel_tool_use": True}],
)
def test_a_forced_call_follows_its_schema(agent, choice):
    reply = converse(agent, tools=[WEATHER_TOOL], tool_choice=choice)
    (call,) = reply.content
    jsonschema.validate(call.input, WEATHER)
    assert reply.stop_reason == "tool_use"


def test_a_call_that_is_cut_off_has_no_input(agent):
    text = "</think>" + call_markup("weather", '{"city": "' + "Q" * 200 + '"}')
    reply = whole(
        agent, MESSAGES, **{**ASK, "max_tokens": 100}, tools=[WEATHER_TOOL], **saying(text)
    )
    assert (reply["content"][0]["input"], reply["stop_reason"]) == ({}, "max_tokens")


def test_the_reasons_to_stop(server):
    assert converse(server, saying("one two")).stop_reason == "end_turn"
    assert converse(server, saying("one two"), max_tokens=1).stop_reason == "max_tokens"
    reply = converse(server, saying("one two"), stop_sequences=["tw"])
    assert summary(reply)[:3] == ([{"type": "text", "text": "one "}], "stop_sequence", "tw")


def test_thinking_is_limited_or_turned_off(agent, server):
    endless, budget = {"ignore_eos": True}, {"type": "enabled", "budget_tokens": 3}
    kinds = {
        (agent, "enabled"): ["thinking", "text"],
        (agent, "disabled"): ["text"],
        (server, "enabled"): ["text"],
    }
    for (target, kind), expected in kinds.items():
        thinking = budget if kind == "enabled" else {"type": kind}
        reply = converse(target, endless, thinking=thinking, max_tokens=20)
        assert [block.type for block in reply.content] == expected


def test_a_last_message_of_the_assistant_is_continued(server):
    messages = [*HELLO, {"role": "assistant", "content": "Well,"}]
    assert prompt_of(server, MESSAGES, messages=messages).endswith("assistant\nWell,")


def test_structured_output_parses(server):
    class Answer(pydantic.BaseModel):
        colour: Literal["red", "green"]
        sure: bool

    reply = claude(server).messages.parse(**ASK, output_format=Answer, extra_body={"seed": 1})
    assert isinstance(reply.parsed_output, Answer)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"max_tokens": None}, "`max_tokens` is required"),
        ({"max_tokens": -1}, "`max_tokens` must be at least 0"),
        (
            {"system": " a" * 2048},
            "prompt is too long. This model's maximum context length is 2048",
        ),
        ({"messages": [{"role": "tool", "content": "a"}]}, "`messages[0].role`"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "messages[0].content[0]",
        ),
        ({"stop_sequences": [""]}, "`stop_sequences[0]`"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "built-in tool"),
        ({"tools": [WEATHER_TOOL]}, "--enable-auto-tool-choice"),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": {"not": {}}}}},
            "`output_config`",
        ),
    ],
)
def test_a_bad_request_is_refused_in_anthropics_shape(server, bad, words):
    response = server.http.post(MESSAGES, json={**ASK, **bad})
    error = conforming(response)["error"]
    assert (response.status_code, error["type"]) == (400, "invalid_request_error")
    assert words in error["message"]


def test_a_failure_in_a_stream_is_raised_by_the_client(server):
    dead_end = {"guided_regex": "Q{40}Z", "allowed_token_ids": server.tokenize("Q")}
    with pytest.raises(anthropic.BadRequestError, match="invalid_request_error"):
        claude(server).messages.create(**ASK, extra_body=dead_end)
    with pytest.raises(anthropic.APIStatusError, match="left no token"):
        list(claude(server).messages.create(**ASK, stream=True, extra_body=dead_end))


def test_keys_cached_tokens_and_overload():
    flags = ("--served-model-name", "tiny", "--api-key", "key", "--enable-prompt-tokens-details")
    with Server(
        TINY, *flags, "--threads", 1, "--max-num-seqs", 1, "--max-num-queued-reqs", 2
    ) as server:
        with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
            claude(server, "wrong").messages.create(**ASK)
        assert server.http.post("/invocations", json=ASK).status_code == 401
        client = claude(server, "key")
        with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
            client.messages.create(**{**ASK, "model": "other"})

        ask = {**ASK, "system": "word " * 30, "max_tokens": 1}
        cold, warm = (client.messages.create(**ask).usage for _ in range(2))
        assert cold.cache_read_input_tokens == 0 < warm.cache_read_input_tokens
        assert cold.cache_creation_input_tokens == warm.cache_read_input_tokens
        assert (warm.input_tokens, warm.cache_creation_input_tokens) == (cold.input_tokens, 0)

        server.http.headers["authorization"] = "Bearer key"
        crowd = {"prompt": [5], "n": 1000, "max_tokens": 2000, "ignore_eos": True, "stream": True}
        with server.http.stream("POST", COMPLETIONS, json=crowd):
            wait_for(lambda: server.http.get("/load").json()["server_load"] > 900)
            with pytest.raises(anthropic.APIStatusError, match="overloaded_error") as raised:
                client.messages.create(**ASK)
            assert server.refusal(COMPLETIONS, 503, prompt=[5])["type"] == "ServiceUnavailableError"
        assert "retry-after" in raised.value.response.headers


@pytest.mark.parametrize(
    "content", ["No such city", [{"type": "text", "text": "No such city"}], []]
)
def test_the_model_is_told_that_a_tool_failed(agent, content):
    def prompt(is_error):
        result = {"type": "tool_result", "tool_use_id": "a", "content": content}
        messages = [
            *HELLO,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "weather"}]},
            {"role": "user", "content": [{**result, "is_error": is_error}]},
        ]
        reply = agent.post("/v1/messages", messages=messages, max_tokens=1, return_token_ids=True)
        return agent.post("/detokenize", tokens=reply["prompt_token_ids"])["prompt"]

    assert ("Error: No such city" if content else "Error: ") in prompt(True)
    assert prompt(True).replace("Error: ", "") == prompt(False)
