"""KL divergence from lists of the likeliest tokens."""

import math

Logprobs = dict[int, float]


def divergence(reference: Logprobs, other: Logprobs) -> float:
    """KL(reference || other), given that the token is one that both list.

    The mass that a list leaves over cannot be used: ik_llama.cpp counts it twice in normalising.
    """
    shared = reference.keys() & other.keys()
    p_sum, q_sum = (math.fsum(math.exp(side[t]) for t in shared) for side in (reference, other))
    terms = (math.exp(reference[t]) * (reference[t] - other[t]) for t in shared)
    return math.fsum(terms) / p_sum + math.log(q_sum / p_sum)
