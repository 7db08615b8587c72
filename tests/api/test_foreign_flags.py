"""Every flag's fate, and that the manual gives the same one as the program."""

import fnmatch
import re
from pathlib import Path

import pytest
from harness import BINARY, ROOT, TINY, Server, command, dry_run, failed_start, rows, run
from ranks import local_ranks

IDLE = "Accepted, without effect"
REFUSED = "Refused"
# How each takes values, its name and its other names.
VLLM_FLAGS = [
    line.split() for line in (ROOT / "tests/fixtures/serve_flags.txt").read_text().splitlines()
]


def errors(*arguments, **variables):
    """The messages of a start that fails."""
    result = run(command(*arguments), **variables)
    assert result.returncode == 1
    return re.findall(r" ERROR (.*)", result.stderr)


def opposite(name):
    word, _, rest = name[2:].partition("-")
    return {"enable": f"--disable-{rest}", "disable": f"--enable-{rest}"}.get(word)


def fates(sections):
    """Sets of flags by their fate, from pairs of a heading and the names under it."""
    found = {IDLE: set(), REFUSED: set(), "honoured": set()}
    for heading, names in sections:
        found.get(heading, found["honoured"]).update(
            re.findall(r"--[a-z*][\w*-]*", " ".join(names))
        )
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
    matches = [fnmatch.filter(parser[IDLE], pattern) for pattern in manual[IDLE]]
    assert all(matches)
    manual[IDLE] = set().union(*matches)
    assert all(len(flags) > 20 for flags in parser.values())
    assert manual == parser


def test_every_flag_of_vllm_is_known_and_takes_its_values(parser):
    assert len(VLLM_FLAGS) == 348
    assert {name for _, name, *_ in VLLM_FLAGS} <= set().union(*parser.values())
    values = {"value": ["0"], "list": ["0", "0"]}
    line = []
    for kind, *names in VLLM_FLAGS:
        # These are lists in JSON, which is one value.
        whole = names[0] in ("--allowed-origins", "--allowed-methods", "--allowed-headers")
        for name in names:
            line += [name, *values.get("value" if whole else kind, [])]
        if kind == "toggle":
            line += [f"--no-{names[0][2:]}", *filter(None, [opposite(names[0])])]
    # The values are wrong for many flags, but a flag that took the wrong number would leave a word.
    found = errors(TINY, *line)
    assert len(found) > len(parser[REFUSED])
    assert [e for e in found if re.search("Unknown flag|Unexpected|ambiguous|missing", e)] == []


def test_enable_and_disable_negate_each_other(parser, tmp_path):
    text = run([BINARY, "serve", "--help=all"]).stdout
    toggles = [f"--{name}" for name in re.findall(r"--\[no-\]((?:en|dis)able-\S+)", text)]
    assert len(toggles) > 40
    refused = [name for name in parser[REFUSED] if opposite(name)]
    plan = dry_run(TINY, *map(opposite, toggles + refused))
    assert {plan[name].partition(":")[0] for name in toggles} == {"false", "no effect"}

    (tmp_path / "serve.yaml").write_text("disable_prefix_caching: true\nenable-log-stats: false")
    plan = dry_run(
        TINY, "--config", tmp_path / "serve.yaml", "--disable-log-requests", "--enable-log-r"
    )
    names = ("--enable-prefix-caching", "--disable-log-stats", "--enable-log-requests")
    assert [plan[name].split()[0] for name in names] == ["false", "true", "true"]


def test_a_dry_run_reports_every_problem_at_once_and_none_that_follows_from_another(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "banana"}')
    (tmp_path / "serve.yaml").write_text("cherry: 1\nblock-size: 0\nenable-lora: true")
    line = ["--api-kye", "hush", "--middleware", "a.b", "--dtype", "int3", "-sc.method"]
    line += ["--enable-auto-tool-choice", "--tool-call-parser", "apple", "--seed", "1", "surplus"]
    line += ["--config", tmp_path / "serve.yaml", "--ssl-certfile", tmp_path / "none.pem"]
    found = errors(tmp_path, *line, "--dry-run", VLLM_SERVER_DEV_MODE="maybe")
    causes = ["--api-kye", "--middleware", "int3", "config.method", "apple", "surplus", "--cherry"]
    causes += ["--block-size", "--enable-lora", "none.pem", "banana", "maybe"]
    assert sorted(cause for error in found for cause in causes if cause in error) == sorted(causes)
    assert len(found) == len(causes)
    assert "hush" not in "".join(found)


def test_values_that_change_nothing_are_accepted():
    markers = '{"reasoning_start_str": "<think>", "reasoning_end_str": "</think>"}'
    line = ["--reasoning-config", markers, "--reasoning-parser", "qwen3", "-q", "auto_gptq"]
    line += ["--quantization-config.moe.activation", "mxfp8", "--kv-cache-dtype-skip-layers", 0]
    line += ["-sc.enable_adaptive_verification=true", "-sc.kv_cache_dtype=fp8"]
    plan = dry_run(ROOT / "tests/fixtures/formats/gptq8", *line, "--device-memory-utilization", 0.5)
    assert plan["--gpu-memory-utilization"] == "0.5"


def test_device_ids_count_among_the_visible_gpus():
    line = ("--device", "cpu", "--device-ids", "2, 0")
    with Server(TINY, *line, CUDA_VISIBLE_DEVICES="5,6,7") as server:
        variables = Path(f"/proc/{local_ranks(server)[0]}/environ").read_text().split("\0")
    assert "CUDA_VISIBLE_DEVICES=7,5" in variables
    assert "from 0 to 1" in failed_start(TINY, *line, CUDA_VISIBLE_DEVICES="5,6")
    assert "hides every GPU" in failed_start(TINY, *line, CUDA_VISIBLE_DEVICES="")


def test_each_flag_without_meaning_gets_one_notice(parser, server):
    def notices(log):
        return sorted(re.findall(r"INFO (--[\w-]+) has no effect: \S", log))

    # Those that take no value are the ones with a negative form.
    text = run([BINARY, "serve", "--help=all"]).stdout
    line = [flag if f"--[no-]{flag[2:]}" in text.split() else f"{flag}=1" for flag in parser[IDLE]]
    with Server(TINY, *line) as lenient:
        assert notices(lenient.log) == sorted(parser[IDLE])
        assert lenient.complete("a", logprobs=1) == server.complete("a", logprobs=1)


def test_a_flag_that_cannot_be_honoured_is_never_ignored(parser):
    assert {"--middleware", "--enable-lora", "--kv-transfer-config"} <= parser[REFUSED]
    found = errors(TINY, *(word for flag in parser[REFUSED] for word in (flag, "value")))
    assert {re.match(r"(\S+) is not supported\. \S", error)[1] for error in found} == parser[
        REFUSED
    ]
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
        ("--ssl-c", "--ssl-ca-certs, --ssl-cert-reqs, --ssl-certfile, --ssl-ciphers."),
        ("--disable-prefix-cachin_", "Did you mean --disable-prefix-caching?"),
        ("--disable-async-scheduling", "Did you mean --no-async-scheduling?"),
        ("--min-model-len=5", "See `lockstep serve --help`."),
        ("--banana", "See `lockstep serve --help`."),
    ],
)
def test_a_misspelt_flag_gets_a_suggestion(typed, advice):
    assert failed_start(TINY, typed).endswith(advice)
