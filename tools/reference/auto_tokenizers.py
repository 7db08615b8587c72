"""Records what AutoTokenizer makes of a tokenizer.json among seeded, random configs.

Writes tests/fixtures/tokenizer/auto.json, and vocab_and_merges.json for folders that have those two
files in its place. An argument changes the number of cases.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

FOLDER = Path("tests/fixtures/tokenizer")
TEXT = "the</s>the <s> 12 e\u0301 नमस्ते unmerged <new> a<think> <b><c> <pad>x<|endoftext|> <left>"
FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")
NEW = ["<new>", "<b>", "<c>", "<pad>"]

# Styles of tokenizer.json, with the model types and the classes that are published with them.
SETTINGS: list[tuple[list[str], list[str], list[str | None]]] = [
    (["llama2", "mistral"], ["llama"], ["LlamaTokenizer", "LlamaTokenizerFast"]),
    (["llama2", "llama3"], ["llama", "gpt_oss"], ["PreTrainedTokenizerFast", "Unknown", None]),
    (["llama3", "qwen3"], ["llama", "qwen2", "qwen3"], ["LlamaTokenizerFast"]),
    (["gpt2"], ["llama", "qwen3"], ["GPT2Tokenizer"]),
    (
        ["qwen3", "qwen3_5", "llama3"],
        ["qwen2", "qwen3", "qwen3_moe", "qwen3_next", "qwen3_5", "qwen3_5_moe", "qwen3_5_text"],
        ["Qwen2Tokenizer", "Qwen2TokenizerFast", "TokenizersBackend", None],
    ),
]
# These follow the others, one case for each model type: a style, the types, and a class.
FAMILY_CLASSES = [
    ("llama2", ["phi3", "mistral3", "granite"], "LlamaTokenizer"),
    ("llama3", ["minimax_m2", "glm4_moe", "granitemoehybrid", "lfm2"], "Qwen2Tokenizer"),
    ("qwen3", ["qwen4_exp", "qwen4_moe", "qwen3_vl"], "Qwen2Tokenizer"),
    ("qwen3", ["qwen4_moe"], None),
]
# Qwen3.5 is left out, since its class makes an empty vocabulary of vocab.json.
SLOW_CLASSES = [
    ("qwen2", "Qwen2Tokenizer"),
    ("qwen2", "PreTrainedTokenizerFast"),
    ("qwen3", None),
    ("qwen3_moe", "Qwen2TokenizerFast"),
    ("llama", "GPT2Tokenizer"),
    ("llama", "GPTNeoXTokenizer"),
    ("llama", "CodeGenTokenizer"),
]


def random_token(dice: random.Random, content: str) -> dict[str, Any]:
    return {"content": content, **{flag: dice.random() < 0.3 for flag in FLAGS}}


def random_roles(dice: random.Random, in_config: bool) -> dict[str, Any]:
    roles: dict[str, Any] = {}
    for role in ("eos_token", "pad_token", "image_token"):
        content = dice.choice([*NEW, "</s>", "<think>"])
        whole = random_token(dice, content) | ({"__type": "AddedToken"} if in_config else {})
        if dice.random() < 0.4:
            roles[role] = whole if dice.random() < 0.3 and role != "image_token" else content
    lists = ["additional_special_tokens", *(["extra_special_tokens"] if in_config else [])]
    for key in lists:
        if dice.random() < 0.3:
            roles[key] = dice.sample([*NEW, "<think>"], 2)
    return roles


def random_files(dice: random.Random, saved: dict[str, Any], name: str | None) -> dict[str, Any]:
    config = random_roles(dice, in_config=True) | ({"tokenizer_class": name} if name else {})
    for key in ("legacy", "add_prefix_space", "add_bos_token", "add_eos_token"):
        if dice.random() < 0.4:
            config[key] = dice.random() < 0.5
    files = {"tokenizer_config.json": config}
    new = list(enumerate(dice.sample(NEW, 2), saved["added_tokens"][-1]["id"] + 1))
    if dice.random() < 0.5:
        # The test adds the tokens of tokenizer.json, as `run` does, so that the cases stay short.
        think = next(token for token in saved["added_tokens"] if token["content"] == "<think>")
        changed = [*new, *([(think["id"], "<think>")] if dice.random() < 0.4 else [])]
        config["added_tokens_decoder"] = {str(i): random_token(dice, text) for i, text in changed}
    if dice.random() < 0.4:
        files["special_tokens_map.json"] = random_roles(dice, in_config=False)
    if dice.random() < 0.4:
        files["added_tokens.json"] = {text: i for i, text in reversed(new)}
    return files


def run(saved: dict[str, Any], files: dict[str, Any]) -> dict[str, Any]:
    files = json.loads(json.dumps(files))
    decoder = files["tokenizer_config.json"].get("added_tokens_decoder")
    for token in saved["added_tokens"] if decoder else []:
        decoder.setdefault(str(token["id"]), {k: v for k, v in token.items() if k != "id"})
    return encode({"tokenizer.json": saved, **files})


def encode(files: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (Path(folder) / name).write_text(text, encoding="utf-8")
        tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode(TEXT)
    return {
        "ids": ids,
        "skipped": tokenizer.decode(ids, skip_special_tokens=True),
        "roles": {role: getattr(tokenizer, role) for role in ("bos_token", "eos_token")},
    }


def write(name: str, cases: list[dict[str, Any]]) -> None:
    text = json.dumps({"text": TEXT, "cases": cases}, ensure_ascii=False, separators=(",", ":"))
    (FOLDER / name).write_text(text + "\n", encoding="utf-8")


def vocab_and_merges_cases() -> list[dict[str, Any]]:
    model = json.loads((FOLDER / "gpt2.json").read_text(encoding="utf-8"))["model"]
    merges = "".join(f"{line}\n" for line in ["#version: 0.2", *model["merges"]])
    saved = {"added_tokens": [{"id": len(model["vocab"]), "content": "<think>"}]}
    dice, cases = random.Random(0), []
    for model_type, name in SLOW_CLASSES * 3:
        files = random_files(dice, saved, name)
        files["config.json"] = {"model_type": model_type}
        # New tokens follow this one, so a list of them must begin with it.
        if "added_tokens.json" in files:
            files["added_tokens.json"]["<think>"] = len(model["vocab"])
        decoder = files["tokenizer_config.json"].get("added_tokens_decoder", {})
        decoder.setdefault(str(len(model["vocab"])), {"content": "<think>"})
        result = encode({"vocab.json": model["vocab"], "merges.txt": merges, **files})
        cases.append({"files": files, "ids": result["ids"], "skipped": result["skipped"]})
    return cases


def main() -> None:
    dice, cases = random.Random(0), []
    for index in range(int(sys.argv[1]) if sys.argv[1:] else 80):
        styles, types, names = SETTINGS[index % len(SETTINGS)]
        style = dice.choice(styles)
        saved = json.loads((FOLDER / f"{style}.json").read_text(encoding="utf-8"))
        # A ByteLevel post-processor changes no id, but would keep Llama's class from being chosen.
        if saved["post_processor"]:
            saved["post_processor"] = saved["post_processor"]["processors"][-1]
        files = random_files(dice, saved, dice.choice(names))
        if style == "llama2":
            # The library fails to skip a special token whose spelling its normalizer has changed.
            files = json.loads(
                json.dumps(files).replace('"normalized": true', '"normalized": false')
            )
            files.pop("added_tokens.json", None)
        files["config.json"] = {"model_type": dice.choice(types)}
        # Lockstep lets a Qwen model keep a tokenizer of its own, as transformers lets a Llama.
        generic = files["tokenizer_config.json"].get("tokenizer_class") == "TokenizersBackend"
        as_llama = {"config.json": {"model_type": "llama"}} if generic and style == "llama3" else {}
        cases.append({"style": style, "files": files, **run(saved, files | as_llama)})
    for style, types, name in FAMILY_CLASSES:
        saved = json.loads((FOLDER / f"{style}.json").read_text(encoding="utf-8"))
        if saved["post_processor"]:
            saved["post_processor"] = saved["post_processor"]["processors"][-1]
        for model_type in types:
            files = {
                "config.json": {"model_type": model_type},
                "tokenizer_config.json": {"tokenizer_class": name} if name else {},
            }
            cases.append({"style": style, "files": files, **run(saved, files)})
    write("auto.json", cases)
    write("vocab_and_merges.json", vocab_and_merges_cases())


if __name__ == "__main__":
    main()
