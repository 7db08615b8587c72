"""Trains a small tokenizer in each style and records what the tokenizers library does with it.

Writes tests/fixtures/tokenizer/. Of SmolLM2's real tokenizer it records only the results.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

FOLDER = Path("tests/fixtures/tokenizer")

TEXTS = [
    "",
    " ",
    "Hello world! The quick brown fox jumps over the lazy dog.",
    "  two leading, three trailing   ",
    "I'm sure they'll say it's John's; WE'VE DONE'T, he'D 'ſ o'clock",
    "camelCaseName HTTPServer XMLHttpRequest ǅungla ÉCOLE élève Straße",
    "def f(x):\n\tif x >= 10:\n        return {'a': [1, 2]}  # ok\r\n\r\n/usr/bin//\n/x",
    "1 12 123 1234 1234567 3.14159 1,000 a1b22 ٣٤٥٦ ४२ ½ Ⅷ x² ①",
    "a\u00a0b\u2003\u2003c\u3000 d\u2028e\u2029\u0085f\x0b\x0c g\u202f\u1680 h",
    "a \u180e\u180e b\u180e!\u200b \ufeff c\x1c\x1f d\u00ad",
    "line\n\n\n  \n \t\r next\n",
    "nul\x00 bell\x07\x04\x06 del\x7f \ufffd \U0010ffff \ue000",
    "Привет, мир! Γειά σου κόσμε. Բարեւ გამარჯობა",
    "你好，世界。こんにちは、カタカナー 안녕하세요 𠮷",
    "مَرْحَبًا بالعالم שָׁלוֹם",
    "नमस्ते दुनिया \u0958 தமிழ் สวัสดีครับ ሰላም",
    "👨\u200d👩\u200d👧\u200d👦 🏳\ufe0f\u200d🌈👍🏽 🇯🇵 1\ufe0f\u20e3!",
    "e\u0301 \u00e9 a\u0301\u0323 q\u0307\u0323 \u212b\u2126 \u0301 \u1f82 \u0344 ﬁ",
    "\u1112\u1161\u11ab \uac00\u11a8 \uac00\u11a7 \u1100\u1161\u11a7\u0301",
    "<s>user\nHi</s>\n<s> there </s><s",
    "text<s>more ▁marked▁▁ <0x41> Ġ",
    "<think><think>>x<thin <think> café\ncafé cafe\u0301",
    "a \u3000<left> b <right> \n c <left><right>  <left> ",
    "solo a solo, soloist _solo ésolo solo1 solo\u0301 solo½ solo\u200d (solo)",
    "x<right>  \t\ty \t\t\t",
    "aaaaaaaaaaaaaaaaa ababababab !!!!!!! unmerged",
]

# A megabyte of one thing, and then a letter: (style, unit).
RUNS = [
    ("gpt2", " "),
    ("llama3", " "),
    ("llama3", " \n"),
    ("qwen3", "\u0301\u0323"),
    ("qwen3", "a"),
    ("gpt_oss", "A"),
    ("gpt_oss", "語"),
    ("llama2", "a"),
]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS = {
    "llama3": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
    "qwen3": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
    "qwen3_5": [CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"],
    "gpt_oss": [
        f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?",
        f"{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    ],
}

Merges = list[tuple[str, str]]


def train(corpus: list[str], alphabet: list[str], size: int) -> tuple[list[str], Merges]:
    """Learns from uncut text, so that merges cross words and a missing cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator(corpus, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [(a, b) for a, b in model["merges"]]


def assemble(tokens: list[str], merges: Merges, **options: Any) -> Tokenizer:
    vocab = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    return Tokenizer(models.BPE(vocab, merges, **options))


def add_tokens(tokenizer: Tokenizer, frame: str | None) -> Tokenizer:
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens(
        [
            AddedToken("<think>", normalized=False),
            AddedToken("<think>>", normalized=False),
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("\t\t", normalized=False),
            AddedToken("solo", single_word=True, normalized=False),
            AddedToken("cafe\u0301", normalized=True),
        ]
    )
    if frame:
        ids = [(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")]
        template = processors.TemplateProcessing(single=frame, special_tokens=ids)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def byte_level_styles() -> Iterator[tuple[str, Tokenizer]]:
    spell = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    corpus = [piece for text in TEXTS for piece, _ in spell.pre_tokenize_str(text)]
    tokens, merges = train(corpus, sorted(pre.ByteLevel.alphabet()), 900)
    cutters: dict[str, list[Any]] = {
        "gpt2": [pre.ByteLevel(add_prefix_space=False)],
        "prefix_space": [pre.Digits(), pre.ByteLevel(add_prefix_space=True)],
        "smollm2": [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)],
    }
    for name, branches in PATTERNS.items():
        cutters[name] = [pre.Split(Regex("|".join([*branches, SPACES])), "isolated"), spell]
    for name, steps in cutters.items():
        tokenizer = assemble([*tokens, "Ġunmerged"], merges, ignore_merges=name == "llama3")
        tokenizer.pre_tokenizer = pre.Sequence(steps) if len(steps) > 1 else steps[0]
        tokenizer.decoder = decoders.ByteLevel()
        if name.startswith("qwen"):
            tokenizer.normalizer = norm.NFC()
        yield name, add_tokens(tokenizer, "<s> $A" if name == "llama3" else None)


def sentencepiece_styles() -> Iterator[tuple[str, Tokenizer]]:
    # The other scripts stay out of the corpus, so that they fall back to bytes.
    tokens, merges = train([text.replace(" ", "▁") for text in TEXTS[:8]], [], 250)
    for name, scheme, byte_count, fuse_unk in [
        ("llama2", None, 256, True),
        ("mistral", "first", 256, True),
        ("fused_unknown", "always", 0xE3, True),
        ("single_unknown", "never", 0, False),
    ]:
        tokenizer = assemble(
            ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(byte_count)), *tokens],
            merges,
            unk_token="<unk>",
            fuse_unk=fuse_unk,
            byte_fallback=byte_count > 0,
        )
        if scheme:
            tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=name != "mistral")
        else:
            tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        strip = [] if scheme == "never" else [decoders.Strip(" ", 1, 0)]
        tokenizer.decoder = decoders.Sequence(steps + strip)
        yield name, add_tokens(tokenizer, "<s> $A </s>" if scheme == "never" else "<s> $A")


def gemma_styles() -> Iterator[tuple[str, Tokenizer]]:
    """Gemma splits after spaces, of which its normalizer leaves none. The second style has some."""
    for name, space in [("gemma", "▁"), ("split_after_spaces", " ")]:
        tokens, merges = train([text.replace(" ", space) for text in TEXTS[:8]], [], 250)
        tokenizer = assemble(
            ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *tokens],
            merges,
            unk_token="<unk>",
            fuse_unk=True,
            byte_fallback=True,
        )
        if name == "gemma":
            tokenizer.normalizer = norm.Replace(" ", space)
        tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence(steps)
        yield name, add_tokens(tokenizer, "<s> $A")


def text_case(tokenizer: Tokenizer, text: str) -> dict[str, Any]:
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    framed = tokenizer.encode(text).ids
    case = {
        "ids": ids,
        "framed": framed,
        "decoded": tokenizer.decode(ids, skip_special_tokens=False),
        "skipped": tokenizer.decode(framed, skip_special_tokens=True),
    }
    # To keep the files small, a result that repeats the ids or the text is left out.
    return {key: value for key, value in case.items() if key == "ids" or value not in (ids, text)}


def run_case(tokenizer: Tokenizer, unit: str) -> dict[str, Any]:
    repeats = 2**20 // len(unit.encode())
    ids = tokenizer.encode(unit * repeats + "x", add_special_tokens=False).ids
    checksum = 0
    for token in ids:
        checksum = (checksum * 31 + token) % 2**32
    return {"unit": unit, "repeats": repeats, "count": len(ids), "checksum": checksum}


def broken_cases(tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
    """Bytes from the edges of UTF-8's ranges, in orders that mostly are not UTF-8."""
    edges = b"\x41\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
    # The alphabet shifts 0x7F to 0xA0 up to U+0121 and on.
    vocab = tokenizer.get_vocab()
    tokens = [vocab[chr(b + 0xA2 if 0x7F <= b <= 0xA0 else b)] for b in edges]
    generator = random.Random(0)
    for _ in range(100):
        ids = generator.choices(tokens, k=16)
        yield {"ids": ids, "decoded": tokenizer.decode(ids)}


def write(name: str, value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    (FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    styles = dict([*byte_level_styles(), *sentencepiece_styles(), *gemma_styles()])
    for name, tokenizer in styles.items():
        content = json.loads(tokenizer.to_str())
        if name in ("gpt2", "llama2"):  # Their published files have the older form of merges.
            content["model"]["merges"] = [" ".join(pair) for pair in content["model"]["merges"]]
        write(name, content)
        styles[name] = Tokenizer.from_file(str(FOLDER / f"{name}.json"))
    real = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    styles["real"] = Tokenizer.from_file(real)

    texts = [*TEXTS, "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"]
    expected = {
        "texts": texts,
        "styles": {name: [text_case(t, text) for text in texts] for name, t in styles.items()},
        "runs": [{"style": name, **run_case(styles[name], unit)} for name, unit in RUNS],
        "broken": list(broken_cases(styles["gpt2"])),
    }
    write("expected", expected)


if __name__ == "__main__":
    main()
