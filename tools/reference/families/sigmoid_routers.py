"""The families that have DeepSeek's router and ordinary attention."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tiny_mtp import add_tensors, mtp_as_next_layer, randomise_choice_bias

from families import FULL, SLIDING, Family

SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_experts_per_tok": 3,
    "tie_word_embeddings": False,
}
GROUPED = SHAPE | {
    "moe_intermediate_size": 16,
    "n_routed_experts": 8,
    "n_group": 4,
    "topk_group": 2,
    "routed_scaling_factor": 2.5,
}
GLM4V_ROPE = {
    "rope_type": "default",
    "rope_theta": 10000.0,
    "partial_rotary_factor": 0.5,
    "mrope_section": [2, 1, 1],
}
LAGUNA: dict[str, Any] = SHAPE | {
    "num_hidden_layers": 3,
    "layer_types": [FULL, SLIDING, SLIDING],
    "num_attention_heads_per_layer": [4, 6, 6],
    "sliding_window": 24,
    "num_experts": 6,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 24,
    "moe_routed_scaling_factor": 2.5,
    "rope_parameters": {
        FULL: {
            "rope_type": "yarn",
            "rope_theta": 5000.0,
            "factor": 32.0,
            "original_max_position_embeddings": 64,
            "beta_fast": 8.0,
            "attention_factor": 1.2,
            "partial_rotary_factor": 0.5,
        },
        SLIDING: {"rope_type": "default", "rope_theta": 1000.0, "partial_rotary_factor": 1.0},
    },
}


def family(config: dict[str, Any], **rest: Any) -> Family:
    rest.setdefault("dtype", torch.bfloat16)
    return Family(config=config, adjust=randomise_choice_bias, **rest)


def keep_routers_in_float32(folder: Path, model: Any) -> None:
    stored = load_file(folder / "model.safetensors")
    routers = {name: each for name, each in stored.items() if name.endswith(".gate.weight")}
    scale = model.config.hidden_size**-0.5
    add_tensors(folder, {name: scale * torch.randn(each.shape) for name, each in routers.items()})


FAMILIES = {
    "glm4_moe": family(
        GROUPED | {"attention_bias": True, "use_qk_norm": True, "n_shared_experts": 2},
        variants={
            "ungrouped": {"n_group": 1, "topk_group": 1},
            "unnormalised": {"norm_topk_prob": False},
        },
        extend=mtp_as_next_layer({"first_k_dense_replace": 0}, randomise_choice_bias),
    ),
    "glm4v_moe": family(
        GROUPED | {"rope_parameters": GLM4V_ROPE},
        vision={
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 16,
            "out_hidden_size": 32,
            "num_heads": 2,
            "image_size": 8,
            "patch_size": 2,
        },
    ),
    # Its router is published in float32, which tensor cores take as two terms.
    "minimax_m2": family(
        SHAPE | {"intermediate_size": 16, "num_local_experts": 5, "rotary_dim": 8},
        extend=keep_routers_in_float32,
    ),
    "laguna": family(LAGUNA),
    "laguna_element_gates": family(
        LAGUNA
        | {
            "gating": "per-element",
            "num_hidden_layers": 2,
            "layer_types": None,
            "num_attention_heads_per_layer": None,
            "rope_parameters": {FULL: LAGUNA["rope_parameters"][FULL]},
        },
        model_type="laguna",
    ),
    "hy_v3": family(
        SHAPE | {"num_experts": 6, "moe_intermediate_size": 16, "mlp_bias": True},
        extend=mtp_as_next_layer(
            {"mlp_layer_types": ["sparse"]}, randomise_choice_bias, final_norm="final_layernorm"
        ),
    ),
    "minicpm5_moe": family(GROUPED | {"attention_bias": True}),
}
