"""Prometheus itself reads the metrics."""

import json
import math
import re
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from harness import COMPLETIONS, PATIENCE, ROOT, TINY, Server, wait_for

pytestmark = pytest.mark.full

NAME = 'a "quoted"\\name'
PINNED = '{"method": "ngram", "num_speculative_tokens": 3, "adaptive": false}'


@pytest.fixture(scope="module")
def used():
    assert shutil.which("prometheus"), "put prometheus and promtool on the PATH"
    with Server(TINY, "--served-model-name", NAME, "-sc", PINNED) as server:
        for _ in range(2):
            server.post(COMPLETIONS, prompt=[40] * 40, allowed_token_ids=[40], max_tokens=9)
        yield server


def test_promtool_objects_only_to_the_names_that_vllm_chose(used):
    def complaints(text):
        line = ["promtool", "check", "metrics"]
        result = subprocess.run(line, input=text, capture_output=True, text=True, timeout=PATIENCE)
        return (result.stdout + result.stderr).splitlines()

    text = used.http.get("/metrics").text
    assert len(complaints(text)) > 30
    assert complaints(re.sub(r"\b(vllm|lockstep):", r"\1_", text)) == [
        'vllm_iteration_tokens_total non-counter metrics should not have "_total" suffix'
    ]


@contextmanager
def prometheus(server, folder):
    """Scrapes `server`. Yields a function that answers a query with (labels, value) pairs."""
    (folder / "prometheus.yml").write_text(
        "scrape_configs: [{job_name: lockstep, scrape_interval: 2s,"
        f" static_configs: [{{targets: ['127.0.0.1:{server.port}']}}]}}]"
    )
    line = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    log = folder / "log"
    with log.open("w") as file:
        process = subprocess.Popen(
            [*line, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=file
        )
    try:
        wait_for(lambda: process.poll() is not None or "Server is ready" in log.read_text())
        port = wait_for(lambda: re.search(r'"Listening on" address=[\d.]+:(\d+)', log.read_text()))

        def query(text):
            url = f"http://127.0.0.1:{port[1]}/api/v1/query"
            reply = httpx.get(url, params={"query": text}, trust_env=False, timeout=PATIENCE).json()
            return [(r["metric"], float(r["value"][1])) for r in reply["data"]["result"]]

        assert wait_for(lambda: query("sum(up)")) == [({}, 1)]
        yield query
    finally:
        process.terminate()
        process.wait(PATIENCE)


def test_prometheus_scrapes_the_right_values(used, tmp_path):
    with prometheus(used, tmp_path) as query:
        assert query("sum by (model_name) (vllm:generation_tokens_total)") == [
            ({"model_name": NAME}, 18)
        ]
        for text, value in (
            ("vllm:prefix_cache_hits_total / vllm:prefix_cache_queries_total", 0.4),
            ("vllm:spec_decode_num_accepted_tokens_total / vllm:spec_decode_num_drafts_total", 3),
            ("histogram_quantile(1, vllm:request_prompt_tokens_bucket)", 50),
            ('vllm:engine_sleep_state{sleep_state="awake"}', 1),
        ):
            assert query(f"sum({text})") == [({}, value)]


def test_every_query_of_the_dashboard_returns_data(tmp_path):
    dashboard = json.loads((ROOT / "packaging" / "grafana-dashboard.json").read_text())
    queries = [t["expr"] for panel in dashboard["panels"] for t in panel.get("targets", [])]
    assert len(queries) > 15
    with Server(TINY, "-sc", PINNED) as server, prometheus(server, tmp_path) as query:
        for _ in range(2):  # A rate needs two readings.
            scrapes = query("count_over_time(up[5m])")[0][1]
            server.post(COMPLETIONS, prompt=[40] * 40, allowed_token_ids=[40], max_tokens=9)
            wait_for(lambda n=scrapes: query("count_over_time(up[5m])")[0][1] > n + 1)
        for text in queries:
            answer = query(text.replace("$model", ".*").replace("$__rate_interval", "5m"))
            assert answer, text
            assert all(math.isfinite(value) for _, value in answer), text
