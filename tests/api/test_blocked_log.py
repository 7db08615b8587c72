"""A server whose standard error is a pipe that nobody reads, or that is read late."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
from harness import COMPLETIONS, PATIENCE, TINY, command, environment, wait_for
from ranks import children

PATH = "/" + "x" * 500


@contextlib.contextmanager
def piped(*flags):
    """The process and a client. Its log has been read up to the end of the start."""
    process = subprocess.Popen(
        command(TINY, "--threads", 1, *flags),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment(),
        text=True,
    )
    try:
        start = ""
        while "startup complete" not in start:
            start += next(process.stdout)
        url = re.search(r"Serving .* on (\S+)", start)[1]
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            yield process, http
    finally:
        process.kill()
        process.communicate()


def log_lines(http, count):
    """Has the server log that many lines, of over 500 bytes each."""
    request = f"GET {PATH} HTTP/1.1\r\n\r\n".encode()
    address = ("127.0.0.1", http.base_url.port)
    with socket.create_connection(address, PATIENCE) as client, ThreadPoolExecutor() as pool:
        pool.submit(client.sendall, request * (count - 1) + request.replace(b"1.1", b"1.0"))
        assert client.makefile("rb").read().count(b"HTTP/1.1 404") == count


def test_requests_probes_restarts_and_sigterm_go_on_while_nobody_reads():
    with piped() as (process, http):
        log_lines(http, 1000)
        (rank,) = children(process)
        os.kill(rank, signal.SIGKILL)
        wait_for(lambda: re.search(r"worker_restarts_total\S* 1", http.get("/metrics").text))
        assert http.post(COMPLETIONS, json={"prompt": [5], "max_tokens": 1}).status_code == 200
        assert http.get("/health").status_code == 200
        process.terminate()
        assert process.wait(PATIENCE) == 0


def test_each_line_is_written_or_counted_and_the_last_ones_outlive_the_exit():
    count = 18_000  # More than the queue holds.
    with piped("--disable-log-stats", "--disable-access-log-for-endpoints", "/metrics") as (
        process,
        http,
    ):
        log_lines(http, count)
        exported = re.search(
            r"^lockstep:log_lines_dropped_total\S* (\d+)", http.get("/metrics").text, re.M
        )
        process.terminate()
        log = process.stdout.read()
        assert process.wait(PATIENCE) == 0
    dropped = sum(map(int, re.findall(r"and (\d+) lines were dropped here", log)))
    assert 0 < int(exported[1]) <= dropped
    assert log.count(PATH) + dropped == count
    assert log.endswith("Shutting down.\n")


def test_a_fatal_error_reaches_a_reader_that_is_behind():
    with piped("--max-failed-restarts", 0) as (process, http):
        log_lines(http, 2000)
        os.kill(*children(process), signal.SIGKILL)
        wait_for(lambda: is_closed(http))
        log = process.stdout.read()
        assert process.wait(PATIENCE) == 1
    assert log.count(PATH) == 2000
    assert "ERROR The workers are lost" in log.splitlines()[-1]


def is_closed(http):
    try:
        http.get("/health")
    except httpx.TransportError:
        return True
    return False


def test_a_clients_text_stays_text(server):
    with server.connect() as client:
        client.sendall('GET /{}%s"é\u009b\u2028'.encode() + b"\xff HTTP/1.0\r\n\r\n")
        assert client.recv(99).startswith(b"HTTP/1.1 404")
    assert r'"GET /{}%s%22é\xc2\x9b\xe2\x80\xa8\xff HTTP/1.0" 404' in server.log
