"""The command line: spellings, what each flag does, and starts that must fail."""

import json
import re

import pytest
from harness import BINARY, COMPLETIONS, TINY, Server, dry_run, failed_start, rows, run


def test_version_and_usage():
    assert re.fullmatch(
        r"lockstep \d+\.\d+\.\d+\ncommit \S+, .+\n", run([BINARY, "--version"]).stdout
    )
    assert "lockstep serve" in run([BINARY, "--help"]).stdout
    assert run([BINARY]).returncode == run([BINARY, "dance"]).returncode == 1


def test_the_help_is_grouped_and_can_be_searched():
    usual, found = (run([BINARY, "serve", flag]).stdout for flag in ("-h", "--help=Cudagraph"))
    assert {"Model", "Memory", "Server", "TLS", "Logs"} <= set(re.findall(r"^(\w+):$", usual, re.M))
    assert max(map(len, usual.splitlines())) <= 100
    assert "--cudagraph-capture-sizes" in rows(found).keys() - rows(usual).keys()
    assert all("cudagraph" in name for name in rows(found))


@pytest.mark.parametrize(
    ("arguments", "length"),
    [
        ([TINY, "--max_model_len=1k"], 1000),
        (["--model", TINY, "--max-model-len", "1K"], 1024),
        (["--trust-remote-code", TINY, "--max-model-len", "1.001k"], 1001),
        ([TINY, "--max-model-len", "5", "--max-model-len", "-1"], 2048),
        ([TINY, "--max-model-len=auto", "--async-scheduling", "--no-enable_chunked_prefill"], 2048),
    ],
)
def test_vllm_spellings(arguments, length):
    with Server(*arguments) as server:
        (model,) = server.http.get("/v1/models").json()["data"]
        assert (model["id"], model["max_model_len"]) == (str(TINY), length)


def test_dotted_keys_merge_and_replace_a_whole_value():
    with Server(
        TINY,
        *("--speculative_config.num_speculative_tokens", 4, "-sc.method=ngram"),
        *("--speculative-config", '{"num_speculative_tokens": 9}'),
        *("--default-chat-template-kwargs.a.b_c=2k", "--default-chat-template-kwargs.a.d+", "x,1"),
        *("--chat-template", "{{ a | tojson }}"),
    ) as server:
        assert sum("accepted_tokens_per_pos" in name for name, _, _ in server.metrics()) == 4
        assert json.loads(server.render([{"role": "user"}])) == {"b_c": 2000, "d": ["x", 1]}


def test_the_log_says_that_speculation_is_on_and_how_to_turn_it_off(server):
    advice = re.search(r"Speculation is on.* (--speculative-config) '(.*)'", server.log)
    with Server(TINY, *advice.groups()) as plain:
        assert "Speculation is off" in plain.log


@pytest.mark.parametrize(
    "arguments",
    [
        ["--enable-lora"],
        ["--tensor-parallel-size", "0"],
        ["--port", "65536"],
        ["--port"],
        ["--dtype", "float8"],
        ["--quantization", "awq"],
        ["--kv-cache-dtype", "fp4"],
        ["--load-format", "gguf"],
        ["--config-format", "mistral", "--load-format", "hf"],
        ["--max-model-len", "1.5K"],
        ["--max-model-len", "0"],
        ["--max-model-len="],
        ["--max-model-len", "99999999999T"],
        ["--max-model-len", "1m"],
        ["--max-num-seqs", "0"],
        ["--threads", "two"],
        ["--gpu-memory-utilization", "nan"],
        ["--num-gpu-blocks-override", "8", "--max-model-len", "2048"],
        ["--speculative-config", "{"],
        ["--speculative-config", '{"method": "medusa"}'],
        ["--speculative-config.method"],
        ["--override-generation-config", "[]"],
        ["--override-generation-config", '{"temperature": -1}'],
        ["--generation-config", "no/such/folder"],
        ["--chat-template", "no/such/file.jinja"],
        ["--chat-template", "{% for %}"],
        ["--chat-template", "/dev/null"],
        ["--shutdown-timeout", "-1"],
        ["--api-key", ""],
        ["--api-key", "one\ntwo"],
        ["--seed", "1.5"],
        ["--spec-tokens", "2", "-sc.num_speculative_tokens=3"],
        ["--tokenizer-revision", "v2"],
        ["--runner", "pooling"],
        ["--root-path", "/a b"],
        ["--allowed-origins", "*"],
        ["--log-level", "loud"],
        ["--max-num"],
        ["--no-headless"],
        ["--tokenizer-mode", "deepseek_v4"],
        ["--reasoning-parser-plugin", "parser.py"],
        ["--fingerprint-mode", "custom"],
        ["--quantization", "fp8_per_block"],
        ["--quantization-config.moe", "mxfp8"],
        ["--kv-cache-dtype-skip-layers", "0", "--kv-cache-dtype", "fp8"],
        ["--reasoning-effort-map", '{"huge": "max"}'],
        ["--reasoning-config.reasoning_end_str", "</think>"],
        ["--reasoning-config.reasoning_end_str", "So.</think>", "--reasoning-parser", "qwen3"],
        ["--custom-histogram-buckets", '{"latency": [1]}'],
        ["--custom-histogram-buckets", '{"request_latency": [1, 1]}'],
        ["--logging-config.formatter", "xml"],
        ["--device-ids", "1,1"],
        ["surplus"],
    ],
    ids=" ".join,
)
def test_a_bad_flag_stops_the_start_and_is_named(arguments):
    assert re.split("[=.]", arguments[0])[0] in failed_start(TINY, *arguments)


def test_a_missing_model_stops_the_start(tmp_path):
    assert str(tmp_path) in failed_start(tmp_path)


def test_a_busy_port_fails_before_the_model_is_looked_at(server, tmp_path):
    assert f"port {server.port}" in failed_start(tmp_path, "--port", server.port)


def test_api_keys_guard_v1_alone():
    def status(server, authorization, path="/v1/models"):
        return server.http.get(path, headers={"Authorization": authorization}).status_code

    with Server(TINY, "--api-key", "old", "--api-key", "one", "two", VLLM_API_KEY="env") as server:
        for right in ("Bearer one", "bearer two"):
            assert status(server, right) == 200
        for wrong in ("", "one", "Bearer", "Bearer on", "Bearer one1", "Bearer old", "Bearer env"):
            assert status(server, wrong) == 401
        assert server.http.post(COMPLETIONS, json={"prompt": "a"}).json() == {
            "error": "Unauthorized"
        }
        assert status(server, "", "/health") == status(server, "", "/metrics") == 200
    with Server(TINY, VLLM_API_KEY="env") as server:
        assert (status(server, "Bearer env"), status(server, "")) == (200, 401)


def test_sampling_defaults_come_from_the_request_then_the_override_then_the_file(server, tmp_path):
    config = {"temperature": 0.5, "top_k": 3, "max_new_tokens": 12}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    flags = ("--generation-config", tmp_path, "--override-generation-config", '{"top_k": 9}')

    def text(where, **fields):
        reply = where.post(COMPLETIONS, prompt="a", seed=1, ignore_eos=True, **fields)
        return reply["choices"][0]["text"]

    with Server(TINY, *flags) as configured:
        assert text(configured) == text(server, temperature=0.5, top_k=9, max_tokens=12)
        assert text(configured, temperature=2, top_k=0) == text(
            server, temperature=2, max_tokens=12
        )


def test_numeric_settings_change_the_fingerprint_and_other_flags_do_not():
    def fingerprint(*flags):
        with Server(TINY, *flags) as server:
            return server.post(COMPLETIONS, prompt="a", max_tokens=1)["system_fingerprint"]

    base = ("--dtype", "bfloat16")
    numeric = [("--dtype", "float32"), ("-q", "int8"), ("-q", "int4"), ("--load-format", "dummy")]
    numeric += [("--kv-cache-dtype", "float16"), ()]
    assert len({fingerprint(*base, *flags) for flags in numeric}) == len(numeric)
    others = ("--threads", 1, "--block-size", 32, "--kv-cache-memory-bytes", "8M")
    assert fingerprint(*base, *others, "--long-prefill-token-threshold", 8) == fingerprint(*base)


def test_flags_that_shape_replies_and_the_log():
    with Server(
        TINY,
        *("--enable-prompt-tokens-details", "--return-tokens-as-token-ids"),
        *("--max-logprobs", -1, "--logprobs-mode", "processed_logprobs"),
        *("--disable-uvicorn-access-log", "--disable-log-stats"),
        VLLM_LOG_STATS_INTERVAL="0.01",
    ) as server:
        choice = server.complete("a", logprobs=-1, allowed_token_ids=[40], max_tokens=1)
        masked = {f"token_id:{token}": -9999.0 for token in range(512)}
        assert choice["logprobs"]["top_logprobs"] == [{**masked, "token_id:40": 0.0}]

        def cached(**fields):
            usage = server.post(COMPLETIONS, prompt=[5] * 40, max_tokens=500, **fields)["usage"]
            return usage["prompt_tokens_details"]["cached_tokens"]

        assert [cached(), cached(), cached(cache_salt="s"), cached(cache_salt="s")] == [
            0,
            32,
            0,
            32,
        ]
        assert not re.search("POST|Engine 000", server.log)


def test_a_server_seed_fixes_the_seeds_that_requests_get(server):
    def replies(seed):
        with Server(TINY, "--seed", seed) as seeded:
            assert seeded.post(COMPLETIONS, prompt="a", seed=5)["seed"] == 5
            drawn = [seeded.post(COMPLETIONS, prompt="a") for _ in range(2)]
        return {reply["seed"]: reply["choices"][0]["text"] for reply in drawn}

    first = replies(0)
    assert len(first) == 2
    assert replies(0) == first
    assert replies(1).keys().isdisjoint(first)
    for seed, text in first.items():
        assert server.complete("a", temperature=1, seed=seed)["text"] == text


def test_shortcuts_and_older_flags_fill_their_json():
    plan = dry_run(TINY, "--spec-method", "ngram", "--spec-tokens", 3, "-sc.adaptive=false")
    assert re.fullmatch(r"ngram .*, always 3 draft tokens", plan["Speculation"])
    yarn = '{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 2048}'
    assert dry_run(TINY, "--rope-scaling", yarn)["Longest request"] == "8192 tokens"


def test_variables_are_honoured_or_named_once():
    assert dry_run(TINY, VLLM_CPU_KVCACHE_SPACE="0.25")["KV cache"].startswith("256.00 MiB")
    for name in ("VLLM_CPU_KVCACHE_SPACE", "VLLM_LOGGING_LEVEL", "VLLM_HTTP_TIMEOUT_KEEP_ALIVE"):
        assert name in failed_start(TINY, **{name: "much"})
    variables = {"VLLM_USE_V1": "1", "VLLM_ATTENTION_BACKEND": "X", "VLLM_API_KEY": "k"}
    log = run([BINARY, "serve", TINY, "--dry-run"], **variables, TORCH_LOGS="x").stderr
    assert log.endswith("have no effect: VLLM_ATTENTION_BACKEND, VLLM_USE_V1.\n")
