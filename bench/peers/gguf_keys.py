"""A model's config, as the keys of a GGUF file."""

from typing import Any

import gguf

from peers.tensor_shapes import Config, gemma_kv_heads, gemma_slides


def add_heads(writer: Any, kv_heads: int | list[int], key: int, value: int, rotary: int) -> None:
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(key)
    writer.add_value_length(value)
    writer.add_rope_dimension_count(rotary)


def add_experts(writer: Any, config: Config, count_key: str, active_key: str) -> None:
    if count_key in config:
        writer.add_expert_count(config[count_key])
        writer.add_expert_used_count(config[active_key])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])


def add_llama_or_qwen(writer: Any, config: Config) -> None:
    width = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    rope = config.get("rope_parameters", config)
    rotary = int(width * rope.get("partial_rotary_factor", 1))
    add_heads(writer, config["num_key_value_heads"], width, width, rotary)
    writer.add_rope_freq_base(rope["rope_theta"])
    add_experts(writer, config, "num_experts", "num_experts_per_tok")
    if "full_attention_interval" in config:
        heads = config["linear_num_value_heads"]
        if heads != config["linear_num_key_heads"]:
            raise ValueError("A hybrid needs as many heads of values as of keys to be converted.")
        writer.add_full_attention_interval(config["full_attention_interval"])
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(heads)
        writer.add_ssm_time_step_rank(heads)
        writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])


def add_gemma(writer: Any, config: Config) -> None:
    layers, rope = range(config["num_hidden_layers"]), config["rope_parameters"]
    wide, narrow = config["global_head_dim"], config["head_dim"]
    add_heads(writer, [gemma_kv_heads(config, layer) for layer in layers], wide, wide, wide)
    writer.add_rope_freq_base(rope["full_attention"]["rope_theta"])
    writer.add_key_length_swa(narrow)
    writer.add_value_length_swa(narrow)
    writer.add_rope_dimension_count_swa(narrow)
    writer.add_rope_freq_base_swa(rope["sliding_attention"]["rope_theta"])
    writer.add_sliding_window(config["sliding_window"])
    writer.add_sliding_window_pattern([gemma_slides(layer) for layer in layers])
    writer.add_shared_kv_layers(config["num_kv_shared_layers"])
    writer.add_embedding_length_per_layer_input(config["hidden_size_per_layer_input"])
    writer.add_final_logit_softcapping(config["final_logit_softcapping"])
    add_experts(writer, config, "num_experts", "top_k_experts")


def add_glm(writer: Any, config: Config) -> None:
    latent, rotary = config["kv_lora_rank"], config["qk_rope_head_dim"]
    add_heads(writer, 1, latent + rotary, latent, rotary)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_key_length_mla(config["qk_nope_head_dim"] + rotary)
    writer.add_value_length_mla(config["v_head_dim"])
    writer.add_q_lora_rank(config["q_lora_rank"])
    writer.add_kv_lora_rank(latent)
    writer.add_leading_dense_block_count(config["first_k_dense_replace"])
    add_experts(writer, config, "n_routed_experts", "num_experts_per_tok")
    writer.add_expert_shared_count(config["n_shared_experts"])
    writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    writer.add_expert_weights_norm(config["norm_topk_prob"])
    writer.add_expert_weights_scale(config["routed_scaling_factor"])


def add_shape(writer: Any, config: Config) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    families = {"gemma4_text": add_gemma, "glm4_moe_lite": add_glm}
    families.get(config["model_type"], add_llama_or_qwen)(writer, config)
