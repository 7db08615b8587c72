"""vLLM's flags that stand for nothing here: each is accepted aloud or refused aloud."""

import re
import shlex

import pytest
from harness import ROOT, TINY, Server, failed_start

IDLE = """
--trust-remote-code --enforce-eager --compilation-config '{"cudagraph_mode": "none"}'
--optimization-level 3 --cudagraph-capture-sizes 1 2 4 --max-cudagraph-capture-size 4
--attention-backend FLASH_ATTN --attention-config '{}' --gdn-prefill-backend triton
--moe-backend triton --mamba-backend triton --mamba-cache-mode align
--distributed-executor-backend mp --disable-custom-all-reduce --enable-expert-parallel
--swap-space 4 --cpu-offload-gb 0 --api-server-count 2 --tokenizer-mode auto --model-impl vllm
--prefix-caching-hash-algo sha256 --disable-fastapi-docs --disable-log-requests --max-log-len 9
--limit-mm-per-prompt '{"image": 0}' --language-model-only
"""
REFUSED = """
--ssl-keyfile --ssl-certfile --ssl-ca-certs --middleware --logits-processors --tool-parser-plugin
--reasoning-parser-plugin --scheduler-cls --enable-lora --lora-modules --kv-transfer-config --uds
--root-path --allowed-origins --seed --config
"""


def notices(server):
    return sorted(re.findall(r"INFO (--[\w-]+) has no effect: \w", server.log))


def test_a_flag_without_meaning_gets_one_notice(server):
    with Server(*shlex.split(IDLE), TINY) as lenient:
        assert notices(lenient) == sorted(re.findall(r"--[\w-]+", IDLE))
        assert lenient.complete("a", logprobs=1) == server.complete("a", logprobs=1)


def test_short_names_and_one_rank():
    flags = "-tp 1 -pp=1 -dp 1 -ep -O3 -cc.cudagraph_mode=none -ac.backend X -asc 1"
    with Server(TINY, *flags.split()) as server:
        assert len(notices(server)) == 5


def test_a_flag_that_cannot_be_honoured_is_never_ignored():
    for flag in REFUSED.split():
        assert f"{flag} is not supported. " in failed_start(TINY, flag, "value")
    assert "TLS" in failed_start("--ssl_certfile=server.pem", TINY)


def test_the_manual_gives_the_fate_of_each():
    manual = set(re.findall(r"--[\w-]+", (ROOT / "docs" / "flags.md").read_text()))
    assert set(re.findall(r"--[\w-]+", IDLE + REFUSED)) <= manual


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("--max-modle-len=5", "Did you mean --max-model-len?"),
        ("--quantisation", "Did you mean --quantization?"),
        ("--gpu-mem", "Did you mean --gpu-memory-utilization?"),
        ("--no-enable-prefix-cache", "Did you mean --no-enable-prefix-caching?"),
        ("--banana", "See `lockstep serve --help`."),
    ],
)
def test_a_misspelt_flag_gets_a_suggestion(typed, advice):
    assert failed_start(TINY, typed).endswith(advice)
