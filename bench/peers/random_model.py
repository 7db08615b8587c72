"""Writes a checkpoint of a given shape, with random weights and a made-up vocabulary."""

import functools
import itertools
import json
import math
import string
import zlib
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from peers.safetensors_file import Bits, truncate, write_tensors
from peers.tensor_shapes import EMBEDDING, HEAD, Config, tensor_shapes

END = "<|endoftext|>"
RESERVED = 257  # The single bytes, and END.
ARCHITECTURES = {
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "qwen3_5_text": "Qwen3_5ForCausalLM",
    "gemma4_text": "Gemma4ForCausalLM",
    "glm4_moe_lite": "Glm4MoeLiteForCausalLM",
}
BLOCK = 32  # Weights that are quantised together.
# The values of the tensors that are not random, by how their names end. The first match counts.
GAINS = {"norm.weight": 1, "norm_1.weight": 1, "norm_2.weight": 1, "scale": 1, "layer_scalar": 1}
# Random attention gives all tokens much the same result, which would send them to the same
# experts. Small gains keep it from drowning the tokens' own features.
FAMILY_GAINS: dict[str, dict[str, float]] = {
    "gemma4_text": {"k_norm.weight": 1 / 8, "post_attention_layernorm.weight": 1 / 4},
    "glm4_moe_lite": {"kv_a_layernorm.weight": 1 / 8, "e_score_correction_bias": 0},
    "qwen3_5_text": {"linear_attn.norm.weight": 1, "norm.weight": 0},  # It adds one to these.
}


def cut(config: Config, layers: int) -> Config:
    """Cuts the vocabulary by as much as the layers, so that the head keeps its share of a step."""
    vocabulary = config["vocab_size"] * layers // config["num_hidden_layers"]
    return config | {"num_hidden_layers": layers, "vocab_size": vocabulary // 128 * 128}


def write_tokenizer(folder: Path, size: int) -> None:
    """Byte-level BPE in which every other token is a word, so that each one streams at once."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    single_bytes = [chr(code) for code in [*visible, *range(256, 512 - len(visible))]]
    space = chr(256 + ord(" "))
    words = (
        space + "".join(letters)
        for length in itertools.count(1)
        for letters in itertools.product(string.ascii_lowercase, repeat=length)
    )
    tokens = [*single_bytes, END, *itertools.islice(words, size - RESERVED)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    options = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "added_tokens": [{"id": tokens.index(END), "content": END, "special": True, **options}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": [f"{space} {letter}" for letter in string.ascii_lowercase],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": END}))


@functools.cache
def random_blocks() -> Bits:
    values = np.random.default_rng(0).normal(0, 0.02, (1 << 18, BLOCK))
    return truncate(values.astype(np.float32))


def draw(name: str, shape: tuple[int, ...], blocks: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A tensor's bytes, given those of `random_blocks` in any format. Each row is a run of blocks,
    so the same tensor can be had in every format without quantising all of it."""
    length = math.ceil(shape[-1] / BLOCK)
    runs = sliding_window_view(blocks.ravel(), length * blocks.shape[1])[:: blocks.shape[1]]
    random = np.random.default_rng(zlib.crc32(name.encode()))
    rows = runs[random.integers(0, len(runs), math.prod(shape[:-1]))]
    if name in (EMBEDDING, HEAD):
        rows[:RESERVED] = 0  # Never the greedy choice: half a character would not stream.
    return rows.reshape(*shape[:-1], -1)


def write_random_model(config: Config, folder: Path) -> None:
    shapes = tensor_shapes(config)
    gains = [*FAMILY_GAINS.get(config["model_type"], {}).items(), *GAINS.items()]

    def make(name: str) -> Bits:
        shape = shapes[name]
        for ending, gain in gains:
            if name.endswith(ending):
                return truncate(np.full(shape, gain, np.float32))
        rows = draw(name, shape, random_blocks().view(np.uint8)).view(np.uint16)
        return np.ascontiguousarray(rows[..., : shape[-1]])

    write_tensors(folder / "model.safetensors", shapes, make)
    write_tokenizer(folder, config["vocab_size"])
    named = {"architectures": [ARCHITECTURES[config["model_type"]]], "eos_token_id": RESERVED - 1}
    (folder / "config.json").write_text(json.dumps(config | named))
