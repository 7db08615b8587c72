"""A bad request gets a 4xx that names the field, before anything runs or is sent."""

import pytest
from harness import CHAT, COMPLETIONS, HELLO

TOOLS = [{"type": "function", "function": {"name": "add"}}]

# The first field of each is the one at fault.
BAD_ANYWHERE = [
    {"temperature": -1},
    {"temperature": "hot"},
    {"temperature": 1e300},
    {"top_p": 0},
    {"top_k": -2},
    {"top_k": 1.5},
    {"min_p": 2},
    {"presence_penalty": 3},
    {"frequency_penalty": -3},
    {"repetition_penalty": 0},
    {"seed": 2**63},
    {"n": 0},
    {"n": 1025},
    {"n": 2**31 - 1},
    {"n": 2, "temperature": 0},
    {"n": 1024, "stop_token_ids": [5] * 20000},
    {"n": 1024, "stop": ["a" * 1024] * 17},
    {"max_tokens": 0},
    {"max_tokens": 2**40},
    {"min_tokens": 9, "max_tokens": 8},
    {"stop": [""]},
    {"stop": 5},
    {"stop": ["a"] * 257},
    {"stop": "a" * 1025},
    {"stop_token_ids": [512]},
    {"logit_bias": {"512": 1}},
    {"logit_bias": {"five": 1}},
    {"logit_bias": [1]},
    {"allowed_token_ids": []},
    {"allowed_token_ids": [-1]},
    {"allowed_token_ids": [2], "min_tokens": 1},
    {"bad_words": [""]},
    {"bad_words": ["a"] * 1025},
    {"prompt_logprobs": 21},
    {"truncate_prompt_tokens": 0},
    {"truncation_side": "middle"},
    {"stream_options": {"include_usage": True}, "stream": False},
    {"prompt_logprobs": 1, "stream": True},
    {"cache_salt": ""},
    {"num_speculative_tokens": -1},
    {"echo": "yes"},
    {"response_format": {"type": "yaml"}},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "a"}}},
    {"response_format": {"type": "structural_tag"}},
    {"structured_outputs": {}},
    {"structured_outputs": {"regex": "a", "choice": ["a"]}},
    {"structured_outputs": {"json": {"contains": {"type": "string"}}}},
    {"guided_regex": "a", "response_format": {"type": "json_object"}},
    {"guided_json": "{"},
    {"guided_grammar": "root ::= missing"},
    {"guided_choice": []},
    {"prediction": {"type": "content"}},
    {"prediction": {"type": "other", "content": "a"}},
    {"thinking_token_budget": 5},
    # Not built, and not to be ignored.
    {"use_beam_search": True},
    {"best_of": 2},
    {"priority": 1},
    {"suffix": "end"},
    {"prompt_embeds": ["AAAA"]},
]

BAD_COMPLETIONS = [
    {"prompt": None},
    {"prompt": 5},
    {"prompt": [[]]},
    {"prompt": [1, "a"]},
    {"prompt": [2**32 + 5]},
    {"prompt": ["fine", None]},
    {"prompt": [[5], [5, 512]]},
    {"prompt": ["a"] * 1025},
    {"logprobs": 21},
    {"logprobs": -1},
    {"logprobs": 20, "n": 1024, "max_tokens": 2000},
]

BAD_CHATS = [
    {"messages": None},
    {"messages": []},
    {"messages": ["Hi"]},
    {"messages": [None]},
    {"messages": [{"content": "Hi"}]},
    {"messages": [{"role": "user", "content": 5}]},
    {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
    {"messages": [{"role": "assistant", "tool_calls": [{"function": {}}]}]},
    {"messages": [{"role": "x", "tool_calls": [{"function": {"arguments": "{}"}}]}]},
    {"max_completion_tokens": 0},
    {"logprobs": 5},
    {"top_logprobs": 2},
    {"top_logprobs": 21, "logprobs": True},
    {"continue_final_message": True, "add_generation_prompt": True},
    {"chat_template": "{{ 1 }}"},
    {"chat_template_kwargs": []},
    {"reasoning_effort": "extreme"},
    {"tools": [{}], "tool_choice": "none"},
    {"tool_choice": None, "tools": TOOLS},
    {"tools": TOOLS * 2, "tool_choice": "required"},
    {"tools": [{"function": {"name": "a>b"}}], "tool_choice": "required"},
    {"tools": [{"function": {"name": "a", "parameters": []}}], "tool_choice": "required"},
    {"tool_choice": "always", "tools": TOOLS},
    {"tool_choice": {"type": "function", "function": {"name": "other"}}, "tools": TOOLS},
    {"tool_choice": {"function": {"name": "add"}}, "tools": TOOLS, "guided_regex": "a"},
    {"tool_choice": "required", "tools": TOOLS, "guided_regex": "a"},
    {"tool_choice": "required"},
]

CASES = [(COMPLETIONS, {"prompt": "Hi"}, bad) for bad in BAD_ANYWHERE + BAD_COMPLETIONS] + [
    (CHAT, {"messages": HELLO}, bad) for bad in BAD_ANYWHERE + BAD_CHATS
]


@pytest.mark.parametrize(
    ("path", "good", "bad"), CASES, ids=[f"{path[4:8]} {bad!s:.60}" for path, _, bad in CASES]
)
def test_the_field_at_fault_is_named(server, path, good, bad):
    before = server.metric("vllm:request_success_total")
    for stream in (False, True):
        error = server.refusal(path, **{"stream": stream, **good, **bad})
        assert (error["type"], error["param"]) == ("BadRequestError", next(iter(bad))), error
    assert server.metric("vllm:request_success_total") == before


def test_an_unsupported_field_that_asks_for_nothing_is_accepted(server):
    idle = {"functions": [], "logits_processors": [], "prompt_embeds": []}
    assert server.complete("Hi", max_tokens=1, thinking_token_budget=-1, **idle)["finish_reason"]
    assert server.refusal(COMPLETIONS, prompt=None, **idle)["param"] == "prompt"


def test_what_is_just_within_the_limits_is_served(server):
    fields = {"stop": ["a" * 1024] * 256, "bad_words": ["zq"] * 1024, "max_tokens": 1}
    assert server.complete([5] * 2047, **fields)["finish_reason"]
    assert len(server.post(COMPLETIONS, prompt=[5], n=1024, max_tokens=1)["choices"]) == 1024


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b'{"prompt": "\\ud80"}', b"[" * 100000]
)
def test_a_body_that_is_no_json_object_is_refused(server, body):
    response = server.http.post(COMPLETIONS, content=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, None)


def test_an_unknown_model_is_not_found(server):
    for path in (COMPLETIONS, CHAT, "/tokenize", "/detokenize"):
        error = server.refusal(path, 404, model="other", prompt="Hi", messages=HELLO, tokens=[5])
        assert (error["type"], error["param"]) == ("NotFoundError", "model")


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"prompt": [5] * 2040, "max_tokens": 9}, "9 output tokens and your prompt contains 2040 "),
        ({"prompt": [5] * 2048}, "contains 2048 input tokens"),
        ({"prompt": [5], "max_tokens": 2**31 - 1}, "total of 2147483648 tokens"),
        ({"prompt": "é word" * 1_000_000}, "contains at least "),
    ],
    ids=["sum", "prompt", "huge limit", "huge prompt"],
)
def test_an_overflow_is_worded_as_agents_expect(server, fields, counts):
    error = server.refusal(COMPLETIONS, **fields)
    assert error["param"] == "input_tokens"
    assert "maximum context length is 2048 tokens" in error["message"]
    assert counts in error["message"]


def test_automatic_tool_choice_is_refused_in_words_that_clients_match(server):
    message = server.refusal(CHAT, messages=HELLO, tools=TOOLS, tool_choice="auto")["message"]
    assert "--enable-auto-tool-choice" in message
    assert "--tool-call-parser" in message


def test_the_tokenizer_routes_check_their_input(server):
    assert server.refusal("/tokenize")["param"] == "prompt"
    for tokens in (None, [-1], [512], ["a"]):
        assert server.refusal("/detokenize", tokens=tokens)["param"] == "tokens"
