"""Lists what each key of config.json does to the tiny checkpoints, and has transformers prove it.

A key is honoured, has no effect, or stops the start. Keys that give a tensor's shape need no case,
since the tensors contradict a wrong value. The script fails if any other field of a family's config
class has none.
"""

import copy
import dataclasses
import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from corrections import as_trained
from tiny_models import ROOT, TOKENS, auto_class
from transformers import AutoConfig, PreTrainedConfig

PROMPT_LENGTH = 40
ABSENT = "(absent)"  # As a value, removes the key. A null is another thing to transformers.
SLIDING, FULL = "sliding_attention", "full_attention"
TRAINED = "original_max_position_embeddings"
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, TRAINED: 64}
PLAIN = {"rope_type": "default", "rope_theta": 1e6}  # What the tiny qwen3 has.
PROPORTIONAL = {"rope_type": "proportional", "partial_rotary_factor": 0.4, "factor": 2.0}
LONG_ROPE = PLAIN | {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8}
DENSE = ["mistral3", "phi3", "granite", "granitemoehybrid", "mellum", "qwen2_5_vl", "qwen3_vl"]
DENSE += ["qwen3_vl_moe", "muse_glimmer"]

SHAPES = {
    "shared_intermediate_size",
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "head_dim"),
    *("num_attention_heads", "num_key_value_heads", "attention_bias", "mlp_bias"),
    *("num_experts", "num_local_experts", "moe_intermediate_size", "linear_conv_kernel_dim"),
    *("linear_key_head_dim", "linear_value_head_dim", "linear_num_key_heads"),
    *("linear_num_value_heads", "n_routed_experts", "num_shared_experts", "use_qk_norm"),
    "num_mtp_layers",
}
SHAPES |= {"conv_L_cache", "conv_bias", "num_dense_layers", "use_expert_bias", "full_attn_idxs"}
SHAPES |= {"mamba_num_heads", "mamba_head_dim", "conv_kernel", "use_conv_bias", "use_bias"}
SHAPES |= {"moe_shared_expert_intermediate_size", "moe_latent_size"}
SHAPES |= {"q_lora_rank", "kv_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim"}
SHAPES |= {"index_n_heads", "index_head_dim", "indexer_n_heads", "hc_lowrank", "ple_layer_ids"}
SHAPES |= {"ple_conv_kernel_size", "ngram_size", "heads_per_ngram", "ngram_vocab_size_base"}
SHAPES |= {"make_ngram_vocab_size_divisible_by", "split_ngram_parts"}
TESTED_ELSEWHERE = {"tie_word_embeddings", "eos_token_id", "chunk_size"}
# These describe only layers that do not run in those families.
UNRUN = {"granitemoehybrid": "mamba_", "mellum": "mtp_"}

UNREAD = {
    "attention_dropout": 0.5,
    "initializer_range": 0.5,
    "use_cache": False,
    "pad_token_id": 3,
    "bos_token_id": 4,
    "pretraining_tp": 2,
    "router_aux_loss_coef": 0.5,
    "output_router_logits": True,
    "is_causal": True,
    "logit_scale": 1.0,
    "per_layer_config": {},
    "auto_map": {"AutoTokenizer": ["own.Tokenizer", None]},
    "max_position_embeddings": 1024,
}
FAMILIES = [
    "llama",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "qwen3_next",
    "qwen3_5",
    "qwen3_5_moe",
    "gpt_oss",
    "gemma3",
]
SIGMOID = ["glm4_moe", "minicpm5_moe", "minimax_m2", "hy_v3", "laguna"]
RECURRENT = ["lfm2", "lfm2_moe", "nemotron_h"]
QWEN4 = ["qwen4", "qwen4_moe", "qwen4_exp"]
LATENT = ["deepseek_v3", "glm4_moe_lite", "mistral4", "deepseek_v32", "glm_moe_dsa"]
HYBRIDS = ["qwen3_next", "qwen3_5", "qwen3_5_moe"]
CHECKED = FAMILIES + SIGMOID + RECURRENT + DENSE + QWEN4 + LATENT


@dataclass(frozen=True)
class Case:
    model: str
    edits: dict[str, Any]  # Of the language model's config.
    changes_transformers: bool | None  # None if transformers is not asked.
    refusal: str | None = None  # The key that the error must name.


def honoured(model: str, **edits: Any) -> Case:
    return Case(model, edits, True)


def inert(model: str, **edits: Any) -> Case:
    return Case(model, edits, False)


def refused(model: str, key: str, **edits: Any) -> Case:
    """It changes what transformers computes."""
    return Case(model, edits, True, key)


def refused_unrun(model: str, key: str, **edits: Any) -> Case:
    """By a reading of their code, it changes what vLLM computes or what transformers loads."""
    return Case(model, edits, None, key)


def window(**edits: Any) -> dict[str, Any]:
    return {"use_sliding_window": True, "sliding_window": 8, "layer_types": ABSENT} | edits


CASES = [
    *(inert(model, **UNREAD) for model in FAMILIES),
    *(honoured(model, rms_norm_eps=0.01) for model in FAMILIES),
    *(refused(model, "is_causal", is_causal=False) for model in FAMILIES),
    *(refused(model, "hidden_act", hidden_act="relu") for model in FAMILIES[:-2]),
    *(inert(model, hidden_act="relu") for model in ["gpt_oss", "gemma3"]),
    inert("llama", hidden_act="swish"),
    # Defaults.
    honoured("llama", rms_norm_eps=ABSENT),
    *(inert(model, rms_norm_eps=ABSENT, hidden_act=ABSENT) for model in FAMILIES[1:]),
    *(honoured(model, rope_parameters=ABSENT) for model in ["llama", "qwen3", "gpt_oss", *HYBRIDS]),
    honoured("qwen3_moe", norm_topk_prob=ABSENT),
    inert("qwen3_next", norm_topk_prob=ABSENT),
    inert("gpt_oss", layer_types=ABSENT, swiglu_alpha=ABSENT, swiglu_limit=ABSENT),
    # RoPE.
    honoured("gpt_oss", rope_parameters=None, rope_scaling=None, rope_theta=5000.0),
    honoured("llama", **{TRAINED: 32}),
    honoured("qwen3", rope_parameters=YARN, **{TRAINED: 512}),
    honoured("qwen3", rope_parameters=YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}),
    honoured("qwen3", rope_parameters=YARN | {"mscale": 2.0}),
    honoured("qwen3", rope_parameters=YARN, beta_fast=2, truncate=False, attention_factor=2.0),
    honoured("qwen3", rope_parameters=YARN | {"attention_factor": 2.0}, rope_scaling=YARN),
    honoured("llama", rope_scaling={"type": "linear", "factor": 2.0}),
    honoured("qwen3_next", rope_parameters=ABSENT, rope_theta=1e4, partial_rotary_factor=0.75),
    inert("qwen3", rope_theta=50.0, rope_scaling={}, type="linear", factor=2.0),
    inert("qwen3_next", partial_rotary_factor=0.75, rotary_pct=0.75),
    refused("qwen3", "rope_theta", rope_scaling={"rope_type": "linear", "factor": 2.0}),
    refused("qwen3_next", "partial_rotary_factor", rope_scaling=YARN),
    refused(
        "qwen3",
        "rope_type",
        rope_parameters=PLAIN | {"rope_type": "dynamic", "factor": 2.0},
        max_position_embeddings=16,
    ),
    refused_unrun("qwen3", "rope_dim", rope_parameters=PLAIN | {"rope_dim": 16}),
    refused_unrun("qwen3", "use_fope", rope_parameters=PLAIN | {"use_fope": True}),
    refused_unrun("qwen3", "partial_rotary_factor", partial_rotary_factor=0.5),
    refused_unrun("qwen3", "rotary_pct", rotary_pct=0.5),
    refused_unrun("qwen3", "rotary_emb_fraction", rotary_emb_fraction=0.5),
    refused_unrun("gpt_oss", SLIDING, rope_parameters={SLIDING: YARN}, rope_theta=1e4),
    # Sigmoid routers.
    *(inert(model, **UNREAD) for model in SIGMOID),
    *(honoured(model, rms_norm_eps=0.01) for model in SIGMOID),
    *(inert(model, rms_norm_eps=ABSENT, hidden_act=ABSENT) for model in SIGMOID),
    *(refused(model, "hidden_act", hidden_act="relu") for model in SIGMOID),
    *(honoured(model, num_experts_per_tok=2) for model in SIGMOID),
    honoured("laguna", rope_parameters=ABSENT),
    *(honoured(model, rope_parameters=ABSENT, rope_theta=50.0) for model in SIGMOID[:4]),
    *(inert(model, rope_parameters=ABSENT) for model in SIGMOID[:4]),
    *(honoured(model, routed_scaling_factor=ABSENT) for model in SIGMOID[:2]),
    *(honoured(model, n_group=2, topk_group=1) for model in SIGMOID[:2]),
    honoured("minicpm5_moe", norm_topk_prob=False),
    inert("glm4_moe", scoring_func="softmax", topk_method="greedy"),
    inert("minicpm5_moe", mlp_layer_types=ABSENT, first_k_dense_replace=1),
    inert("minicpm5_moe", architectures=["MiniCPM5MoEForCausalLM"], use_gated_attention=True),
    *(inert(model, n_group=2, topk_group=1, norm_topk_prob=False) for model in SIGMOID[2:]),
    *(inert(model, routed_scaling_factor=3.0, n_shared_experts=2) for model in SIGMOID[2:]),
    honoured("minimax_m2", rope_parameters=ABSENT, partial_rotary_factor=ABSENT, rotary_dim=4),
    inert("minimax_m2", router_jitter_noise=0.5, use_qk_norm=False, num_mtp_modules=3),
    honoured("hy_v3", router_scaling_factor=1.0),
    inert("hy_v3", router_scaling_factor=ABSENT, enable_moe_fp32_combine=False),
    honoured("laguna", moe_routed_scaling_factor=ABSENT),
    honoured("laguna", sliding_window=8),
    honoured("laguna", layer_types=[SLIDING, FULL, SLIDING]),
    inert("laguna", gating="per-head", partial_rotary_factor=0.5),
    refused("laguna", "moe_router_logit_softcapping", moe_router_logit_softcapping=1.0),
    *(
        refused_unrun(model, key, **{key: value})
        for model, key, value in [
            ("glm4_moe", "n_group", 3),
            ("glm4_moe", "topk_group", 1),
            ("hy_v3", "qk_norm", False),
            ("hy_v3", "route_norm", False),
            ("laguna", "gating", False),
            ("laguna", "moe_apply_router_weight_on_input", True),
            ("laguna", "num_attention_heads_per_layer", [4, 6]),
            ("laguna", "swa_attention_sink_enabled", True),
            ("minicpm5_moe", "logit_scale", 2.0),
            ("minicpm5_moe", "use_gated_attention", False),
            ("minimax_m2", "attention_bias", True),
            ("minimax_m2", "scoring_func", "softmax"),
            ("minimax_m2", "use_routing_bias", False),
        ]
    ),
    # Windows.
    honoured("gpt_oss", sliding_window=8),
    honoured("gpt_oss", layer_types=[FULL, SLIDING, FULL, SLIDING]),
    inert("llama", sliding_window=2048),
    inert("llama", use_sliding_window=True),
    inert("llama", sliding_window=8, layer_types=[FULL, FULL]),
    inert("qwen2", **window(max_window_layers=2)),
    inert("qwen2", **window(max_window_layers=ABSENT)),
    inert(
        "qwen2", **window(max_window_layers=0, sliding_window=None, max_position_embeddings=8192)
    ),
    inert("qwen2", **window(layer_types=[FULL, SLIDING], sliding_window=2048)),
    inert("qwen3", **window(max_window_layers=0, use_sliding_window=False)),
    inert("qwen3", **window(max_window_layers=0, layer_types=[FULL, FULL])),
    inert("qwen3_moe", **window(sliding_window=ABSENT)),
    *(inert(model, use_sliding_window=True, sliding_window=8) for model in HYBRIDS),
    refused("qwen2", "sliding_window", **window(max_window_layers=1)),
    refused("qwen3", "sliding_window", **window(layer_types=[FULL, SLIDING])),
    refused("qwen3_moe", "sliding_window", **window()),
    refused_unrun("llama", "sliding_window", sliding_window=8),
    refused_unrun("llama", "attention_chunk_size", attention_chunk_size=8),
    # Experts.
    honoured("qwen3_next", norm_topk_prob=False),
    honoured("qwen3_5_moe", num_experts_per_tok=2),
    honoured("gpt_oss", swiglu_alpha=1.0, swiglu_limit=3.0),
    inert("qwen3_moe", shared_expert_intermediate_size=0),
    inert("qwen3_5_moe", norm_topk_prob=True, mlp_only_layers=[0], decoder_sparse_step=2),
    refused_unrun("qwen3_5_moe", "norm_topk_prob", norm_topk_prob=False),
    refused_unrun(
        "qwen3_moe", "shared_expert_intermediate_size", shared_expert_intermediate_size=32
    ),
    # Other kinds of layer.
    *(
        inert(model, output_gate_type="swish", linear_allow_neg_eigval=False, layer_scale=False)
        for model in HYBRIDS
    ),
    *(
        refused_unrun(model, key, **{key: value})
        for model in HYBRIDS
        for key, value in [
            ("output_gate_type", "sigmoid"),
            ("linear_allow_neg_eigval", True),
            ("layer_scale", True),
        ]
    ),
    *(
        refused_unrun(model, key, **{key: 0.25})
        for model in ["llama", "qwen2"]
        for key in ["logit_scale", "attn_logit_softcapping", "final_logit_softcapping"]
    ),
    inert("qwen3", logit_scale=0.25, output_gate_type="sigmoid"),
    refused_unrun("qwen3", "qk_norm", qk_norm=False),
    refused_unrun("qwen3", "canvas_length", canvas_length=32),
    refused_unrun("qwen3", "per_layer_config", per_layer_config={"0": {"rms_norm_eps": 0.1}}),
    # LFM2 and Nemotron-H.
    *(inert(model, **UNREAD, hidden_act="relu", rms_norm_eps=0.01) for model in RECURRENT),
    honoured("lfm2", rope_parameters=ABSENT),
    honoured("lfm2_moe", norm_eps=0.01),
    honoured("lfm2_moe", routed_scaling_factor=ABSENT, n_group=5, topk_group=1),
    inert("lfm2", norm_eps=ABSENT, tie_word_embeddings=ABSENT, tie_embedding=True),
    inert("lfm2", intermediate_size=96, block_ffn_dim_multiplier=ABSENT, block_multiple_of=64),
    inert("lfm2", intermediate_size=64, block_auto_adjust_ff_dim=False),
    refused_unrun("lfm2", "layer_types", layer_types=["conv"] * 4),
    honoured("nemotron_h", layer_norm_epsilon=0.01),
    honoured("nemotron_h", mamba_dt_limit=[0.7, {"__float__": "Infinity"}]),
    honoured("nemotron_h", n_group=3, topk_group=1, norm_topk_prob=False),
    inert("nemotron_h", n_groups=1, mamba_n_groups=3, num_hidden_layers=2, time_step_limit=ABSENT),
    inert(
        "nemotron_h",
        **dict.fromkeys(["time_step_min", "time_step_max", "time_step_floor"], 0.9),
        **dict.fromkeys(["mamba_proj_bias", "residual_in_fp32"], True),
        **dict.fromkeys(["moe_shared_expert_overlap", "rescale_prenorm_residual"], False),
        use_mamba_kernels=False,
        expand=3,
        hidden_dropout=0.5,
        num_logits_to_keep=2,
        mamba_ssm_cache_dtype="float16",
        num_nextn_predict_layers=0,
        mtp_layers_block_type=["mamba"],
        rope_theta=50.0,
    ),
    refused("nemotron_h", "mamba_hidden_act", mamba_hidden_act="relu"),
    refused("nemotron_h", "mlp_hidden_act", mlp_hidden_act="silu"),
    *(
        refused_unrun("nemotron_h", key, **{key: value})
        for key, value in [
            ("sliding_window", 8),
            ("n_groups", 4),
            ("ssm_state_size", 18),
            ("time_step_limit", [1.0, 0.5]),
            ("layers_block_type", ["mamba", "moe"]),
            ("mtp_layers_block_type", ["attention", "mamba"]),
            ("mtp_hybrid_override_pattern", "*X"),
        ]
    ),
    # Mistral, Phi, Granite, Mellum, Muse Glimmer and Qwen's VL families.
    *(inert(model, **UNREAD) for model in DENSE if model not in ("phi3", "granitemoehybrid")),
    inert("phi3", **UNREAD | {"max_position_embeddings": 8192}, resid_pdrop=0.5, embd_pdrop=0.5),
    *(honoured(model, rms_norm_eps=0.01) for model in DENSE),
    *(inert(model, rms_norm_eps=ABSENT, hidden_act=ABSENT) for model in DENSE),
    *(refused(model, "hidden_act", hidden_act="relu") for model in DENSE[:-1]),
    *(honoured(model, rope_parameters=ABSENT) for model in ["mistral3", "mellum"]),
    *(honoured(model, sliding_window=8) for model in ["mistral3", "phi3", "mellum", DENSE[-1]]),
    honoured("mistral3", **{TRAINED: 8}),
    honoured("phi3", max_position_embeddings=4096),
    honoured("phi3", **{TRAINED: 1024}),
    *(
        honoured(model, **{key: ABSENT})
        for model, keys in [
            ("granite", ["embedding_multiplier", "logits_scaling"]),
            ("granite", ["residual_multiplier", "attention_multiplier"]),
            ("granitemoehybrid", ["position_embedding_type"]),
            ("mellum", ["layer_types", "sliding_window"]),
            ("muse_glimmer", ["layer_types", "layer_rope_theta", "post_norm_eps"]),
            ("muse_glimmer", ["qk_scale_factor", "output_multiplier", "final_logit_softcapping"]),
        ]
        for key in keys
    ),
    inert("granitemoehybrid", layer_types=["attention"] * 2),
    honoured("mellum", norm_topk_prob=False),
    inert("muse_glimmer", layer_rope_theta=[5.0, 0, 7.0]),
    honoured("muse_glimmer", hidden_activation="gelu_pytorch_tanh"),
    honoured("granite", rope_parameters=PLAIN | PROPORTIONAL),
    refused_unrun("granite", "layer_rope_theta", layer_rope_theta=[1e4, 0]),
    refused_unrun("granitemoehybrid", "num_local_experts", num_local_experts=4),
    refused_unrun("granitemoehybrid", "layer_types", layer_types=["mamba", "attention"]),
    refused_unrun("mellum", "rope_scaling", rope_scaling=YARN),
    refused_unrun("mistral3", "model_type", model_type="mixtral"),
    refused_unrun("phi3", "long_factor", rope_parameters=LONG_ROPE | {"long_factor": [1.0]}),
    refused_unrun("qwen3", "rope_type", rope_parameters=LONG_ROPE),
    refused_unrun("qwen3_vl_moe", "norm_topk_prob", norm_topk_prob=False),
    # Gemma 3.
    honoured("gemma3", query_pre_attn_scalar=64),
    honoured("gemma3", query_pre_attn_scalar=ABSENT),
    honoured("gemma3", hidden_activation="silu"),
    honoured("gemma3", sliding_window=8),
    honoured("gemma3", sliding_window=ABSENT),
    honoured("gemma3", layer_types=ABSENT, _sliding_window_pattern=2),
    honoured("gemma3", layer_types=ABSENT, sliding_window_pattern=4),
    honoured("gemma3", rope_parameters=ABSENT),
    honoured("gemma3", rope_parameters={SLIDING: YARN}, rope_theta=700.0, **{TRAINED: 512}),
    honoured("gemma3", rope_scaling={"rope_type": "linear", "factor": 2.0}),
    honoured("gemma3", rope_scaling=YARN),
    inert("gemma3", hidden_activation=ABSENT, tie_word_embeddings=ABSENT, sliding_window_pattern=2),
    inert("gemma3", rope_theta=50.0, rope_local_base_freq=50.0, rope_scaling=None),
    inert("gemma3", attn_logit_softcapping=0.5, use_bidirectional_attention=ABSENT),
    refused("gemma3", "hidden_activation", hidden_activation="gelu"),
    honoured("gemma3", final_logit_softcapping=3.0),
    refused("gemma3", "use_bidirectional_attention", use_bidirectional_attention=True),
    refused("gemma3", "rope_type", rope_scaling={"type": "yarn", "factor": 2.0}),
    refused("gemma3", "rope_scaling", rope_parameters={FULL: YARN}, rope_scaling=YARN),
    refused("gemma3", "rope_type", rope_parameters=YARN),
    refused_unrun("gemma3", "partial_rotary_factor", partial_rotary_factor=0.5),
    refused_unrun("gemma3", "architectures", architectures=["Gemma3TextModel"]),
    # Other code and other files.
    inert("llama", architectures=["LLaMAForCausalLM"], transformers_weights="model.safetensors"),
    inert("qwen3", architectures=ABSENT),
    refused_unrun("llama", "architectures", architectures=["LlamaBidirectionalModel"]),
    refused_unrun("qwen3", "architectures", architectures=["Qwen3ForSequenceClassification"]),
    inert("qwen2", auto_map={"AutoModelForCausalLM": "own.Model", "AutoModel": "own.Base"}),
    refused_unrun("qwen3", "transformers_weights", transformers_weights="other.safetensors"),
    refused_unrun("qwen3", "configuration_files", configuration_files=["config.5.0.0.json"]),
    # Qwen4, and the families with latent attention.
    *(inert(model, **UNREAD) for model in QWEN4 + LATENT),
    *(honoured(model, rms_norm_eps=0.01) for model in QWEN4 + LATENT),
    *(refused(model, "hidden_act", hidden_act="relu") for model in ["qwen4_exp", *LATENT]),
    *(inert(model, rms_norm_eps=ABSENT, routed_scaling_factor=ABSENT) for model in LATENT),
    honoured("qwen4", indexer_budget=8, indexer_compress_ratio=8),
    honoured("qwen4", rope_parameters=ABSENT, partial_rotary_factor=ABSENT),
    honoured("qwen4_moe", indexer_budget=ABSENT),
    honoured("qwen4_exp", output_gate_type=ABSENT),
    inert("qwen4_moe", seed=1, attn_output_gate=False, mtp_layer_types=[FULL]),
    honoured("deepseek_v3", norm_topk_prob=False, n_group=2, topk_group=1),
    honoured("glm4_moe_lite", rope_interleave=False),
    honoured("mistral4", routed_scaling_factor=2.0, norm_topk_prob=False),
    honoured("deepseek_v32", index_topk=8),
    inert("glm_moe_dsa", rope_interleave=False, indexer_rope_interleave=True, head_dim=192),
    refused("mistral4", "n_group", n_group=2),
    *(
        refused_unrun(model, key, **{key: value})
        for model, key, value in [
            ("deepseek_v3", "scoring_func", "softmax"),
            ("deepseek_v3", "topk_method", "greedy"),
            ("deepseek_v3", "moe_layer_freq", 2),
            ("deepseek_v3", "index_topk", 16),
            ("deepseek_v3", "kv_lora_rank", 1024),
            ("deepseek_v3", "layer_types", ["indexed_attention"] * 2),
            ("deepseek_v32", "index_head_dim", 4),
            ("glm_moe_dsa", "indexer_types", ["shared", "full", "full", "full"]),
            ("glm_moe_dsa", "indexer_types", ["full", "full"]),
            ("glm_moe_dsa", "indexer_types", ["full", "full", "other", "full"]),
            ("qwen4", "indexer_kv_heads", 2),
            ("qwen4", "indexer_compress_ratio", 3),
            ("qwen4", "indexer_head_dim", 4),
            ("qwen4", "output_gate_type", "tanh"),
            ("qwen4", "hc_count", 1),
            ("qwen4_moe", "ple_embed_dim", 25),
            ("qwen4_moe", "eos_token_id", []),
        ]
    ),
]


def score(model: str, edits: dict[str, Any], tokens: Any) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(ROOT / model, Path(scratch, model)))
        whole = json.loads((folder / "config.json").read_text())
        text = whole.get("text_config", whole)
        text.update(copy.deepcopy(edits))
        for key in [key for key, value in text.items() if value == ABSENT]:
            del text[key]
        (folder / "config.json").write_text(json.dumps(whole))
        network = auto_class(AutoConfig.from_pretrained(folder)).from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )
        logprobs = as_trained(network)(tokens[None]).logits[0].log_softmax(-1)
    return logprobs[:-1].gather(1, tokens[1:, None])[:, 0]


def check_every_key_has_a_case() -> None:
    covered = SHAPES | TESTED_ELSEWHERE | {key for case in CASES for key in case.edits}
    covered |= {field.name for field in dataclasses.fields(PreTrainedConfig)}
    for model in CHECKED:
        config = AutoConfig.from_pretrained(ROOT / model).get_text_config()
        missing = {field.name for field in dataclasses.fields(config)} - covered
        if model in UNRUN:
            missing = {key for key in missing if not key.startswith(UNRUN[model])}
        assert not missing, f"{model} has no case for {missing}"


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    check_every_key_has_a_case()
    tokens = torch.randint(TOKENS, (PROMPT_LENGTH,), generator=torch.Generator().manual_seed(0))
    plain = {model: score(model, {}, tokens) for model in CHECKED}
    lines = [{"tokens": tokens.tolist()}]
    for case in CASES:
        line: dict[str, Any] = {
            "model": case.model,
            "set": {key: value for key, value in case.edits.items() if value != ABSENT},
            "removed": [key for key, value in case.edits.items() if value == ABSENT],
        }
        if case.changes_transformers is not None:
            scores = score(case.model, case.edits, tokens)
            change = (scores - plain[case.model]).abs().max().item()
            assert change > 3e-4 if case.changes_transformers else change < 1e-6, (case, change)
        if case.refusal:
            line["refusal"] = case.refusal
        else:
            line["logprobs"] = [round(value, 5) for value in scores.tolist()]
        lines.append(line)
    text = ",\n".join(json.dumps(line) for line in lines)
    (ROOT / "expected/config_keys.json").write_text(f"[{text}]\n")


if __name__ == "__main__":
    main()
