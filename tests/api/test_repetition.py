"""`repetition_detection` ends a reply at the first token that completes a repetition."""

import pytest
from agents import NGRAM
from harness import CHAT, COMPLETIONS, HELLO, TINY, Server
from resumable import Resumable

BODY = {"prompt": [40, 41] * 6, "allowed_token_ids": [40, 41], "return_token_ids": True}


def detection(smallest, largest, count):
    sizes = {"min_pattern_size": smallest, "max_pattern_size": largest}
    return {"repetition_detection": sizes | {"min_count": count}}


def first_repetition(tokens, smallest, largest, count, min_tokens):
    """The length of the shortest beginning of `tokens` that ends in a repetition."""
    for end in range(max(min_tokens, 1), len(tokens)):
        head = tokens[:end]
        for size in range(max(smallest, 1), largest + 1):
            if size * count <= end and head[-size * count :] == head[-size:] * count:
                return end
    return len(tokens)


def test_a_reply_ends_at_its_first_repetition_with_drafts_too():
    rules = [(0, 1, 4, 0), (2, 2, 3, 0), (3, 5, 2, 0), (1, 3, 2, 20), (9, 4096, 3, 0), (0, 0, 0, 0)]
    reasons, accepted, rejected = set(), 0, 0
    with Server(TINY, "--threads", 1, *NGRAM) as server:
        for seed in range(4):
            body = BODY | {"seed": seed, "temperature": 1, "max_tokens": 40}
            free = server.complete(**body, num_speculative_tokens=0)
            for *rule, min_tokens in rules:
                reply = server.post(COMPLETIONS, **body, **detection(*rule), min_tokens=min_tokens)
                (choice,) = reply["choices"]
                end = first_repetition(free["token_ids"], *rule, min_tokens)
                assert choice["token_ids"] == free["token_ids"][:end]
                assert choice["text"] == free["text"][:end]
                ending = ("repetition", "repetition_detected") if end < 40 else ("length", None)
                assert (choice["finish_reason"], choice["stop_reason"]) == ending
                reasons.add(ending[0])
                details = reply["usage"]["completion_tokens_details"]
                accepted += details["accepted_prediction_tokens"]
                rejected += details["rejected_prediction_tokens"]
        assert server.metric("vllm:request_success_total", finished_reason="repetition") > 0
    assert len(reasons) == 2 and accepted > 0 and rejected > 0


def test_it_ends_a_chat_and_each_segment(server):
    fields = {"allowed_token_ids": [40], "return_token_ids": True, **detection(0, 1, 3)}
    (choice,) = server.post(CHAT, messages=HELLO, **fields)["choices"]
    assert (choice["token_ids"], choice["finish_reason"]) == ([40] * 3, "repetition")
    with Resumable(server, prompt=[5], **fields) as stream:
        stream.send(prompt=[6], final=True)
        segments = stream.read().segments()
    assert (stream.tokens, len(segments), stream.error) == (6, 2, None)


@pytest.mark.parametrize("rule", [(-1, 2, 2), (3, 2, 2), (0, 4097, 2), (0, 2, 1)], ids=str)
def test_rules_out_of_range_are_refused(server, rule):
    error = server.refusal(COMPLETIONS, prompt="a", **detection(*rule))
    assert error["param"] == "repetition_detection"
