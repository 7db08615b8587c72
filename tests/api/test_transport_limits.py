"""Each limit on connections, from just below and just above, with the server's memory capped."""

import contextlib
import json
import re
import select
import socket
import time

import pytest
from harness import COMPLETIONS, TINY, Server, cap_memory, wait_for

MIB = 1 << 20
TIMEOUT = 0.3


@contextlib.contextmanager
def capped(*flags, spare=128 * MIB, **variables):
    """A server that cannot allocate more than `spare` beyond what it has after one reply."""
    with Server(TINY, "--threads", 1, *flags, **variables) as server:
        server.http.post(COMPLETIONS, json={"prompt": "a"}, headers={"connection": "close"})
        cap_memory(server.process.pid, spare)
        yield server
        wait_for(lambda: status_of(server, b"GET /health HTTP/1.0\r\n\r\n") == 200)


@pytest.fixture(scope="module")
def usual():
    with capped() as server:
        yield server


@pytest.fixture(scope="module")
def impatient():
    with capped("--idle-timeout", TIMEOUT) as server:
        yield server


def head(length, path=COMPLETIONS):
    return f"POST {path} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n".encode()


def rest(client):
    with client.makefile("rb") as reader:
        return reader.read()


def status_of(server, *pieces):
    with server.connect() as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            client.sendall(piece)
        return int(rest(client).split()[1])


def has_answer(client, wait=0.0):
    return bool(select.select([client], [], [], wait)[0])


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 431)])
def test_the_head_may_be_32_kib_however_it_is_made_up(usual, extra, status):
    for start in (b"GET /health HTTP/1.0\r\nA: ", b"GET /health HTTP/1.0\r\n" + b"A:\r\n" * 8000):
        data = (start + b"B:").ljust(32768 + extra - 4, b"x") + b"\r\n\r\n"
        assert status_of(usual, data) == status
        assert status_of(usual, *(data[i : i + 999] for i in range(0, len(data), 999))) == status


def test_a_body_may_be_16_mib_and_more_is_refused_before_it_is_sent(usual):
    assert status_of(usual, head(16 * MIB), b'{"prompt": "a"}'.ljust(16 * MIB)) == 200
    assert status_of(usual, head(16 * MIB + 1)) == 413
    with usual.connect() as client:
        client.sendall(head(16 * MIB + 1, "/v1/messages"))
        assert json.loads(rest(client).partition(b"\r\n\r\n")[2])["type"] == "error"  # Anthropic's.


def test_announcing_a_body_costs_no_memory(usual):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(usual.connect()).sendall(head(16 * MIB) + b"{")
        assert usual.complete("a")["finish_reason"]


def test_connections_up_to_the_limit_are_all_served():
    with capped("--max-connections", 200) as server, contextlib.ExitStack() as stack:

        def admitted():
            client = stack.enter_context(server.connect())
            client.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            return client.recv(999).startswith(b"HTTP/1.1 200")

        assert all(admitted() for _ in range(199))
        wait_for(admitted)  # The first request's connection may not have closed yet.
        with server.connect() as client:
            assert re.match(rb"HTTP/1.1 503 .*\r\nretry-after: 5\r\n", rest(client), re.S)


def test_the_queue_takes_its_last_request_and_no_more():
    waiting = {"prompt": [5], "max_tokens": 2000, "ignore_eos": True, "n": 1}
    slow = ("--load-format", "dummy", "--hf-overrides.num_hidden_layers", 200, "--max-num-seqs", 1)
    with capped(*slow, "--max-num-queued-reqs", 3) as server, contextlib.ExitStack() as stack:
        data = json.dumps(waiting).encode()
        for count in range(3):
            stack.enter_context(server.connect()).sendall(head(len(data)) + data)
            wait_for(
                lambda count=count: (
                    server.metric("vllm:num_requests_running")
                    + server.metric("vllm:num_requests_waiting")
                    == count + 1
                )
            )
        assert status_of(server, head(len(data)), data) == 503


def test_a_silent_connection_is_closed_after_the_timeout_and_not_before(impatient):
    start = time.monotonic()
    with impatient.connect() as client:
        assert rest(client) == b""
    assert time.monotonic() - start >= TIMEOUT


@pytest.mark.parametrize("stray", [b"", b"\r\n"])
def test_the_pause_between_requests_has_a_timeout_of_its_own(stray):
    flags = ("--idle-timeout", 1000)
    with capped(*flags, VLLM_HTTP_TIMEOUT_KEEP_ALIVE="0.1") as server, server.connect() as client:
        assert not has_answer(client, 0.2)
        client.sendall(b"GET /health HTTP/1.1\r\n\r\n" + stray)
        assert b"connection: keep-alive" in rest(client)


@pytest.mark.parametrize("start", [b"GET /health HTTP/1.0\r\nA: ", head(MIB)], ids=["head", "body"])
def test_a_trickle_gets_a_408(impatient, start):
    with impatient.connect() as client:
        began = time.monotonic()
        client.sendall(start)
        wait_for(lambda: has_answer(client) or not client.send(b"x"))
        assert time.monotonic() - began >= TIMEOUT
        assert re.match(rb"HTTP/1.1 408 .*--idle-timeout", rest(client), re.S)


@pytest.mark.full
def test_a_steady_sender_may_take_longer_than_the_timeout():
    with capped("--idle-timeout", 3) as server, server.connect() as client:
        client.sendall(head(50 * 1024, "/ping"))
        for _ in range(50):  # 10 KiB a second.
            assert not has_answer(client, 0.1)
            client.sendall(bytes(1024))
        assert rest(client).startswith(b"HTTP/1.1 200")


def test_a_client_that_reads_nothing_is_cut_off_and_its_request_cancelled(impatient):
    # The whole reply would be 2 GB of events.
    body = {"prompt": [5], "n": 512, "max_tokens": 2000, "logprobs": 20, "ignore_eos": True}
    data = json.dumps({**body, "stream": True}).encode()
    with impatient.connect() as client:
        client.sendall(head(len(data)) + data)
        wait_for(lambda: impatient.metric("vllm:request_success_total", finished_reason="abort"))
        text = rest(client)
    assert text.startswith(b"HTTP/1.1 200")
    assert b"[DONE]" not in text
