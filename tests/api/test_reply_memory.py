"""Requests and replies share a budget of bytes, and large replies are written in slices."""

import json
import re
import socket
from pathlib import Path

import pytest
from harness import COMPLETIONS, SANITIZER, TINY, Server, join_choices, parse, wait_for
from resumable import Reader, Resumable

FLAG = "--request-memory-bytes"
WIDE = {"prompt": [5], "n": 64, "max_tokens": 2000, "ignore_eos": True, "logprobs": 20, "seed": 1}
ORDINARY = {"prompt": [6], "max_tokens": 300, "ignore_eos": True, "seed": 1, "logprobs": 1}


@pytest.fixture(scope="module")
def tight():
    with Server(TINY, "--threads", 1, FLAG, "2M") as server:
        yield server


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


def idle(server):
    return server.http.get("/load").json()["server_load"] == 0


def test_a_large_reply_is_never_held_as_text():
    body = {"prompt": [5] * 1500, "max_tokens": 1, "prompt_logprobs": 20, "seed": 1}
    with Server(TINY, "--threads", 1) as server:
        alone = server.post(COMPLETIONS, **body)["choices"][0]
        before, size, opening = peak_mib(server), 0, b""
        with server.http.stream("POST", COMPLETIONS, json={**body, "n": 24}) as response:
            for data in response.iter_raw():
                size += len(data)
                opening += data if len(opening) < 3 << 20 else b""
        first = opening.partition(b'"choices":[')[2].partition(b',{"index":1,')[0]
        assert parse(first) == alone
        assert size > 48 << 20
        assert SANITIZER or peak_mib(server) - before < 24


def test_what_could_never_fit_is_refused_at_once(tight):
    error = tight.refusal(COMPLETIONS, prompt=[5] * 1000, n=20, prompt_logprobs=20)
    assert FLAG in error["message"]


def test_a_reply_that_outgrows_the_budget_fails_alone(tight):
    alone = join_choices(tight.stream(COMPLETIONS, **ORDINARY))
    with Reader(tight, **ORDINARY) as bystander:
        assert FLAG in tight.refusal(COMPLETIONS, 503, **WIDE)["message"]
        assert join_choices(bystander.read().events) == alone
    wait_for(lambda: idle(tight))


def test_a_stream_counts_only_while_it_is_unread(tight):
    # All of its records together would be nearly twice the budget.
    body = {**WIDE, "max_tokens": 200, "n": 32, "stream": True}
    with Server(TINY, "--threads", 1, FLAG, "1M", "--max-num-seqs", 1) as server:
        events = server.http.post(COMPLETIONS, json=body).text
        assert events.count('"finish_reason":"length"') == 32

    aborted = tight.metric("vllm:request_success_total", finished_reason="abort")
    with socket.socket() as unread:
        unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        unread.connect(("127.0.0.1", tight.port))
        data = json.dumps({**WIDE, "stream": True}).encode()
        head = f"POST {COMPLETIONS} HTTP/1.1\r\nhost: a\r\ncontent-length: {len(data)}\r\n\r\n"
        unread.sendall(head.encode() + data)
        count = {"name": "vllm:request_success_total", "finished_reason": "abort"}
        wait_for(lambda: tight.metric(**count) == aborted + WIDE["n"])


def test_parked_requests_count_and_give_their_memory_back(tight):
    large = {"prompt": [5], "max_tokens": 1, "unknown": "a" * 900_000}
    with Resumable(tight, **large) as first:
        first.park()
        refusal = tight.refusal(COMPLETIONS, 503, **large, stream=True, resumable=True)
        assert FLAG in refusal["message"]
        # Together these chunks would be over the budget, and each is released with its segment.
        for segment in range(2, 12):
            first.send(prompt=[5], stop=[f"{i:03}" * 300 for i in range(50)])
            first.park(segment)
    opening = {**large, "stream": True, "resumable": True}

    def admitted():
        with tight.http.stream("POST", COMPLETIONS, json=opening) as response:
            return response.status_code == 200

    wait_for(admitted)
