"""The synthetic language that the tiny targets and their drafters learn.

A word is three digits. Each is one more than the same digit of an earlier word: the last word, the
one before it, and the eighth from the end. A drafter thus needs its token, its feature and its
cache, all at the right positions. The cycles have different lengths, so text hardly ever repeats.

After a word whose first or second digit is 0, the third is random. There the target's greedy choice
is an accident of its weights that no drafter can learn, which keeps acceptance from saturating.
"""

import math

import torch
from tiny_models import COMMON, SPECIAL, TOKENS
from torch import Tensor

WIDTH = 64
ROWS = 512
assert COMMON["vocab_size"] == ROWS

BASES = (11, 7, 5)
LAGS = (1, 2, 8)


def word_ids() -> Tensor:
    """The token id of each word, indexed by its digits. No word is a special token."""
    order = torch.randperm(TOKENS - len(SPECIAL), generator=torch.Generator().manual_seed(0))
    return (order[: math.prod(BASES)] + len(SPECIAL)).view(BASES)


def sample_words(count: int) -> Tensor:
    """The ids of different words, ascending."""
    words = word_ids().flatten()
    return words[torch.randperm(len(words))[:count]].sort().values


def sample_texts(count: int, length: int) -> Tensor:
    digits = [torch.randint(base, (count, length)) for base in BASES]
    for digit, base, lag in zip(digits[:2], BASES, LAGS, strict=False):
        for t in range(lag, length):
            digit[:, t] = (digit[:, t - lag] + 1) % base
    first, second, third = digits
    free = (first == 0) | (second == 0)
    for t in range(LAGS[2], length):
        third[:, t] = torch.where(
            free[:, t - 1], third[:, t], (third[:, t - LAGS[2]] + 1) % BASES[2]
        )
    return word_ids()[first, second, third]


def embedding_and_head() -> tuple[Tensor, Tensor]:
    """Tables with one direction per digit value, which spare training the search for the digits.

    Both targets keep these unchanged, so that one drafter can serve both.
    """
    generator = torch.Generator().manual_seed(0)
    digits = torch.cartesian_prod(*(torch.arange(base) for base in BASES))
    one_hot = torch.cat([torch.eye(base)[digits[:, i]] for i, base in enumerate(BASES)], dim=1)
    directions = torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=generator)).Q
    read, written, constant = directions[: sum(BASES)], directions[-sum(BASES) :], directions[31]
    words = word_ids().flatten()

    # The constant lets a head attend by position alone.
    embedding = 0.2 * torch.randn(ROWS, WIDTH, generator=generator) + 4 * constant
    embedding[words] += 4 * one_hot @ read
    head = 0.004 * torch.randn(ROWS, WIDTH, generator=generator)
    head[words] += 1.5 * one_hot @ written
    return embedding, head
