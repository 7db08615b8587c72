"""A request can name the tokens whose log-probabilities it gets at each position."""

import json

import pytest
from agents import NGRAM
from harness import CHAT, COMPLETIONS, HELLO, MODELS, TINY, Server

BY_ID = {"return_tokens_as_token_ids": True, "return_token_ids": True}


def by_id(top):
    return {int(key.removeprefix("token_id:")): value for key, value in top.items()}


def test_they_are_those_of_transformers():
    expected = json.loads((MODELS / "expected" / "llama.json").read_text())
    listed = list(range(511, 0, -2))
    with Server(TINY, "--dtype", "float32", "--threads", 1) as server:
        for position, row in expected["rows"].items():
            prompt = expected["tokens"][: int(position) + 1]
            fields = {"logprobs": 0, "logprob_token_ids": listed, "max_tokens": 1}
            choice = server.complete(prompt, **fields, **BY_ID)
            scores = by_id(choice["logprobs"]["top_logprobs"][0])
            assert list(scores) == list(dict.fromkeys(choice["token_ids"] + listed))
            assert scores == pytest.approx({token: row[token] for token in scores}, abs=1e-4)


@pytest.mark.parametrize("mode", ["raw_logprobs", "processed_logits"])
def test_drafts_or_not_they_are_the_bits_of_the_whole_vocabulary(mode):
    body = {"prompt": [40, 41] * 8, "allowed_token_ids": [40, 41], "max_tokens": 30, **BY_ID}
    body |= {"seed": 2, "temperature": 0.7, "frequency_penalty": 0.1}
    flags = ("--logprobs-mode", mode, "--max-logprobs", -1, "--threads", 1, *NGRAM)
    with Server(TINY, *flags) as server:
        listed = server.post(COMPLETIONS, **body, logprobs=1, logprob_token_ids=[300, 41, 300])
        whole = server.complete(**body, logprobs=-1, num_speculative_tokens=0)
    assert min(listed["usage"]["completion_tokens_details"].values()) > 0
    assert [by_id(top) for top in listed["choices"][0]["logprobs"]["top_logprobs"]] == [
        {token: by_id(top)[token] for token in (own, 300, 41)}
        for own, top in zip(whole["token_ids"], whole["logprobs"]["top_logprobs"], strict=True)
    ]


@pytest.mark.parametrize(("own", "shown"), [(42, [42, 9, 8]), (8, [8, 9])])
def test_a_chat_lists_its_own_token_first_and_each_token_once(server, own, shown):
    fields = {"logprobs": True, "top_logprobs": 1, "logprob_token_ids": [9, 8], **BY_ID}
    reply = server.post(CHAT, messages=HELLO, max_tokens=2, allowed_token_ids=[own], **fields)
    first, second = reply["choices"][0]["logprobs"]["content"]
    for position in (first, second):
        top = position["top_logprobs"]
        assert [entry["token"] for entry in top] == [f"token_id:{token}" for token in shown]
        assert top[0]["logprob"] == position["logprob"]


def test_an_echoed_prompt_keeps_its_best_tokens(server):
    fields = {"echo": True, "logprobs": 2, "max_tokens": 1, "return_tokens_as_token_ids": True}
    *prompt, _ = server.complete([5, 6, 7], **fields)["logprobs"]["top_logprobs"]
    listed = server.complete([5, 6, 7], **fields, logprob_token_ids=[9])["logprobs"]["top_logprobs"]
    assert listed[:-1] == prompt
    assert list(listed[-1])[1:] == ["token_id:9"]


@pytest.mark.parametrize(
    "fields",
    [
        {"logprob_token_ids": [5], "logprobs": None},
        {"logprob_token_ids": [512]},
        {"logprob_token_ids": [-1]},
        {"logprob_token_ids": list(range(257))},
        {"logprob_token_ids": [5], "echo": True, "max_tokens": 0},
    ],
    ids=["no logprobs", "too high", "negative", "too many", "no output"],
)
def test_a_list_that_cannot_be_scored_is_refused(server, fields):
    error = server.refusal(COMPLETIONS, **{"prompt": "a", "logprobs": 0, **fields})
    assert error["param"] == "logprob_token_ids"


def test_an_empty_list_is_no_list(server):
    plain = server.complete("a", logprobs=2)
    assert server.complete("a", logprobs=2, logprob_token_ids=[]) == plain
