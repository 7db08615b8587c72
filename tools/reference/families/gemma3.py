"""Gemma 3's language model."""

import torch

from families import FULL, SLIDING, Family

FAMILIES = {
    "gemma3": Family(
        dtype=torch.bfloat16,
        model_type="gemma3_text",
        config={
            "num_hidden_layers": 4,
            "layer_types": [SLIDING] * 2 + [FULL, SLIDING],
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "query_pre_attn_scalar": 20,
            "sliding_window": 24,
            "rope_parameters": {
                FULL: {"rope_type": "linear", "rope_theta": 3e4, "factor": 8.0},
                SLIDING: {"rope_type": "default", "rope_theta": 500.0},
            },
        },
        variants={
            # The spellings of the published checkpoints.
            "published": {
                "layer_types": None,
                "sliding_window_pattern": 2,
                "rope_parameters": None,
                "rope_theta": 5e4,
                "rope_local_base_freq": 2000.0,
                "rope_scaling": {"rope_type": "linear", "factor": 4.0},
            },
        },
    ),
}
