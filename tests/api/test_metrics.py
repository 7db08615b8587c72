"""What dashboards and log readers see."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from harness import COMPLETIONS, PLAIN, TINY, Server, command, run, wait_for

PINNED = ("-sc", '{"method": "ngram", "num_speculative_tokens": 3, "adaptive": false}')
COPYING = {"prompt": [40] * 40, "allowed_token_ids": [40], "max_tokens": 9}

SERIES = """
num_requests_running num_requests_waiting kv_cache_usage_perc prompt_tokens_total
generation_tokens_total num_preemptions_total prompt_tokens_cached_total
prompt_tokens_by_source_total prefix_cache_queries_total prefix_cache_hits_total
num_requests_waiting_by_reason gpu_cache_usage_perc gpu_prefix_cache_queries_total
request_success_total spec_decode_num_drafts_total spec_decode_num_draft_tokens_total
spec_decode_num_accepted_tokens_total spec_decode_num_accepted_tokens_per_pos_total
spec_decode_num_verified_tokens_total spec_decode_num_verified_tokens_per_pos_total
prompt_tokens_cached_by_source_total corrupted_requests_total
"""
HISTOGRAMS = """
time_to_first_token_seconds inter_token_latency_seconds request_time_per_output_token_seconds
e2e_request_latency_seconds request_queue_time_seconds request_inference_time_seconds
request_prefill_time_seconds request_decode_time_seconds request_prompt_tokens
request_generation_tokens request_max_num_generation_tokens request_params_max_tokens
request_prefill_kv_computed_tokens request_params_n iteration_tokens_total
time_per_output_token_seconds request_num_preemptions
"""


def test_every_series_exists_from_the_start(server):
    for name in SERIES.split() + [f"{name}_count" for name in HISTOGRAMS.split()]:
        assert server.metric(f"vllm:{name}", model_name="tiny", engine="0") == 0
    assert server.metric("vllm:engine_sleep_state") == 1
    assert server.metric("vllm:engine_sleep_state", sleep_state="awake") == 1
    assert server.metric("vllm:cache_config_info", block_size="16") == 1
    assert server.metric("vllm:admission_rejections_total", model_name="tiny") == 0
    bounds = [ls["le"] for n, ls, _ in server.metrics() if n == "vllm:request_prompt_tokens_bucket"]
    assert bounds == ["1", "2", "5", "10", "20", "50", "100", "200", "500", "1000", "2000", "+Inf"]


def test_the_series_agree_with_the_replies():
    with Server(TINY, *PINNED) as server:
        for _ in range(2):
            details = server.post(COMPLETIONS, **COPYING)["usage"]["completion_tokens_details"]
            assert details == {"accepted_prediction_tokens": 6, "rejected_prediction_tokens": 0}
        server.refusal(COMPLETIONS)
        expected = {
            "prompt_tokens_total": 80,
            "generation_tokens_total": 18,
            "prefix_cache_queries_total": 80,
            "prefix_cache_hits_total": 32,
            "gpu_prefix_cache_hits_total": 32,
            "prompt_tokens_cached_total": 32,
            "request_prefill_kv_computed_tokens_sum": 48,
            "request_max_num_generation_tokens_sum": 18,
            "time_to_first_token_seconds_count": 2,
            "spec_decode_num_drafts_total": 4,
            "spec_decode_num_draft_tokens_total": 12,
            "spec_decode_num_accepted_tokens_total": 12,
            "spec_decode_num_verified_tokens_total": 12,
            "spec_decode_num_verified_tokens_per_pos_total": 12,
            "prompt_tokens_cached_by_source_total": 32,
            "iteration_tokens_total_sum": 48 + 18,
            "request_num_preemptions_count": 2,
            "num_requests_running": 0,
        }
        assert {name: server.metric(f"vllm:{name}") for name in expected} == expected
        assert server.metric("vllm:request_success_total", finished_reason="length") == 2
        assert (
            server.metric("vllm:spec_decode_num_accepted_tokens_per_pos_total", position="2") == 4
        )
        assert server.metric("http_requests_total", handler=COMPLETIONS, status="2xx") == 2
        assert server.metric("http_requests_total", handler=COMPLETIONS, status="4xx") == 1


def test_preemptions_are_counted_and_a_plain_server_has_no_speculation_series():
    with Server(TINY, *PLAIN, "--max-model-len", 128, "--num-gpu-blocks-override", 10) as server:
        server.post(COMPLETIONS, prompt=[5], n=16, max_tokens=120, ignore_eos=True)
        assert server.metric("vllm:num_preemptions_total") > 0
        assert server.metric("vllm:request_num_preemptions_sum") == server.metric(
            "vllm:num_preemptions_total"
        )
        sizes = {"kv_cache_size_tokens": "160", "kv_cache_max_concurrency": "1.25"}
        assert server.metric("vllm:cache_config_info", **sizes) == 1
        assert not any("spec_decode" in name for name, _, _ in server.metrics())


def test_the_log_has_the_lines_that_scripts_read():
    with Server(TINY, *PINNED, VLLM_LOG_STATS_INTERVAL="0.05") as server:
        server.post(COMPLETIONS, **COPYING)
        wait_for(lambda: "SpecDecoding" in server.log)
        log = server.log
    number = r"\d+\.\d+"
    for pattern in (
        rf'^INFO:     127\.0\.0\.1:\d+ - "POST {COMPLETIONS} HTTP/1\.1" 200 OK$',
        rf"Engine 000: Avg prompt throughput: {number} tokens/s, Avg generation throughput: "
        rf"{number} tokens/s, Running: \d reqs, Waiting: 0 reqs, GPU KV cache usage: {number}%, "
        r"Prefix cache hit rate: 0\.0%$",
        rf"SpecDecoding metrics: Mean acceptance length: 4\.00, Accepted throughput: {number} "
        rf"tokens/s, Drafted throughput: {number} tokens/s, Accepted: \d tokens, Drafted: \d "
        r"tokens, Verified: \d tokens, Per-position acceptance rate: 1\.000, 1\.000, 1\.000, "
        r"Avg Draft acceptance rate: 100\.0%$",
    ):
        assert re.search(pattern, log, re.M), log


@pytest.fixture(scope="module")
def tuned():
    """Its cache has four blocks."""
    buckets = {"request_latency": [0.25, 4], "kv_cache_residency": [1000]}
    flags = ("--custom-histogram-buckets", json.dumps(buckets), "--logging-config.formatter=json")
    flags += ("--kv-cache-metrics", "--kv-cache-metrics-sample", 1, "--root-path", "/llm")
    flags += (
        "--max-model-len",
        64,
        "--num-gpu-blocks-override",
        4,
        "--swap-space",
        1,
        "--gpu-mem",
        1,
    )
    flags += ("--max-num-active-seqs", 3, "--max-num-scheduled-tokens", 100, "--hf-token", "hush")
    with Server(TINY, *flags, VLLM_SERVER_DEV_MODE="1") as server:
        yield server


def test_custom_buckets_replace_those_of_their_family_alone(tuned):
    def bounds(name):
        return [ls["le"] for n, ls, _ in tuned.metrics() if n == f"vllm:{name}_bucket"]

    for name in ("e2e_request_latency_seconds", "request_queue_time_seconds"):
        assert bounds(name) == ["0.25", "4", "+Inf"]
    assert bounds("kv_block_lifetime_seconds") == ["1000", "+Inf"]
    assert bounds("request_params_n") == ["1", "2", "5", "10", "20", "+Inf"]


def test_blocks_are_timed_as_they_are_reused_and_evicted(tuned, server):
    def counts_after(prompt):
        tuned.complete(prompt, max_tokens=1)
        names = ("reuse_gap", "lifetime", "idle_before_evict")
        return [tuned.metric(f"vllm:kv_block_{name}_seconds_count") for name in names]

    assert counts_after([5] * 40) == [0, 0, 0]
    assert counts_after([5] * 40) == [2, 0, 0]
    assert counts_after([6] * 60) == [2, 2, 2]
    lifetime, idle, gaps = (
        tuned.metric(f"vllm:kv_block_{name}_seconds_sum")
        for name in ("lifetime", "idle_before_evict", "reuse_gap")
    )
    assert lifetime == pytest.approx(gaps + idle)
    assert not any("kv_block" in name for name, _, _ in server.metrics())


def test_http_series_measure_whole_exchanges_and_leave_out_probes(tuned):
    route = {"handler": "/v1/chat/completions"}
    body = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 3}
    responses = [
        tuned.http.post("/llm/v1/chat/completions?a=b", json={**body, "stream": stream})
        for stream in (False, True)
    ]
    assert [response.status_code for response in responses] == [200, 200]
    tuned.http.get("/health")
    sent = sum(len(response.request.content) for response in responses)
    assert tuned.metric("http_request_size_bytes_sum", **route) == sent
    received = sum(len(response.content) for response in responses)
    assert tuned.metric("http_response_size_bytes_sum", **route) == received
    assert tuned.metric("http_request_duration_seconds_count", method="POST", **route) == 2
    timed = {ls["handler"] for n, ls, _ in tuned.metrics() if n.startswith("http_request_size")}
    assert timed.isdisjoint({"/health", "/metrics"})
    assert tuned.metric("http_request_duration_highr_seconds_count") == tuned.metric(
        "http_request_duration_seconds_count"
    )


def test_process_series_agree_with_the_kernel(server):
    folder = Path(f"/proc/{server.process.pid}")
    series = {name: value for name, _, value in server.metrics()}
    virtual, resident = map(int, (folder / "statm").read_text().split()[:2])
    page = os.sysconf("SC_PAGE_SIZE")
    assert series["process_resident_memory_bytes"] == pytest.approx(resident * page, rel=0.5)
    assert series["process_virtual_memory_bytes"] == pytest.approx(virtual * page, rel=0.5)
    # The count includes the descriptor through which it is read.
    assert series["process_open_fds"] == len(list((folder / "fd").iterdir())) + 1
    limit = re.search(r"open files +(\d+)", (folder / "limits").read_text())[1]
    assert series["process_max_fds"] == int(limit)
    assert series["process_cpu_seconds_total"] > 0
    assert Path(command()[0]).stat().st_mtime < series["process_start_time_seconds"] < time.time()


def test_every_line_of_a_json_log_is_an_object(tuned):
    tuned.http.get("/a\\b")
    lines = [json.loads(line) for line in tuned.log.splitlines()]
    for line in lines:
        assert list(line) == ["asctime", "levelname", "name", "process", "message"]
        assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}", line["asctime"])
        assert line["process"] == tuned.process.pid
    names = {line["message"].partition(" - ")[2] or line["message"]: line["name"] for line in lines}
    assert names[r'"GET /a\b HTTP/1.1" 404 Not Found'] == "uvicorn.access"
    assert names["Application startup complete."] == "uvicorn.error"
    assert names["--gpu-mem is read as --gpu-memory-utilization."] == "lockstep"

    config = '{"formatter": "json", "log_level": "ERROR"}'
    failed = run(command("--logging-config", config, "--swap-space=1", "--dtype", 'a"\n\\'))
    (line,) = map(json.loads, failed.stderr.splitlines())
    assert (line["levelname"], r'"a"\x0a\"' in line["message"]) == ("ERROR", True)


def test_server_info_shows_settings_only_in_development_and_never_a_secret(tuned, server):
    assert server.http.get("/server_info").status_code == 404
    config = tuned.http.get("/server_info?config_format=json").json()["vllm_config"]
    assert config["scheduler_config"] == {"max_num_seqs": 3, "max_num_batched_tokens": 100}
    assert config["cache_config"]["num_gpu_blocks"] == 4
    as_text = tuned.http.get("/server_info")
    assert json.loads(as_text.json()["vllm_config"]) == config
    assert "hush" not in as_text.text
    assert tuned.http.get("/server_info?config_format=xml").status_code == 400
