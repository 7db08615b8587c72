"""Writes a Qwen checkpoint of a given shape, with random weights and a made-up vocabulary."""

import itertools
import json
import string
from pathlib import Path
from typing import Any

import numpy as np

from peers.safetensors_file import Bits, Shapes, truncate, write_tensors

Config = dict[str, Any]

END = "<|endoftext|>"
RESERVED = 257  # The single bytes, and END.
ARCHITECTURES = {
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "qwen3_5_text": "Qwen3_5ForCausalLM",
}


def cut(config: Config, layers: int) -> Config:
    """Cuts the vocabulary by as much as the layers, so that the head keeps its share of a step."""
    vocabulary = config["vocab_size"] * layers // config["num_hidden_layers"]
    return config | {"num_hidden_layers": layers, "vocab_size": vocabulary // 128 * 128}


def attention_shapes(config: Config, gated: bool) -> Shapes:
    hidden, width = config["hidden_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * width, config["num_key_value_heads"] * width
    return {
        "self_attn.q_proj.weight": (queries * (2 if gated else 1), hidden),
        "self_attn.k_proj.weight": (keys, hidden),
        "self_attn.v_proj.weight": (keys, hidden),
        "self_attn.o_proj.weight": (hidden, queries),
        "self_attn.q_norm.weight": (width,),
        "self_attn.k_norm.weight": (width,),
    }


def delta_net_shapes(config: Config) -> Shapes:
    hidden, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    mixed = values + 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"]
    return {
        "linear_attn.in_proj_qkv.weight": (mixed, hidden),
        "linear_attn.in_proj_z.weight": (values, hidden),
        "linear_attn.in_proj_a.weight": (heads, hidden),
        "linear_attn.in_proj_b.weight": (heads, hidden),
        "linear_attn.conv1d.weight": (mixed, 1, config["linear_conv_kernel_dim"]),
        "linear_attn.A_log": (heads,),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.norm.weight": (config["linear_value_head_dim"],),
        "linear_attn.out_proj.weight": (hidden, values),
    }


def mlp_shapes(config: Config) -> Shapes:
    hidden, experts = config["hidden_size"], config.get("num_experts", 0)
    inner = config["moe_intermediate_size" if experts else "intermediate_size"]
    shapes = {"mlp.gate.weight": (experts, hidden)} if experts else {}
    for mlp in [f"mlp.experts.{expert}" for expert in range(experts)] or ["mlp"]:
        shapes[f"{mlp}.gate_proj.weight"] = shapes[f"{mlp}.up_proj.weight"] = (inner, hidden)
        shapes[f"{mlp}.down_proj.weight"] = (hidden, inner)
    return shapes


def tensor_shapes(config: Config) -> Shapes:
    hidden, interval = config["hidden_size"], config.get("full_attention_interval", 1)
    table = (config["vocab_size"], hidden)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = table
    for layer in range(config["num_hidden_layers"]):
        attends = (layer + 1) % interval == 0
        parts = {
            "input_layernorm.weight": (hidden,),
            "post_attention_layernorm.weight": (hidden,),
            **(attention_shapes(config, interval > 1) if attends else delta_net_shapes(config)),
            **mlp_shapes(config),
        }
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in parts.items()}
    return shapes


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


def write_random_model(config: Config, folder: Path) -> None:
    shapes = tensor_shapes(config)
    random = np.random.default_rng(0)
    levels = truncate(random.normal(0, 0.02, 1 << 16).astype(np.float32))
    # The hybrids add one to the weights of their norms.
    norm = 0 if "full_attention_interval" in config else 1

    def make(name: str) -> Bits:
        if name.endswith("norm.weight"):
            return truncate(np.full(shapes[name], 1 if "linear_attn" in name else norm, np.float32))
        tensor = levels[random.integers(0, len(levels), shapes[name], np.uint16)]
        if name in ("model.embed_tokens.weight", "lm_head.weight"):
            tensor[:RESERVED] = 0  # Never the greedy choice: half a character would not stream.
        return tensor

    write_tensors(folder / "model.safetensors", shapes, make)
    write_tokenizer(folder, config["vocab_size"])
    named = {"architectures": [ARCHITECTURES[config["model_type"]]], "eos_token_id": RESERVED - 1}
    (folder / "config.json").write_text(json.dumps(config | named))
