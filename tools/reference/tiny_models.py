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
from transformers import AutoConfig, AutoModelForCausalLM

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
    # Further cases over the same weights: keys that replace those of config.json.
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)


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
        if parameter.dim() > 1:
            parameter.normal_(0, parameter.shape[-1] ** -0.5)
        elif name.endswith("bias"):
            parameter.normal_(0, 0.2)
        else:
            parameter.add_(0.2 * torch.randn_like(parameter))


def write_checkpoint(name: str, family: Family, tokenizer: Any) -> None:
    folder = ROOT / name
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(sum(name.encode()))
    config = AutoConfig.for_model(name, **COMMON, **copy.deepcopy(family.config))
    model = AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.to(family.dtype).save_pretrained(folder, max_shard_size=family.shard_size)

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
    """Runs the saved weights, widened to float32, on a random prompt."""
    saved = json.loads((ROOT / name / "config.json").read_text()) | copy.deepcopy(edits)
    config = AutoConfig.for_model(**saved)
    model = AutoModelForCausalLM.from_pretrained(
        ROOT / name, config=config, dtype=torch.float32, attn_implementation="eager"
    )
    tokens = torch.randint(TOKENS, (PROMPT_LENGTH,), generator=torch.Generator().manual_seed(0))
    logprobs = model(tokens[None]).logits[0].log_softmax(-1)
    expected = {
        "model": name,
        "config_edits": edits,
        "tokens": tokens.tolist(),
        "next_token_logprobs": rounded(logprobs[:-1].gather(1, tokens[1:, None])[:, 0]),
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
