"""The same fingerprint, request and seed give the same reply."""

import json
import os
import shutil
from collections import Counter
from random import Random

import pytest
from agents import auto_tools
from harness import CHAT, COMPLETIONS, HELLO, MODELS, PLAIN, TINY, Server

FULL = bool(os.environ.get("LOCKSTEP_TEST_FULL"))
CHANGES_PER_FILE = 100 if FULL else 8
TEXT = "Été 42: the quick brown fox jumps over the lazy dog.\n<|im_end|> 水"


def observe(folder, *flags):
    """The fingerprint, and replies that read every weight. None if the start fails."""
    try:
        server = Server(folder, "--threads", 1, *flags)
    except AssertionError as failure:
        assert " ERROR " in str(failure)  # And not a crash.
        return None
    sampled = {"seed": 1, "max_tokens": 12, "logprobs": 2}
    requests = [
        (COMPLETIONS, {"prompt": [*range(500)], "echo": True, **sampled}),
        (COMPLETIONS, {"prompt": TEXT, "echo": True, **sampled}),
        (CHAT, {"messages": HELLO, **sampled, "logprobs": True}),
    ]
    with server:
        fingerprint = server.log.partition("Fingerprint")[2].split()[0]
        replies = [server.http.post(path, json=body).json() for path, body in requests]
    assert {reply.get("system_fingerprint", fingerprint) for reply in replies} == {fingerprint}
    return fingerprint, [reply.get("choices") for reply in replies]


def change_one_byte(data, dice):
    """A random value would nearly always break the syntax, so most digits and letters stay such."""
    at = dice.randrange(len(data))
    kinds = (b"0123456789", b"abcdefghijklmnopqrstuvwxyz", range(256))
    kind = next(k for k in kinds if data[at] in k) if dice.random() < 0.9 else range(256)
    data[at] = dice.choice([value for value in kind if value != data[at]])
    return at


def checkpoints():
    formats = MODELS.parent / "formats"
    stored = sorted(path.parent for path in formats.glob("*/config.json")) if FULL else []
    return [
        MODELS / "qwen2",
        *([MODELS / "qwen3_5_moe", MODELS / "gpt_oss"] if FULL else []),
        *stored,
    ]


@pytest.mark.parametrize("source", checkpoints(), ids=lambda path: path.name)
def test_one_changed_byte_is_noticed_or_harmless(source, tmp_path):
    folder = shutil.copytree(source, tmp_path / "model")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        if not (folder / name).exists():
            shutil.copy(TINY / name, folder)
    template = json.loads((TINY / "tokenizer_config.json").read_text())["chat_template"]
    (folder / "chat_template.jinja").write_text(template)
    defaults = {"temperature": 0.875, "top_k": 123, "presence_penalty": 0.25, "eos_token_id": 2}
    (folder / "generation_config.json").write_text(json.dumps(defaults, separators=(",", ":")))
    original = observe(folder)

    outcomes = Counter()
    for path in sorted(folder.iterdir()):
        dice, clean = Random(path.name), path.read_bytes()
        for _ in range(CHANGES_PER_FILE if source.parent == MODELS else 10):
            data = bytearray(clean)
            at = change_one_byte(data, dice)
            path.write_bytes(data)
            seen = observe(folder)
            if seen is None:
                outcomes["refused"] += 1
            elif seen[0] != original[0]:
                outcomes["noticed"] += 1
            else:
                assert seen == original, f"byte {at} of {path.name} became {data[at]}"
                outcomes["harmless"] += 1
        path.write_bytes(clean)
    print(dict(outcomes))
    assert outcomes["refused"] and outcomes["noticed"]


def test_each_flag_that_decides_a_reply_changes_it_and_no_other():
    deciding = [
        (),
        ("--chat-template", "{{ messages[0].content }}"),
        ("--default-chat-template-kwargs", '{"a": 1}'),
        ("--reasoning-effort-map", '{"max": "high"}'),
        ("--anthropic-disabled-thinking-effort", "low"),
        ("--override-generation-config", '{"temperature": 0.5}'),
        ("--override-generation-config", '{"temperature": 0.50001}'),
        ("--logprobs-mode", "processed_logprobs"),
        ("--max-model-len", 1000),
        ("--reasoning-parser", "qwen3"),
        auto_tools("hermes"),
        ("--structured-outputs-config", '{"disable_any_whitespace": true}'),
        ("--structured-outputs-config", '{"disable_additional_properties": true}'),
        ("--enable-prompt-token-ids",),
    ]
    fingerprints = [observe(TINY, *flags)[0] for flags in deciding]
    assert len(set(fingerprints)) == len(deciding)
    others = (*PLAIN, "--max-num-seqs", 3, "--block-size", 32, "--served-model-name", "other")
    assert observe(TINY, *others, "--threads", 2, "-tp", 2)[0] == fingerprints[0]
