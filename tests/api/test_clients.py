"""An API key is a client: it sees nothing of another's text, and is not held up by its load."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from harness import CHAT, COMPLETIONS, HELLO, TINY, Server, wait_for
from openapi import DOCUMENT
from resumable import Reader, Resumable

RESPONSES = "/v1/responses"
OPEN_ROUTES = {"/health", "/health_generate", "/ping", "/live", "/metrics", "/", "/page/{name}"}
SUFFIX = {"method": "suffix", "num_speculative_tokens": 4, "adaptive": False}
ENDLESS = {"prompt": [5], "max_tokens": 2000, "ignore_eos": True}


def key(name):
    return {"authorization": f"Bearer {name}"}


@pytest.fixture(scope="module")
def keyed():
    flags = (
        *("--api-key", "A", "B", "--threads", 1, "--enable-prompt-tokens-details"),
        *("--speculative-config", json.dumps({**SUFFIX, "prompt_lookup_min": 3})),
        *("--max-num-seqs", 8, "--max-num-queued-reqs", 64),
    )
    with Server(TINY, *flags, VLLM_ENABLE_RESPONSES_API_STORE="1") as server:
        yield server


def post(server, name, path, status=200, **body):
    response = server.http.post(path, json=body, headers=key(name))
    assert response.status_code == status, response.text
    return response.json()


def test_only_the_probes_the_metrics_and_the_page_need_no_key(keyed):
    def is_open(path, method):
        return keyed.http.request(method, path.replace("{name}", "main.js")).status_code != 401

    methods = {path: set(item) - {"parameters"} for path, item in DOCUMENT["paths"].items()}
    assert {path for path in methods if any(is_open(path, m) for m in methods[path])} == OPEN_ROUTES
    assert not is_open("/no/such/route", "get")
    for path, item in DOCUMENT["paths"].items():
        assert all((item[m].get("security") == []) == (path in OPEN_ROUTES) for m in methods[path])


@pytest.mark.parametrize("salt", [None, "shared"])
def test_no_cache_hit_or_draft_comes_from_another_key(keyed, salt):
    def reuse(name):
        # No token comes twice, so the request's own text offers no draft.
        bias = dict.fromkeys(range(400, 500), 100)
        body = {"logit_bias": bias, "repetition_penalty": 1000, "temperature": 0}
        reply = post(keyed, name, COMPLETIONS, prompt=[*range(3, 80)], cache_salt=salt, **body)
        usage = reply["usage"]
        drafted = sum(usage["completion_tokens_details"].values())
        return usage["prompt_tokens_details"]["cached_tokens"] > 0, drafted > 0

    assert [reuse(name) for name in "AABB"] == [(False, False), (True, True)] * 2


def test_a_resumable_request_belongs_to_its_key(keyed):
    prompt = [*range(100, 180)]
    with Resumable(keyed, key("A"), prompt=prompt, max_tokens=2) as request:
        request.park()
        post(keyed, "B", request.input, 404, prompt=[5])
        request.send(prompt=[5], final=True)
        assert request.read().finished == 2

    def cached(name):
        usage = post(keyed, name, COMPLETIONS, prompt=prompt)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert cached("B") == 0 < cached("A")


def test_a_stored_response_belongs_to_its_key(keyed):
    short = {"input": "a", "max_output_tokens": 1}
    name = post(keyed, "A", RESPONSES, **short)["id"]
    url = f"{RESPONSES}/{name}"
    assert keyed.http.get(url, headers=key("B")).status_code == 404
    assert keyed.http.delete(url, headers=key("B")).status_code == 404
    post(keyed, "B", RESPONSES, 404, **short, previous_response_id=name)
    post(keyed, "A", RESPONSES, **short, previous_response_id=name)
    assert keyed.http.get(url, headers={"x-api-key": "A"}).json()["id"] == name


def test_one_key_fills_neither_the_slots_nor_the_queue_for_another(keyed):
    with Reader(keyed, key("A"), **ENDLESS, n=200):
        wait_for(lambda: keyed.metric("vllm:num_requests_waiting") >= 64)
        assert "queue is full" in post(keyed, "A", COMPLETIONS, 503, prompt=[5])["error"]["message"]
        ended = keyed.metric("vllm:request_success_total")
        post(keyed, "B", CHAT, messages=HELLO, max_tokens=3)
        assert keyed.metric("vllm:request_success_total") == ended + 1
    wait_for(lambda: keyed.http.get("/load", headers=key("A")).json()["server_load"] == 0)


def test_one_key_cannot_take_every_connection():
    parked = {"prompt": [5], "max_tokens": 1}
    with (
        Server(TINY, "--threads", 1, "--api-key", "A", "B", "--max-connections", 16) as server,
        ExitStack() as stack,
    ):
        for _ in range(12):
            stack.enter_context(Resumable(server, key("A"), **parked))
        refusal = post(server, "A", COMPLETIONS, 503, **parked)
        assert "--max-connections" in refusal["error"]["message"]
        post(server, "B", COMPLETIONS, **parked)
        assert server.http.get("/live").status_code == 200


def test_a_short_request_passes_long_ones_that_are_being_tokenised(keyed):
    """There are more of them than the server has threads for reading."""
    body = json.dumps({"prompt": "e" * 1_100_000})
    with ThreadPoolExecutor(20) as pool:
        send = keyed.http.post
        calls = [pool.submit(send, "/tokenize", content=body, headers=key("A")) for _ in range(20)]
        wait_for(lambda: any(call.done() for call in calls))
        post(keyed, "A", COMPLETIONS, prompt="a", max_tokens=1)
        assert sum(call.done() for call in calls) < 10
        assert {call.result().status_code for call in calls} == {200}
