"""Gemma 3's language model, alone and beside a vision tower."""

import json
from pathlib import Path
from typing import Any

import torch

from families import FULL, SLIDING, Family


def drop_defaults(folder: Path, _model: Any) -> None:
    """Google's multimodal configs leave out the keys that have transformers' default values."""
    config = json.loads((folder / "config.json").read_text())
    for key in ("num_attention_heads", "num_key_value_heads", "max_position_embeddings"):
        del config["text_config"][key]
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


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
    "gemma3_multimodal": Family(
        dtype=torch.bfloat16,
        model_type="gemma3",
        vision={
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 4,
            "patch_size": 2,
        },
        outer={"mm_tokens_per_image": 4},
        config={
            "layer_types": [SLIDING, FULL],
            "hidden_size": 48,
            "intermediate_size": 48,
            "head_dim": 8,
            "query_pre_attn_scalar": 8,
            "sliding_window": 24,
        },
        extend=drop_defaults,
    ),
}
