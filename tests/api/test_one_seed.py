"""One sampled prompt with one seed, many times among changing traffic, on the real model."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import COMPLETIONS, Server

TIMES = 1000
PROMPT = "Red fish, blue fish, one fish, two fish. Red cat, blue cat, one"
SAMPLED = {"prompt": PROMPT, "temperature": 1, "max_tokens": 12, "logprobs": 2, "ignore_eos": True}
LOOKUP = {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_min": 1, "adaptive": False}
FLAGS = ("--speculative-config", json.dumps(LOOKUP), "--block-size", 16, "--threads", 1)


def neighbour(dice):
    """It may share the prompt's beginning, and has its own length, seed and options."""
    words = PROMPT.split()
    text = " ".join(words[: dice.randrange(len(words))] + dice.sample(words, dice.randint(1, 6)))
    options = [{"temperature": 0}, {"top_p": 0.9}, {"structured_outputs": {"regex": "[a-z ]+"}}]
    return {"prompt": text, "max_tokens": dice.randint(1, 12), **dice.choice(options)}


def manner(dice):
    """Fields that must not change the reply. A salt makes the prompt miss the cache."""
    salt = {"cache_salt": str(dice.random())} if dice.random() < 0.15 else {}
    return {"num_speculative_tokens": dice.choice([0, 1, 1, 2, 4]), **salt}


def steps_by_size(server):
    """For each bucket of tokens in a step that was not empty, the number of steps."""
    name = "vllm:iteration_tokens_total_bucket"
    totals = [(labels["le"], value) for n, labels, value in server.metrics() if n == name]
    below = [0, *(value for _, value in totals)]
    return {le: int(n - fewer) for (le, n), fewer in zip(totals, below, strict=False) if n > fewer}


@pytest.mark.full
def test_one_seed_gives_one_reply_a_thousand_times(real_model):
    dice = random.Random(0)
    replies, drafts, cached = Counter(), Counter(), Counter()
    with Server(real_model, *FLAGS, "--enable-prompt-tokens-details") as server:
        server.http.timeout = None

        def send(body):
            return server.post(COMPLETIONS, **body)

        while left := TIMES - replies.total():
            copies = min(left, dice.choice([1, 3, 8, 16, 32]))
            bodies = [{**SAMPLED, "seed": 1, **manner(dice)} for _ in range(copies)]
            bodies += [neighbour(dice) for _ in range(dice.randrange(9) if replies else 0)]
            dice.shuffle(bodies)
            # With fewer clients than requests, they join a batch that is under way.
            with ThreadPoolExecutor(dice.randint(1 + len(bodies) // 3, len(bodies) + 1)) as pool:
                answers = list(pool.map(send, bodies))
            for answer in (a for a, body in zip(answers, bodies, strict=True) if "seed" in body):
                replies[json.dumps(answer["choices"])] += 1
                drafts.update(answer["usage"]["completion_tokens_details"])
                cached[answer["usage"]["prompt_tokens_details"]["cached_tokens"]] += 1
        steps = steps_by_size(server)
        others = {send({**SAMPLED, "seed": seed})["choices"][0]["text"] for seed in range(2, 6)}

    print(
        f"\n{len(replies)} distinct of {replies.total()}; {drafts}; cached {cached}; steps {steps}"
    )
    assert list(replies.values()) == [TIMES]
    assert len(others) > 1, "the seed decides nothing"
    assert min(drafts["accepted_prediction_tokens"], drafts["rejected_prediction_tokens"]) > 0
    assert len(cached) > 1
    assert {"1", "8", "16", "32", "64"} <= {le.removesuffix(".0") for le in steps}
