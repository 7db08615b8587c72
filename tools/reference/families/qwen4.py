"""Qwen4, dense and with experts, and Qwen3.8-Flash-Next. Each has an MTP head."""

import copy
from pathlib import Path
from typing import Any

import torch
from tiny_models import auto_class, randomise
from tiny_mtp import add_tensors, record_drafts
from torch import Tensor
from transformers.modeling_layers import MtpModel

from families import FULL, LINEAR, Family

INDEXED = "indexed_attention"
STREAMS = {
    "hidden_size": 32,
    "hc_count": 4,
    "hc_lowrank": 12,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    # Enough heads that two groups seldom tie at a score of zero, where torch's choice is arbitrary.
    "indexer_n_heads": 10,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 16,
    "indexer_budget": 24,
    "indexer_compress_ratio": 4,
    "tie_word_embeddings": False,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
SPARSE = {
    **STREAMS,
    "num_hidden_layers": 3,
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
    "ngram_vocab_size_base": 60,
    "make_ngram_vocab_size_divisible_by": 16,
    "heads_per_ngram": 2,
}
HEAD_NAMES = {
    "enorm.": "mtp.pre_fc_norm_embedding.",
    "hnorm.": "mtp.pre_fc_norm_hidden.",
    "e_proj.": "mtp.fc_embedding.",
    "h_proj.": "mtp.fc_hidden.",
    "mtp_block.": "mtp.layers.0.",
    "hyper_connection_mixer.": "mtp.hyper_connection_mixer.",
}


def add_head(folder: Path, model: Any) -> None:
    """Adds transformers' own MTP layer. As in vLLM, its streams are fed back before they mix."""
    target = auto_class(model.config).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    decoder = target.get_decoder()
    original = target.config
    target.config = copy.deepcopy(original.get_text_config())
    target.config.ple_layer_ids = []
    target.config.num_mtp_layers = 1
    target.config.mtp_layer_types = [INDEXED]
    mtp = MtpModel(target, 1)
    target.config = original
    layer = mtp.layers[0]
    randomise(layer)
    tensors = {
        new + name.removeprefix(old): tensor.clone()
        for name, tensor in layer.to(model.dtype).state_dict().items()
        for old, new in HEAD_NAMES.items()
        if name.startswith(old)
    }
    layer.float()

    streams: list[Tensor] = []
    for mixer in (decoder.hyper_connection_mixer, layer.hyper_connection_mixer):
        mixer.register_forward_pre_hook(lambda _, inputs: streams.append(inputs[0]))

    def features_of(tokens: Tensor) -> Tensor:
        decoder(tokens, use_cache=False)
        return streams.pop()

    def head(embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        positions = torch.arange(embedded.shape[1]).view(1, 1, -1)
        read = mtp.forward_layer(0, features, positions, None, inputs_embeds=embedded)
        return streams.pop(), read

    record_drafts(folder, target, head, features_of)
    add_tensors(folder, tensors)


FAMILIES = {
    "qwen4": Family(
        dtype=torch.bfloat16,
        model_type="qwen4_text",
        config={
            **STREAMS,
            "layer_types": [LINEAR, INDEXED],
            "intermediate_size": 48,
            "hc_count": 3,
            "indexer_compress_ratio": 2,
            "tie_word_embeddings": True,
        },
        extend=add_head,
    ),
    "qwen4_moe": Family(
        dtype=torch.bfloat16,
        model_type="qwen4_moe_text",
        config={
            **SPARSE,
            "layer_types": [LINEAR, LINEAR, INDEXED],
            "ple_layer_ids": [1, 2],
            "ple_embed_dim": 24,
            "ple_conv_kernel_size": 3,
            "ngram_size": 4,
            "split_ngram_parts": 3,
            "seed": 7,
        },
        # That token cuts n-grams short, and the prompt of the expected values has it several times.
        variants={"unnormalised": {"norm_topk_prob": False}, "ends": {"eos_token_id": [239, 2]}},
        extend=add_head,
    ),
    "qwen4_exp": Family(
        dtype=torch.bfloat16,
        config={
            **SPARSE,
            "layer_types": [LINEAR, LINEAR, FULL],
            "output_gate_type": "sigmoid",
            "ple_layer_ids": [2],
            "ple_embed_dim": 28,
            "split_ngram_parts": 5,
        },
        vision={
            "depth": 1,
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_heads": 2,
            "patch_size": 2,
            "out_hidden_size": 32,
            "num_position_embeddings": 4,
        },
        extend=add_head,
    ),
}
