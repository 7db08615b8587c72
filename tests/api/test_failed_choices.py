"""When one choice of a request fails, its client gets the same with and without drafts."""

import json

from harness import COMPLETIONS, TINY, Server, join_choices
from resumable import Reader

NGRAM = {"method": "ngram", "num_speculative_tokens": 15, "adaptive": False}


def test_the_siblings_of_a_failed_choice_run_to_their_ends():
    flags = ("--speculative-config", json.dumps({**NGRAM, "prompt_lookup_min": 1}))
    with Server(TINY, "--threads", 1, *flags) as server:
        a, b = server.tokenize("a")[-1], server.tokenize("b")[-1]
        # Either branch ends in a token that is not allowed. The first is drafted without fail.
        body = {
            "prompt": [a] * 40,
            "n": 6,
            "max_tokens": 200,
            "allowed_token_ids": [a, b],
            "structured_outputs": {"regex": "a{70}c|b[ab]{39}c"},
        }

        def outcome(**more):
            with Reader(server, **body, **more) as reader:
                reader.read()
            texts = [choice["text"] for choice in join_choices(reader.events)]
            return texts, reader.error, server.refusal(COMPLETIONS, **body, **more)

        lengths = set()
        for seed in range(0, 24, 6):
            texts, streamed, whole = outcome(seed=seed, num_speculative_tokens=0)
            assert (texts, streamed, whole) == outcome(seed=seed)
            assert streamed == whole
            assert f"position {39 + len(texts[0])}." in whole["message"]
            lengths |= set(map(len, texts))
        assert lengths == {40, 70}
        accepted = server.metric("vllm:spec_decode_num_accepted_tokens_total")
        assert 0 < accepted < server.metric("vllm:spec_decode_num_draft_tokens_total")
