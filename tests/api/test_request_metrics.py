"""What a reply says of its own timing, its drafts, the cache and the server's load."""

import json

import pytest
from agents import MARKER, NGRAM
from harness import CHAT, COMPLETIONS, HELLO, Server
from openapi import conforming
from resumable import Reader

USAGE = {"stream_options": {"include_usage": True}}
FIRST, CONTENT = "time_to_first_token_ms", "time_to_first_content_token_ms"


@pytest.fixture(scope="module")
def measured(marked):
    flags = (
        *("--enable-per-request-metrics", "--per-request-spec-decode-metrics", "detailed"),
        *("--reasoning-parser", "qwen3", "--enable-prompt-tokens-details", *NGRAM),
    )
    with Server(*marked, *flags) as started:
        yield started


def test_the_timings_of_a_whole_reply_agree_with_each_other(measured):
    body = {"prompt": "a", "max_tokens": 9, "ignore_eos": True, "num_speculative_tokens": 0}
    metrics = conforming(measured.http.post(COMPLETIONS, json=body))["metrics"]
    decoding = metrics["generation_time_ms"]
    assert min(metrics[FIRST], decoding, metrics["queue_time_ms"]) > 0
    assert metrics["mean_itl_ms"] == pytest.approx(decoding / 8, rel=1e-5)
    assert metrics["tokens_per_second"] == pytest.approx(9000 / (metrics[FIRST] + decoding), 1e-5)
    assert metrics[CONTENT] is None


def test_a_stream_has_them_beside_its_last_usage_and_tells_when_content_began(measured):
    letter = {"allowed_token_ids": [40], "max_tokens": 1}
    *events, last = measured.stream(COMPLETIONS, prompt="a", **letter, **USAGE)
    assert not any("metrics" in event for event in events)
    assert last["metrics"][CONTENT] == last["metrics"][FIRST]
    assert "mean_itl_ms" not in last["metrics"]

    body = {"messages": HELLO, "allowed_token_ids": [40, MARKER["</think>"]], **USAGE}
    body |= {"logit_bias": {40: 50}, "thinking_token_budget": 2, "num_speculative_tokens": 0}
    assert CONTENT not in measured.stream(CHAT, **body, max_tokens=2)[-1]["metrics"]
    metrics = measured.stream(CHAT, **body, max_tokens=8)[-1]["metrics"]
    assert metrics[FIRST] < metrics[CONTENT] < metrics[FIRST] + metrics["generation_time_ms"]


def test_the_drafts_of_each_step_add_up_to_the_usage(measured):
    body = {"prompt": [40, 41] * 8, "allowed_token_ids": [40, 41], "max_tokens": 60, "seed": 1}
    reply = measured.post(COMPLETIONS, **body)
    drafts, usage = reply["metrics"]["speculative_decoding"], reply["usage"]
    accepted, drafted = drafts["per_step_accepted"], drafts["per_step_drafted"]
    details = usage["completion_tokens_details"]
    assert sum(accepted) == details["accepted_prediction_tokens"] > 0
    assert sum(drafted) - sum(accepted) == details["rejected_prediction_tokens"] > 0
    assert drafts == {
        "mean_acceptance_length": pytest.approx(1 + sum(accepted) / len(accepted)),
        "draft_acceptance_rate": pytest.approx(sum(accepted) / sum(drafted)),
        "acceptance_histogram": [accepted.count(count) for count in range(6)],
        "num_spec_steps": len(accepted),
        "num_accepted_draft_tokens": sum(accepted),
        "num_draft_tokens": sum(drafted),
        "num_spec_tokens": 5,
        "num_verified_draft_tokens": sum(drafted),
        "per_step_accepted": accepted,
        "per_step_drafted": drafted,
        "per_step_verified": drafted,
    }
    streamed = measured.stream(COMPLETIONS, **body, **USAGE, stream_interval=20)[-1]
    assert streamed["metrics"]["speculative_decoding"] == drafts


def test_there_are_none_for_several_choices_or_without_the_flags(measured, server):
    assert measured.post(COMPLETIONS, prompt="a", n=2)["metrics"] is None
    assert "metrics" not in measured.stream(COMPLETIONS, prompt=["a", "b"], **USAGE)[-1]
    assert "metrics" not in server.post(COMPLETIONS, prompt="a")


def test_the_usage_counts_the_blocks_that_a_prompt_adds_to_the_cache(measured):
    def details(length):
        usage = measured.post(COMPLETIONS, prompt=[77] * length, max_tokens=1)["usage"]
        return tuple(usage["prompt_tokens_details"].values())

    assert [details(length) for length in (40, 40, 70, 9)] == [(0, 32), (32, 0), (32, 32), (0, 0)]


def test_a_balancer_can_ask_for_the_load(marked):
    def report(server, style):
        headers = {"endpoint-load-metrics-format": style}
        return server.http.get("/v1/models", headers=headers).headers.get("endpoint-load-metrics")

    with Server(*marked) as server:
        assert report(server, "text") == (
            "TEXT named_metrics.kv_cache_usage_perc=0, named_metrics.num_requests_waiting=0"
        )
        assert report(server, "binary") is None
        # A parked request keeps its cache, so the figure stands still.
        headers = {"endpoint-load-metrics-format": "JSON"}
        with Reader(server, headers, prompt=[5] * 40, resumable=True, max_tokens=1) as stream:
            assert stream.response.headers["endpoint-load-metrics"].startswith("JSON {")
            stream.read(lambda: stream.finished)
            load = json.loads(report(server, "JSON").removeprefix("JSON "))["named_metrics"]
            usage = server.metric("vllm:kv_cache_usage_perc")
        assert load == {"kv_cache_usage_perc": pytest.approx(usage), "num_requests_waiting": 0}
        assert usage > 0
