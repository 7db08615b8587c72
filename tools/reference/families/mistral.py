"""Mistral, and Mistral 3, whose folder also holds Mistral's own layout, as published ones do."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from families import FULL, SLIDING, Family

HIDDEN, WIDTH, HEADS, KV_HEADS, HEAD_DIM = 32, 64, 4, 2, 32
TRAINED = "original_max_position_embeddings"
TEXT = {
    "model_type": "ministral3",
    "vocab_size": 512,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2048,
    "hidden_size": HIDDEN,
    "intermediate_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD_DIM,
    "rms_norm_eps": 1e-5,
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 1e4,
        "factor": 64.0,
        TRAINED: 32,
        "beta_fast": 4.0,
        "beta_slow": 0.5,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
        "llama_4_scaling_beta": 0.3,
    },
}
WINDOWED = TEXT | {
    "sliding_window": 24,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
}
PARAMS = {
    "dim": HIDDEN,
    "n_layers": 2,
    "head_dim": HEAD_DIM,
    "hidden_dim": WIDTH,
    "n_heads": HEADS,
    "n_kv_heads": KV_HEADS,
    "rope_theta": 1e4,
    "norm_eps": 1e-5,
    "vocab_size": 512,
    "tied_embeddings": False,
    "max_position_embeddings": 2048,
    "llama_4_scaling": {TRAINED: 32, "beta": 0.3},
    "q_lora_rank": None,
    "qk_nope_head_dim": None,
    "quantization": {"qformat_weight": "fp8_e4m3", "qscheme_act": "TENSOR"},
    "yarn": {TRAINED: 32, "factor": 64, "apply_scale": False, "beta": 4, "alpha": 0.5},
    "vision_encoder": {"hidden_size": 16},
}
MATRICES = {
    "attention.wq": "self_attn.q_proj",
    "attention.wk": "self_attn.k_proj",
    "attention.wv": "self_attn.v_proj",
    "attention.wo": "self_attn.o_proj",
    "feed_forward.w1": "mlp.gate_proj",
    "feed_forward.w2": "mlp.down_proj",
    "feed_forward.w3": "mlp.up_proj",
}
SCALE = 2.0**-7  # A power of two, so that bfloat16 holds each FP8 weight exactly.


def round_to_fp8(model: Any) -> None:
    for layer in model.model.language_model.layers:
        for module in MATRICES.values():
            weight = layer.get_submodule(module).weight
            weight.copy_((weight / SCALE).to(torch.float8_e4m3fn).float() * SCALE)


def pair_neighbours(weight: Any) -> Any:
    """Undoes what vLLM does to the rows of Mistral's queries and keys."""
    return weight.view(-1, 2, HEAD_DIM // 2, HIDDEN).transpose(1, 2).reshape(-1, HIDDEN)


def write_own_layout(folder: Path, model: Any) -> None:
    text = model.model.language_model
    tensors = {
        "tok_embeddings.weight": text.embed_tokens.weight,
        "norm.weight": text.norm.weight,
        "output.weight": model.lm_head.weight,
        "vision_encoder.ln_pre.weight": torch.ones(16),
        "vision_language_adapter.w_in.weight": torch.ones(2, 2),
        "patch_merger.merging_layer.weight": torch.ones(2, 2),
        "pre_mm_projector_norm.weight": torch.ones(16),
    }
    for i, layer in enumerate(text.layers):
        tensors[f"layers.{i}.attention_norm.weight"] = layer.input_layernorm.weight
        tensors[f"layers.{i}.ffn_norm.weight"] = layer.post_attention_layernorm.weight
        for own, module in MATRICES.items():
            weight = layer.get_submodule(module).weight.float()
            if own.endswith(("wq", "wk")):
                weight = pair_neighbours(weight)
            tensors[f"layers.{i}.{own}.weight"] = (weight / SCALE).to(torch.float8_e4m3fn)
            tensors[f"layers.{i}.{own}.qscale_weight"] = torch.tensor(SCALE).bfloat16()
            tensors[f"layers.{i}.{own}.qscale_act"] = torch.tensor(0.5).bfloat16()
    save_file(tensors, folder / "consolidated.safetensors")
    (folder / "params.json").write_text(json.dumps(PARAMS, indent=2) + "\n")


FAMILIES = {
    "mistral": Family(
        dtype=torch.bfloat16,
        config={key: value for key, value in WINDOWED.items() if key != "model_type"},
    ),
    "mistral3": Family(
        dtype=torch.bfloat16,
        config=TEXT,
        vision={
            "model_type": "pixtral",
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "image_size": 4,
            "patch_size": 2,
        },
        outer={"tie_word_embeddings": False},
        adjust=round_to_fp8,
        extend=write_own_layout,
        variants={
            "mistral": {"text_config": WINDOWED | {"model_type": "mistral"}},
            "ministral": {
                "text_config": WINDOWED
                | {"model_type": "ministral", "layer_types": [FULL, SLIDING]}
            },
        },
    ),
}
