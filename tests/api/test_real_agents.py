"""Constraints, tools and reasoning on SmolLM2-135M-Instruct, as the openai client uses them and
with failures that were reported against other servers."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import openai
import pydantic
import pytest
from agents import NGRAM, auto_tools, calls, chat, force, tool
from harness import CHAT, Server

TWO_CALLS = (
    '<tool_call>{"name":"add","arguments":{"n":1}}</tool_call>'
    '<tool_call>{"name":"add","arguments":{"n":2}}</tool_call>'
)
ADD = tool("add", {"type": "object", "properties": {"n": {"type": "integer"}}})
SHORT_STRING = {
    "type": "object",
    "properties": {"s": {"type": "string", "maxLength": 8}},
    "required": ["s"],
    "additionalProperties": False,
}


class City(pydantic.BaseModel):
    name: str


class Capital(pydantic.BaseModel):
    city: City
    continent: Literal["Europe", "Asia"] | None


@pytest.fixture(scope="module")
def smol(real_model, tmp_path_factory):
    """With a template for tools, and a second EOS."""
    folder = tmp_path_factory.mktemp("smol")
    for file in Path(real_model).iterdir():
        if file.name != "generation_config.json":
            (folder / file.name).symlink_to(file)
    (folder / "generation_config.json").write_text('{"eos_token_id": [2, 0]}')
    template = Path(__file__).with_name("tool_template.jinja")
    flags = ("--max-model-len", 1024, "--served-model-name", "smol", "--chat-template", template)
    with Server(folder, *flags, *NGRAM, *auto_tools("hermes")) as started:
        yield started


def test_the_client_parses_a_reply_into_a_model(smol):
    reply = smol.openai().chat.completions.parse(
        model="smol",
        messages=[{"role": "user", "content": "What is the capital of France? Answer in JSON."}],
        response_format=Capital,
        temperature=0,
        max_tokens=100,
    )
    assert reply.choices[0].message.parsed.city == City(name="Paris")


def test_the_client_accumulates_a_call_and_completes_a_tool_loop(smol):
    completions = smol.openai().chat.completions
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    weather = openai.pydantic_function_tool(City, name="weather", description="A city's weather.")
    body = {"model": "smol", "tools": [weather], "temperature": 0, "max_tokens": 60}
    with completions.stream(
        **body, messages=messages, tool_choice="required", parallel_tool_calls=False
    ) as stream:
        deltas = [e for e in stream if e.type == "tool_calls.function.arguments.delta"]
        (choice,) = stream.get_final_completion().choices
    (call,) = choice.message.tool_calls
    assert len(deltas) > 1
    assert (choice.finish_reason, call.type, call.function.name) == (
        "tool_calls",
        "function",
        "weather",
    )
    assert call.function.parsed_arguments == City(name="Paris")

    result = "It is snowing in Paris."
    messages += [
        choice.message,
        {"role": "tool", "tool_call_id": call.id, "content": result},
    ]
    (answer,) = completions.create(**body, messages=messages).choices
    assert "snow" in answer.message.content
    assert answer.message.tool_calls is None


# Grammar.


def test_vllm_42403_no_stop_token_ends_a_value_early(smol):
    for token, fields in ((0, {}), (1, {"stop_token_ids": [1]})):
        choice = smol.complete(
            "JSON:",
            structured_outputs={"json": SHORT_STRING},
            logit_bias={token: 100},
            max_tokens=64,
            **fields,
        )
        assert len(json.loads(choice["text"])["s"]) <= 8
        assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", token)


def test_vllm_17894_a_large_integer_bound(smol):
    schema = {"type": "integer", "minimum": 5000000000, "maximum": 5000000009}
    text = smol.complete("A number:", structured_outputs={"json": schema})["text"]
    assert 5000000000 <= json.loads(text) <= 5000000009


def test_llama_cpp_16790_a_reference_through_an_array_element(smol):
    properties = {
        "a": {"anyOf": [{"type": "null"}, {"enum": ["x", "y"]}]},
        "b": {"$ref": "#/properties/a/anyOf/1"},
    }
    schema = {"type": "object", "properties": properties, "required": ["a", "b"]}
    text = smol.complete("JSON:", structured_outputs={"json": schema}, max_tokens=200)["text"]
    assert json.loads(text)["b"] in ("x", "y")


# Streaming parsers, and per-token data. `chat` compares the streamed reply with the whole one.


def test_vllm_41967_and_27482_two_calls_keep_their_arguments_and_ids(smol):
    fields = {**force(TWO_CALLS), "tools": [ADD], "tool_choice": "auto", "temperature": 0}
    reply = chat(smol, **fields)
    assert calls(reply) == [("add", {"n": 1}), ("add", {"n": 2})]
    assert (reply["content"], reply["finish_reason"]) == (None, "tool_calls")
    assert smol.post("/detokenize", tokens=reply["token_ids"][:-1])["prompt"] == TWO_CALLS
    assert reply["accepted_prediction_tokens"] > 0

    events = smol.stream(CHAT, **fields, return_token_ids=True)
    choices = [event["choices"][0] for event in events]
    assert any(c["token_ids"] and c["delta"] == {"content": ""} for c in choices[:-1])


def test_vllm_53269_a_call_that_the_limit_cut_ends_with_length(smol):
    text = " ".join(["one two three four five six seven eight"] * 2)
    schema = {
        "properties": {"s": {"const": text}},
        "required": ["s"],
        "additionalProperties": False,
    }
    fields = {"tools": [tool("say", schema)], "tool_choice": "required", "temperature": 0}
    whole = chat(smol, **fields, parallel_tool_calls=False)
    assert (calls(whole), whole["finish_reason"]) == ([("say", {"s": text})], "tool_calls")
    assert len(whole["token_ids"]) > 40
    arguments = whole["tool_calls"][0]["function"]["arguments"]
    limits = range(1, 41, 1 if os.environ.get("LOCKSTEP_TEST_FULL") else 6)
    with ThreadPoolExecutor(len(limits)) as pool:
        replies = list(pool.map(lambda limit: chat(smol, **fields, max_tokens=limit), limits))
    begun = 0
    for reply in replies:
        assert reply["finish_reason"] == "length"
        for call in reply.get("tool_calls", []):
            assert arguments.startswith(call["function"]["arguments"])
            begun += 1
    assert 0 < begun < len(limits)


def test_vllm_56262_a_think_marker_that_shares_a_chunk_with_text(real_model):
    config = '{"reasoning_parser": "deepseek_r1", "enable_in_reasoning": true}'
    flags = ("--max-model-len", 1024, "--structured-outputs-config", config)
    with Server(real_model, *flags, *NGRAM) as server:
        # Each length of draft cuts the stream elsewhere; zero cuts it at every token.
        for drafts in (0, 2, 5):
            fields = force("<think>add them</think>It is 4.")
            reply = chat(server, **fields, temperature=0, num_speculative_tokens=drafts)
            assert (reply["reasoning"], reply["content"]) == ("add them", "It is 4.")
