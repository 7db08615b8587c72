"""Who can reach a server: its default address, other sites' pages, and blank settings."""

import re
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    BINARY,
    COMPLETIONS,
    ROOT,
    TINY,
    Server,
    dry_run,
    environment,
    failed_start,
    run,
    wait_for,
)

BODY = {"prompt": [5], "max_tokens": 1}


def listening_addresses(pid):
    """Those of the process's TCP sockets, from the kernel's tables."""
    own = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir()}
    found = []
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in own:
                address = bytes.fromhex(row[1].partition(":")[0])
                found.append(socket.inet_ntoa(address[::-1]) if len(address) == 4 else "IPv6")
    return found


@pytest.mark.parametrize(
    ("flags", "variables", "address", "advised"),
    [
        (("-tp", "2"), {}, "127.0.0.1", True),
        ((), {"VLLM_API_KEY": "key"}, "0.0.0.0", False),
        ((), {"LOCKSTEP_HOST": "127.0.0.2"}, "127.0.0.2", False),
    ],
)
def test_only_a_key_or_a_host_opens_a_server_up(tmp_path, flags, variables, address, advised):
    log = tmp_path / "log"
    line = [BINARY, "serve", TINY, "--port", "0", "--threads", "1", "--device", "cpu", *flags]
    with log.open("w") as file:
        process = subprocess.Popen(line, stderr=file, env=environment(**variables))
    try:
        wait_for(lambda: "startup complete" in log.read_text() or process.poll() is not None)
        assert listening_addresses(process.pid) == [address]
        for rank in re.findall(r"is process (\d+)", log.read_text()):
            assert listening_addresses(rank) == []
        advice = re.search(r"Access +this machine only; .*--api-key.*--host", log.read_text())
        assert bool(advice) == advised
    finally:
        process.kill()
        process.wait()


def test_only_required_certificates_open_a_server_up_and_a_host_always_holds(tmp_path):
    def host(*flags, **variables):
        return dry_run(TINY, *flags, **variables)["Listens on"].partition(",")[0]

    line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=a"
    subprocess.run([*line.split(), "-keyout", "key", "-out", "pem"], cwd=tmp_path, check=True)
    tls = ("--ssl-certfile", tmp_path / "pem", "--ssl-keyfile", tmp_path / "key")
    signed = (*tls, "--ssl-ca-certs", tmp_path / "pem")
    assert host(*tls) == host(*signed, "--ssl-cert-reqs", 1) == "127.0.0.1"
    assert host(*signed, "--ssl-cert-reqs", 2) == "0.0.0.0"
    assert "Add --ssl-cert-reqs 2" in failed_start(TINY, *signed)

    image = dict(re.findall(r"^ENV (\w+)=(.*)", (ROOT / "packaging/Dockerfile").read_text(), re.M))
    assert host(**image) == "0.0.0.0"
    assert host("--host", "::1", "--api-key", "key", **image) == "::1"


def status(server, **headers):
    """Of a request that a browser sends without a preflight."""
    headers["content-type"] = "text/plain"
    return server.http.post(COMPLETIONS, json=BODY, headers=headers).status_code


def test_a_foreign_page_is_refused_before_the_model_runs(server):
    before = server.metric("vllm:prompt_tokens_total")
    near_misses = (f"https://127.0.0.1:{server.port}", "http://127.0.0.1", server.url + "0")
    for origin in ("https://other.example", "null", *near_misses):
        assert status(server, origin=origin) == 403
    response = server.http.get("/metrics", headers={"origin": "https://other.example"})
    assert "--allowed-origins" in response.json()["error"]["message"]
    assert "access-control-allow-origin" not in response.headers
    assert server.metric("vllm:prompt_tokens_total") == before


def test_without_a_key_only_a_page_under_a_loopback_name_is_the_servers_own(server):
    for host in (f"127.0.0.1:{server.port}", "LocalHost:9", "a.localhost", "[::1]:9", "[::1]"):
        assert status(server, host=host, origin=f"http://{host.lower()}") == 200
    for host in ("other.example", "127.0.0.1.example:9", "localhost.example", "notlocalhost"):
        assert status(server, host=host, origin=f"http://{host}") == 403
        assert status(server, host=host) == 200


def test_with_a_key_the_page_works_under_any_name_and_behind_a_proxy_that_is_listed():
    with Server(TINY, "--api-key", "k", "--allowed-origins", '["https://llm.example"]') as server:
        server.http.headers["authorization"] = "Bearer k"
        assert status(server, host="gpu:8000", origin="http://gpu:8000") == 200
        assert status(server, origin="https://llm.example") == 200
        assert status(server, origin="https://other.example") == 403
        # The page loads and shows its gauges before it has a key.
        del server.http.headers["authorization"]
        for path in ("/", "/page/main.js", "/metrics"):
            assert server.http.get(path, headers={"origin": server.url}).status_code == 200


GUARDS = ["host", "port", "uds", "api-key", "master-addr", "allowed-origins", "allowed-methods"]
GUARDS += ["ssl-certfile", "ssl-keyfile", "ssl-ca-certs", "ssl-cert-reqs", "ssl-ciphers"]


def refusal(*arguments, **variables):
    result = run([BINARY, "serve", TINY, "--dry-run", *map(str, arguments)], **variables)
    assert result.returncode == 1, result.stdout
    return result.stderr


@pytest.mark.parametrize("name", GUARDS)
def test_a_blank_setting_is_refused_wherever_it_comes_from(tmp_path, name):
    for blank in ((f"--{name}=",), (f"--{name}", " "), (f"--{name}", "--enforce-eager")):
        assert re.search(f"--{name} has (a blank|no) value", refusal(*blank))
    for blank in ("", "~", '""'):
        (tmp_path / "serve.yaml").write_text(f"{name}: {blank}\n")
        error = refusal("--config", tmp_path / "serve.yaml")
        assert re.search(f"line 1: --{name} has (a blank|no) value", error)


@pytest.mark.parametrize("name", ["VLLM_API_KEY", "LOCKSTEP_HOST", "LOCKSTEP_JOIN_SECRET"])
def test_a_blank_variable_is_refused(name):
    for blank in ("", " \n"):
        assert re.search(f"{name}.* blank", refusal(**{name: blank}))


def test_a_list_may_hold_no_blank_and_keys_may_not_be_none():
    assert "blank" in refusal("--allowed-origins", '["https://a.example", ""]')
    for keys in (("key", ""), ("[]",)):
        assert "--api-key" in refusal("--api-key", *keys)


def test_a_dry_run_reads_the_generation_overrides():
    assert "temperature" in refusal("--override-generation-config", '{"temperature": "hot"}')
    assert "temprature" in refusal("--override-generation-config", '{"temprature": 0.1}')
