"""Overload, shutdown, health, and the metrics that are Lockstep's own."""

import contextlib
import json
import shutil
import signal

import httpx
import pytest
from harness import (
    COMPLETIONS,
    DRAFTERS,
    HELLO,
    MODELS,
    PATIENCE,
    TINY,
    Server,
    command,
    parse_events,
    poison_embedding,
    run,
    wait_for,
)
from ranks import local_ranks, signal_ranks

ONE_AT_A_TIME = ("--max-num-seqs", 1, "--threads", 1)
REJECTIONS = "vllm:admission_rejections_total"
ENDLESS = {"prompt": [5], "n": 1024, "max_tokens": 2000, "ignore_eos": True, "stream": True}


def send(client, body):
    """Starts a request on a socket, and waits for its status."""
    data = json.dumps(body)
    client.sendall(f"POST {COMPLETIONS} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n".encode())
    client.sendall(data.encode())
    with client.makefile("rb", buffering=0) as reader:
        assert reader.readline() == b"HTTP/1.1 200 OK\r\n"


def rest(client):
    with client.makefile("rb") as reader:
        return reader.read().decode().partition("\r\n\r\n")[2]


def assert_overloaded(response, flag):
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert flag in response.json()["error"]["message"]


def test_a_full_queue_turns_requests_away_until_it_has_room():
    with Server(TINY, *ONE_AT_A_TIME, "--max-num-queued-reqs", 500) as server:

        def attempt():
            return server.http.post(COMPLETIONS, json={"prompt": "a"})

        with server.connect() as client:
            send(client, ENDLESS)
            wait_for(lambda: server.metric("vllm:num_requests_waiting") > 600)
            assert server.metric("vllm:num_requests_waiting_by_reason", reason="capacity") > 500
            assert_overloaded(attempt(), "--max-num-queued-reqs")
            assert server.metric(REJECTIONS, reason="max_num_queued_reqs") == 1
            assert server.http.get("/health").status_code == 200
        wait_for(lambda: attempt().status_code == 200)


@contextlib.contextmanager
def frozen(server):
    """No step ends meanwhile."""
    signal_ranks(server, local_ranks(server), signal.SIGSTOP)
    try:
        yield
    finally:
        signal_ranks(server, local_ranks(server), signal.SIGCONT)


@pytest.fixture(scope="module")
def proxied():
    flags = ("--sse-keep-alive-interval", 0.01, "--max-num-queued-tokens", 100)
    with Server(TINY, *flags, "--threads", 1, "--worker-timeout", PATIENCE) as server:
        yield server


def test_prompts_count_as_queued_until_their_first_token(proxied):
    for _ in range(3):
        proxied.complete([5] * 200, max_tokens=1)
    with proxied.connect() as first, proxied.connect() as second:
        with frozen(proxied):
            for load, client in enumerate((first, second), 1):
                send(client, {"prompt": [6] * 50, "max_tokens": 1, "stream": True})
                wait_for(lambda load=load: proxied.http.get("/load").json()["server_load"] == load)
            refused = proxied.http.post(COMPLETIONS, json={"prompt": "a"})
            assert_overloaded(refused, "--max-num-queued-tokens")
        assert "[DONE]" in rest(first) and "[DONE]" in rest(second)
    assert proxied.metric(REJECTIONS, reason="max_num_queued_tokens") == 1
    with proxied.connect() as decoding:
        send(decoding, {**ENDLESS, "prompt": [7] * 200, "n": 1, "max_tokens": 1800})
        with decoding.makefile("rb") as reader:
            assert any(line.startswith(b"data:") for line in reader)
        proxied.complete("a", max_tokens=1)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (COMPLETIONS, {"prompt": "a", "max_tokens": 2}),
        ("/v1/chat/completions", {"messages": HELLO, "max_tokens": 2}),
        ("/v1/messages", {"messages": HELLO, "max_tokens": 2}),
        ("/v1/responses", {"input": "a", "max_output_tokens": 2}),
    ],
)
def test_a_silent_stream_gets_comments_between_its_events(proxied, path, body):
    with contextlib.ExitStack() as stack:
        with frozen(proxied):
            request = proxied.http.stream("POST", path, json={**body, "stream": True})
            lines = stack.enter_context(request).iter_lines()
            assert [next(lines) for _ in range(4)] == [": keep-alive", ""] * 2
        events = [event for event in "\n".join(lines).split("\n\n") if event != ": keep-alive"]
    assert events
    assert not any("keep-alive" in event for event in events)
    assert proxied.post(path, **body)


def test_health_generate_runs_the_model_only_when_idle(proxied, tmp_path):
    def probe(server, timeout=PATIENCE):
        return server.http.get("/health_generate", params={"timeout_s": timeout})

    wait_for(lambda: proxied.http.get("/load").json()["server_load"] == 0)
    before = proxied.metric("vllm:generation_tokens_total")
    assert (probe(proxied).status_code, probe(proxied, 0).status_code) == (200, 400)
    assert proxied.metric("vllm:generation_tokens_total") == before + 1
    with proxied.connect() as client:
        with frozen(proxied):
            send(client, {"prompt": "a", "max_tokens": 1, "stream": True})
            wait_for(lambda: proxied.http.get("/load").json()["server_load"] == 1)
            assert probe(proxied).status_code == 200
            assert_overloaded(probe(proxied, 1e-9), "timeout_s")
        rest(client)

    model = shutil.copytree(MODELS / "qwen2", tmp_path / "model")
    poison_embedding(model, 0)
    with Server(model, "--api-key", "key") as broken:
        assert broken.http.get("/health").status_code == 200
        assert_overloaded(probe(broken), "NaN")


def test_a_queue_of_one_counts_every_request_out_again():
    with Server(TINY, "--max-num-queued-reqs", 1) as server:
        for n in (1, 3, 1):
            server.post(COMPLETIONS, prompt="a", n=n)
            server.refusal(COMPLETIONS, prompt=[])


def test_one_connection_too_many_gets_a_503():
    with Server(TINY, "--max-connections", 2) as server, server.connect() as first:
        with server.connect():
            assert_overloaded(server.http.post(COMPLETIONS, json=ENDLESS), "--max-connections")
        wait_for(lambda: server.http.get("/health").status_code == 200)
        send(first, {"prompt": "a"})


def test_draining_finishes_what_has_begun_and_takes_nothing_new():
    with Server(TINY, "--shutdown-timeout", 10 * PATIENCE) as server:
        with server.connect() as streaming, server.connect() as idle, server.connect() as sending:
            sending.sendall(b"GET /health HTTP/1.1\r\n")
            # More events than the sockets hold, so the reply cannot be complete until it is read.
            send(streaming, {**ENDLESS, "n": 8, "max_tokens": 1200, "logprobs": 20})
            server.process.send_signal(signal.SIGTERM)
            assert idle.recv(1) == b""
            with pytest.raises(httpx.ConnectError):
                server.http.get("/health")
            sending.sendall(b"\r\n")
            head = sending.recv(999).split(b"\r\n")
            assert head[0] == b"HTTP/1.1 200 OK" and b"connection: close" in head
            choices = [event["choices"][0] for event in parse_events(rest(streaming))]
            assert sum(len(choice["logprobs"]["tokens"]) for choice in choices) == 8 * 1200
        assert server.process.wait(PATIENCE) == 0
        assert "Draining: 2 connections" in server.log


@pytest.mark.parametrize(("timeout", "signals"), [(0.05, 1), (10 * PATIENCE, 2)])
def test_the_timeout_or_a_second_signal_ends_draining(timeout, signals):
    flags = (*ONE_AT_A_TIME, "--shutdown-timeout", timeout)
    with Server(TINY, *flags) as server, server.connect() as client:
        send(client, ENDLESS)
        for _ in range(signals):
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: "Draining" in server.log)
        assert "[DONE]" not in rest(client)
        assert server.process.wait(PATIENCE) == 0


def test_health_fails_while_a_step_outlasts_the_timeout_and_not_when_idle():
    deep = ("--load-format", "dummy", "--hf-overrides.num_hidden_layers", 16, "--threads", 1)
    with Server(TINY, *deep, "--stall-timeout", 0.001, "--no-enable-prefix-caching") as server:

        def probe():
            response = server.http.get("/health")
            return response if response.status_code != 200 else None

        assert not probe()
        with server.connect() as client:
            send(client, {"prompt": [[5] * 1000] * 1024, "max_tokens": 1, "stream": True})
            assert_overloaded(wait_for(probe), "--stall-timeout")
            assert "ERROR The engine has work" in server.log
        wait_for(lambda: server.metric("vllm:kv_cache_usage_perc") == 0 and not probe())


def test_listening_beyond_loopback_without_a_key_is_warned_of(tmp_path):
    def warns(*flags):
        return "Anyone who can reach" in run(command(tmp_path, *flags)).stderr  # It loads nothing.

    assert warns("--host", "0.0.0.0")
    assert not warns("--host", "0.0.0.0", "--api-key", "key")
    assert not warns("--host", "localhost")


def test_drafts_are_counted_by_method_and_by_length():
    pinned = '{"method": "ngram", "num_speculative_tokens": 3, "adaptive": false}'
    copying = {"allowed_token_ids": [40], "max_tokens": 9}
    with Server(TINY, "-sc", pinned) as server:
        assert server.metric("lockstep:accepted_tokens_total", method="ngram") == 0
        server.complete([40] * 40, **copying)  # One token, and two drafts of three.
        server.complete([40] * 40, **copying, num_speculative_tokens=0)  # One token, and eight.
        server.complete([41] * 40, allowed_token_ids=[41], max_tokens=3)  # A draft of one.
        server.complete([41] * 5 + [42] + [41] * 4, allowed_token_ids=[41], max_tokens=3)  # A miss.
        assert server.metric("lockstep:draft_tokens_total", method="ngram") == 8
        assert server.metric("lockstep:accepted_tokens_total", method="ngram") == 7
        buckets = [server.metric("lockstep:draft_length_bucket", le=le) for le in "0123"]
        assert buckets == [9, 11, 11, 13]
        assert server.metric("lockstep:drafter_paused") == 0


def test_a_useless_drafter_shows_as_paused():
    with Server(DRAFTERS / "dense", "-sc.model", DRAFTERS / "eagle3_modelopt") as server:
        assert server.metric("lockstep:drafter_paused") == 0
        assert server.metric("lockstep:draft_tokens_total", method="eagle3") == 0

        def paused():
            server.complete("a", max_tokens=200, ignore_eos=True)
            return server.metric("lockstep:drafter_paused") == 1

        wait_for(paused)
