"""/inference/v1/generate gives the tokens and scores that a completion gives."""

import json

import pytest
from agents import NGRAM
from harness import COMPLETIONS, TINY, Server, join_choices
from openapi import conforming

GENERATE = "/inference/v1/generate"
PROMPT = [5, 6, 7, 8] * 6
# The bias makes the reply repeat itself in part, so that some drafts are right.
PARAMS = {"max_tokens": 60, "seed": 3, "ignore_eos": True, "logit_bias": {"5": 7, "6": 6}}


@pytest.fixture(scope="module")
def drafting():
    """Its model's defaults would leave one token to choose from."""
    defaults = ("--override-generation-config", json.dumps({"top_k": 1}))
    with Server(TINY, "--threads", 1, *NGRAM, *defaults) as started:
        yield started


def test_the_reply_is_a_completions_without_the_models_defaults(server, drafting):
    params = PARAMS | {"n": 2, "logprobs": 2, "prompt_logprobs": 1}
    body = {"token_ids": PROMPT, "sampling_params": params, "request_id": "mine"}
    reply = conforming(drafting.http.post(GENERATE, json=body))
    as_ids = {"return_token_ids": True, "return_tokens_as_token_ids": True}
    expected = server.post(COMPLETIONS, prompt=PROMPT, **params, **as_ids)["choices"]

    drafts = reply["usage"]["completion_tokens_details"]
    assert drafts["accepted_prediction_tokens"] > 0 < drafts["rejected_prediction_tokens"]
    assert (reply["request_id"], reply["output_mode"]) == ("generate-tokens-mine", "tokens")
    assert reply["prompt_token_ids"] is None
    scored = server.complete(PROMPT, max_tokens=1, prompt_logprobs=1)
    assert reply["prompt_logprobs"] == scored["prompt_logprobs"]
    for choice, other in zip(reply["choices"], expected, strict=True):
        assert choice["token_ids"] == other["token_ids"]
        assert "text" not in choice
        positions = zip(
            choice["logprobs"]["content"], other["logprobs"]["top_logprobs"], strict=True
        )
        for position, scores in positions:
            top = position.pop("top_logprobs")
            assert top[0] == position
            assert {f"token_id:{e['token_id']}": e["logprob"] for e in top} == scores
            assert sorted(e["rank"] for e in top)[:2] == [1, 2]


@pytest.mark.parametrize("mode", ["tokens", "text"])
def test_a_stream_adds_up_to_the_whole_reply(drafting, mode):
    body = {"token_ids": PROMPT, "sampling_params": PARAMS | {"logprobs": 1}, "output_mode": mode}
    events = drafting.stream(GENERATE, **body, return_token_ids=True)
    assert join_choices(events) == drafting.post(GENERATE, **body)["choices"]
    assert events[0]["prompt_token_ids"] == PROMPT
    assert {event["output_mode"] for event in events} == {mode}


def test_text_comes_on_request_and_a_constraint_binds_it(server):
    params = {"structured_outputs": {"choice": ["yes", "no"]}, "seed": 1}
    reply = server.post(GENERATE, token_ids=PROMPT, sampling_params=params, output_mode="text")
    assert reply["choices"][0]["text"] in ("yes", "no")


def test_a_reply_without_a_limit_fills_the_context(server):
    reply = server.post(GENERATE, token_ids=[5] * 2000, sampling_params={"ignore_eos": True})
    assert len(reply["choices"][0]["token_ids"]) == 48


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"token_ids": []}, "`token_ids` must not be empty"),
        ({"token_ids": [512]}, "512"),
        ({"output_mode": "derender"}, "/v1/chat/completions"),
        ({"content_parts": [{"type": "image_url"}]}, "`content_parts`"),
        ({"sampling_params": {"trace_decode_token_ids": [5]}}, "trace_decode_token_ids"),
        (
            {"sampling_params": {"structured_outputs": {"regex": "a"}}, "reasoning_ended": False},
            "`reasoning_ended`",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(server, fields, named):
    body = {"token_ids": PROMPT, "sampling_params": {}} | fields
    assert named in server.refusal(GENERATE, **body)["message"]
