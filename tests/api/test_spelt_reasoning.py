"""Reasoning whose tags are not tokens of the vocabulary, so that a model can spell them freely."""

import json
import shutil

import pytest
from agents import NGRAM, TOOLS, auto_tools, chat, named, valid_calls
from harness import TINY, Server

PIECES = {text: 500 + i for i, text in enumerate([".</", "think>", "think>~", "<tool", "_call>"])}
ANSWER = "yes " * 8
# The model repeats the first half of a call's tag until the penalty makes it prefer the second.
CALLING = {
    "tools": TOOLS,
    "logit_bias": {PIECES["<tool"]: 60, PIECES["_call>"]: 50},
    "frequency_penalty": 2,
    "temperature": 0,
}


@pytest.fixture(scope="module")
def speller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pieces")
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    tokenizer["added_tokens"] += [
        {**tokenizer["added_tokens"][0], "id": i, "content": text, "special": False}
        for text, i in PIECES.items()
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copy(TINY / "tokenizer_config.json", folder)
    flags = ("--reasoning-parser", "qwen3", *auto_tools("hermes"), *NGRAM, "--threads", 1)
    with Server(TINY, "--tokenizer", folder, *flags) as started:
        yield started


def preferring(*pieces):
    """Fields under which the model writes each of these in turn, unless it is masked."""
    bias = {PIECES[text]: 100 - 20 * i for i, text in enumerate(pieces)}
    return {"logit_bias": bias, "repetition_penalty": 100, "temperature": 0}


@pytest.mark.parametrize("pieces", [(".</", "think>"), (".</", "think>~", "think>")])
def test_a_grammar_binds_all_that_follows_any_spelling_of_the_end(speller, pieces):
    fields = {"guided_regex": ANSWER + "[a-z]{6}", "logprobs": True, **preferring(*pieces)}
    prediction = {"type": "content", "content": f".</think>{ANSWER}zqzqzq"}
    reply = chat(speller, **fields, prediction=prediction)
    assert reply["token_ids"][:2] == [PIECES[".</"], PIECES["think>"]]
    assert (reply["reasoning"], reply["content"][:-6]) == (".", ANSWER)
    assert reply["accepted_prediction_tokens"] > 0
    assert reply["rejected_prediction_tokens"] > 0
    plain = chat(speller, **fields, num_speculative_tokens=0)
    assert (plain["token_ids"], plain["logprobs"]) == (reply["token_ids"], reply["logprobs"])


def test_a_spelt_call_ends_the_reasoning_and_is_bound(speller):
    reply = chat(speller, **CALLING, tool_choice=named("route"))
    assert set(reply["reasoning"].split("<tool")) == {""}
    assert valid_calls(reply) == ["route"]


def test_no_call_is_spelt_where_the_grammar_allows_none(speller):
    reply = chat(speller, **CALLING, guided_choice=["yes"], thinking_token_budget=12)
    assert (reply["reasoning"], reply["content"]) == ("<tool" * 12, "yes")


def test_a_budget_forces_nothing_into_the_answer(speller):
    fields = {"max_tokens": 12, "ignore_eos": True, **preferring(".</", "think>")}
    reply = chat(speller, **fields, thinking_token_budget=4)
    assert reply["reasoning"] == "."
    assert reply["token_ids"] == chat(speller, **fields)["token_ids"]
