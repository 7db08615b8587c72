"""Records what the tokenizers library does with each step that tokenizer.json can name.

Each case replaces parts of a style that tokenizers_cases.py wrote. Writes
tests/fixtures/tokenizer/steps.json.
"""

import base64
import json
import random
import struct
from collections.abc import Iterator
from typing import Any

from tokenizers import Tokenizer
from tokenizers_cases import FOLDER, TEXTS

Object = dict[str, Any]

BEHAVIORS = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
FRAGMENTS = [
    *("the", "The", "a", "12", " ", "  ", "\n", "\r\n", "\t", ",", "!!", "...", "$", "-", "_", "¿"),
    *("e\u0301", "\u0323", "İ", "ΟΣ", "Ⅷ", "Ⓐ", "ǅ", "ﬁ", "Ａ", "ｶﾞ", "\ufdfa", "ㄱㅏ", "語", "😀"),
    *("\u200b", "\u00ad", "\x01", "\x85", "\u3000", "▁", "<s>", "<unk>", "<0x41>", "n't", "'s"),
]


def step(kind: str, **options: Any) -> Object:
    return {"type": kind, **options}


def sequence(key: str, *steps: Object) -> Object:
    return {"type": "Sequence", key: list(steps)}


def replace(kind: str, pattern: str, content: str) -> Object:
    return step("Replace", pattern={kind: pattern}, content=content)


def split(kind: str, pattern: str, behavior: str = "Isolated", invert: bool = False) -> Object:
    return step("Split", pattern={kind: pattern}, behavior=behavior, invert=invert)


def compile_rules(rules: dict[str, str]) -> str:
    """SentencePiece's map of characters. Each node of the trie gets 256 units for its children."""
    keys = [key.encode() for key in rules]
    nodes = sorted({key[:size] for key in keys for size in range(len(key) + 1)})
    base = {node: 256 * (index + 1) for index, node in enumerate(nodes)}
    units = [0] * 256 * (len(nodes) + 1)
    replacements = b""
    for node in nodes:
        place, label = (base[node[:-1]] ^ node[-1], node[-1]) if node else (0, 0)
        units[place] = label | (node in keys) << 8 | (place ^ base[node]) << 10
        if node in keys:
            units[base[node]] = 1 << 31 | len(replacements)
            replacements += rules[node.decode()].encode() + b"\0"
    trie = struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units)
    return base64.b64encode(trie + replacements).decode()


def pre_tokenizers() -> Iterator[Object]:
    for behavior in BEHAVIORS:
        yield step("Punctuation", behavior=behavior)
        for invert in (False, True):
            yield split("Regex", r"\p{N}|\s|[,!]", behavior, invert)
    yield split("String", "..", "MergedWithNext")
    for pattern in (r"\s+$", r"^\s*\p{L}", r"\A\S|\S\z"):
        yield split("Regex", pattern)
    yield from map(step, ("Whitespace", "WhitespaceSplit", "BertPreTokenizer"))
    yield step("CharDelimiterSplit", delimiter="$")


def published_splits() -> Iterator[list[Object]]:
    """The steps by which families cut words, where no style of tokenizers_cases.py has them."""
    spaces = r"\s*[\r\n]+|\s+(?!\S)|\s+"
    lead, symbols = r"[^\r\n\p{L}\p{N}]?", r" ?[^\s\p{L}\p{N}]+"
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    cased = f"{lead}{upper}*{lower}+|{lead}{upper}+{lower}*"
    # DeepSeek and Hy3.
    marks = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~]"""
    words = marks + r"[A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"
    yield [split("Regex", p) for p in (r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", words + spaces)]
    # Nemotron and Mistral. MiniMax and Phi-4 keep the matches of such a pattern by inverting it.
    tekken = rf"{cased}|\p{{N}}|{symbols}[\r\n/]*|{spaces}"
    yield [split("Regex", tekken)]
    yield [split("Regex", tekken, "Removed", invert=True)]
    # Laguna's lines, and the words of LFM2.5 and Seed-OSS.
    yield [split("Regex", r"(?:\r?\n)+(?!\r?\n)", "MergedWithNext")]
    yield [split("Regex", rf"'(?i:[sdmt]|ll|ve|re)|{lead}\p{{L}}+|\p{{N}}{{1}}|{symbols}|{spaces}")]
    # Kimi, where someone has converted its tokenizer.
    yield [split("Regex", r"[\p{Han}]+|[\p{Ll}\p{Lo}\p{M}&&[^\p{Han}]]+|[\s\p{N}&&[0-9 ]]")]


def normalizers() -> Iterator[Object]:
    yield from map(step, ("NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"))
    for left, right in ((True, False), (False, True)):
        yield step("Strip", strip_left=left, strip_right=right)
    for on in (False, True):
        options = {"clean_text": on, "handle_chinese_chars": on, "lowercase": True}
        yield step("BertNormalizer", strip_accents=on and None, **options)
    yield replace("String", "..", "")
    for pattern in (" {2,}", r"\s+$", r"(?<=[a ]) *", r"(?<=\n)^"):
        yield replace("Regex", pattern, "_")
    rules = {"\t": " ", "\x01": "", "\r": "R", "e\u0301": "é", "ﬁ": "fi"}
    yield step("Precompiled", precompiled_charsmap=compile_rules(rules))


def models(style: Object, dice: random.Random) -> Iterator[Object]:
    """The style's own vocabulary under other models, so that its added tokens keep their ids."""
    vocab: dict[str, int] = style["model"]["vocab"]
    # Scores that add up exactly give many ties.
    scored = [[piece, -dice.randrange(4, 20) / 2] for piece in vocab]
    unigram = step("Unigram", vocab=scored, unk_id=0)
    yield {"model": unigram, "pre_tokenizer": METASPACE, "decoder": METASPACE}
    marks = [replace("Regex", r"(?<!\n)^", "▁"), replace("Regex", " ", "▁")]
    unmarks = [replace("Regex", "▁", " "), step("Fuse"), replace("Regex", r"(?<!\n)^ ", "")]
    yield {
        "model": unigram | {"byte_fallback": True},
        "normalizer": sequence("normalizers", *marks),
        "pre_tokenizer": None,
        "decoder": sequence("decoders", step("ByteFallback"), *unmarks),
    }
    yield {"decoder": METASPACE | {"prepend_scheme": "never"}}

    words = {piece.replace("▁", "##"): index for piece, index in vocab.items()}
    # In place of its bytes, the vocabulary gets letters that continue a word.
    for letter in "abcdefghijklmnopqrstuvwxyzé語":
        if "##" + letter not in words:
            words["##" + letter] = words.pop(f"<0x{ord(letter) % 256:02X}>")
    options = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 9}
    yield {
        "model": step("WordPiece", vocab=words, unk_token="<unk>", **options),
        "pre_tokenizer": step("BertPreTokenizer"),
        "decoder": step("WordPiece", prefix="##", cleanup=True),
    }
    yield {
        "model": step("WordLevel", vocab=vocab, unk_token="<unk>"),
        "pre_tokenizer": step("Whitespace"),
        "decoder": None,
    }


def checksum(ids: list[int]) -> int:
    total = 0
    for token in ids:
        total = (total * 1009 + token + 1) % 99991
    return total


def main() -> None:
    dice = random.Random(0)
    texts = TEXTS + ["".join(dice.choices(FRAGMENTS, k=dice.randint(1, 12))) for _ in range(40)]
    styles = {
        name: json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
        for name in ("gpt2", "mistral")
    }
    edits = [
        *(
            ("gpt2", {"pre_tokenizer": sequence("pretokenizers", s, BYTES)})
            for s in pre_tokenizers()
        ),
        *(("gpt2", {"normalizer": normalizer}) for normalizer in normalizers()),
        *(("mistral", parts) for parts in models(styles["mistral"], dice)),
        *(
            ("gpt2", {"pre_tokenizer": sequence("pretokenizers", *steps, BYTES)})
            for steps in published_splits()
        ),
    ]
    cases = []
    for style, parts in edits:
        tokenizer = Tokenizer.from_str(json.dumps(styles[style] | parts))
        rows = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        case = {"style": style, "parts": parts, "checksums": list(map(checksum, rows))}
        if "decoder" in parts:
            case["decoded"] = [tokenizer.decode(ids, skip_special_tokens=False) for ids in rows]
        cases.append(json.dumps(case, ensure_ascii=False, separators=(",", ":")))
    body = f'{{"texts": {json.dumps(texts)},\n"cases": [\n' + ",\n".join(cases) + "\n]}\n"
    (FOLDER / "steps.json").write_text(body, "utf-8")


if __name__ == "__main__":
    main()
