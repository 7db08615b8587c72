"""gpt-oss, with three mixes of windows and full attention."""

import torch

from families import FULL, SLIDING, Family

FAMILIES = {
    "gpt_oss": Family(
        dtype=torch.bfloat16,
        config={
            "num_hidden_layers": 4,
            "hidden_size": 64,
            "intermediate_size": 32,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "num_local_experts": 6,
            "num_experts_per_tok": 3,
            "sliding_window": 24,
            "tie_word_embeddings": False,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 15000.0,
                "factor": 8.0,
                "original_max_position_embeddings": 256,
                "truncate": False,
            },
        },
        # Cache groups of unequal sizes, and none with full attention.
        variants={
            "uneven": {"layer_types": [SLIDING] * 3 + [FULL]},
            "all_sliding": {"layer_types": [SLIDING] * 4},
        },
    ),
}
