"""Every flag's fate, and that the manual gives the same one as the program."""

import re

import pytest
from harness import BINARY, ROOT, TINY, Server, dry_run, failed_start, rows, run

IDLE = "Accepted, without effect"
REFUSED = "Refused"


def fates(sections):
    """Sets of flags by their fate, from pairs of a heading and the names under it."""
    found = {IDLE: set(), REFUSED: set(), "honoured": set()}
    for heading, names in sections:
        found.get(heading, found["honoured"]).update(re.findall(r"--[a-z][\w-]*", " ".join(names)))
    return found


@pytest.fixture(scope="module")
def parser():
    text = run([BINARY, "serve", "--help=all"]).stdout.replace("[no-]", "")
    return fates((part.partition(":")[0], rows(part)) for part in text.split("\n\n"))


def test_the_manual_and_the_parser_agree_on_every_flag(parser):
    sections = [
        part.split("\n", 1) for part in (ROOT / "docs/flags.md").read_text().split("\n## ")[1:]
    ]
    manual = fates(
        (heading, re.findall(r"^\| (`--.*?) \|", body, re.M))
        for heading, body in sections
        if heading != "Spelling"
    )
    assert all(len(flags) > 20 for flags in parser.values())
    assert manual == parser


def test_each_flag_without_meaning_gets_one_notice(parser, server):
    def notices(log):
        return sorted(re.findall(r"INFO (--[\w-]+) has no effect: \S", log))

    # Those that take no value are the ones with a negative form.
    text = run([BINARY, "serve", "--help=all"]).stdout
    line = [flag if f"--[no-]{flag[2:]} " in text else f"{flag}=1" for flag in parser[IDLE]]
    with Server(TINY, *line) as lenient:
        assert notices(lenient.log) == sorted(parser[IDLE])
        assert lenient.complete("a", logprobs=1) == server.complete("a", logprobs=1)


def test_a_flag_that_cannot_be_honoured_is_never_ignored(parser):
    assert {"--middleware", "--enable-lora", "--kv-transfer-config"} <= parser[REFUSED]
    for flag in parser[REFUSED]:
        assert f"{flag} is not supported. " in failed_start(TINY, flag, "value")
    assert dry_run(TINY, "--no-enable-lora")


def test_short_names():
    flags = "-tp 1 -pp=1 -dp 1 -dcp 1 -pcp 1 -ep -O3 -cc.cudagraph_mode=none -ac.backend X -asc 1"
    plan = dry_run(TINY, *flags.split())
    assert sum(name.startswith("--") for name in plan) == 10
    assert plan["--optimization-level"].startswith("no effect: ")


def test_the_start_of_a_name_will_do_if_it_is_unique():
    plan = dry_run(TINY, "--gpu-mem", 0.5, "--kv_cache_memory=8M", "--no-enable-prefix")
    assert plan["--gpu-memory-utilization"] == "0.5"
    assert plan["--kv-cache-memory-bytes"] == str(8 << 20)
    assert plan["--enable-prefix-caching"] == "false"
    assert "--middleware is not supported" in failed_start(TINY, "--middle", "x")


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("--max-modle-len=5", "Did you mean --max-model-len?"),
        ("--quantisation", "Did you mean --quantization?"),
        ("--no-enable-prefix-cache", "Did you mean --no-enable-prefix-caching?"),
        ("--ssl-c", "--ssl-certfile, --ssl-ca-certs, --ssl-cert-reqs, --ssl-ciphers."),
        ("--banana", "See `lockstep serve --help`."),
    ],
)
def test_a_misspelt_flag_gets_a_suggestion(typed, advice):
    assert failed_start(TINY, typed).endswith(advice)
