"""Converts a checkpoint to GGUF, at the bits per weight that Lockstep gives each tensor."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from peers.random_model import Config
from peers.safetensors_file import Bits, Floats, read_tensors, widen

Type = gguf.GGMLQuantizationType

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "qwen3_5_text": gguf.MODEL_ARCH.QWEN35,
}
# By Lockstep's name for a format: the type of the layers' matrices, and that of the head.
TYPES = {
    "bf16": (Type.BF16, Type.BF16),
    "int8": (Type.Q8_0, Type.Q8_0),
    "int4": (Type.Q4_0, Type.Q8_0),
}
ROWS_AT_ONCE = 4096


def add_shape(writer: Any, config: Config) -> None:
    width = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    rope = config.get("rope_parameters", config)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(width)
    writer.add_value_length(width)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(width * rope.get("partial_rotary_factor", 1)))
    if "num_experts" in config:
        writer.add_expert_count(config["num_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    if "full_attention_interval" in config:
        heads = config["linear_num_value_heads"]
        if heads != config["linear_num_key_heads"]:
            raise ValueError("A hybrid needs as many heads of values as of keys to be converted.")
        writer.add_full_attention_interval(config["full_attention_interval"])
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(heads)
        writer.add_ssm_time_step_rank(heads)
        writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])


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
    """The tensors in llama.cpp's layout: experts stacked, and a Llama's rotary pairs adjacent."""
    tensors = read_tensors(folder)
    for name, tensor in tensors.items():
        if ".experts.0." in name:
            names = (
                name.replace("experts.0", f"experts.{i}") for i in range(config["num_experts"])
            )
            yield name.replace("experts.0", "experts"), np.stack([tensors[n] for n in names])
        elif config["model_type"] == "llama" and re.search(r"[qk]_proj", name):
            heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
            halves = tensor.reshape(heads, 2, -1, tensor.shape[-1])
            yield name, halves.swapaxes(1, 2).reshape(tensor.shape)
        elif ".experts." not in name:
            yield name.replace("dt_bias", "dt_proj.bias"), tensor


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


def write_gguf(folder: Path, format_name: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    layers, head = TYPES[format_name]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{layers.name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    for name, tensor in arrange(folder, config):
        new_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if tensor.ndim == 1 or re.search(r"conv1d|mlp\.gate\.", name):
            writer.add_tensor(new_name, small_tensor(name, tensor, config))
        else:
            kind = layers if ".layers." in name else head
            writer.add_tensor(new_name, encode(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
