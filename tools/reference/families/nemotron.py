"""Nemotron-H: with every kind of layer and an MTP head, and with latent experts."""

import torch
from tiny_mtp import mtp_head, randomise_choice_bias

from families import FULL, LINEAR, Family

SHARED = {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "moe_shared_expert_intermediate_size": 40,
    "routed_scaling_factor": 2.5,
    "chunk_size": 16,
}
MTP_NAMES = {
    **{name: f"mtp.layers.0.{name}" for name in ("enorm.", "hnorm.", "eh_proj.")},
    "backbone.layers.": "mtp.layers.",
    "backbone.norm_f.": "mtp.layers.1.final_layernorm.",
}

FAMILIES = {
    "nemotron_h": Family(
        dtype=torch.bfloat16,
        config={
            **SHARED,
            "layers_block_type": [LINEAR, "mlp", FULL, LINEAR, "moe"],
            "hidden_size": 48,
            "intermediate_size": 64,
            "mamba_num_heads": 6,
            "mamba_head_dim": 16,
            "n_groups": 3,
            "ssm_state_size": 16,
            "num_nextn_predict_layers": 1,
        },
        adjust=randomise_choice_bias,
        extend=mtp_head({"layers_block_type": [FULL, "moe"]}, MTP_NAMES, randomise_choice_bias),
        variants={
            # The spelling of the first checkpoints, and limits that most steps reach.
            "limited": {
                "layers_block_type": None,
                "hybrid_override_pattern": "M-*ME",
                "time_step_limit": [0.5, 0.9],
                "layer_norm_epsilon": 0.01,
            },
        },
    ),
    # It has fewer groups of heads than three ranks, and every bias.
    "nemotron_h_latent": Family(
        dtype=torch.bfloat16,
        model_type="nemotron_h",
        config={
            **SHARED,
            "layers_block_type": [FULL, "moe", LINEAR, "mlp"],
            "hidden_size": 64,
            "intermediate_size": 32,
            "mamba_num_heads": 4,
            "mamba_head_dim": 24,
            "n_groups": 2,
            "ssm_state_size": 36,
            "conv_kernel": 3,
            "use_bias": True,
            "mlp_bias": True,
            "moe_latent_size": 32,
            "n_group": 3,
            "topk_group": 2,
        },
        adjust=randomise_choice_bias,
    ),
}
