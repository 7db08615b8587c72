"""Prometheus itself reads the metrics."""

import os
import re
import shutil
import subprocess

import httpx
import pytest
from harness import COMPLETIONS, PATIENCE, TINY, Server, wait_for

pytestmark = pytest.mark.skipif(
    "LOCKSTEP_TEST_FULL" not in os.environ, reason="`./run test --full` fetches Prometheus"
)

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


def test_prometheus_scrapes_the_server_and_answers_a_dashboard(used, tmp_path):
    (tmp_path / "prometheus.yml").write_text(
        "scrape_configs: [{job_name: lockstep, scrape_interval: 5s,"
        f" static_configs: [{{targets: ['127.0.0.1:{used.port}']}}]}}]"
    )
    line = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    log = tmp_path / "log"
    with log.open("w") as file:
        process = subprocess.Popen(
            [*line, "--web.listen-address=127.0.0.1:0"], cwd=tmp_path, stderr=file
        )
    try:
        wait_for(lambda: process.poll() is not None or "Server is ready" in log.read_text())
        port = wait_for(lambda: re.search(r'"Listening on" address=[\d.]+:(\d+)', log.read_text()))

        def query(text):
            url = f"http://127.0.0.1:{port[1]}/api/v1/query"
            reply = httpx.get(url, params={"query": text}, trust_env=False, timeout=PATIENCE).json()
            return [(r["metric"], float(r["value"][1])) for r in reply["data"]["result"]]

        assert wait_for(lambda: query("sum(up)")) == [({}, 1)]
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
    finally:
        process.terminate()
        process.wait(PATIENCE)
