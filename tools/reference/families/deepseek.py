"""The families with latent attention, with and without an indexer."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from tiny_mtp import mtp_as_next_layer, randomise_choice_bias

from families import Family

LATENT = {
    "hidden_size": 48,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "q_lora_rank": 24,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 16,
    "v_head_dim": 12,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
    "tie_word_embeddings": False,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
}
GROUPS = {"n_routed_experts": 8, "n_group": 4, "topk_group": 2, "num_experts_per_tok": 3}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 32.0,
    "original_max_position_embeddings": 64,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
}
# Enough heads that two keys seldom tie at a score of zero, where torch's choice is arbitrary.
INDEXER = {"index_n_heads": 16, "index_head_dim": 16, "index_topk": 24}
ONE_SPARSE_LAYER = {"first_k_dense_replace": 0, "mlp_layer_types": ["sparse"]}
ONE_INDEXED_LAYER = ONE_SPARSE_LAYER | {"layer_types": None, "indexer_types": ["full"]}


def restore_published_names(folder: Path, _model: Any) -> None:
    """transformers saves Kimi's text layers as "blocks", which only its vision tower has."""
    path = folder / "model.safetensors"
    tensors = {
        name.replace("language_model.model.blocks.", "language_model.model.layers."): tensor
        for name, tensor in load_file(path).items()
    }
    save_file(tensors, path, metadata={"format": "pt"})


FAMILIES = {
    "deepseek_v3": Family(
        dtype=torch.bfloat16,
        config={**LATENT, **GROUPS, "rope_parameters": YARN},
        variants={
            "pairs_apart": {"rope_interleave": False},
            "two_scales": {"rope_parameters": YARN | {"mscale_all_dim": 0.7}},
        },
        adjust=randomise_choice_bias,
        extend=mtp_as_next_layer({"first_k_dense_replace": 0}, randomise_choice_bias),
    ),
    "deepseek_v32": Family(
        dtype=torch.bfloat16,
        config={**LATENT, **GROUPS, **INDEXER, "hidden_size": 32, "rope_parameters": YARN},
        adjust=randomise_choice_bias,
        extend=mtp_as_next_layer(ONE_INDEXED_LAYER, randomise_choice_bias),
    ),
    "glm4_moe_lite": Family(
        dtype=torch.bfloat16,
        config={
            **LATENT,
            "num_attention_heads": 5,
            "num_key_value_heads": 5,
            "q_lora_rank": None,
        },
        adjust=randomise_choice_bias,
        extend=mtp_as_next_layer(ONE_SPARSE_LAYER, randomise_choice_bias),
    ),
    "glm_moe_dsa": Family(
        dtype=torch.bfloat16,
        config={
            **LATENT,
            **INDEXER,
            "hidden_size": 32,
            "num_hidden_layers": 4,
            "indexer_types": ["full", "shared", "full", "shared"],
        },
        variants={
            "pattern": {"indexer_types": None, "index_topk_pattern": "FSFS"},
            "period": {"indexer_types": None, "index_topk_freq": 2, "index_skip_topk_offset": 1},
        },
        adjust=randomise_choice_bias,
        extend=mtp_as_next_layer(ONE_INDEXED_LAYER, randomise_choice_bias),
    ),
    "kimi_k25": Family(
        dtype=torch.bfloat16,
        config={
            **LATENT,
            "model_type": "kimi_k2",
            "attention_bias": True,
            "n_shared_experts": 2,
            "num_mtp_layers": 0,
        },
        vision={
            "num_hidden_layers": 1,
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_attention_heads": 2,
            "patch_size": 2,
            "pos_emb_height": 2,
            "pos_emb_width": 2,
        },
        outer={"projection_hidden_size": 8, "tie_word_embeddings": False},
        adjust=randomise_choice_bias,
        extend=restore_published_names,
    ),
    "mistral4": Family(
        dtype=torch.bfloat16,
        config={
            **LATENT,
            "model_type": "mistral4",
            "first_k_dense_replace": 0,
            "qk_nope_head_dim": 8,
            "rope_parameters": YARN | {"llama_4_scaling_beta": 0.1},
        },
        model_type="mistral3",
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
    ),
}
