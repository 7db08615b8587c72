"""Records what tiktoken and mistral_common make of texts, with small files and a real tekken.json.

The small files take their tokens from the style gpt2 of tokenizers_cases.py, whose merges cross
words, so that a wrong cut changes the ids. Writes tests/fixtures/tokenizer/tiktoken/.
"""

import base64
import json
import random
from importlib.resources import files
from pathlib import Path

import tiktoken
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tokenizer_steps import checksum
from tokenizers_cases import FOLDER, TEXTS
from transformers.convert_slow_tokenizer import bytes_to_unicode

OUTPUT = FOLDER / "tiktoken"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LEAD, SUFFIX = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
KIMI_PATTERN = (
    rf"[\p{{Han}}]+|{LEAD}{UPPER}*{LOWER}+{SUFFIX}|{LEAD}{UPPER}+{LOWER}*{SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
KIMI_TOKENS = {0: ("[BOS]", True), 2: ("<|im_end|>", True), 11: ("<think>", False)}
CONTROLS = ["<unk>", "<s>", "</s>", "[INST]", "[THINK]"]
FRAGMENTS = [
    *("the", "The", "HTTP", "a", "aaa", "ab", "12", " ", "  ", "\n", "\r\n", "/", "'s", "'LL", "!"),
    *(
        "你好",
        "世界",
        "，",
        "。",
        "、",
        "々",
        "〆",
        "〇",
        "こん",
        "ー",
        "𠮷",
        "\u0301",
        "😀",
        "<s>",
    ),
    *("[INST]", "[THINK]", "<|im_end|>", "<think>", "<SPECIAL_7>", "a" * 300, "ab" * 150),
]


def encoded(token: bytes) -> str:
    return base64.b64encode(token).decode()


def small_ranks() -> list[bytes]:
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocab = json.loads((FOLDER / "gpt2.json").read_text("utf-8"))["model"]["vocab"]
    tokens = [bytes(byte_of[letter] for letter in spelling) for spelling in vocab]
    # These show a cut between Han and its neighbours, and ties between two ways to one token.
    extra = [text.encode() for text in ("aaa", "aba", "bab", "好a", "a你", "界。", "界、", "界こ")]
    return list(dict.fromkeys([*(bytes([byte]) for byte in range(256)), *tokens, *extra]))


def kimi(ranks: list[bytes], texts: list[str]) -> list[list[int]]:
    lines = [f"{encoded(token)} {rank}\n" for rank, token in enumerate(ranks)]
    (OUTPUT / "tiktoken.model").write_text("".join(lines))
    named = {len(ranks) + offset: token for offset, token in KIMI_TOKENS.items()}
    config = {
        "added_tokens_decoder": {
            i: {"content": content, "special": special, "normalized": False}
            for i, (content, special) in named.items()
        },
        "bos_token": "[BOS]",
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
    }
    (OUTPUT / "tokenizer_config.json").write_text(json.dumps(config) + "\n")
    encoding = tiktoken.Encoding(
        "kimi",
        pat_str=KIMI_PATTERN,
        mergeable_ranks={token: rank for rank, token in enumerate(ranks)},
        special_tokens={content: i for i, (content, _) in named.items()},
    )
    return [encoding.encode(text, allowed_special="all") for text in texts]


def write_tekken(ranks: list[bytes], pattern: str) -> Path:
    controls = 10
    listed = [token for token in ranks if token.decode(errors="replace") not in CONTROLS][:420]
    tekken = {
        "config": {
            "pattern": pattern,
            "num_vocab_tokens": len(listed),
            "default_vocab_size": 400,
            "default_num_special_tokens": controls,
            "version": "v13",
        },
        "vocab": [
            {"rank": rank, "token_bytes": encoded(token), "token_str": None}
            for rank, token in enumerate(listed)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": token, "is_control": True}
            for rank, token in enumerate(CONTROLS)
        ],
    }
    (OUTPUT / "tekken.json").write_text(json.dumps(tekken, separators=(",", ":")) + "\n")
    return OUTPUT / "tekken.json"


def tekken_ids(file: Path, texts: list[str]) -> list[list[int]]:
    tokenizer = Tekkenizer.from_file(file)
    return [tokenizer.encode(text, bos=True, eos=False) for text in texts]


def main() -> None:
    OUTPUT.mkdir(exist_ok=True)
    dice = random.Random(0)
    texts = TEXTS + ["".join(dice.choices(FRAGMENTS, k=dice.randint(2, 10))) for _ in range(60)]
    ranks = small_ranks()
    real = Path(str(files("mistral_common") / "data/tekken_240718.json"))
    pattern = json.loads(real.read_text("utf-8"))["config"]["pattern"]
    results = {
        "kimi": kimi(ranks, texts),
        "tekken": tekken_ids(write_tekken(ranks, pattern), texts),
        "real_tekken": tekken_ids(real, texts),
    }
    expected = {"texts": texts} | {name: list(map(checksum, ids)) for name, ids in results.items()}
    (OUTPUT / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
