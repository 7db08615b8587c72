import os

import pytest
from agents import family_template
from harness import CHAT, MODELS, Server

BLOCK = 16


@pytest.fixture(scope="module")
def hybrid():
    template = family_template("qwen3.5-think")
    flags = ("--chat-template", template, "--enable-prompt-tokens-details", "--threads", 1)
    with Server(MODELS / "qwen3_5_moe", *flags) as started:
        yield started


@pytest.mark.parametrize("words", range(40, 40 + BLOCK))
def test_a_second_turn_recomputes_at_most_two_blocks_of_what_it_shares(hybrid, words):
    # The template ends a prompt with <think>, and drops that from the history of the next turn.
    body = {"temperature": 0, "max_tokens": 24, "allowed_token_ids": [70], "return_token_ids": True}
    messages = [{"role": "user", "content": "Say" + " a" * words}]
    first = hybrid.post(CHAT, messages=messages, cache_salt=str(words), **body)
    assert hybrid.render(messages).endswith("<think>\n")
    assert first["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 0

    messages.append({"role": "assistant", "content": "Let me see.\n</think>\n\nIt is a."})
    messages.append({"role": "user", "content": "Once more."})
    second = hybrid.post(CHAT, messages=messages, cache_salt=str(words), **body)
    context = first["prompt_token_ids"] + first["choices"][0]["token_ids"]
    shared = len(os.path.commonprefix([context, second["prompt_token_ids"]]))
    assert 2 * BLOCK < shared < len(first["prompt_token_ids"])
    assert shared - second["usage"]["prompt_tokens_details"]["cached_tokens"] <= 2 * BLOCK

    cold = hybrid.post(CHAT, messages=messages, cache_salt=f"cold {words}", logprobs=True, **body)
    warm = hybrid.post(CHAT, messages=messages, cache_salt=str(words), logprobs=True, **body)
    assert warm["choices"] == cold["choices"]
