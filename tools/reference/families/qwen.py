"""Qwen2 to Qwen3.5: dense, with experts, and hybrid."""

import torch

from families import FULL, LINEAR, Family

HYBRID = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "tie_word_embeddings": False,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5},
}
MULTI_AXIS_ROPE = {
    "rope_type": "default",
    "rope_theta": 1e4,
    "partial_rotary_factor": 0.5,
    "mrope_section": [3, 3, 2],
    "mrope_interleaved": True,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}

FAMILIES = {
    "qwen2": Family(
        dtype=torch.float16,
        config={
            "hidden_size": 96,
            "intermediate_size": 128,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
        },
        shard_size="200KB",
    ),
    "qwen3": Family(
        dtype=torch.bfloat16,
        config={
            "hidden_size": 64,
            "intermediate_size": 160,
            "num_attention_heads": 6,
            "num_key_value_heads": 3,
            "head_dim": 32,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000000.0},
        },
        variants={
            "yarn": {
                "rope_parameters": {
                    "rope_type": "yarn",
                    "rope_theta": 10000.0,
                    "factor": 4.0,
                    "original_max_position_embeddings": 512,
                },
            },
            "yarn_untruncated": {
                "rope_parameters": {
                    "rope_type": "yarn",
                    "rope_theta": 10000.0,
                    "factor": 8.0,
                    "original_max_position_embeddings": 256,
                    "truncate": False,
                    "beta_fast": 16.0,
                    "beta_slow": 2.0,
                    "attention_factor": 1.1,
                },
            },
        },
    ),
    "qwen3_moe": Family(
        dtype=torch.bfloat16,
        config={
            **EXPERTS,
            "num_hidden_layers": 3,
            "mlp_only_layers": [1],
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "norm_topk_prob": True,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
        },
        variants={"unnormalised": {"norm_topk_prob": False}},
    ),
    "qwen3_next": Family(
        dtype=torch.bfloat16,
        config={
            **HYBRID,
            **EXPERTS,
            "num_hidden_layers": 3,
            "layer_types": [LINEAR, FULL, LINEAR],
            "linear_value_head_dim": 64,
            "shared_expert_intermediate_size": 64,
        },
        variants={"interval": {"layer_types": None, "full_attention_interval": 2}},
    ),
    "qwen3_5": Family(
        dtype=torch.bfloat16,
        model_type="qwen3_5_text",
        config={
            **HYBRID,
            "num_hidden_layers": 4,
            "layer_types": [LINEAR, FULL, LINEAR, FULL],
            "intermediate_size": 96,
            "linear_num_value_heads": 6,
            "tie_word_embeddings": True,
            "rope_parameters": MULTI_AXIS_ROPE,
        },
    ),
    "qwen3_5_moe": Family(
        dtype=torch.bfloat16,
        config={
            **HYBRID,
            **EXPERTS,
            "num_hidden_layers": 3,
            "layer_types": [LINEAR, LINEAR, FULL],
            "shared_expert_intermediate_size": 64,
            "rope_parameters": MULTI_AXIS_ROPE,
        },
        vision={
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_heads": 2,
            "patch_size": 2,
            "out_hidden_size": 64,
            "num_position_embeddings": 16,
        },
        fused_experts=True,
    ),
}
