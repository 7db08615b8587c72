"""Llama, with two kinds of scaled RoPE."""

import torch

from families import Family

FAMILIES = {
    "llama": Family(
        dtype=torch.float32,
        config={
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-5,
            # Frequencies fall on both sides of the blended band, and inside it.
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 10000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 128,
            },
        },
        variants={
            # The older spellings.
            "linear": {
                "rope_parameters": None,
                "rope_theta": 5000.0,
                "rope_scaling": {"type": "linear", "factor": 4.0},
            },
        },
    ),
}
