"""The features that the matrix combines, and the cases that cover every pair of their values."""

import itertools
from collections import namedtuple

import covertable


def compressed(**weights):
    group = {"targets": ["Linear"], "weights": weights}
    return {
        "quant_method": "compressed-tensors",
        "ignore": ["lm_head"],
        "config_groups": {"group_0": group},
    }


# A checkpoint's quantization_config.
STORED = {
    "gptq4": {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False, "desc_act": True},
    "gptq8": {"quant_method": "gptq", "bits": 8, "group_size": -1, "sym": True},
    "awq": {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"},
    "fp8_blocks": {"quant_method": "fp8", "weight_block_size": [16, 32]},
    "compressed4": compressed(num_bits=4, type="int", strategy="group", group_size=32),
    "compressed8": compressed(num_bits=8, type="int", strategy="channel", symmetric=False),
    "nvfp4": {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["lm_head"]},
    "mxfp4": compressed(num_bits=4, type="float", group_size=32),
}
FLOATS = ["bfloat16", "float16", "float32"]
WHILE_LOADING = ["int8", "int4", "fp8"]
WITHOUT_MTP = ["llama", "qwen2", "qwen3", "qwen3_moe", "gpt_oss", "gemma3"]
BOTH = [False, True]

FEATURES = {
    "family": [*WITHOUT_MTP, "qwen3_next", "qwen3_5", "qwen3_5_moe"],
    "weights": [*FLOATS, *WHILE_LOADING, *STORED],
    "cache": ["auto", "bfloat16", "float16", "fp8_e4m3", "fp8_e5m2"],
    "drafter": [
        "ngram",
        "suffix",
        "eagle",
        "eagle3",
        "mtp",
        "dflash",
        "dflash2",
        "dspark",
        "draft_model",
        "self",
    ],
    "length": [1, 4, 15, "adaptive"],
    "ranks": [1, 2, 3, 4],
    "prefix_caching": BOTH,
    "chunking": ["off", "by_step", "by_prompt"],
    "preemption": BOTH,
    "async_scheduling": BOTH,
    "constraint": ["none", "schema", "regex"],
    "tools": ["none", "auto", "required"],
    "reasoning": BOTH,
    "streaming_input": BOTH,
    "n": [1, 3],
    # In each case with scores, some requests name their alternatives with logprob_token_ids.
    "logprobs": ["none", "output", "prompt"],
    # Under "stop", some requests have stop strings, and some repetition_detection.
    "sampling": ["greedy", "temperature", "truncation", "penalties", "bans", "stop"],
    "at_limit": BOTH,
}
Case = namedtuple("Case", FEATURES)


def method_of(case):
    return "dflash" if case.drafter == "dflash2" else case.drafter


# The pairs that are left out, since no checkpoint can have them: these families have no MTP head.
IMPOSSIBLE = {(("family", family), ("drafter", "mtp")) for family in WITHOUT_MTP}


def values_of(case):
    return list(case._asdict().items())


def pairs_of(case):
    return set(itertools.combinations(values_of(case), 2))


def covering_array():
    has_head = {
        "operator": "or",
        "conditions": [
            {"operator": "ne", "left": "drafter", "value": "mtp"},
            {
                "operator": "not",
                "condition": {"operator": "in", "left": "family", "values": WITHOUT_MTP},
            },
        ],
    }
    return [Case(**row) for row in covertable.make(FEATURES, constraints=[has_head])]


def quick_cut(cases):
    """A few of them, among which is every value of every feature."""
    cut, seen = [], set()
    while True:
        best = max(cases, key=lambda case: (len(set(values_of(case)) - seen), -case.ranks))
        if seen.issuperset(values_of(best)):
            return cut
        cut.append(best)
        seen.update(values_of(best))
