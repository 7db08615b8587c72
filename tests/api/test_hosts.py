"""Ranks on other hosts: joining, being turned away, and coming back."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import pinned
from harness import (
    BINARY,
    DRAFTERS,
    PATIENCE,
    TINY,
    Server,
    command,
    failed_start,
    run,
    wait_for,
)
from ranks import (
    Program,
    all_at_once,
    assert_unharmed,
    await_tokens,
    children,
    drafts,
    is_alive,
    load,
    mixed_bodies,
    plain_replies,
    recovery,
    signal_ranks,
    worker,
)

SECRET = {"LOCKSTEP_JOIN_SECRET": "correct horse battery staple"}
MODEL = (DRAFTERS / "dense", "--quantization", "int8", "--threads", 1)
DRAFTER = pinned("eagle3", DRAFTERS / "eagle3")
BODIES = mixed_bodies(4)


def test_a_node_with_vllms_flags_serves_the_same_bits_and_rejoins(tmp_path, port):
    expected = plain_replies(MODEL, BODIES)
    line = (*MODEL, *DRAFTER, "-tp", 2, "--nnodes", 2, "--master-port", port)
    second = command(*line, "--node-rank", 1, "--headless")
    with Program(tmp_path / "second", second) as node, contextlib.ExitStack() as later:
        with Server(*line, "--node-rank", 0, "--worker-timeout", 1) as server:
            with load(server, BODIES, expected):
                for how in (signal.SIGKILL, signal.SIGSTOP):
                    with recovery(server):
                        await_tokens(server, 20)
                        signal_ranks(node, children(node.process), how)
                assert "Rank 1 at 127.0.0.1 was killed (SIGKILL)" in server.log

                spare = later.enter_context(Program(tmp_path / "spare", worker(port)))
                wait_for(lambda: "Another worker has its place" in spare.log)
                with recovery(server):
                    ranks = children(node.process)
                    node.process.kill()
                wait_for(lambda: not any(map(is_alive, ranks)))
            assert min(drafts(server)) > 0
            assert_unharmed(server)
        assert spare.process.wait(PATIENCE) == 0
        assert "The server has ended" in spare.log


def test_a_node_brings_several_ranks_and_strays_disturb_nothing(tmp_path, port):
    flags = (DRAFTERS / "hybrid", "--threads", 1)
    expected = plain_replies(flags, BODIES)
    line = (*flags, "-tp", 4, "--nnodes", 2, "--master-port", port)
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:

        def stray(data):
            with contextlib.suppress(ConnectionRefusedError):
                caller = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                caller.sendall(data)
                return True

        starting = pool.submit(Server, *line, **SECRET)
        for data in (b"", b"\x20\0\0", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"\xff" * 64):
            wait_for(lambda data=data: stray(data))
        node = stack.enter_context(Program(tmp_path / "node", worker(port), **SECRET))
        with starting.result() as server:
            assert stray(bytes(64))
            assert all_at_once(server, BODIES) == expected
            assert len(children(node.process)) == 2
            assert not re.search("WARNING|ERROR", server.log)


def test_a_worker_that_differs_is_turned_away_and_both_sides_say_why(tmp_path, port):
    def altered(source, name):
        """A copy with one bit changed."""
        folder = shutil.copytree(source, tmp_path / name)
        data = bytearray((folder / "model.safetensors").read_bytes())
        data[len(data) // 2] ^= 1
        (folder / "model.safetensors").write_bytes(data)
        return folder

    other_build = shutil.copy(BINARY, tmp_path / "lockstep")
    with other_build.open("ab") as program:
        program.write(b"\0")
    other_drafter = pinned("eagle3", altered(DRAFTERS / "eagle3", "drafter"))
    cases = [
        (worker(port), {"LOCKSTEP_JOIN_SECRET": "another"}, "different secrets"),
        ([other_build, *worker(port)[1:]], SECRET, "Copy one program to every host"),
        (worker(port, altered(MODEL[0], "model")), SECRET, "The worker's checkpoint"),
        (worker(port, *other_drafter), SECRET, "The worker's drafter"),
        (worker(port, "-q", "int4"), SECRET, "--quantization int4, and the server int8"),
        (worker(port, "--kv-cache-dtype", "fp8"), SECRET, "and the server the default"),
        (worker(port, "--node-rank", 2), SECRET, "the server has --nnodes 2"),
    ]
    line = command(*MODEL, *DRAFTER, "-tp", 2, "--nnodes", 2, "--master-port", port)
    with Program(tmp_path / "server", line, **SECRET) as server:
        wait_for(lambda: f"lockstep worker --join 127.0.0.1:{port}" in server.log)
        for refused, variables, reason in cases:
            with Program(tmp_path / "worker", refused, **variables) as node:
                assert node.process.wait(PATIENCE) == 1
                assert reason in node.log.splitlines()[-1]
                assert reason in server.log.splitlines()[-1]
        moved = shutil.copytree(MODEL[0], tmp_path / "moved")
        with Program(tmp_path / "worker", worker(port, moved, "-q", "int8"), **SECRET):
            wait_for(lambda: "startup complete" in server.log)
        assert SECRET["LOCKSTEP_JOIN_SECRET"] not in server.log


def test_listening_beyond_loopback_needs_a_secret():
    line = (TINY, "-tp", 2, "--nnodes", 2, "--master-addr", "0.0.0.0", "--master-port", 0)
    assert "Set LOCKSTEP_JOIN_SECRET" in failed_start(*line)


def test_a_worker_needs_an_address():
    assert "--join HOST:PORT" in run([BINARY, "worker"]).stderr
    assert "is not HOST:PORT" in run([BINARY, "worker", "--join", "host"]).stderr


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True, capture_output=True, text=True)


@pytest.mark.full
def test_two_network_namespaces_serve_the_same_bits_over_a_link_that_is_cut(tmp_path):
    """Makes two hosts that are joined to nothing else, and runs `cut_the_link` on the first."""
    near, far = (f"lockstep-{os.getpid()}-{name}" for name in ("near", "far"))
    with contextlib.ExitStack() as stack:
        try:
            for host in (near, far):
                ip(f"netns add {host}")
                stack.callback(ip, f"netns delete {host}")
            ip(f"-n {near} link add wire type veth peer name wire netns {far}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr.strip()}")
        for host, address in ((near, "10.77.0.1"), (far, "10.77.0.2")):
            ip(f"-n {host} address add {address}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")
        inside = ["ip", "netns", "exec", near, sys.executable, __file__, far, tmp_path]
        result = subprocess.run(inside, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def cut_the_link(far, folder):
    expected = plain_replies(MODEL, BODIES)
    line = (*MODEL, *DRAFTER, "-tp", 2, "--nnodes", 2, "--master-addr", "10.77.0.1")
    joining = ["ip", "netns", "exec", far, *worker(29501, host="10.77.0.1")]
    with Program(folder / "node", joining, **SECRET) as node:
        with Server(*line, "--worker-timeout", 2, **SECRET) as server:
            assert "rank 1 is at 10.77.0.2" in server.log
            with load(server, BODIES, expected):
                for _ in range(3):
                    with recovery(server):
                        await_tokens(server, 50)
                        ip(f"-n {far} link set wire down")
                        wait_for(lambda: server.metric("lockstep:workers_recovering") == 1)
                        assert server.http.get("/health").status_code == 503
                        wait_for(lambda: not children(node.process))
                        ip(f"-n {far} link set wire up")
            assert "A step failed" not in server.log
            assert min(drafts(server)) > 0
            assert_unharmed(server)
        assert node.process.wait(PATIENCE) == 0


if __name__ == "__main__":
    cut_the_link(sys.argv[1], Path(sys.argv[2]))
