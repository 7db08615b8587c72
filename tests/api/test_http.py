"""Connections, the small routes, and requests that end badly."""

import json
import re
import shutil
import signal

import pytest
from harness import (
    COMPLETIONS,
    MODELS,
    PATIENCE,
    TINY,
    Server,
    parse_events,
    poison_embedding,
    wait_for,
)

# With one request in a step, these take far longer than any test.
LONG_DECODING = {"prompt": [5], "n": 1024, "max_tokens": 2000, "ignore_eos": True}
LONG_PREFILL = {"prompt": [[5] * 2000] * 1024, "max_tokens": 1}
SLOW = ("--max-num-batched-tokens", 1, "--max-num-seqs", 1, "--no-enable-prefix-caching")


def raw_request(body, version="1.1", headers=""):
    data = json.dumps(body)
    head = f"POST {COMPLETIONS} HTTP/{version}\r\nHost: x\r\n{headers}Content-Length: {len(data)}"
    return f"{head}\r\n\r\n{data}".encode()


def exchange(server, data):
    """Sends `data`, and reads until the server closes."""
    with server.connect() as client:
        client.sendall(data)
        return client.makefile("rb").read().decode()


def in_flight(server):
    return server.metric("vllm:num_requests_running") + server.metric("vllm:num_requests_waiting")


def test_the_small_routes(server):
    for path in ("/health", "/ping", "/health?probe=1"):
        response = server.http.get(path)
        assert (response.status_code, response.text) == (200, "")
    assert re.fullmatch(r"\d+\.\d+\.\d+", server.http.get("/version").json()["version"])
    models = server.openai().models.list().data
    assert [(m.id, m.root, m.max_model_len) for m in models] == [
        (name, str(TINY), 2048) for name in ("tiny", "alias")
    ]


def test_text_survives_the_tokenizer_routes(server):
    text = 'naïve "😀"\n\0<|im_end|>'
    reply = server.post("/tokenize", prompt=text, return_token_strs=True)
    assert (reply["count"], reply["max_model_len"]) == (len(reply["tokens"]), 2048)
    vocabulary = json.loads((TINY / "tokenizer.json").read_text())["model"]["vocab"]
    assert [vocabulary[spelling] for spelling in reply["token_strs"]] == reply["tokens"]
    assert server.post("/detokenize", tokens=reply["tokens"]) == {"prompt": text}


def test_a_wrong_route_or_method_gets_a_json_error(server):
    assert server.refusal("/v1/nothing", 404)["type"] == "NotFoundError"
    response = server.http.get(COMPLETIONS)
    assert (response.json()["error"]["code"], response.headers["allow"]) == (405, "POST")


def test_a_request_id_is_echoed_in_a_safe_form(server):
    for given, used in ((b"abc-1", "abc-1"), (b"a b\t\xff", "a_b__"), (b"x" * 500, "x" * 128)):
        response = server.http.post(
            COMPLETIONS, json={"prompt": "a"}, headers={"X-Request-Id": given}
        )
        assert (response.headers["x-request-id"], response.json()["id"]) == (used, "cmpl-" + used)
    assert server.post(COMPLETIONS, prompt="a", request_id="r\n1")["id"] == "cmpl-r_1"
    assert len({server.post(COMPLETIONS, prompt="a")["id"] for _ in range(2)}) == 2


def test_one_connection_answers_requests_in_order_even_if_they_are_sent_ahead(server):
    text = exchange(
        server,
        raw_request({"prompt": "a", "request_id": "1", "stream": True, "max_tokens": 1})
        + b"HEAD /tokenize HTTP/1.1\r\n\r\n"
        + raw_request({"prompt": "a", "request_id": "2", "padding": "x" * 200000})
        + raw_request({"prompt": "a", "request_id": "3"}, headers="Connection: close\r\n"),
    )
    assert re.findall(r"HTTP/1.1 (\d+)", text) == ["200", "405", "200", "200"]
    assert re.findall(r"cmpl-(\d)", text) == ["1", "2", "3"]
    assert '"error"' not in text  # The answer to HEAD has no body.


@pytest.mark.parametrize("path", ["/", "/page/main.js", "/health", "/v1/models", "/nowhere"])
def test_head_gets_the_headers_of_get_and_no_body(server, path):
    def ask(method):
        text = exchange(server, f"{method} {path} HTTP/1.0\r\nX-Request-Id: a\r\n\r\n".encode())
        return re.sub("date: .*\n", "", text, count=1).split("\r\n\r\n", 1)

    assert ask("HEAD") == [ask("GET")[0], ""]


def test_a_stray_line_break_and_an_absolute_target_are_accepted(server):
    second = b"GET http://x:1/health?a=/b HTTP/1.0\r\n\r\n"
    text = exchange(server, raw_request({"prompt": "a"}) + b"\r\n" + second)
    assert re.findall(r"HTTP/1.1 (\d+)", text) == ["200", "200"]


@pytest.mark.parametrize(
    ("version", "coding"),
    [("1.1", "gzip"), ("1.1", "chunked, gzip"), ("1.1", "gzip, chunked"), ("1.0", "chunked")],
)
def test_a_body_of_unknown_coding_is_not_taken_for_a_request(server, version, coding):
    head = f"POST /ping HTTP/{version}\r\nTransfer-Encoding: {coding}\r\n\r\n"
    text = exchange(server, head.encode() + b"GET /health HTTP/1.0\r\n\r\n")
    assert re.findall(r"HTTP/1.1 (\d+)", text) == ["400"]
    assert "Transfer-Encoding" in text


def test_a_stream_over_http_1_0_is_not_chunked(server):
    request = raw_request({"prompt": "a", "stream": True}, "1.0", "Connection: keep-alive\r\n")
    head, body = exchange(server, request).split("\r\n\r\n")
    assert "connection: close" in head
    assert parse_events(body)[-1]["choices"][0]["finish_reason"]


def test_a_client_that_expects_100_continue_gets_it(server):
    head, body = raw_request({"prompt": "a"}, headers="Expect: 100-continue\r\n").split(b"\r\n\r\n")
    with server.connect() as client:
        reader = client.makefile("rb")
        client.sendall(head + b"\r\n\r\n")
        assert reader.readline() + reader.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert reader.readline() == b"HTTP/1.1 200 OK\r\n"


def test_a_body_may_be_chunked_and_as_large_as_the_limit(server):
    body = b'{"prompt": "a"}'.ljust(16 << 20)
    for extra, status in ((b"", 200), (b" ", 413)):
        for content in (body + extra, iter([body[:5], body[5:], extra])):
            assert server.http.post(COMPLETIONS, content=content).status_code == status


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 100000 + b"\r\n\r\n", 431),
    ],
    ids=["noise", "length", "headers"],
)
def test_broken_http_gets_a_json_error(server, data, status):
    head, body = exchange(server, data).split("\r\n\r\n")
    assert head.startswith(f"HTTP/1.1 {status} ")
    assert json.loads(body)["error"]["code"] == status


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("body", [LONG_DECODING, LONG_PREFILL], ids=["decoding", "prefill"])
def test_a_disconnect_cancels_every_choice(body, stream):
    with Server(TINY, *SLOW) as server:
        with server.connect() as client:
            client.sendall(raw_request({**body, "stream": stream}))
            wait_for(lambda: in_flight(server) > 900)
        wait_for(lambda: in_flight(server) == 0)
        assert server.metric("vllm:request_success_total", finished_reason="abort") > 800
        assert server.metric("vllm:kv_cache_usage_perc") == 0


def test_a_client_that_stops_reading_holds_up_nobody_and_loses_nothing(server):
    # Some 10 MB of events, more than the sockets hold.
    fields = {"n": 8, "max_tokens": 1200, "logprobs": 20, "ignore_eos": True, "stream": True}
    before = server.metric("vllm:request_success_total")
    with server.connect() as client:
        client.sendall(raw_request({"prompt": "a", **fields}, "1.0"))
        wait_for(lambda: server.metric("vllm:request_success_total") == before + 8)
        assert server.complete("b")["finish_reason"]
        events = parse_events(client.makefile("rb").read().decode().split("\r\n\r\n")[1])
    assert sum(len(event["choices"][0]["logprobs"]["tokens"]) for event in events) == 8 * 1200


def test_a_fault_in_the_engine_ends_only_its_request(tmp_path):
    model = shutil.copytree(MODELS / "qwen2", tmp_path / "model")
    poison_embedding(model, 7)
    fields = {"allowed_token_ids": [5, 6], "max_tokens": 2000}
    with Server(model, "--max-num-seqs", 1) as server:
        for stream in (False, True):
            error = server.refusal(COMPLETIONS, 500, prompt=[7], stream=stream)
            assert error["type"] == "InternalServerError"
        assert server.metric("vllm:corrupted_requests_total") == 2
        *events, last = server.stream(COMPLETIONS, prompt=[[5], [6], [7]], **fields)
        assert events
        assert last["error"]["code"] == 500
        assert server.complete([5], **fields)["finish_reason"] == "length"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_busy_server_cleanly(number):
    with Server(TINY, *SLOW) as server, server.connect() as client, server.connect():
        client.sendall(raw_request({**LONG_DECODING, "stream": True}))
        reader = client.makefile("rb")
        assert reader.readline() == b"HTTP/1.1 200 OK\r\n"
        server.process.send_signal(number)
        assert b"[DONE]" not in reader.read()
        assert server.process.wait(PATIENCE) == 0
