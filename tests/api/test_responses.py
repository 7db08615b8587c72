"""/v1/responses, through OpenAI's client and as Codex uses it."""

import json
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from agents import NGRAM, WEATHER, named, tool
from dialects import RESPONSES, call_markup, named_events, prompt_of, saying, whole
from harness import CHAT, HELLO, Server
from openai.types.responses import Response, ResponseStreamEvent

WEATHER_TOOL = {"type": "function", "name": "weather", "parameters": WEATHER}
OSLO = '{"city": "Oslo"}'
TURN = "<think>Cold é?</think>I will look." + call_markup("weather", OSLO) * 2
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


def without_ids(output):
    return [{k: v for k, v in item.items() if k not in ("id", "call_id")} for item in output]


def respond(server, **fields):
    """A whole reply. A stream's deltas, its items and its last event must each say the same."""
    body = {"input": "Hello", "seed": 0, "max_output_tokens": 300, **fields}
    reply = whole(server, RESPONSES, **body)
    Response.model_validate(reply)
    events = named_events(server, RESPONSES, **body)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["type"], events[-1]["type"]) == (
        "response.created",
        f"response.{reply['status']}",
    )
    assert events[0]["response"]["seed"] == reply["seed"]
    final = events[-1]["response"]
    assert without_ids(final["output"]) == without_ids(reply["output"])
    assert final["usage"]["total_tokens"] == reply["usage"]["total_tokens"]
    assert [e["item"] for e in events if e["type"].endswith("item.done")] == final["output"]
    for item in final["output"]:
        text = "".join(e.get("delta", "") for e in events if e.get("item_id") == item["id"])
        assert text == item.get(
            "arguments", item.get("input") or item.get("content", [{}])[0].get("text")
        )
    for event in {event["type"]: event for event in events}.values():
        EVENT.validate_python(event)
    return reply


def test_reasoning_text_and_calls_are_items_in_order(agent):
    reply = respond(agent, tools=[WEATHER_TOOL], **saying(TURN))
    thought, message, *calls = reply["output"]
    assert thought["content"] == [{"type": "reasoning_text", "text": "Cold é?"}]
    assert message["content"][0]["text"] == "I will look."
    assert [(call["name"], call["arguments"]) for call in calls] == [("weather", OSLO)] * 2
    assert calls[0]["call_id"] != calls[1]["call_id"]
    assert {item["status"] for item in reply["output"]} == {reply["status"]} == {"completed"}
    assert reply["usage"]["output_tokens_details"]["reasoning_tokens"] > 0


def test_the_clients_accumulator_and_a_second_turn(agent):
    client = agent.openai()
    first = {"model": "tiny", "input": HELLO, "tools": [WEATHER_TOOL]}
    with client.responses.stream(**first, extra_body=saying(TURN)) as stream:
        snapshots = [e.snapshot for e in stream if e.type == "response.output_text.delta"]
        reply = stream.get_final_response()
    assert snapshots[-1] == reply.output_text == "I will look."

    ids = [item.call_id for item in reply.output[2:]]
    results = [{"type": "function_call_output", "call_id": i, "output": "Snow"} for i in ids]
    items = [item.model_dump(exclude_none=True) for item in reply.output]
    function = {"name": "weather", "arguments": OSLO}
    as_chat = [
        *HELLO,
        {
            "role": "assistant",
            "content": "I will look.",
            "reasoning": "Cold é?",
            "tool_calls": [{"id": i, "type": "function", "function": function} for i in ids],
        },
        *({"role": "tool", "tool_call_id": i, "content": "Snow"} for i in ids),
    ]
    expected = agent.render(as_chat)
    assert prompt_of(agent, RESPONSES, input=HELLO + items + results) == expected
    assert prompt_of(agent, RESPONSES, input=results, previous_response_id=reply.id) == expected


def test_structured_output_parses(server):
    class Answer(pydantic.BaseModel):
        colour: Literal["red", "green"]
        sure: bool

    ask = {"model": "tiny", "input": "Hi", "text_format": Answer, "extra_body": {"seed": 1}}
    parsed = server.openai().responses.parse(**ask).output_parsed
    assert isinstance(parsed, Answer)
    with server.openai().responses.stream(**ask) as stream:
        assert stream.get_final_response().output_parsed == parsed


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "weather"},
        {"type": "allowed_tools", "mode": "required", "tools": [{"name": "weather"}]},
    ],
)
def test_a_forced_call_follows_its_schema(agent, choice):
    tools = [{"type": "function", "name": "other"}, WEATHER_TOOL]
    (call,) = respond(agent, tools=tools, tool_choice=choice, parallel_tool_calls=False)["output"]
    assert call["name"] == "weather"
    jsonschema.validate(json.loads(call["arguments"]), WEATHER)


def test_a_reply_that_is_cut_off_is_incomplete_and_can_be_continued(server):
    reply = respond(server, max_output_tokens=5, ignore_eos=True)
    assert (reply["status"], reply["output"][0]["status"]) == ("incomplete", "incomplete")
    assert reply["incomplete_details"] == {"reason": "max_output_tokens"}
    text = reply["output"][0]["content"][0]["text"]
    assert prompt_of(server, RESPONSES, input=HELLO + reply["output"]).endswith(
        f"assistant\n{text}"
    )


def test_what_codex_sends(agent):
    patch = {
        "type": "custom",
        "name": "patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "a: B"},
    }
    space = {"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER_TOOL]}
    output = call_markup("sky__weather", OSLO) + call_markup("patch", r'{"input": "a\nb"}')
    request = {
        "instructions": "Be brief.",
        "input": [
            {
                "type": "message",
                "role": "developer",
                "content": [{"type": "input_text", "text": "A"}],
            },
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "x"},
            *HELLO,
        ],
        "tools": [patch, space, {"type": "web_search"}],
        "tool_choice": "auto",
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "prompt_cache_key": "k",
    }
    reply = respond(agent, **request, **saying("</think>" + output))
    assert reply["tools"] == [patch, space]
    function, custom = reply["output"]
    assert (function["namespace"], function["name"]) == ("sky", "weather")
    assert (custom["type"], custom["input"]) == ("custom_tool_call", "a\nb")

    request["input"] += [
        *reply["output"],
        {"type": "custom_tool_call_output", "call_id": custom["call_id"], "output": "Done"},
    ]
    prompt = prompt_of(agent, RESPONSES, **request)
    messages = json.loads(prompt[prompt.index('[{"role"') :])
    assert [m["role"] for m in messages] == ["system", "system", "user", "assistant", "tool"]
    assert [call["function"] for call in messages[3]["tool_calls"]] == [
        {"name": "sky__weather", "arguments": {"city": "Oslo"}},
        {"name": "patch", "arguments": {"input": "a\nb"}},
    ]
    assert "a: B" in prompt
    assert "web_search" not in prompt


def test_log_probabilities_are_those_of_chat(server):
    fields = {"top_logprobs": 2, "seed": 0, "ignore_eos": True}
    chat = server.post(CHAT, messages=HELLO, max_tokens=6, logprobs=True, **fields)
    reply = respond(server, max_output_tokens=6, include=["message.output_text.logprobs"], **fields)
    assert reply["output"][0]["content"][0]["logprobs"] == chat["choices"][0]["logprobs"]["content"]


@pytest.fixture(scope="module")
def harmony(marked):
    raw = ("--structured-outputs-config", '{"enable_in_reasoning": true}')
    with Server(*marked, *NGRAM, *raw, "--reasoning-parser", "openai_gptoss") as started:
        yield started


def channel(name, text):
    return f"<|channel|>{name}<|message|>{text}"


NEXT = "<|end|><|start|>assistant"
LOOK = "I will look there."


@pytest.mark.parametrize(
    ("dialect", "output", "tools", "ends_with_the_message"),
    [
        ("agent", "</think>" + LOOK, [], True),
        ("agent", "</think>" + LOOK, [WEATHER_TOOL], True),
        ("agent", "</think>" + LOOK + call_markup("weather", OSLO), [WEATHER_TOOL], False),
        ("harmony", channel("analysis", "So.") + NEXT + channel("final", LOOK), [], True),
        ("harmony", channel("commentary", LOOK) + NEXT + channel("analysis", "So."), [], False),
    ],
    ids=["text", "unused tools", "call", "harmony", "harmony thinks again"],
)
def test_streamed_log_probabilities_do_not_depend_on_drafts(
    request, dialect, output, tools, ends_with_the_message
):
    server = request.getfixturevalue(dialect)
    # A structural tag may spell special tokens. The drafter finds it in the prompt, but for a word.
    tag = json.dumps({"format": {"type": "const_string", "value": output}})
    fields = {"input": output.replace("will", "may"), "structured_outputs": {"structural_tag": tag}}
    fields |= {"seed": 1, "top_logprobs": 1, "tools": tools}

    def streamed(drafts):
        events = named_events(server, RESPONSES, **fields, num_speculative_tokens=drafts)
        final = events[-1]["response"]
        counts = final["usage"]["output_tokens_details"]
        assert (counts["accepted_prediction_tokens"] > 0) == (drafts > 0)
        assert (counts["rejected_prediction_tokens"] > 0) == (drafts > 0)
        (message,) = (item for item in final["output"] if item["type"] == "message")
        everything = message["content"][0]["logprobs"]
        assert len(everything) == final["usage"]["output_tokens"]
        for stage in ("delta", "done"):
            own = [e for e in events if e["type"] == f"response.output_text.{stage}"]
            scores = [score for e in own for score in e["logprobs"]]
            assert scores == (everything if ends_with_the_message else [])
        return everything

    assert streamed(0) == streamed(5)


def test_a_reply_shows_the_text_and_tokens_of_both_sides(server):
    asked = {"enable_response_messages": True, "return_token_ids": True, **saying("Hi")}
    reply = respond(server, **asked)
    raw = {"type": "raw_message_tokens"}
    prompt = {**raw, "message": server.render(HELLO), "tokens": reply["prompt_token_ids"]}
    assert reply["input_messages"] == [prompt]
    (output,) = reply["output_messages"]
    assert (output["message"][:2], output["tokens"]) == ("Hi", reply["token_ids"])


def test_a_stream_that_cannot_fit_gets_the_code_that_makes_codex_compact(server):
    with pytest.raises(openai.BadRequestError) as raised:
        server.openai().responses.create(input="word " * 3000, stream=True)
    assert (raised.value.code, raised.value.param) == ("context_length_exceeded", "input_tokens")
    assert server.refusal(RESPONSES, input=[], stream=True)["param"] == "input"


def test_truncation_keeps_the_end_of_the_prompt(server):
    body = {"input": "word " * 3000, "max_output_tokens": 2000, "stop_token_ids": list(range(512))}
    assert server.refusal(RESPONSES, **body)["param"] == "input_tokens"
    assert whole(server, RESPONSES, **body, truncation="auto")["usage"]["input_tokens"] == 48


def test_a_response_is_stored_only_if_both_sides_want_it(agent, server):
    client = agent.openai()
    ask = {"model": "tiny", "input": "Hi", "max_output_tokens": 3}
    kept = client.responses.create(**ask, extra_headers={"x-request-id": "mine"})
    assert kept.id != "resp_mine"
    assert client.responses.retrieve(kept.id) == kept
    client.responses.delete(kept.id)
    for gone in (kept, client.responses.create(**ask, store=False)):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(gone.id)

    dropped = whole(server, RESPONSES, **ask, store=True)
    assert dropped["store"] is False
    error = server.refusal(RESPONSES, 404, **ask, previous_response_id=dropped["id"])
    assert error["param"] == "previous_response_id"
    assert "VLLM_ENABLE_RESPONSES_API_STORE" in error["message"]


def test_a_failure_in_a_stream_is_raised_by_the_client(server):
    dead_end = {"guided_regex": "Q{40}Z", "allowed_token_ids": server.tokenize("Q")}
    *_, error, failed = named_events(server, RESPONSES, input="Hi", **dead_end)
    assert (error["type"], failed["type"]) == ("error", "response.failed")
    assert failed["response"]["error"]["code"] == "invalid_prompt"
    with pytest.raises(openai.APIError, match="left no token"):
        list(server.openai().responses.create(input="Hi", stream=True, extra_body=dead_end))


# The first field of each is the one at fault.
@pytest.mark.parametrize(
    "bad",
    [
        {"input": None},
        {"input": []},
        {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "x"}]}]},
        {"input": [{"type": "item_reference", "id": "x"}]},
        {"input": [{"type": "unheard_of"}]},
        {"previous_response_id": "a", "previous_input_messages": HELLO},
        {"max_output_tokens": 0},
        {"text": {"format": {"type": "json_schema", "schema": {"not": {}}}}},
        {"reasoning": {"effort": "extreme"}},
        {"tools": [tool("nested")]},
        {"tool_choice": named("weather"), "tools": [WEATHER_TOOL]},
        {"tool_choice": {"type": "web_search"}},
        {"tool_choice": "required", "tools": []},
        {"background": True},
        {"top_logprobs": 21},
    ],
    ids=str,
)
def test_the_field_at_fault_is_named(server, bad):
    error = server.refusal(RESPONSES, **{"input": "Hi", **bad})
    assert error["param"] == next(iter(bad)), error
