"""Each limit on a request, at its value and one above, on a server short of memory and time."""

import json
import re
import resource

import pytest
from agents import auto_tools
from dialects import MESSAGES, RESPONSES, TOOL_TEMPLATE
from harness import CHAT, COMPLETIONS, HELLO, SANITIZER, TINY, Server, cap_memory

SPARE_BYTES = 2 << 30
CPU_SECONDS = 120
LIST = 16384

# Long prompts are read in full, and then cut to fit.
SHORT = {"truncate_prompt_tokens": 4, "logit_bias": {"2": 100}}
BASE = {
    COMPLETIONS: {"prompt": [5] * 4, "max_tokens": 1},
    CHAT: {"messages": HELLO, "max_tokens": 1},
    RESPONSES: {"input": HELLO, "max_output_tokens": 1},
    MESSAGES: {"messages": HELLO, "max_tokens": 1},
}
ALL = tuple(BASE)
CHATS = ALL[1:]


def stops(path, strings):
    return {"stop_sequences" if path == MESSAGES else "stop": strings}


def talk(path, messages):
    return {"input" if path == RESPONSES else "messages": messages}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def tools(path, count):
    def one(name):
        if path == MESSAGES:
            return {"name": name, "input_schema": {}}
        return {
            "type": "function",
            **({"function": {"name": name}} if path == CHAT else {"name": name}),
        }

    return {"tools": [one(f"f{i}") for i in range(count)]}


def calls(path, count):
    if path == RESPONSES:
        return {"input": [{"type": "function_call", "call_id": "a", "name": "f"}] * count}
    if path == MESSAGES:
        return talk(
            path,
            [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "a", "name": "f"}] * count,
                }
            ],
        )
    return talk(path, [{"role": "assistant", "tool_calls": [{"function": {"name": "f"}}] * count}])


def parts(path, count):
    return talk(path, [{"role": "user", "content": [{"type": "text", "text": "a"}] * count}])


def documents(count):
    return {"documents": [{"text": "a"}] * count, "chat_template": "{{ documents | length }}"}


def echoed(path, size):
    last = {"role": "assistant", "content": "a" * size}
    return {"messages": [last], "continue_final_message": True, "echo": True, "n": 1024}


# The limit, the routes that have it, and the fields that have a size of n.
LIMITS = {
    "depth": (128, ALL, lambda _, n: {"unknown": nested(n - 1)}),
    "choices": (1024, ALL[:2], lambda _, n: {"n": n}),
    "prompts": (1024, ALL[:1], lambda _, n: {"prompt": [[5]] * n}),
    "stop strings": (256, ALL, lambda path, n: stops(path, [f"s{i}" for i in range(n)])),
    "stop bytes": (1024, ALL, lambda path, n: stops(path, ["s" * n])),
    "bad words": (1024, ALL, lambda _, n: {"bad_words": ["zq"] * n}),
    "salt": (1024, ALL, lambda _, n: {"cache_salt": "s" * n}),
    "biases": (512, ALL, lambda _, n: {"logit_bias": dict.fromkeys(range(n), 1)}),
    "messages": (LIST, CHATS, lambda path, n: talk(path, HELLO * n)),
    "tools": (LIST, CHATS, tools),
    "kwargs": (256, CHATS, lambda _, n: {"chat_template_kwargs": {f"k{i}": i for i in range(n)}}),
    "template": (1 << 20, CHATS, lambda _, n: {"chat_template": "{#" + " " * (n - 5) + "#}a"}),
}
LONG_LIMITS = {
    "parts": (LIST, CHATS, parts),
    "calls": (LIST, CHATS, calls),
    "documents": (LIST, CHATS, lambda _, n: documents(n)),
    # With the prompt's four tokens and the bias, each of 1,024 choices holds n items.
    "items": (1 << 14, ALL[:2], lambda _, n: {"n": 1024, "allowed_token_ids": [2] * (n - 5)}),
    "logprobs": (1560, ALL[:1], lambda _, n: {"n": 1024, "logprobs": 20, "max_tokens": n}),
    "echo": (1 << 16, (CHAT,), echoed),
    # Token 0 has 13 bytes.
    "text": ((1 << 24) // 13, ("/detokenize",), lambda _, n: {"tokens": [0] * n}),
    "ids": (1 << 22, ("/detokenize",), lambda _, n: {"tokens": [5] * n}),
}
full = pytest.mark.full


@pytest.fixture(scope="module")
def capped():
    flags = (*TOOL_TEMPLATE, *auto_tools("hermes"), "--trust-request-chat-template")
    with Server(TINY, "--threads", 1, *flags, VLLM_ENABLE_RESPONSES_API_STORE="1") as server:
        cap_memory(server.process.pid, SPARE_BYTES)
        if not SANITIZER:
            resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
        yield server


def send(server, path, fields):
    body = json.dumps({**BASE.get(path, {}), **SHORT, **fields}, separators=(",", ":"))
    return server.http.post(path, content=body)


@pytest.mark.parametrize("name", [*LIMITS, *(pytest.param(n, marks=full) for n in LONG_LIMITS)])
def test_a_limit_is_served_and_one_more_is_refused(capped, name):
    limit, paths, fields = (LIMITS | LONG_LIMITS)[name]
    for path in paths:
        served = send(capped, path, fields(path, limit))
        assert served.status_code == 200, (path, served.text[:300])
        refused = send(capped, path, fields(path, limit + 1))
        assert refused.status_code == 400, path
        assert re.search(r"the limit is \d|more than \d|1 to \d", refused.text), refused.text


@pytest.mark.parametrize("path", [pytest.param(path, marks=full) for path in CHATS])
def test_as_many_values_as_are_allowed_can_all_be_in_a_tool(capped, path):
    def count(value):
        items = value.values() if isinstance(value, dict) else value
        return 1 + (sum(map(count, items)) if isinstance(value, dict | list) else 0)

    fields, values = tools(path, 1), []
    tool = fields["tools"][0].get("function", fields["tools"][0])
    tool["input_schema" if path == MESSAGES else "parameters"] = {"enum": values}
    values += [0] * ((1 << 19) - (count({**BASE[path], **SHORT, **fields}) - 1))
    assert send(capped, path, fields).status_code == 200
    values.append(0)
    assert "more than 524288 JSON values" in send(capped, path, fields).text


@pytest.mark.parametrize("path", CHATS)
def test_the_values_in_the_text_of_arguments_count_but_not_what_its_strings_hold(capped, path):
    def two_calls(arguments):
        text = json.dumps({"a": arguments}, separators=(",", ":"))
        if path == CHAT:
            call = {"function": {"name": "f", "arguments": text}}
            return talk(path, [{"role": "assistant", "tool_calls": [call] * 2}])
        if path == RESPONSES:
            call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": text}
            return talk(path, [call] * 2)
        call = {"type": "tool_use", "id": "a", "name": "f", "input": {"a": arguments}}
        return talk(path, [{"role": "assistant", "content": [call] * 2}])

    half = 1 << 18
    refused = send(capped, path, two_calls([0] * half))
    assert refused.status_code == 400 and "more than 524288 JSON values" in refused.text
    fields = {**two_calls('"' + "," * half), "chat_template": "a"}
    assert send(capped, path, fields).status_code == 200


def test_a_body_of_empty_lists_is_refused_before_it_is_built(capped):
    assert "JSON values" in send(capped, COMPLETIONS, {"prompt": [[]] * (1 << 21)}).text


@full
def test_a_conversation_holds_no_more_than_a_body(capped):
    turn = {"input": "a b " * (9 << 18)}
    first = send(capped, RESPONSES, turn).json()["id"]
    for store in (True, False):
        refused = send(capped, RESPONSES, {**turn, "previous_response_id": first, "store": store})
        assert "conversation of more than 16777216 bytes" in refused.text


@full
def test_the_store_drops_the_response_that_was_used_longest_ago(capped):
    def keep():
        return send(capped, RESPONSES, {"metadata": {"a": "b" * 15_000_000}}).json()["id"]

    def status(name):
        return capped.http.get(f"{RESPONSES}/{name}").status_code

    ids = [keep() for _ in range((1 << 28) // 15_000_000)]
    assert status(ids[0]) == 200
    keep()
    assert [status(name) for name in ids[:3]] == [200, 404, 200]
