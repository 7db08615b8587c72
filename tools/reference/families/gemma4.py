"""Gemma 4: a model like the small sizes, one with experts, and the unified one."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from families import FULL, SLIDING, Family

TEXT: dict[str, Any] = {
    "hidden_size": 48,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 24,
    "final_logit_softcapping": 4.0,
    "rope_parameters": {
        FULL: {"rope_type": "proportional", "rope_theta": 3e3, "partial_rotary_factor": 0.25},
        SLIDING: {"rope_type": "default", "rope_theta": 500.0},
    },
}
ONE_PROJECTION = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "patch_size": 2,
    "position_embedding_size": 4,
}


def adjust(model: Any) -> None:
    """Draws the scalars. Scores are not scaled, so the queries' gains keep attention soft."""
    for name, tensor in model.state_dict().items():
        if name.endswith("layer_scalar"):
            tensor.uniform_(0.5, 1.2)
        elif name.endswith("q_norm.weight"):
            tensor.mul_(0.3)


def as_published(folder: Path, _model: Any) -> None:
    """Spells the wide heads as Google does, and adds tensors that transformers passes over."""
    config = json.loads((folder / "config.json").read_text())
    del config["text_config"]["per_layer_config"]
    config["text_config"] |= {"global_head_dim": 32, "num_global_key_value_heads": None}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")

    tensors = load_file(folder / "model.safetensors")
    attention = "model.language_model.layers.{}.self_attn.{}"
    for name in ("k_proj.weight", "v_proj.weight", "k_norm.weight"):
        tensors[attention.format(3, name)] = tensors[attention.format(0, name)].clone()
    # The scales of an FP8 cache. A layer that reads another's cache must not use its own.
    for layer, scale in enumerate([0.5, 0.125, 0.25, 8.0, 4.0]):
        tensors[attention.format(layer, "k_scale")] = torch.tensor(scale)
        tensors[attention.format(layer, "v_scale")] = torch.tensor(scale / 2)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


FAMILIES = {
    "gemma4": Family(
        dtype=torch.bfloat16,
        vision=VISION,
        config=TEXT
        | {
            "num_hidden_layers": 5,
            "layer_types": [SLIDING, FULL, SLIDING, SLIDING, FULL],
            "intermediate_size": 32,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 8,
            "vocab_size_per_layer_input": 512,
        },
        adjust=adjust,
        extend=as_published,
    ),
    "gemma4_moe": Family(
        dtype=torch.bfloat16,
        model_type="gemma4_text",
        fused_experts=True,
        config=TEXT
        | ONE_PROJECTION
        | {
            "layer_types": [SLIDING, FULL],
            "attention_bias": True,
            "hidden_size_per_layer_input": 0,
            "enable_moe_block": True,
            "num_experts": 6,
            "top_k_experts": 3,
            "moe_intermediate_size": 40,
        },
        adjust=adjust,
        # The last layer has full attention whatever the config says.
        variants={"all_sliding": {"layer_types": [SLIDING] * 2, "final_logit_softcapping": None}},
    ),
    "gemma4_unified": Family(
        dtype=torch.bfloat16,
        vision={"patch_size": 2, "mm_embed_dim": 8, "mm_posemb_size": 4, "output_proj_dims": 8},
        config=TEXT | ONE_PROJECTION | {"layer_types": [SLIDING, FULL]},
        adjust=adjust,
    ),
}
