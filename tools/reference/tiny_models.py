"""Has transformers write a tiny, servable checkpoint of each family, and its log-probabilities.

A new family is an entry in FAMILIES.
"""

import copy
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

ROOT = Path("tests/fixtures/models")
TOKENS = 500  # Fewer than the head has rows, as in published checkpoints.
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
PROMPT_LENGTH = 200
WHOLE_ROWS = [0, 17, PROMPT_LENGTH - 2]  # The positions at which every token's value is kept.

COMMON = {
    "vocab_size": 512,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": None,
    "eos_token_id": SPECIAL.index("<|im_end|>"),
}


@dataclass(frozen=True)
class Family:
    dtype: torch.dtype
    config: dict[str, Any]
    shard_size: str = "1GB"
    model_type: str | None = None  # If it is not the family's name.
    vision: dict[str, Any] | None = None  # If set, `config` is that of the text.
    # Saves the experts as transformers holds them, which some families' publishers do.
    fused_experts: bool = False
    # Further cases over the same weights: keys that replace those of config.json.
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)


HYBRID = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "tie_word_embeddings": False,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5},
}
MULTI_AXIS_ROPE = {
    "rope_type": "default",
    "rope_theta": 1e4,
    "partial_rotary_factor": 0.5,
    "mrope_section": [3, 3, 2],
    "mrope_interleaved": True,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
LINEAR, FULL = "linear_attention", "full_attention"

FAMILIES = {
    "llama": Family(
        dtype=torch.float32,
        config={
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-5,
            # Frequencies fall on both sides of the blended band, and inside it.
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 10000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 128,
            },
        },
        variants={
            # The older spellings.
            "linear": {
                "rope_parameters": None,
                "rope_theta": 5000.0,
                "rope_scaling": {"type": "linear", "factor": 4.0},
            },
        },
    ),
    "qwen2": Family(
        dtype=torch.float16,
        config={
            "hidden_size": 96,
            "intermediate_size": 128,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
        },
        shard_size="200KB",
    ),
    "qwen3": Family(
        dtype=torch.bfloat16,
        config={
            "hidden_size": 64,
            "intermediate_size": 160,
            "num_attention_heads": 6,
            "num_key_value_heads": 3,
            "head_dim": 32,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000000.0},
        },
        variants={
            "yarn": {
                "rope_parameters": {
                    "rope_type": "yarn",
                    "rope_theta": 10000.0,
                    "factor": 4.0,
                    "original_max_position_embeddings": 512,
                },
            },
            "yarn_untruncated": {
                "rope_parameters": {
                    "rope_type": "yarn",
                    "rope_theta": 10000.0,
                    "factor": 8.0,
                    "original_max_position_embeddings": 256,
                    "truncate": False,
                    "beta_fast": 16.0,
                    "beta_slow": 2.0,
                    "attention_factor": 1.1,
                },
            },
        },
    ),
    "qwen3_moe": Family(
        dtype=torch.bfloat16,
        config={
            **EXPERTS,
            "num_hidden_layers": 3,
            "mlp_only_layers": [1],
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "norm_topk_prob": True,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
        },
        variants={"unnormalised": {"norm_topk_prob": False}},
    ),
    "qwen3_next": Family(
        dtype=torch.bfloat16,
        config={
            **HYBRID,
            **EXPERTS,
            "num_hidden_layers": 3,
            "layer_types": [LINEAR, FULL, LINEAR],
            "linear_value_head_dim": 64,
            "shared_expert_intermediate_size": 64,
        },
        variants={"interval": {"layer_types": None, "full_attention_interval": 2}},
    ),
    "qwen3_5": Family(
        dtype=torch.bfloat16,
        model_type="qwen3_5_text",
        config={
            **HYBRID,
            "num_hidden_layers": 4,
            "layer_types": [LINEAR, FULL, LINEAR, FULL],
            "intermediate_size": 96,
            "linear_num_value_heads": 6,
            "tie_word_embeddings": True,
            "rope_parameters": MULTI_AXIS_ROPE,
        },
    ),
    "qwen3_5_moe": Family(
        dtype=torch.bfloat16,
        config={
            **HYBRID,
            **EXPERTS,
            "num_hidden_layers": 3,
            "layer_types": [LINEAR, LINEAR, FULL],
            "shared_expert_intermediate_size": 64,
            "rope_parameters": MULTI_AXIS_ROPE,
        },
        vision={
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_heads": 2,
            "patch_size": 2,
            "out_hidden_size": 64,
            "num_position_embeddings": 16,
        },
        fused_experts=True,
    ),
    "gpt_oss": Family(
        dtype=torch.bfloat16,
        config={
            "num_hidden_layers": 4,
            "hidden_size": 64,
            "intermediate_size": 32,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "num_local_experts": 6,
            "num_experts_per_tok": 3,
            "sliding_window": 24,
            "tie_word_embeddings": False,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 15000.0,
                "factor": 8.0,
                "original_max_position_embeddings": 256,
                "truncate": False,
            },
        },
        # Cache groups of unequal sizes, and none with full attention.
        variants={
            "uneven": {"layer_types": ["sliding_attention"] * 3 + [FULL]},
            "all_sliding": {"layer_types": ["sliding_attention"] * 4},
        },
    ),
    "gemma3": Family(
        dtype=torch.bfloat16,
        model_type="gemma3_text",
        config={
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention"] * 2 + [FULL, "sliding_attention"],
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
            "query_pre_attn_scalar": 20,
            "sliding_window": 24,
            "rope_parameters": {
                FULL: {"rope_type": "linear", "rope_theta": 3e4, "factor": 8.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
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
}

CORPUS = """
The ferry leaves the harbour at seven in the morning, and the people on board watch the town grow
small behind them. Some read the news, some drink tea, and a child counts the birds that follow.
What is the weather like on the island? It is often windy there, but the houses are warm and the
food is good. Hello! Please tell me a short story about a cat, a dog and the old lighthouse keeper.
The system gives the user a helpful assistant. The user asks a question and the assistant answers.
One, two, three, four, five, six, seven, eight, nine, ten: 12 + 30 = 42, and 100 - 25 = 75.
def add(first, second):
    return first + second
for number in range(10):
    print("the number is", number)
{"name": "weather", "arguments": {"city": "Paris", "days": 3, "metric": true}}
Café, naïve, über, 你好世界, привет мир, 🙂. They would rather think about something different.
"""

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def train_tokenizer() -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=TOKENS,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    assert tokenizer.get_vocab_size() == TOKENS
    return tokenizer


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    path.write_text(json.dumps(value, indent=indent) + "\n")


def rounded(values: Any) -> list[float]:
    return [round(value, 6) for value in values.tolist()]


def randomise(model: Any) -> None:
    """The default initialisation is so small that attention is uniform, which hides mistakes."""
    for name, parameter in model.named_parameters():
        if name.endswith("gate_up_proj_bias"):
            parameter.normal_(0, 4)  # Reaches gpt-oss's clamps.
        elif name.endswith("bias"):
            parameter.normal_(0, 0.2)
        elif name.endswith("A_log"):
            parameter.uniform_(-5, 0)  # Heads that remember from one token to a hundred.
        elif name.endswith("sinks"):
            parameter.normal_(2, 1)
        elif model.config.model_type == "gpt_oss" and parameter.dim() == 3:
            parameter.normal_(0, 0.4 * parameter.shape[1] ** -0.5)  # Stored inputs first.
        elif parameter.dim() > 1:
            parameter.normal_(0, parameter.shape[-1] ** -0.5)
        else:
            parameter.add_(0.2 * torch.randn_like(parameter))


def auto_class(config: Any) -> Any:
    return AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM


def write_checkpoint(name: str, family: Family, tokenizer: Any) -> None:
    folder = ROOT / name
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(sum(name.encode()))
    settings = COMMON | copy.deepcopy(family.config)
    if family.vision:
        settings = {"text_config": settings, "vision_config": family.vision}
    config = AutoConfig.for_model(family.model_type or name, **settings)
    model = auto_class(config).from_config(config)
    randomise(model)
    model.to(family.dtype).save_pretrained(
        folder, max_shard_size=family.shard_size, save_original_format=not family.fused_experts
    )

    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(
        folder / "tokenizer_config.json",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": "<|im_end|>",
            "pad_token": "<|endoftext|>",
            "chat_template": CHAT_TEMPLATE,
        },
    )
    stops = [SPECIAL.index("<|im_end|>"), SPECIAL.index("<|endoftext|>")]
    write_json(folder / "generation_config.json", {"eos_token_id": stops})


def write_expected(name: str, case: str, edits: dict[str, Any]) -> None:
    """Runs the saved weights on a random prompt in float32, and measures what bfloat16 loses."""
    saved = json.loads((ROOT / name / "config.json").read_text()) | copy.deepcopy(edits)
    tokens = torch.randint(TOKENS, (PROMPT_LENGTH,), generator=torch.Generator().manual_seed(0))

    def run(dtype: torch.dtype) -> Any:
        config = AutoConfig.for_model(**copy.deepcopy(saved))
        model = auto_class(config).from_pretrained(
            ROOT / name, config=config, dtype=dtype, attn_implementation="eager"
        )
        return model(tokens[None]).logits[0].float().log_softmax(-1)

    logprobs = run(torch.float32)
    divergence = (logprobs.exp() * (logprobs - run(torch.bfloat16))).sum(-1)[:-1].median()
    expected = {
        "model": name,
        "config_edits": edits,
        "tokens": tokens.tolist(),
        "next_token_logprobs": rounded(logprobs[:-1].gather(1, tokens[1:, None])[:, 0]),
        "bfloat16_kl": round(divergence.item(), 7),
        "rows": {position: rounded(logprobs[position]) for position in WHOLE_ROWS},
    }
    write_json(ROOT / "expected" / f"{case}.json", expected, indent=None)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    (ROOT / "expected").mkdir(parents=True, exist_ok=True)
    tokenizer = train_tokenizer()
    for name, family in FAMILIES.items():
        write_checkpoint(name, family, tokenizer)
        write_expected(name, name, {})
        for variant, edits in family.variants.items():
            write_expected(name, f"{name}_{variant}", edits)


if __name__ == "__main__":
    main()
