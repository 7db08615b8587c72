"""Phi, Granite, Mellum, Muse Glimmer, Seed-OSS, and the language models of Qwen's VL families."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from families import FULL, SLIDING, Family

ROPE = {"rope_type": "default", "rope_theta": 1e4}
SMALL: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": None,
    "tie_word_embeddings": True,
    "rope_parameters": ROPE,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
GRANITE = {
    "embedding_multiplier": 6.0,
    "logits_scaling": 1.5,
    "residual_multiplier": 0.7,
    "attention_multiplier": 0.15,
}
LONG_ROPE = {
    "short_factor": [1.0, 1.1, 1.2, 1.5, 2.0, 2.5],
    "long_factor": [1.0, 1.5, 3.0, 7.0, 15.0, 30.0],
}
TRAINED = "original_max_position_embeddings"
MULTI_AXIS = {"rope_parameters": ROPE | {"mrope_section": [2, 3, 3]}}
QWEN_TOWER = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 2,
    "patch_size": 2,
    "out_hidden_size": 64,
}
QWEN3_TOWER = QWEN_TOWER | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]}


def store_experts_inputs_first(folder: Path, _: Any) -> None:
    """Qwen3-VL is published so."""
    tensors = load_file(folder / "model.safetensors")
    for name, tensor in tensors.items():
        if ".experts." in name:
            tensors[name] = tensor.transpose(1, 2).contiguous()
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


FAMILIES = {
    "phi3": Family(
        dtype=torch.bfloat16,
        config=SMALL
        | {
            "max_position_embeddings": 8192,
            TRAINED: 2048,
            "sliding_window": 40,
            "rope_parameters": ROPE
            | LONG_ROPE
            | {"rope_type": "longrope", "partial_rotary_factor": 0.75},
        },
        variants={
            # The prompt is beyond the short factors. These are the published spellings.
            "long": {
                TRAINED: 64,
                "sliding_window": 262144,
                "partial_rotary_factor": 0.75,
                "rope_theta": 1e4,
                "rope_parameters": None,
                "rope_scaling": LONG_ROPE | {"type": "longrope"},
            },
        },
    ),
    "granite": Family(
        dtype=torch.bfloat16,
        config=SMALL | GRANITE | {"attention_bias": True, "mlp_bias": True},
        variants={
            "as_seed_oss": {
                "model_type": "seed_oss",
                "architectures": ["SeedOssForCausalLM"],
                "head_dim": 16,
                "attention_out_bias": True,
            },
        },
    ),
    "granitemoehybrid": Family(
        dtype=torch.bfloat16,
        config=SMALL
        | GRANITE
        | {
            "num_local_experts": 0,
            "num_experts_per_tok": 0,
            "shared_intermediate_size": 64,
            "layer_types": [FULL, FULL],
            "position_embedding_type": "rope",
            "time_step_limit": None,
        },
    ),
    "mellum": Family(
        dtype=torch.bfloat16,
        config=SMALL
        | EXPERTS
        | {
            "num_hidden_layers": 3,
            "head_dim": 16,
            "layer_types": [SLIDING, FULL, SLIDING],
            "mlp_layer_types": ["sparse", "dense", "sparse"],
            "sliding_window": 24,
            "rope_parameters": {
                FULL: {"rope_type": "yarn", "rope_theta": 3e4, "factor": 16.0, TRAINED: 128},
                SLIDING: {"rope_type": "default", "rope_theta": 500.0},
            },
        },
    ),
    "muse_glimmer": Family(
        dtype=torch.bfloat16,
        config=SMALL
        | {
            "num_hidden_layers": 3,
            "intermediate_size": 64,
            "head_dim": 16,
            "tie_word_embeddings": False,
            "layer_types": [SLIDING, FULL, SLIDING],
            "layer_rope_theta": [1e4, 0, 1e4],
            "sliding_window": 24,
            "qk_scale_factor": 1.6,
            "output_multiplier": 1.4,
            "final_logit_softcapping": 6.0,
            "post_norm_eps": 0.01,
        },
        vision={
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "patch_size": 2,
            "pos_emb_height": 2,
            "pos_emb_width": 2,
        },
        outer={"out_hidden_size": 32, "projector_hidden_size": 8},
    ),
    "qwen2_5_vl": Family(
        dtype=torch.bfloat16,
        config=SMALL | MULTI_AXIS,
        vision=QWEN_TOWER | {"fullatt_block_indexes": [0]},
        outer={"tie_word_embeddings": True},
    ),
    "qwen3_vl": Family(
        dtype=torch.bfloat16,
        config=SMALL | MULTI_AXIS | {"head_dim": 16},
        vision=QWEN3_TOWER,
        outer={"tie_word_embeddings": True},
    ),
    "qwen3_vl_moe": Family(
        dtype=torch.bfloat16,
        config=SMALL | MULTI_AXIS | EXPERTS | {"moe_intermediate_size": 48},
        vision=QWEN3_TOWER,
        outer={"tie_word_embeddings": True},
        fused_experts=True,
        extend=store_experts_inputs_first,
    ),
}
