"""Speculates with the reference drafters and records what happens, as README.md describes it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from drafters_language import sample_texts, word_ids
from drafters_networks import Drafter
from drafters_targets import Target
from torch import Tensor

K = 5
NEW_TOKENS = 64
PROMPTS = 16
SAMPLED_IDS = 16
RECORDED_ROUNDS = 8
SCRIPTED_ACCEPTANCE = (2, 0, 5, 1, 4, 3)
TARGET_MARGIN = 0.01  # The least lead of a greedy choice over the runner-up.


@dataclass(frozen=True)
class Reply:
    text: Tensor  # The prompt and its greedy continuation.
    prompt_length: int


@dataclass(frozen=True)
class Round:
    logits: Tensor
    accepted: int
    committed: Tensor  # The accepted drafts and one more token.
    details: Callable[[], dict[str, Any]]


def margins(logits: Tensor) -> Tensor:
    best = logits.topk(2).values
    return best[..., 0] - best[..., 1]


@functools.cache
def greedy_replies(target: Target) -> list[Reply]:
    """Replies free of near ties, so that every correct implementation of the target gives them."""
    torch.manual_seed(1)
    lengths = torch.randint(40, 61, (8 * PROMPTS,))
    texts = target.complete(sample_texts(len(lengths), 60 + NEW_TOKENS), lengths)
    assert torch.isin(texts, word_ids()).all()
    replies = []
    for text, length in zip(texts, lengths.tolist(), strict=True):
        text = text[: length + NEW_TOKENS]
        logits = target.model(text[None], use_cache=False).logits[0, length - 1 : -1]
        if margins(logits).min() >= TARGET_MARGIN:
            assert torch.equal(logits.argmax(-1), text[length:])
            replies.append(Reply(text, length))
        if len(replies) == PROMPTS:
            return replies
    raise RuntimeError(f"Only {len(replies)} replies of {target.name} are free of near ties.")


def greedy_rounds(drafter: Drafter, target: Target, reply: Reply) -> Iterator[Round]:
    text = reply.text
    features = target.trace(text[None]).features(drafter.boundaries)[0]
    known = reply.prompt_length + 1  # Prefill gives the first token.
    while (k := min(K, len(text) - known - 1)) > 0:
        inputs = (target, text[:known], features[: known - 1], k)
        logits = drafter.draft(*inputs)
        right = drafter.vocabulary[logits.argmax(-1)] == text[known : known + k]
        accepted = int(right.cumprod(0).sum())
        committed = text[known : known + accepted + 1]
        yield Round(logits, accepted, committed, functools.partial(drafter.details, *inputs))
        known += accepted + 1


def scripted_rounds(drafter: Drafter, target: Target, text: Tensor) -> Iterator[Round]:
    """Commits some drafts whatever the target thinks of them, then a word that was not drafted."""
    words = word_ids().flatten()
    for accepted in SCRIPTED_ACCEPTANCE:
        features = target.trace(text[None, :-1]).features(drafter.boundaries)[0]
        logits = drafter.draft(target, text, features, K)
        drafts = drafter.vocabulary[logits.argmax(-1)]
        others = words[~torch.isin(words, drafts)]
        committed = torch.cat([drafts[:accepted], others[torch.randint(len(others), (1,))]])
        details = functools.partial(drafter.details, target, text, features, K)
        yield Round(logits, accepted, committed, details)
        text = torch.cat([text, committed])


def rounded(values: Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]


def logit_record(drafter: Drafter, target: Target, trained: bool) -> dict[str, Any]:
    reply = greedy_replies(target)[0]
    start = reply.text[: reply.prompt_length + 1]
    torch.manual_seed(2)
    if trained:
        rounds = list(greedy_rounds(drafter, target, reply))[:RECORDED_ROUNDS]
    else:
        rounds = list(scripted_rounds(drafter, target, start))
    assert any(0 < each.accepted < K for each in rounds[:-1])
    rows = torch.randperm(len(drafter.vocabulary))[:SAMPLED_IDS].sort().values
    return {
        "target": target.name,
        "boundaries": drafter.boundaries,
        "k": K,
        "prompt": start[:-1].tolist(),
        "first_token": int(start[-1]),
        "sample_ids": drafter.vocabulary[rows].tolist(),
        "least_margin": round(min(float(margins(each.logits).min()) for each in rounds), 5),
        "rounds": [
            {
                "drafts": drafter.vocabulary[each.logits.argmax(-1)].tolist(),
                "max_logits": rounded(each.logits.amax(-1)),
                "sample_logits": [rounded(logits) for logits in each.logits[:, rows]],
                "accepted": each.accepted,
                "committed": each.committed.tolist(),
            }
            | each.details()
            for each in rounds
        ],
    }


def acceptance_record(drafter: Drafter, target: Target) -> dict[str, Any]:
    cases = []
    accepted: list[int] = []
    for reply in greedy_replies(target):
        counts = [each.accepted for each in greedy_rounds(drafter, target, reply)]
        accepted += counts
        cases.append(
            {
                "prompt": reply.text[: reply.prompt_length].tolist(),
                "output": reply.text[reply.prompt_length :].tolist(),
                "rounds": len(counts),
                "accepted": sum(counts),
            }
        )
    return {
        "new_tokens": NEW_TOKENS,
        "rounds": len(accepted),
        "accepted": sum(accepted),
        "accepted_by_position": [sum(count > i for count in accepted) for i in range(K)],
        "mean_length": round(1 + sum(accepted) / len(accepted), 4),
        "cases": cases,
    }
