"""`lockstep bench`, against the server and against a mock that streams as others do.

A busy machine can only lengthen what the mock delays, and can hand the client several events at
once. So the mock's waits give lower bounds, and the rest is checked by arithmetic on the report.
"""

import contextlib
import itertools
import json
import os
import pty
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import BINARY, PATIENCE, TINY, Server, environment, run, wait_for

DONE = "data: [DONE]\n\n"


def event(content=None, finish=None, **fields):
    choice = {"index": 0, "delta": {"content": content}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice], **fields}, ensure_ascii=False)}\n\n"


def usage(tokens, **fields):
    return {"prompt_tokens": 7, "completion_tokens": tokens, **fields}


SHORT = [event("a"), event("b", "stop", usage=usage(2)), DONE]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, parts):
        """A status, if it is not 200; then texts to send, seconds to wait and functions to call."""
        status, *parts = parts if isinstance(parts[0], int) else [200, *parts]
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send_response(status)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for part in parts:
                if isinstance(part, float):
                    time.sleep(part)
                elif callable(part):
                    part()
                else:
                    self.wfile.write(part if isinstance(part, bytes) else part.encode())

    def do_GET(self):
        self.answer(self.server.pages.get(self.path, lambda: [404])())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, body))
        self.answer(next(self.server.replies))


class Mock(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = itertools.cycle(replies or [SHORT])
        self.pages = {"/v1/models": lambda: ['{"data": [{"id": "mock"}]}']}
        self.seen = []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def line(url, *flags):
    return [BINARY, "bench", "--url", url, *map(str, flags)]


def bench(url, *flags, status=0):
    result = run(line(url, "--json", *flags))
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def refusal(url, *flags):
    result = run(line(url, *flags))
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def test_counts_equal_the_servers_own():
    with Server(TINY, "--threads", 1, "--api-key", "secret") as server:
        assert "--api-key" in refusal(server.url)
        key = ("--api-key", "secret")
        lengths = ("--workload", "random", "--prompt-tokens", 50, "--max-tokens", 60, "--seed", 1)
        report = bench(server.url + "/v1/", *key, *lengths, "--concurrency", 3, "--requests", 6)
        assert (report["completed"], report["peak_concurrency"]) == (6, 3)
        assert report["prompt_tokens"] == server.metric("vllm:prompt_tokens_total") == 300
        assert report["output_tokens"] == server.metric("vllm:generation_tokens_total") == 360
        drafts = report["acceptance"] or {"drafted": 0, "accepted": 0}
        assert drafts["drafted"] == server.metric("vllm:spec_decode_num_draft_tokens_total")
        assert drafts["accepted"] == server.metric("vllm:spec_decode_num_accepted_tokens_total")

        few = (*key, "--requests", 2, "--max-tokens", 8)
        for workload in (["chat"], ["editing"], ["json"], ["shared-prefix", "--prompt-tokens", 99]):
            assert bench(server.url, *few, "--workload", *workload)["completed"] == 2
        report = bench(server.url, *few, "--workload", "random", "--prompt-tokens", 9999, status=1)
        assert "maximum context length" in report["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("first", "second", "later_tokens"),
    [
        ({"usage": usage(3)}, {"usage": usage(11)}, 8),  # vLLM counts in every event.
        ({}, {"usage": usage(11)}, 10),  # llama.cpp counts in the last.
    ],
)
def test_an_event_may_hold_several_tokens(first, second, later_tokens):
    opening = event("", usage=usage(0))
    with Mock([opening, 0.1, event("abc", **first), 0.2, event("d", "stop", **second)]) as mock:
        report = bench(mock.url, "--requests", 1)
    first_token, pause = report["time_to_first_token_ms"]["p50"], report["pause_ms"]["p50"]
    assert report["output_tokens"] == 11
    assert first_token >= 100
    assert 300 <= first_token + pause <= report["request_ms"]["p50"]
    assert report["time_per_token_ms"]["p50"] == pytest.approx(pause / later_tokens)
    assert report["output_tokens_per_second"] == pytest.approx(11 / report["seconds"])


def test_percentiles_are_interpolated():
    with Mock(SHORT, [0.1, *SHORT]) as mock:
        times = bench(mock.url, "--requests", 2)["time_to_first_token_ms"]
    most, least = times["max"], 2 * times["mean"] - times["max"]
    assert most >= 100
    for share in (50, 90, 99):
        assert times[f"p{share}"] == pytest.approx(least + (most - least) * share / 100)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_may_be_framed_and_cut_in_any_way(newline):
    text = "".join(
        [
            "\ufeff" + event("é"),
            ": keep-alive\n\nretry: 5\n\ndata:\n\n",
            "event: message\nid: 1\n" + event("b").replace("data: ", "data:"),
            'data: {"choices":\ndata: [{"delta": {"reasoning_content": "c"}}]}\n\n\n',
            event("d", "stop").rstrip(),
        ]
    )
    data = text.replace("\n", newline).encode()
    trickle = [part for byte in data for part in (bytes([byte]), 0.0002)]
    with Mock([data], trickle) as mock:
        report = bench(mock.url, "--requests", 2)
    assert (report["output_tokens"], report["tokens_counted"]) == (8, False)


def test_failures_are_counted_and_explained():
    error = json.dumps({"error": {"message": "No room\x1b[2J"}})
    cases = {
        "HTTP 503: No room\\x1b[2J": [503, error],
        "The stream reported: No room\\x1b[2J": [event("a"), f"data: {error}\n\n", DONE],
        "HTTP 502: <h1>\ufffd</h1>": [502, b"<h1>\xff</h1>\n"],
        "An event is not JSON: {": ["data: {\n\n"],
        "The answer is not a stream: {}": ["{}"],
        "The stream ended with neither a finish_reason nor [DONE].": [event("a")],
    }
    with Mock(SHORT, *cases.values()) as mock:
        report = bench(mock.url, "--requests", 14, status=1)
        text = run(line(mock.url, "--requests", 14)).stdout
    assert {f["reason"].lower(): f["count"] for f in report["failures"]} == {
        reason.lower(): 2 for reason in cases
    }
    assert (report["completed"], report["failed"], report["output_tokens"]) == (2, 12, 4)
    assert "2 completed, 12 failed" in text
    assert "HTTP 503" in text


def test_a_stalled_reply_times_out():
    with Mock([event("a"), float(PATIENCE)]) as mock:
        report = bench(mock.url, "--requests", 1, "--timeout", 1, "--model", "m", status=1)
    assert "--timeout" in report["failures"][0]["reason"]


def test_acceptance_comes_from_any_dialect():
    details = {"accepted_prediction_tokens": 3, "rejected_prediction_tokens": 1}
    openai = event("a", "stop", usage=usage(5, completion_tokens_details=details))
    llama = event("a", "stop", timings={"draft_n": 4, "draft_n_accepted": 3})
    expected = {"drafted": 8, "accepted": 6, "rate": 0.75}
    with Mock([openai], [llama]) as mock:
        assert bench(mock.url, "--requests", 2)["acceptance"] == expected
    with Mock() as mock:
        assert bench(mock.url, "--requests", 1)["acceptance"] is None
        mock.pages["/metrics"] = lambda: [
            f'vllm:spec_decode_num_draft_tokens_total{{m="a }} b"}} {4 * len(mock.seen):e}\n'
            f"vllm:spec_decode_num_accepted_tokens_total {3 * len(mock.seen)}\n"
        ]
        assert bench(mock.url, "--requests", 2)["acceptance"] == expected


def test_256_streams_are_open_at_once():
    everyone = threading.Barrier(256, timeout=PATIENCE)
    with Mock([event("a"), everyone.wait, *SHORT[1:]]) as mock:
        report = bench(mock.url, "--concurrency", 256, "--requests", 256)
    assert (report["completed"], report["output_tokens"]) == (256, 512)


def test_arrivals_keep_their_rate_and_their_own_clock():
    everyone = threading.Barrier(100, timeout=PATIENCE)
    with Mock([everyone.wait, *SHORT]) as mock:
        report = bench(mock.url, "--rate", 200, "--requests", 100, "--seed", 1)
    assert report["peak_concurrency"] == 100
    assert report["seconds"] > 0.35  # Three deviations below the mean.
    with Mock([0.05, *SHORT]) as mock:
        report = bench(mock.url, "--rate", 1e6, "--requests", 5, "--concurrency", 1)
    assert report["time_to_first_token_ms"]["max"] > 249


def test_a_seed_fixes_the_prompts_and_none_repeats():
    def bodies(*flags):
        with Mock() as mock:
            bench(mock.url, "--requests", 4, *flags)
        return [body for _, body in mock.seen]

    for workload in ("chat", "editing", "json", "random", "shared-prefix"):
        sent = bodies("--workload", workload, "--seed", 5)
        assert sent == bodies("--workload", workload, "--seed", 5) != bodies("--workload", workload)
        assert len({json.dumps(body.get("messages") or body["prompt"]) for body in sent}) == 4
    assert len({body["messages"][0]["content"] for body in sent}) == 1


def test_the_users_prompts_are_sent_as_written(tmp_path):
    text, requests = tmp_path / "prompts.txt", tmp_path / "requests.jsonl"
    text.write_bytes('\ufeffCafé "one"\r\n\r\ntwo\r\n'.encode())
    requests.write_text('{"prompt": "def f(", "max_tokens": 9, "model": "old", "stream": false}')
    with Mock() as mock:
        bench(mock.url, "--prompts", text)
        bench(mock.url, "--prompts", requests, "--extra-body", '{"stream_options": null, "n": 2}')
    *chats, completion = mock.seen
    assert [(path, body["messages"][0]["content"]) for path, body in chats] == [
        ("/v1/chat/completions", 'Café "one"'),
        ("/v1/chat/completions", "two"),
    ]
    body = {"prompt": "def f(", "max_tokens": 9, "model": "mock", "stream": True, "n": 2}
    assert completion == ("/v1/completions", body)


def test_a_terminal_shows_progress_and_ctrl_c_reports_what_there_is():
    screen, terminal = pty.openpty()
    with (
        Mock(SHORT, [float(PATIENCE)]) as mock,
        subprocess.Popen(
            line(mock.url, "--json"), stdout=subprocess.PIPE, stderr=terminal, env=environment()
        ) as client,
    ):
        os.close(terminal)
        wait_for(lambda: b"1 of 16 requests, 1 running" in os.read(screen, 4096))
        client.send_signal(signal.SIGINT)
        report = json.loads(client.stdout.read())
    os.close(screen)
    assert (client.returncode, report["interrupted"]) == (130, True)
    assert (report["completed"], report["unfinished"], report["output_tokens"]) == (1, 1, 2)


def test_a_bad_start_names_its_cause():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Connection refused" in refusal(f"127.0.0.1:{closed.getsockname()[1]}")
    with Mock() as mock:
        for flags, cause in [
            (["--url", mock.url.replace("http", "ftp")], "http://"),
            (["--url", mock.url + "/elsewhere"], "HTTP 404"),
            (["--workload", "poem"], "shared-prefix"),
            (["--rate", "nan"], "--rate"),
            (["--prompt-tokens", 5], "--workload random"),
            (["--extra-body", "[]"], "JSON object"),
            (["--extra-body", '{"stream": false}'], "stream"),
            (["--api-key", "a\nb"], "line break"),
        ]:
            assert cause in refusal(mock.url, *flags)
        assert not mock.seen
