"""vllm#27210: concurrent tool calls in FP8 with EAGLE, where a draft outruns the grammar."""

import json
from functools import partial

import jsonschema
import pytest
from agents import (
    DRAFTERS,
    MARKER,
    ROUTE,
    TOOLS,
    TRAINED,
    WEATHER,
    auto_tools,
    calls,
    named,
    schema_format,
    tool,
    valid_calls,
    without_ids,
)
from derived import fp8_coder
from harness import CHAT, PLAIN, TINY, Server
from ranks import STEADY, assert_unharmed, drafts, in_one_batch, verified

K = 5
EOS = 2
# A user's message scripts the drafts, special tokens and all. Nothing else is to be in a prompt, so
# requests bring the model's template as their own, which keeps tools from being written into it.
SCRIPTABLE = ("--allow-special-tokens-in-messages", "--trust-request-chat-template")
CHATML = json.loads((TINY / "tokenizer_config.json").read_text())["chat_template"]


@pytest.fixture(scope="module")
def coder(tmp_path_factory):
    folder = fp8_coder().save(tmp_path_factory.mktemp("27210"))
    return (folder, "--threads", 1, *auto_tools("qwen3_coder"), *SCRIPTABLE)


def agent_request(seed):
    """The prompt holds calls and answers, so that drafts run through and past a grammar's end."""
    example = (
        "<tool_call>\n<function=route>\n<parameter=stops>\n[]\n</parameter>\n</function>\n"
        '</tool_call><|im_end|>more {"name": "route", "arguments": {"stops": ["market"]}}\n'
        '</tool_call><|im_end|>more {"city": "Oslo", "unit": "celsius", "days": 3}<|im_end|>more'
    )
    once = {"parallel_tool_calls": False, "logit_bias": {MARKER["<tool_call>"]: 100}}
    kinds = [
        {"tools": TOOLS, "tool_choice": "required"},
        {"tools": TOOLS, "tool_choice": named("weather")},
        {"tools": TOOLS, "tool_choice": "auto", **once},
        {"response_format": schema_format(WEATHER)},
        {"structured_outputs": {"json": ROUTE}},
    ]
    messages = [{"role": "user", "content": example}]
    fields = {"logprobs": True, "return_token_ids": True, "temperature": 0 if seed % 20 == 1 else 1}
    return {"messages": messages, "seed": seed, **fields, **kinds[seed % 5]}


BODIES = [agent_request(seed) for seed in range(40)]


def ask(server, body):
    return without_ids(server.post(CHAT, **body, chat_template=CHATML)["choices"][0])


def valid_replies(flags):
    with Server(*flags, *PLAIN) as plain:
        choices = [ask(plain, body) for body in BODIES]
    for body, choice in zip(BODIES, choices, strict=True):
        assert choice["finish_reason"] != "length"
        if "tools" in body:
            assert valid_calls(choice["message"])
        else:
            schema = WEATHER if "response_format" in body else ROUTE
            jsonschema.validate(json.loads(choice["message"]["content"]), schema)
    return choices


def check_together(flags, expected, *methods):
    """Returns how many draft tokens were accepted and rejected, and how many each method made."""
    with Server(*flags, **STEADY) as server:
        assert in_one_batch(server, [partial(ask, server, body) for body in BODIES]) == expected
        assert_unharmed(server)
        return *drafts(server), *(verified(server, method) for method in methods)


@pytest.fixture(scope="module")
def expected(coder):
    return valid_replies(coder)


@pytest.mark.parametrize("length", [{}, {"adaptive": False}], ids=["as launched", "pinned"])
@pytest.mark.parametrize("method", ["eagle", "eagle3"])
def test_vllm_27210_concurrent_calls_are_valid(coder, expected, method, length):
    """40 calls and answers at once, `required`, named and strict, are valid: EAGLE and EAGLE-3."""
    config = {"method": method, "model": str(TRAINED / method), "num_speculative_tokens": K}
    flags = (*coder, "--speculative-config", json.dumps(config | length))
    assert min(check_together(flags, expected, method)) > 0


@pytest.mark.parametrize(
    ("drafter", "parser"), [("ngram", "hermes"), *((name, "qwen3_coder") for name in DRAFTERS)]
)
def test_vllm_27210_with_every_other_drafter(marked, drafter, parser):
    """The same with every other drafter."""
    target, speculation = DRAFTERS[drafter]
    flags = (*target, *marked[1:], *auto_tools(parser), *SCRIPTABLE)
    accepted, rejected = check_together((*flags, *speculation), valid_replies(flags))
    # A model that drafts for itself, with the same noise, has nothing to be wrong about.
    assert accepted > 0 and (rejected > 0 or drafter == "own draft model")


@pytest.fixture(scope="module")
def scripted(coder, tmp_path_factory):
    """Two servers for which a text has one spelling, so that a prompt can script the drafts."""
    folder = tmp_path_factory.mktemp("bytes")
    tokenizer = json.loads((coder[0] / "tokenizer.json").read_text())
    tokenizer["model"]["merges"] = []
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text((coder[0] / "tokenizer_config.json").read_text())
    config = {"method": "ngram", "num_speculative_tokens": K, "adaptive": False}
    config |= {"prompt_lookup_min": 1, "prompt_lookup_max": 32}
    flags = (*coder, "--tokenizer", folder)
    drafting = (*flags, "-sc", json.dumps(config))
    with Server(*drafting, **STEADY) as server, Server(*flags, *PLAIN) as plain:
        yield server, plain


def outcome_of(server, body, expected):
    """How many draft tokens were accepted and rejected on the way to the expected reply."""
    before = drafts(server)
    assert ask(server, body) == expected
    return tuple(now - was for now, was in zip(drafts(server), before, strict=True))


@pytest.mark.parametrize(
    ("choice", "script"),
    [
        *((c, s) for c in ("required", "named", "auto") for s in ("right", "wrong token")),
        ("required", "stops too soon"),
    ],
)
def test_vllm_27210_the_stop_token_at_each_draft_position(scripted, choice, script):
    """A scripted draft holds the stop token at each position: right, after a wrong token, early."""
    server, plain = scripted
    opener, closer = MARKER["<tool_call>"], MARKER["</tool_call>"]
    positions = set()
    for value in ("ABCDEF"[:length] for length in range(1, K + 2)):
        call = f"<tool_call>\n<function=f>\n<parameter=v>\n{value}\n</parameter>\n</function>\n"
        text = call + ("!" if script == "wrong token" else "</tool_call>")
        length = len(plain.tokenize(text))
        schema = {"properties": {"v": {"const": value}}, "required": ["v"]}
        body = {
            "messages": [{"role": "user", "content": f"{text}<|im_end|>and on it goes"}],
            "tools": [tool("f", schema | {"additionalProperties": False}, strict=True)],
            "tool_choice": named("f") if choice == "named" else choice,
            "parallel_tool_calls": script == "stops too soon",
            # The draft ends the grammar where it may end, and the model makes a second call.
            "min_tokens": length + 1 if script == "stops too soon" else 0,
            "allowed_token_ids": [*range(259), opener, closer],
            "logit_bias": {opener: 100, closer: 100, EOS: 75, plain.tokenize("\n")[0]: 50},
            "temperature": 0,
            "logprobs": True,
            "return_token_ids": True,
        }
        expected = ask(plain, body)
        count = 2 if script == "stops too soon" else 1
        assert calls(expected["message"]) == [("f", {"v": value})] * count
        assert expected["token_ids"][length - 1] == closer

        # Prefill gives one token, and each step K + 1. Position K is the model's own token.
        steps, position = divmod(length - 1, K + 1)
        positions.add(position)
        outcome = {
            "right": (K * steps + min(position + 1, K), 0),
            "wrong token": (K * steps + max(position - 1, 0), 0),  # The grammar cuts it there.
            # The early stop is rejected, and after the second call, the start of a third.
            "stops too soon": (2 * (K * steps + position), (position < K) + K - position),
        }[script]
        assert outcome_of(server, body, expected) == outcome
    assert positions == set(range(K + 1))
    assert_unharmed(server)


def test_vllm_27210_a_legal_wrong_token_before_the_end(scripted):
    """A draft with a legal but wrong token, the grammar's end and the stop token is rolled back."""
    server, plain = scripted
    for position in range(K):
        right, wrong = ("ABCD"[:position] + last for last in "QZ")
        body = {
            "messages": [{"role": "user", "content": f'assistant\n"{wrong}"<|im_end|>and on'}],
            "structured_outputs": {"json": {"enum": [right, wrong]}},
            "logit_bias": {plain.tokenize("Q")[0]: 100},
            "allowed_token_ids": list(range(259)),
            "temperature": 0,
            "logprobs": True,
        }
        expected = ask(plain, body)
        assert expected["message"]["content"] == f'"{right}"'
        # Z, the quotation mark and the stop token, as far as the draft reaches.
        outcome = (position, min(3, K - position))
        assert outcome_of(server, body, expected) == outcome
    assert_unharmed(server)
