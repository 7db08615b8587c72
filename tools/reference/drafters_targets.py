"""Trains, saves and runs the tiny targets."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tiny_models
import torch
from drafters_language import WIDTH, embedding_and_head, sample_texts
from drafters_training import fit, initialise, token_loss
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

ROOT = Path("tests/fixtures/drafters")
STEPS = 300

SHARED = tiny_models.COMMON | {
    "hidden_size": WIDTH,
    "intermediate_size": 64,
    "head_dim": 32,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
}
DENSE = SHARED | {
    "model_type": "qwen3",
    "num_hidden_layers": 7,  # The fewest for which EAGLE-3's default boundaries differ.
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0},
}
HYBRID = SHARED | {
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    "full_attention_interval": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "attn_output_gate": True,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "mtp_num_hidden_layers": 1,
    "mtp_use_dedicated_embeddings": False,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 200.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
GEMMA: dict[str, Any] = tiny_models.COMMON | {
    "model_type": "gemma4_text",
    "hidden_size": WIDTH,
    "intermediate_size": 64,
    "tie_word_embeddings": False,
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "sliding_window": 20,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 4,
    "vocab_size_per_layer_input": 512,
    "final_logit_softcapping": 30.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 200.0},
        "full_attention": {
            "rope_type": "proportional",
            "rope_theta": 1000.0,
            "partial_rotary_factor": 0.5,
        },
    },
}


@dataclass(frozen=True)
class Trace:
    """What a target computed for a batch of texts."""

    tokens: Tensor  # [texts, positions]
    boundaries: Tensor  # [texts, positions, layers + 1, width]: the stream entering each block.
    final: Tensor  # [texts, positions, width]: after the final norm.

    def features(self, boundaries: list[int] | None) -> Tensor:
        """The given boundaries side by side, or the final state if there are none."""
        return self.final if boundaries is None else self.boundaries[:, :, boundaries].flatten(2)


class Target:
    """A saved target, widened to float32."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model, report = AutoModelForCausalLM.from_pretrained(
            ROOT / name, dtype=torch.float32, output_loading_info=True
        )
        assert not report["missing_keys"], report
        self.model.requires_grad_(False)
        self.embedding: Tensor = self.model.model.embed_tokens.weight
        self.head: Tensor = self.model.lm_head.weight

    def trace(self, tokens: Tensor) -> Trace:
        body = self.model.model
        streams: list[Tensor] = []
        hooks = [
            module.register_forward_hook(lambda _module, _inputs, output: streams.append(output))
            for module in [body.embed_tokens, *body.layers]
        ]
        final = body(tokens, use_cache=False).last_hidden_state
        for hook in hooks:
            hook.remove()
        return Trace(tokens, torch.stack(streams, dim=2), final)

    def complete(self, texts: Tensor, lengths: Tensor) -> Tensor:
        """Replaces all but the first `lengths[i]` tokens of text i with greedy choices."""
        texts = texts.clone()
        cache, done = None, 0
        for t in range(int(lengths.min()), texts.shape[1]):
            output = self.model(texts[:, done:t], cache=cache, use_cache=True)
            texts[:, t] = torch.where(t < lengths, texts[:, t], output.logits[:, -1].argmax(-1))
            cache, done = output.cache, t
        return texts


def narrowed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: (tensor.bfloat16() if tensor.is_floating_point() else tensor).detach().contiguous()
        for name, tensor in tensors.items()
    }


def save_weights(folder: Path, tensors: dict[str, Tensor]) -> None:
    save_file(narrowed(tensors), folder / "model.safetensors", metadata={"format": "pt"})


def train(name: str, config: dict[str, Any]) -> dict[str, Tensor]:
    torch.manual_seed(sum(name.encode()))
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    initialise(model)
    for table, value in zip(
        (model.model.embed_tokens, model.lm_head), embedding_and_head(), strict=True
    ):
        table.weight.requires_grad_(False).copy_(value)
    if name == "gemma":
        # Its embeddings are 8 times as large as the others', and its scores are not scaled.
        model.model.layers[0].layer_scalar.fill_(0.25)
        for layer in model.model.layers:
            layer.self_attn.q_norm.weight.data.fill_(0.25)
        for norm in ("post_attention_layernorm", "post_feedforward_layernorm"):
            model.model.layers[0].get_submodule(norm).weight.data.fill_(4)

    def loss(count: int, length: int) -> Tensor:
        texts = sample_texts(count, length + 1)
        return token_loss(model(texts[:, :-1], use_cache=False).logits, texts[:, 1:])

    fit(name, model, loss, STEPS)
    return dict(model.state_dict())


def save(name: str, config: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    folder = ROOT / name
    folder.mkdir(parents=True, exist_ok=True)
    tiny_models.write_json(folder / "config.json", config | {"dtype": "bfloat16"})
    save_weights(folder, tensors)
    for file in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(tiny_models.ROOT / "qwen3" / file, folder / file)


def write_dense() -> None:
    save("dense", {"architectures": ["Qwen3ForCausalLM"]} | DENSE, train("dense", DENSE))


def write_gemma() -> None:
    save("gemma", {"architectures": ["Gemma4ForCausalLM"]} | GEMMA, train("gemma", GEMMA))


def write_hybrid() -> None:
    """Writes all but the MTP head, which is trained against the saved weights."""
    config = {
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "model_type": "qwen3_5",
        "text_config": HYBRID,
        "tie_word_embeddings": False,
    }
    tensors = {
        name.replace("model.", "model.language_model."): tensor
        for name, tensor in train("hybrid", HYBRID).items()
    }
    save("hybrid", config, tensors)
