"""Undoes what transformers does otherwise than a model's makers and vLLM."""

from typing import Any


def as_trained(model: Any) -> Any:
    for module in model.modules():
        kind = type(module).__name__
        if kind == "Mistral4Attention":
            # Mistral's params.json says "apply_scale": false, so YaRN leaves the scores alone.
            module.scaling = module.qk_head_dim**-0.5
        elif kind in ("Glm4MoeLiteAttention", "GlmMoeDsaAttention"):
            for norm in filter(None, (module.q_a_layernorm, module.kv_a_layernorm)):
                norm.variance_epsilon = module.config.rms_norm_eps
    return model
