"""What holds through all of the APIs, and the flags and routes that shape their replies."""

import itertools

import pytest
from agents import NGRAM, WEATHER, auto_tools, calls, family_template, schema_format, tool
from dialects import MESSAGES, RESPONSES, named_events, prompt_of, saying, whole
from harness import CHAT, COMPLETIONS, HELLO, PLAIN, TINY, Server
from openapi import conforming

SYSTEM = "Repeat: the cat sat on the mat, the cat sat on the mat."
CONVERSATION = [{"role": "system", "content": SYSTEM}, *HELLO]
FORMAT = {"type": "json_schema", "name": "answer", "schema": WEATHER}
FUNCTION = {"name": "weather", "parameters": WEATHER}

# One request, as chat, Responses and Messages spell it.
SPELLINGS = {
    "text": ({}, {}, {}),
    "schema": (
        {"response_format": schema_format(WEATHER)},
        {"text": {"format": FORMAT}},
        {"output_config": {"format": FORMAT}},
    ),
    "call": (
        {"tools": [tool("weather", WEATHER)], "tool_choice": "required"},
        {"tools": [{"type": "function", **FUNCTION}], "tool_choice": "required"},
        {"tools": [{"name": "weather", "input_schema": WEATHER}], "tool_choice": {"type": "any"}},
    ),
}


def outputs(server, spelling, seed):
    """The tokens of one request through every route, whole and streamed."""
    shared = {"seed": seed, "temperature": 0.8, "min_p": 0.02, "return_token_ids": True}
    shared["logit_bias"] = dict.fromkeys(server.tokenize(" the cat"), 6)
    chat, responses, messages = ({**shared, **own} for own in SPELLINGS[spelling])
    chat |= {"messages": CONVERSATION, "max_tokens": 60}
    responses |= {"instructions": SYSTEM, "input": "Hello", "max_output_tokens": 60}
    messages |= {"system": SYSTEM, "messages": HELLO, "max_tokens": 60}
    first = whole(server, CHAT, **chat)
    replies = [
        first["choices"][0],
        whole(server, "/invocations", **chat)["choices"][0],
        whole(server, RESPONSES, **responses),
        named_events(server, RESPONSES, **responses)[-1]["response"],
        whole(server, MESSAGES, **messages),
        named_events(server, MESSAGES, **messages)[-2],
    ]
    assert len({reply["system_fingerprint"] for reply in (first, replies[2], replies[4])}) == 1
    if spelling != "call":
        del chat["messages"]
        replies += whole(server, COMPLETIONS, **chat, prompt=first["prompt_token_ids"])["choices"]
    return [tuple(reply["token_ids"]) for reply in replies]


def test_a_prompt_and_seed_give_the_same_tokens_through_every_api():
    with (
        Server(TINY, "--threads", 1, *PLAIN) as plain,
        Server(TINY, "--threads", 1, *NGRAM) as drafting,
    ):
        for spelling in SPELLINGS:
            found = [
                {*outputs(plain, spelling, s), *outputs(drafting, spelling, s)} for s in (1, 2)
            ]
            assert [len(distinct) for distinct in found] == [1, 1], spelling
            assert found[0] != found[1]
        accepted = drafting.metric("vllm:spec_decode_num_accepted_tokens_total")
        assert 0 < accepted < drafting.metric("vllm:spec_decode_num_draft_tokens_total")


@pytest.mark.parametrize(("family", "reminds"), [("qwen3", 0), ("qwen3.6", 1), ("gpt-oss", 1)])
def test_no_instruction_is_lost_to_a_template(family, reminds):
    turns = [("developer", "FIRST"), ("user", "Hi"), ("assistant", "Ho"), ("system", "LATER")]
    messages = [{"role": role, "content": text} for role, text in turns] + HELLO
    with Server(TINY, "--threads", 1, "--chat-template", family_template(family)) as server:
        prompt = server.render(messages)
        assert prompt.count("FIRST") == prompt.count("LATER") == 1
        assert prompt.index("FIRST") < prompt.index("Ho") < prompt.index("LATER")
        assert prompt.count("<system-reminder>") == reminds
        assert prompt_of(server, RESPONSES, input=messages) == prompt


def test_a_model_is_found_by_a_name_with_slashes():
    with Server(TINY, "--threads", 1, "--served-model-name", "org/a b") as server:
        (listed,) = server.openai().models.list().data
        assert server.openai().models.retrieve("org/a b") == listed
        assert (
            conforming(server.http.get("/v1/models/org/a b"), "/v1/models/{id}")["id"] == listed.id
        )
        for name in ("other", "%", "%f", "%ff%00"):
            assert server.http.get(f"/v1/models/{name}").status_code == 404
        assert server.metric("http_requests_total", handler="/v1/models/{id}") == 6


def test_routes_that_are_off_name_their_switch(server):
    for response, switch in (
        (server.http.get("/tokenizer_info"), "--enable-tokenizer-info-endpoint"),
        (server.http.post("/reset_prefix_cache"), "VLLM_SERVER_DEV_MODE"),
    ):
        assert response.status_code == 404
        assert switch in response.text


@pytest.fixture(scope="module")
def flagged(marked):
    flags = (
        *("--response-role", "bot", "--trust-request-chat-template", "--enable-request-id-headers"),
        *("--chat-template-content-format", "string", "--enable-force-include-usage"),
        *("--stream-interval", 4, "--enable-tokenizer-info-endpoint", *PLAIN),
        *(
            "--enable-prompt-tokens-details",
            *auto_tools("hermes"),
            "--tool-strict-level",
            "function",
        ),
    )
    with Server(*marked, *flags, VLLM_SERVER_DEV_MODE="1") as started:
        yield started


def test_streams_wait_for_the_interval_and_have_usage_in_every_event(flagged):
    body = {
        "prompt": [5],
        "seed": 0,
        "max_tokens": 12,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    for asked, sizes in ((1, [1, 4, 4, 3]), (10, [1, 10, 1])):
        *events, last = flagged.stream(COMPLETIONS, **body, stream_interval=asked)
        assert [len(event["choices"][0]["token_ids"]) for event in events] == sizes
        assert (
            "".join(e["choices"][0]["text"] for e in events)
            == flagged.complete(**body, temperature=None)["text"]
        )
        counts = [event["usage"]["completion_tokens"] for event in events]
        assert counts == list(itertools.accumulate(sizes))
        assert last["usage"]["completion_tokens"] == 12


def test_a_trusted_template_gets_content_as_the_flag_says(flagged):
    template = (
        "{% for m in messages %}{% for part in m.content %}{{ part }}.{% endfor %}{% endfor %}"
    )
    assert flagged.render(HELLO, chat_template=template) == "H.e.l.l.o."
    assert flagged.refusal(CHAT, messages=HELLO, chat_template="{% if")["param"] == "chat_template"
    assert (
        flagged.post(CHAT, messages=HELLO, max_tokens=1)["choices"][0]["message"]["role"] == "bot"
    )


def test_the_strict_level_binds_a_tool_that_is_not_strict(flagged, marked):
    def called(server, **own):
        opener = dict.fromkeys(server.tokenize("<tool_call>"), 100)
        fields = {"logit_bias": opener, "parallel_tool_calls": False, "max_tokens": 200, "seed": 0}
        reply = server.post(CHAT, messages=HELLO, tools=[tool("weather", WEATHER, **own)], **fields)
        return [name for name, _ in calls(reply["choices"][0]["message"])]

    assert called(flagged) == ["weather"]
    with Server(*marked, *auto_tools("hermes"), VLLM_ENFORCE_STRICT_TOOL_CALLING="0") as lax:
        assert called(lax, strict=True) == []


def test_the_tokenizer_is_described(flagged):
    info = conforming(flagged.http.get("/tokenizer_info"))
    assert (info["tokenizer_class"], info["eos_token"]) == ("PreTrainedTokenizerFast", "<|im_end|>")
    assert flagged.render(HELLO, chat_template=info["chat_template"]) == flagged.render(HELLO)


def test_after_a_reset_nothing_is_cached(flagged):
    def cached():
        usage = flagged.post(COMPLETIONS, prompt=[7] * 50, **saying("a"))["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    for _ in range(2):
        assert (cached(), cached()) == (0, 48)
        assert flagged.http.post("/reset_prefix_cache").status_code == 200
