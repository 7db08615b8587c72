"""LFM2: dense, with experts, and behind a vision tower."""

import torch
from tiny_mtp import randomise_choice_bias

from families import FULL, Family

CONV = "conv"
ATTENTION = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
}

FAMILIES = {
    "lfm2": Family(
        dtype=torch.bfloat16,
        config={
            **ATTENTION,
            "num_hidden_layers": 4,
            "layer_types": [CONV, CONV, FULL, CONV],
            # These make a width of 64.
            "intermediate_size": 60,
            "block_ffn_dim_multiplier": 1.3,
            "block_multiple_of": 32,
        },
        variants={
            # The spellings of the first checkpoints.
            "published": {
                "layer_types": None,
                "full_attn_idxs": [2],
                "intermediate_size": 7,
                "block_ff_dim": 60,
                "rope_parameters": None,
                "rope_theta": 5e4,
                "norm_eps": 0.01,
            },
        },
    ),
    "lfm2_moe": Family(
        dtype=torch.bfloat16,
        config={
            **ATTENTION,
            "num_hidden_layers": 3,
            "layer_types": [CONV, FULL, CONV],
            "conv_bias": True,
            "conv_L_cache": 4,
            "intermediate_size": 64,
            "num_dense_layers": 1,
            "num_experts": 5,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 32,
            "routed_scaling_factor": 1.5,
        },
        adjust=randomise_choice_bias,
        variants={"unnormalised": {"norm_topk_prob": False}},
    ),
    "lfm2_vl": Family(
        dtype=torch.bfloat16,
        config={
            **ATTENTION,
            "layer_types": [FULL, CONV],
            "intermediate_size": 32,
            "block_auto_adjust_ff_dim": False,
        },
        vision={
            "num_hidden_layers": 1,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_attention_heads": 2,
            "patch_size": 2,
            "num_patches": 16,
            "vision_use_head": False,
        },
        outer={"projector_hidden_size": 16, "image_token_id": 511},
    ),
}
