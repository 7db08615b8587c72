"""Has transformers write a tiny, servable checkpoint of each family, and its log-probabilities.

The families are in families/. Name some as arguments to write only those.
"""

import copy
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from corrections import as_trained
from families import Family, all_families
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


def read_config(folder: Path) -> Any:
    """transformers saves a float that JSON lacks as an object, such as {"__float__": "NaN"}."""
    return json.loads(
        (folder / "config.json").read_text(),
        object_hook=lambda value: float(value["__float__"]) if "__float__" in value else value,
    )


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
        settings = {"text_config": settings, "vision_config": family.vision} | copy.deepcopy(
            family.outer
        )
    config = AutoConfig.for_model(family.model_type or name, **settings)
    model = auto_class(config).from_config(config)
    randomise(model)
    if family.adjust:
        family.adjust(model)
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
    if family.extend:
        family.extend(folder, model)


def write_expected(name: str, case: str, edits: dict[str, Any]) -> None:
    """Runs the saved weights on a random prompt in float32, and measures what bfloat16 loses."""
    saved = read_config(ROOT / name) | copy.deepcopy(edits)
    tokens = torch.randint(TOKENS, (PROMPT_LENGTH,), generator=torch.Generator().manual_seed(0))

    def run(dtype: torch.dtype) -> Any:
        config = AutoConfig.for_model(**copy.deepcopy(saved))
        model = auto_class(config).from_pretrained(
            ROOT / name, config=config, dtype=dtype, attn_implementation="eager"
        )
        return as_trained(model)(tokens[None]).logits[0].float().log_softmax(-1)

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
    families = all_families()
    for name in sys.argv[1:] or families:
        family = families[name]
        write_checkpoint(name, family, tokenizer)
        write_expected(name, name, {})
        for variant, edits in family.variants.items():
            write_expected(name, f"{name}_{variant}", edits)


if __name__ == "__main__":
    main()
