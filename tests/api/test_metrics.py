"""What dashboards and log readers see."""

import re

from harness import COMPLETIONS, PLAIN, TINY, Server, wait_for

PINNED = ("-sc", '{"method": "ngram", "num_speculative_tokens": 3, "adaptive": false}')
COPYING = {"prompt": [40] * 40, "allowed_token_ids": [40], "max_tokens": 9}

SERIES = """
num_requests_running num_requests_waiting kv_cache_usage_perc prompt_tokens_total
generation_tokens_total num_preemptions_total prompt_tokens_cached_total
prompt_tokens_by_source_total prefix_cache_queries_total prefix_cache_hits_total
num_requests_waiting_by_reason gpu_cache_usage_perc gpu_prefix_cache_queries_total
request_success_total spec_decode_num_drafts_total spec_decode_num_draft_tokens_total
spec_decode_num_accepted_tokens_total spec_decode_num_accepted_tokens_per_pos_total
"""
HISTOGRAMS = """
time_to_first_token_seconds inter_token_latency_seconds request_time_per_output_token_seconds
e2e_request_latency_seconds request_queue_time_seconds request_inference_time_seconds
request_prefill_time_seconds request_decode_time_seconds request_prompt_tokens
request_generation_tokens request_max_num_generation_tokens request_params_max_tokens
request_prefill_kv_computed_tokens request_params_n iteration_tokens_total
time_per_output_token_seconds
"""


def test_every_series_exists_from_the_start(server):
    for name in SERIES.split() + [f"{name}_count" for name in HISTOGRAMS.split()]:
        assert server.metric(f"vllm:{name}", model_name="tiny", engine="0") == 0
    assert server.metric("vllm:engine_sleep_state") == 1
    assert server.metric("vllm:engine_sleep_state", sleep_state="awake") == 1
    assert server.metric("vllm:cache_config_info", block_size="16") == 1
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
        r"tokens, Per-position acceptance rate: 1\.000, 1\.000, 1\.000, Avg Draft acceptance "
        r"rate: 100\.0%$",
    ):
        assert re.search(pattern, log, re.M), log
