"""TLS, Unix sockets, CORS, the root path, and what the logs hold."""

import json
import re
import shutil
import socket
import ssl
import subprocess
import time
from email.utils import formatdate

import httpx
import pytest
from harness import COMPLETIONS, PATIENCE, TINY, Server, failed_start, parse_events, wait_for
from resumable import Resumable


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder of NAME.crt and NAME.key. `ca` signs all but `stranger`."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("ca", "server", "renewed", "client", "stranger"):
        line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        line += f" -subj /CN={name} -keyout {name}.key -out {name}.crt"
        if name == "ca":
            line += " -addext keyUsage=keyCertSign"
        elif name != "stranger":
            line += " -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    return folder


def identity(pem, name="server"):
    return ("--ssl-certfile", pem / f"{name}.crt", "--ssl-keyfile", pem / f"{name}.key")


def trusting(pem, name=None):
    context = ssl.create_default_context(cafile=pem / "ca.crt")
    if name:
        context.load_cert_chain(pem / f"{name}.crt", pem / f"{name}.key")
    return context


def secure(server, context, **options):
    return context.wrap_socket(server.connect(), server_hostname="127.0.0.1", **options)


def is_served(server, context):
    try:
        return httpx.get(server.url + "/health", verify=context, trust_env=False).is_success
    except httpx.TransportError:
        return False


def over(path):
    transport = httpx.HTTPTransport(uds=str(path))
    return httpx.Client(transport=transport, base_url="http://server", timeout=PATIENCE)


def test_tls_carries_the_same_replies(server, pem):
    body = {"prompt": "a", "seed": 1, "logprobs": 20, "max_tokens": 300, "ignore_eos": True}
    with Server(TINY, *identity(pem)) as encrypted:
        assert encrypted.url.startswith("https://")
        with encrypted.connect() as plain:
            plain.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            assert b"HTTP" not in plain.recv(999)
        encrypted.http = httpx.Client(
            base_url=encrypted.url, verify=trusting(pem), timeout=PATIENCE, trust_env=False
        )
        assert encrypted.complete(**body, pad="x" * 100000) == server.complete(**body)
        assert encrypted.http.post(COMPLETIONS, content=bytes(17 << 20)).status_code == 413

        # Where only the close ends a body, it must be one that cannot be forged.
        with secure(encrypted, trusting(pem), suppress_ragged_eofs=False) as client:
            data = json.dumps({**body, "stream": True})
            head = f"POST {COMPLETIONS} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n"
            client.sendall((head + data).encode())
            text = client.makefile("rb").read().decode()
        assert parse_events(text.partition("\r\n\r\n")[2])[-1]["choices"][0]["finish_reason"]


@pytest.mark.parametrize(
    ("level", "served"), [(0, [True] * 3), (1, [True, True, False]), (2, [True, False, False])]
)
def test_client_certificates(pem, level, served):
    flags = ("--ssl-ca-certs", pem / "ca.crt", "--ssl-cert-reqs", level)
    with Server(TINY, *identity(pem), *flags) as server:
        assert [is_served(server, trusting(pem, n)) for n in ("client", None, "stranger")] == served
        assert ("keeps nobody out" in server.log) == (level == 0)


def test_ciphers_and_a_renewed_certificate(pem, tmp_path):
    def handshake():
        context = trusting(pem)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        with secure(server, context) as client:
            return client.getpeercert()["subject"][0][0][1], client.cipher()[0]

    cipher = "ECDHE-ECDSA-CHACHA20-POLY1305"
    live = shutil.copytree(pem, tmp_path / "live")
    with Server(TINY, *identity(live), "--enable-ssl-refresh", "--ssl-ciphers", cipher) as server:
        assert handshake() == ("server", cipher)
        shutil.copy(pem / "renewed.crt", live / "server.crt")
        assert handshake() == ("server", cipher)
        assert "the old ones stay in use" in server.log
        shutil.copy(pem / "renewed.key", live / "server.key")
        assert handshake() == ("renewed", cipher)


def test_a_tls_flag_is_never_ignored(pem, tmp_path):
    locked = tmp_path / "locked.key"
    lock = ["openssl", "pkey", "-in", pem / "server.key", "-aes128", "-passout", "pass:secret"]
    subprocess.run([*lock, "-out", locked], check=True)
    for flags, message in (
        (identity(pem)[2:], "need --ssl-certfile"),
        (identity(pem)[:2], "There is no --ssl-keyfile"),
        (identity(tmp_path), "No such file"),
        ((*identity(pem), "--ssl-keyfile", pem / "client.key"), "mismatch"),
        ((*identity(pem), "--ssl-keyfile", locked), "without a password"),
        ((*identity(pem), "--ssl-cert-reqs", 2), "needs --ssl-ca-certs"),
        ((*identity(pem), "--ssl-ciphers", "ROT13"), "no cipher match"),
    ):
        assert message in failed_start(TINY, *flags)


def test_a_unix_socket_replaces_a_stale_one_and_nothing_else(tmp_path):
    path = tmp_path / "s"
    path.write_text("kept")
    assert "--uds" in failed_start(TINY, "--uds", path)
    assert path.read_text() == "kept"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with Server(TINY, "--uds", path) as server:
        assert "already in use" in failed_start(TINY, "--uds", path)
        server.http = over(path)
        assert server.stream(COMPLETIONS, prompt="a")
    assert not path.exists()


def preflight(server, origin, method="POST", headers="authorization, content-type"):
    asked = {"access-control-request-method": method, "access-control-request-headers": headers}
    return server.http.options(COMPLETIONS, headers={"origin": origin, **asked})


@pytest.mark.parametrize("path", ["/health", "/nowhere"])
def test_a_response_states_its_date(server, path):
    before = int(time.time()) - 1  # The server's clock is the coarse one.
    date = server.http.get(path).headers["date"]
    assert date in [formatdate(t, usegmt=True) for t in range(before, int(time.time()) + 1)]


def test_any_page_may_call_only_if_the_list_says_so(server):
    assert preflight(server, "https://a.example").status_code == 400
    with Server(TINY, "--allowed-origins", '["*"]') as lax:
        response = preflight(lax, "https://a.example")
        assert response.status_code == 200
        assert response.headers["access-control-allow-headers"] == "authorization, content-type"
        for body in ({"prompt": "a", "stream": True}, {}):
            response = lax.http.post(
                COMPLETIONS, json=body, headers={"origin": "https://a.example"}
            )
            assert response.headers["access-control-allow-origin"] == "*"
        assert "access-control-allow-origin" not in lax.http.get("/health").headers


def test_a_page_may_read_what_the_transport_refuses():
    def allowed(server, headers):
        with server.connect() as client:
            client.sendall(f"POST {COMPLETIONS} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            head = client.makefile("rb").read().decode()
        return int(head.split()[1]), *re.findall(r"access-control-allow-origin: (\S+)", head)

    ours = "https://a.example"
    with Server(TINY, "--allowed-origins", f'["{ours}"]', "--idle-timeout", 1) as server:
        assert allowed(server, f"Origin: {ours}\r\nContent-Length: 1") == (408, ours)
        assert allowed(server, f"Origin: {ours}\r\nContent-Length: {1 << 30}") == (413, ours)
        assert allowed(server, f"Origin: https://b.example\r\nContent-Length: {1 << 30}") == (413,)
    flags = ("--max-connections", 1, "--allowed-origins", '["*"]')
    with Server(TINY, *flags) as server, server.connect() as first:
        assert allowed(server, f"Origin: {ours}") == (503, "*")
        first.sendall(b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 40_000)
        assert re.match(rb"HTTP/1.1 431 .*allow-origin: \*", first.makefile("rb").read(), re.S)


def test_cors_can_be_narrowed_and_a_preflight_needs_no_key():
    ours = "https://a.example"
    with Server(
        TINY,
        *("--allowed-origins", f'["{ours}"]', "--allowed-methods", '["POST"]'),
        *("--allowed-headers", '["Authorization"]', "--allow-credentials", "--api-key", "k"),
    ) as server:
        assert preflight(server, ours).headers["access-control-allow-credentials"] == "true"
        for wrong in ((ours + ".evil",), (ours, "GET"), (ours, "POST", "authorization,x-other")):
            assert preflight(server, *wrong).status_code == 400
        for origin, status, allowed in ((ours, 401, ours), ("https://b.example", 403, None)):
            response = server.http.get("/v1/models", headers={"origin": origin})
            assert response.status_code == status
            assert response.headers.get("access-control-allow-origin") == allowed


def test_routes_answer_with_and_without_the_root_path_and_keep_their_key():
    flags = ("--root-path", "/llm/", "--disable-access-log-for-endpoints", "/health, /metrics")
    with Server(TINY, *flags, "--api-key", "k") as server:
        paths = ("/health", "/llm/health?a", "/llmhealth", "/llm/v1/models", "/v1/models")
        assert [server.http.get(path).status_code for path in paths] == [200, 200, 401, 401, 401]
        assert server.metric("http_requests_total", handler="/v1/models") == 2
        assert re.findall(r'"GET (\S+)', server.log) == list(paths[2:])
        server.http.headers["authorization"] = "Bearer k"
        assert [server.http.get(path).status_code for path in paths[2:]] == [404, 200, 200]


def test_a_resumable_request_is_found_under_the_root_path_and_counted_as_deferred():
    flags = ("--root-path", "/llm", "--enable-log-requests")
    with (
        Server(TINY, *flags, VLLM_LOG_STATS_INTERVAL="0.02", VLLM_LOGGING_LEVEL="DEBUG") as server,
        Resumable(server, prompt="a", max_tokens=1) as stream,
    ):
        assert stream.park().input.startswith("/llm/v1/completions/")
        assert server.metric("vllm:num_requests_waiting_by_reason", reason="deferred") == 1
        assert server.metric("vllm:num_requests_waiting") == 1
        wait_for(lambda: "Waiting: 0 reqs, Deferred: 1 reqs, GPU" in server.log)
        assert "Received request" in server.log
        stream.send(final=True)


def test_a_quiet_log_still_says_when_the_server_is_ready(tmp_path):
    flags = ("--uds", tmp_path / "s", "--uvicorn-log-level", "warning", "--enable-log-requests")
    with Server(TINY, *flags, VLLM_LOGGING_LEVEL="WARNING") as server:
        server.http = over(tmp_path / "s")
        server.complete("a")
        assert server.log == "INFO:     Application startup complete.\n"


@pytest.mark.parametrize("level", ["info", "debug"])
def test_requests_are_logged_and_their_prompts_only_at_debug(level):
    flags = ("--enable-log-requests", "--max-log-len", 8, "--log-level", level)
    with Server(TINY, *flags, VLLM_LOG_STATS_INTERVAL="0.02") as server:
        body = {"prompt": "my\nsecret plan", "seed": 7}
        server.http.post(COMPLETIONS, json=body, headers={"x-request-id": "r1"})
        assert re.search(r"INFO Received request r1: params: .*max_tokens=16, seed=7,", server.log)
        prompts = re.findall(r"prompt: '(.*)'", server.log)
        assert prompts == ([r"my\x0asecre"] if level == "debug" else [])
        if level == "debug":
            wait_for(lambda: "DEBUG Engine 000" in server.log)
