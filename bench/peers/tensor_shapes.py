"""The tensors that a checkpoint of a given config has, under their published names."""

from typing import Any

from peers.safetensors_file import Shapes

Config = dict[str, Any]

EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"


def within(module: str, shapes: Shapes) -> Shapes:
    return {f"{module}.{name}": shape for name, shape in shapes.items()}


def norm_shapes(config: Config, *names: str) -> Shapes:
    return {f"{name}.weight": (config["hidden_size"],) for name in names}


def attention_shapes(hidden: int, heads: int, kv_heads: int, width: int) -> Shapes:
    return {
        "self_attn.q_proj.weight": (heads * width, hidden),
        "self_attn.k_proj.weight": (kv_heads * width, hidden),
        "self_attn.v_proj.weight": (kv_heads * width, hidden),
        "self_attn.o_proj.weight": (hidden, heads * width),
        "self_attn.q_norm.weight": (width,),
        "self_attn.k_norm.weight": (width,),
    }


def latent_attention_shapes(config: Config) -> Shapes:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    query, latent = config["q_lora_rank"], config["kv_lora_rank"]
    key, rotary, value = (config[f"{part}_head_dim"] for part in ("qk_nope", "qk_rope", "v"))
    return {
        "self_attn.q_a_proj.weight": (query, hidden),
        "self_attn.q_a_layernorm.weight": (query,),
        "self_attn.q_b_proj.weight": (heads * (key + rotary), query),
        "self_attn.kv_a_proj_with_mqa.weight": (latent + rotary, hidden),
        "self_attn.kv_a_layernorm.weight": (latent,),
        "self_attn.kv_b_proj.weight": (heads * (key + value), latent),
        "self_attn.o_proj.weight": (hidden, heads * value),
    }


def delta_net_shapes(config: Config) -> Shapes:
    hidden, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    mixed = values + 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"]
    return {
        "linear_attn.in_proj_qkv.weight": (mixed, hidden),
        "linear_attn.in_proj_z.weight": (values, hidden),
        "linear_attn.in_proj_a.weight": (heads, hidden),
        "linear_attn.in_proj_b.weight": (heads, hidden),
        "linear_attn.conv1d.weight": (mixed, 1, config["linear_conv_kernel_dim"]),
        "linear_attn.A_log": (heads,),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.norm.weight": (config["linear_value_head_dim"],),
        "linear_attn.out_proj.weight": (hidden, values),
    }


def mlp_shapes(config: Config, module: str, width_key: str) -> Shapes:
    hidden, inner = config["hidden_size"], config[width_key]
    return {
        f"{module}.gate_proj.weight": (inner, hidden),
        f"{module}.up_proj.weight": (inner, hidden),
        f"{module}.down_proj.weight": (hidden, inner),
    }


def expert_shapes(config: Config, experts: int) -> Shapes:
    shapes: Shapes = {"mlp.gate.weight": (experts, config["hidden_size"])}
    for expert in range(experts):
        shapes |= mlp_shapes(config, f"mlp.experts.{expert}", "moe_intermediate_size")
    return shapes


def qwen_layer(config: Config, layer: int) -> Shapes:
    hidden, interval = config["hidden_size"], config.get("full_attention_interval", 1)
    heads, width = config["num_attention_heads"], config["head_dim"]
    shapes = norm_shapes(config, "input_layernorm", "post_attention_layernorm")
    if (layer + 1) % interval != 0:
        shapes |= delta_net_shapes(config)
    else:
        shapes |= attention_shapes(hidden, heads, config["num_key_value_heads"], width)
        if interval > 1:  # A hybrid's queries come with their gates.
            shapes["self_attn.q_proj.weight"] = (2 * heads * width, hidden)
    if "num_experts" in config:
        return shapes | expert_shapes(config, config["num_experts"])
    return shapes | mlp_shapes(config, "mlp", "intermediate_size")


def glm_layer(config: Config, layer: int) -> Shapes:
    shapes = norm_shapes(config, "input_layernorm", "post_attention_layernorm")
    shapes |= latent_attention_shapes(config)
    if layer < config["first_k_dense_replace"]:
        return shapes | mlp_shapes(config, "mlp", "intermediate_size")
    shapes["mlp.gate.e_score_correction_bias"] = (config["n_routed_experts"],)
    shapes |= expert_shapes(config, config["n_routed_experts"])
    return shapes | mlp_shapes(config, "mlp.shared_experts", "moe_intermediate_size")


def gemma_slides(layer: int) -> bool:
    """Every sixth layer of Gemma 4 has full attention, and the others a window."""
    return layer % 6 != 5


def gemma_kv_heads(config: Config, layer: int) -> int:
    fewer = config["attention_k_eq_v"] and not gemma_slides(layer)
    return int(config["num_global_key_value_heads" if fewer else "num_key_value_heads"])


def gemma_layer(config: Config, layer: int) -> Shapes:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    width = config["head_dim" if gemma_slides(layer) else "global_head_dim"]
    shapes = attention_shapes(hidden, heads, gemma_kv_heads(config, layer), width)
    if layer >= config["num_hidden_layers"] - config["num_kv_shared_layers"]:
        for name in ("k_proj", "k_norm", "v_proj"):
            del shapes[f"self_attn.{name}.weight"]
    elif config["attention_k_eq_v"] and not gemma_slides(layer):
        del shapes["self_attn.v_proj.weight"]
    shapes |= norm_shapes(config, "input_layernorm", "post_attention_layernorm")
    shapes |= norm_shapes(config, "pre_feedforward_layernorm", "post_feedforward_layernorm")
    shapes |= mlp_shapes(config, "mlp", "intermediate_size") | {"layer_scalar": (1,)}
    if own := config["hidden_size_per_layer_input"]:
        shapes["per_layer_input_gate.weight"] = (own, hidden)
        shapes["per_layer_projection.weight"] = (hidden, own)
        shapes |= norm_shapes(config, "post_per_layer_input_norm")
    if config["enable_moe_block"]:
        experts, inner = config["num_experts"], config["moe_intermediate_size"]
        shapes |= {
            "router.proj.weight": (experts, hidden),
            "router.scale": (hidden,),
            "router.per_expert_scale": (experts,),
            "experts.gate_up_proj": (experts, 2 * inner, hidden),
            "experts.down_proj": (experts, hidden, inner),
            **norm_shapes(config, "pre_feedforward_layernorm_2"),
            **norm_shapes(config, "post_feedforward_layernorm_1", "post_feedforward_layernorm_2"),
        }
    return shapes


def tensor_shapes(config: Config) -> Shapes:
    hidden, layers, tokens = (
        config["hidden_size"],
        config["num_hidden_layers"],
        config["vocab_size"],
    )
    shapes: Shapes = {EMBEDDING: (tokens, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes[HEAD] = (tokens, hidden)
    if own := config.get("hidden_size_per_layer_input"):
        shapes["model.embed_tokens_per_layer.weight"] = (tokens, layers * own)
        shapes["model.per_layer_model_projection.weight"] = (layers * own, hidden)
        shapes["model.per_layer_projection_norm.weight"] = (own,)
    families = {"gemma4_text": gemma_layer, "glm4_moe_lite": glm_layer}
    layer_shapes = families.get(config["model_type"], qwen_layer)
    for layer in range(layers):
        shapes |= within(f"model.layers.{layer}", layer_shapes(config, layer))
    return shapes
