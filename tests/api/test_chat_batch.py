"""Each conversation of a batch gets the reply that it would get alone."""

import pytest
from agents import NGRAM, TOOLS, auto_tools, tool, without_ids
from harness import CHAT, HELLO, Server, join_choices
from openapi import conforming

BATCH = "/v1/chat/completions/batch"
PROMPT_DATA = ("prompt_token_ids", "prompt_logprobs", "prompt_text")
CONVERSATIONS = [HELLO, [{"role": "system", "content": "Be brief."}, *HELLO], HELLO * 3]


@pytest.fixture(scope="module")
def reasoner(marked):
    flags = ("--reasoning-parser", "qwen3", *auto_tools("hermes"), *NGRAM)
    with Server(*marked, *flags, VLLM_MAX_COMPLETION_PROMPTS="20") as started:
        yield started


def assert_as_alone(server, conversations, **fields):
    """Returns the choices."""
    body = {"max_tokens": 24, "return_token_ids": True, **fields}
    batch = conforming(server.http.post(BATCH, json={"messages": conversations, **body}))
    body["seed"] = batch["seed"]
    alone = [server.post(CHAT, messages=messages, **body) for messages in conversations]
    expected = [
        without_ids(choice) | {key: reply[key] for key in PROMPT_DATA}
        for reply in alone
        for choice in reply["choices"]
    ]
    expected = [choice | {"index": i} for i, choice in enumerate(expected)]
    assert [without_ids(choice) for choice in batch["choices"]] == expected
    for count in ("prompt_tokens", "completion_tokens"):
        assert batch["usage"][count] == sum(reply["usage"][count] for reply in alone)
    return expected


@pytest.mark.parametrize(
    "fields",
    [
        {"return_prompt_text": True},
        {"seed": 1, "n": 2, "logprobs": True, "logprob_token_ids": [7], "prompt_logprobs": 1},
        {"seed": 1, "tools": TOOLS, "tool_choice": "required", "thinking_token_budget": 2},
        {"seed": 1, "truncate_prompt_tokens": 12, "stop": "e"},
    ],
    ids=["a drawn seed", "choices and scores", "calls", "truncation"],
)
def test_the_fields_apply_to_every_conversation(reasoner, fields):
    assert_as_alone(reasoner, CONVERSATIONS, **fields)


def test_each_conversation_has_its_own_echo_parser_and_grammar(reasoner):
    openings = ["<think>Hm", "<think>Hm</think>Well, ", "<think>"]
    conversations = [[*HELLO, {"role": "assistant", "content": text}] for text in openings]
    fields = {"continue_final_message": True, "guided_regex": "x{3}", "thinking_token_budget": 4}
    reasons, answers, _ = assert_as_alone(reasoner, conversations, **fields, echo=True, seed=1)
    assert reasons["message"]["content"].startswith(openings[0])
    assert reasons["message"]["reasoning"] and not answers["message"]["reasoning"]
    assert answers["message"]["content"] == openings[1] + "xxx"


def test_its_conversations_must_load_the_same_deferred_tools(reasoner):
    def loading(name):
        return [{"role": "user", "content": [{"type": "tool_reference", "name": name}]}]

    tools = [tool("a"), *(tool(name) | {"defer_loading": True} for name in "bc")]
    fields = {"tools": tools, "tool_choice": "required", "thinking_token_budget": 0, "seed": 1}
    assert_as_alone(reasoner, [loading("b"), loading("b") + HELLO], **fields)
    error = reasoner.refusal(BATCH, messages=[loading("b"), loading("c")], **fields)
    assert "`messages[1]` loads other deferred tools" in error["message"]


def test_a_stream_adds_up_to_the_whole_reply(server):
    body = {"messages": CONVERSATIONS, "seed": 1, "max_tokens": 9, "return_prompt_text": True}
    whole = server.post(BATCH, **body)["choices"]
    streamed = join_choices(server.stream(BATCH, **body))
    assert [(c["delta"]["content"], c["prompt_text"]) for c in streamed] == [
        (c["message"]["content"], c["prompt_text"]) for c in whole
    ]


def test_an_error_names_the_conversation(server):
    for messages, path in (
        ([HELLO, [{"content": "a"}]], "`messages[1][0].role`"),
        (HELLO, "`messages[0]` must be a list of messages"),
        ([], "at least one conversation"),
    ):
        error = server.refusal(BATCH, messages=messages)
        assert error["param"] == "messages" and path in error["message"]
    assert server.refusal(BATCH, messages=[HELLO, []])["param"] == "messages"


def test_the_work_of_a_batch_is_bounded(reasoner):
    assert "the limit is 20" in reasoner.refusal(BATCH, messages=[HELLO] * 21)["message"]
    assert "the limit is 20" in reasoner.refusal("/v1/completions", prompt=["a"] * 21)["message"]
    assert reasoner.refusal(BATCH, messages=[HELLO] * 20, n=52)["param"] == "n"
    padded = {"user": "u" * (1 << 20), "max_tokens": 1}
    assert len(reasoner.post(BATCH, messages=[HELLO] * 2, **padded)["choices"]) == 2
    assert "Split the batch" in reasoner.refusal(BATCH, messages=[HELLO] * 18, **padded)["message"]
    # A small body that counts as a large one goes to another thread.
    padded["user"] = "u" * 20_000
    assert len(reasoner.post(BATCH, messages=[HELLO] * 3, **padded)["choices"]) == 3
