"""Converts a checkpoint to GGUF, at the bits per weight that Lockstep gives each tensor."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from peers.gguf_keys import add_shape
from peers.random_model import draw, random_blocks
from peers.safetensors_file import Bits, Floats, read_tensors, widen
from peers.tensor_shapes import EMBEDDING, HEAD, Config, tensor_shapes

Type = gguf.GGMLQuantizationType

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "qwen3_5_text": gguf.MODEL_ARCH.QWEN35,
    "gemma4_text": gguf.MODEL_ARCH.GEMMA4,
    "glm4_moe_lite": gguf.MODEL_ARCH.DEEPSEEK2,
}
# How names must end for the `gguf` package to know them.
ENDINGS = {
    "dt_bias": "dt_proj.bias",
    "e_score_correction_bias": "e_score_correction.bias",
    "router.scale": "router.proj.scale",
    "router.per_expert_scale": "experts.down_proj.scale",
    "_proj": "_proj.weight",
    "layer_scalar": "layer_scalar.weight",
}
# By Lockstep's name for a format: the type of the layers' matrices, and that of the head.
TYPES = {
    "bf16": (Type.BF16, Type.BF16),
    "int8": (Type.Q8_0, Type.Q8_0),
    "int4": (Type.Q4_0, Type.Q8_0),
}
ROWS_AT_ONCE = 4096


def add_tokenizer(writer: Any, folder: Path, config: Config) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def arrange(folder: Path, config: Config) -> Iterator[tuple[str, Bits]]:
    """The tensors in llama.cpp's layout: a Llama's rotary pairs adjacent, and a latent's
    projections to keys and to values apart, the first of them transposed."""
    for name, tensor in read_tensors(folder).items():
        if config["model_type"] == "llama" and re.search(r"[qk]_proj", name):
            heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
            halves = tensor.reshape(heads, 2, -1, tensor.shape[-1])
            yield name, halves.swapaxes(1, 2).reshape(tensor.shape)
        elif "kv_b_proj" in name:
            by_head = tensor.reshape(config["num_attention_heads"], -1, tensor.shape[-1])
            keys, values = np.split(by_head, [config["qk_nope_head_dim"]], axis=1)
            yield name.replace("kv_b", "k_b"), keys.swapaxes(1, 2)
            yield name.replace("kv_b", "v_b"), values
        else:
            yield name, tensor


def known_name(name: str) -> str:
    """All experts of a layer get the same one."""
    for ending, known in ENDINGS.items():
        if name.endswith(ending):
            return name.removesuffix(ending) + known
    return re.sub(r"experts\.\d+", "experts", name)


def gemma_rope_divisors(config: Config) -> Floats:
    """llama.cpp leaves part of a head unrotated by dividing those frequencies away."""
    pairs = config["global_head_dim"] // 2
    rotated = pairs * config["rope_parameters"]["full_attention"]["partial_rotary_factor"]
    return np.where(np.arange(pairs) < rotated, 1, 1e30).astype(np.float32)


def small_tensor(name: str, tensor: Bits, config: Config) -> Floats:
    values = widen(tensor)
    if name.endswith("A_log"):
        return -np.exp(values)
    if "conv1d" in name:
        return values[:, 0]
    if "full_attention_interval" in config and "norm" in name and "linear_attn" not in name:
        return values + np.float32(1)
    return values


def encode(tensor: Bits, kind: Any) -> NDArray[np.uint8]:
    if kind == Type.BF16:
        return np.ascontiguousarray(tensor).view(np.uint8)
    rows = tensor.reshape(-1, tensor.shape[-1])
    parts = [
        gguf.quantize(widen(rows[first : first + ROWS_AT_ONCE]), kind)
        for first in range(0, len(rows), ROWS_AT_ONCE)
    ]
    return np.concatenate(parts).reshape(*tensor.shape[:-1], -1)


@functools.cache
def encoded_random_blocks(kind: Any) -> NDArray[np.uint8]:
    return encode(random_blocks(), kind)


def write_gguf(folder: Path, format_name: str, path: Path, is_random: bool) -> None:
    """A random model's matrices are drawn again, which is far quicker than quantising them."""
    config = json.loads((folder / "config.json").read_text())
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    layers, head = TYPES[format_name]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{layers.name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    if architecture == gguf.MODEL_ARCH.GEMMA4:
        writer.add_tensor("rope_freqs.weight", gemma_rope_divisors(config))

    drawn = tensor_shapes(config) if is_random else {}
    stacks: dict[str, dict[int, NDArray[np.uint8]]] = {}
    for name, tensor in arrange(folder, config):
        new_name = names.get_name(known_name(name), try_suffixes=(".weight", ".bias", ".scale"))
        if tensor.ndim == 1 or re.search(r"conv1d|mlp\.gate\.|router", name):
            writer.add_tensor(new_name, small_tensor(name, tensor, config))
            continue
        kind = head if name in (EMBEDDING, HEAD) else layers
        if name in drawn:
            encoded = draw(name, tensor.shape, encoded_random_blocks(kind))
        else:
            encoded = encode(tensor, kind)
        if expert := re.search(r"experts\.(\d+)", name):
            stacks.setdefault(new_name, {})[int(expert[1])] = encoded
        else:
            writer.add_tensor(new_name, encoded, raw_dtype=kind)
    for new_name in list(stacks):
        experts = [encoded for _, encoded in sorted(stacks.pop(new_name).items())]
        writer.add_tensor(new_name, np.stack(experts), raw_dtype=layers)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
