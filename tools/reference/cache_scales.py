"""Writes a tiny checkpoint with scales for an FP8 cache, and what transformers makes of it.

Its keys and values lie far outside FP8's range, so only the scales make such a cache usable. Each
layer spells them as another quantiser does.
"""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from tiny_models import COMMON, TOKENS, randomise, rounded, write_json
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM

FOLDER = Path("tests/fixtures/formats/cache_scales")
HEADS, KV_HEADS, HEAD_DIM = 6, 3, 16
# A key or value that falls on the other side of a rounding boundary moves the results by far more
# than float32 does, so the prompt is short enough to have none.
PROMPT_LENGTH = 24

# For each layer, the factors by which its keys and each head's values are stretched.
STRETCHES = [(2000.0, [1e-4, 1.0, 3000.0]), (1e-3, [5000.0] * KV_HEADS), (1e-4, [1e-4] * KV_HEADS)]
SCALES = [
    {
        "k_scale": torch.tensor([21.0, 33.0, 47.0]).view(KV_HEADS, 1, 1),
        "v_scale": torch.tensor([1.3e-6, 0.011, 37.0]).view(KV_HEADS, 1, 1),
    },
    {"k_proj.k_scale": torch.tensor(1.1e-5), "v_proj.v_scale": torch.tensor([59.0])},
    {"kv_scale": torch.tensor(1.7e-6)},
]


def stretch(attention: Any, keys: float, values: list[float]) -> None:
    """Changes what the cache sees, but not the function that the layer computes."""
    attention.k_norm.weight *= keys
    attention.q_norm.weight /= keys
    factors = torch.tensor(values)
    attention.v_proj.weight *= factors.repeat_interleave(HEAD_DIM)[:, None]
    attention.o_proj.weight /= factors.repeat_interleave(HEADS // KV_HEADS * HEAD_DIM)


def write_checkpoint() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    torch.manual_seed(0)
    shape = {
        "num_hidden_layers": len(SCALES),
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": HEAD_DIM,
        "tie_word_embeddings": True,
    }
    auto: Any = AutoModelForCausalLM
    model = auto.from_config(AutoConfig.for_model("qwen3", **COMMON | shape))
    randomise(model)
    for layer, factors in zip(model.model.layers, STRETCHES, strict=True):
        stretch(layer.self_attn, *factors)
    model.to(torch.bfloat16).save_pretrained(FOLDER)
    (FOLDER / "generation_config.json").unlink()

    tensors = load_file(FOLDER / "model.safetensors")
    for index, scales in enumerate(SCALES):
        tensors |= {f"model.layers.{index}.self_attn.{name}": s for name, s in scales.items()}
    save_file(tensors, FOLDER / "model.safetensors", {"format": "pt"})


def attention_through(cache_type: torch.dtype) -> Any:
    """Attention to keys and values that were stored in that type, as vLLM's kernels store them."""

    def cached(x: Any, scale: Any) -> Any:
        if cache_type == torch.float32:
            return x
        most = torch.finfo(cache_type).max
        return (x / scale).clamp(-most, most).to(cache_type).float() * scale

    def attend(module: Any, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> Any:
        scales = list(SCALES[module.layer_idx].values())
        out = torch.nn.functional.scaled_dot_product_attention(
            query,
            cached(key, scales[0]),
            cached(value, scales[-1]),
            is_causal=True,
            enable_gqa=True,
        )
        return out.transpose(1, 2).contiguous(), None

    return attend


def write_expected(name: str, cache_type: torch.dtype) -> None:
    AttentionInterface.register(name, attention_through(cache_type))
    model = AutoModelForCausalLM.from_pretrained(
        FOLDER, dtype=torch.float32, attn_implementation=name
    )
    tokens = torch.randint(TOKENS, (PROMPT_LENGTH,), generator=torch.Generator().manual_seed(0))
    logprobs = model(tokens[None]).logits[0].log_softmax(-1)[:-1]
    expected = {
        "tokens": tokens.tolist(),
        "next_token_logprobs": rounded(logprobs.gather(1, tokens[1:, None])[:, 0]),
        "best_logprobs": rounded(logprobs.amax(-1)),
    }
    write_json(FOLDER / f"{name}.json", expected, indent=None)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    write_checkpoint()
    write_expected("expected", torch.float32)
    write_expected("expected_e4m3", torch.float8_e4m3fn)
    write_expected("expected_e5m2", torch.float8_e5m2)


if __name__ == "__main__":
    main()
