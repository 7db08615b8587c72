"""What one client's connections and bodies leave to the others, and to a restart."""

import contextlib
import re
import resource
import select
import signal
import socket
from pathlib import Path

import pytest
from harness import COMPLETIONS, PATIENCE, SANITIZER, TINY, Server, wait_for
from ranks import local_ranks, recovery, signal_ranks

MIB = 1 << 20
PATIENT = ("--threads", 1, "--idle-timeout", 100_000)  # No connection gives way for its age.


def head(length, key="", path="/ping"):
    lines = f"POST {path} HTTP/1.0\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}"
    return f"{lines}\r\n\r\n".encode()


def status(client):
    return int(client.recv(999).split()[1])


def status_of(server, data):
    with server.connect() as client:
        client.sendall(data)
        return status(client)


def has_answer(client):
    return bool(select.select([client], [], [], 0)[0])


def await_reads(server):
    """Returns once the server has read all that its clients have sent."""

    def in_transit():
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
        port = f":{server.port:04X}"
        return any(
            int(row[4].split(":")[row[1].endswith(port)], 16)
            for row in rows
            if port in row[1] + row[2] and row[3] in ("01", "0A")
        )

    wait_for(lambda: not in_transit())


def stall(server, stack, size, key=""):
    """Sends all of a request but its last byte."""
    client = stack.enter_context(server.connect())
    client.sendall(head(size, key) + bytes(size - 1))
    await_reads(server)
    return client


def finish(client):
    client.sendall(b"x")
    return status(client)


def resident_mib(server):
    text = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", text)[1]) >> 10


def test_surplus_connections_leave_the_descriptors_that_a_restart_needs():
    flags = (TINY, *PATIENT, "-tp", 2, "--max-failed-restarts", 1)
    with Server(*flags, files=128) as server, contextlib.ExitStack() as stack:
        server.complete("a")  # Its connection stays open.
        for _ in range(300):
            stack.enter_context(server.connect())
        await_reads(server)
        assert len(list(Path(f"/proc/{server.process.pid}/fd").iterdir())) < 128 - 16
        with recovery(server):
            signal_ranks(server, local_ranks(server), signal.SIGKILL)
        assert server.complete("a")["finish_reason"]
        assert "Cannot accept" not in server.log


def test_restarts_back_off_until_the_workers_have_done_some_work():
    with Server(TINY, "--threads", 1) as server:

        def pauses_after(kills):
            for _ in range(kills):
                with recovery(server):
                    signal_ranks(server, local_ranks(server), signal.SIGKILL)
            return re.findall(r"the restart waits (\S+) s", server.log)

        assert pauses_after(3) == ["0.1", "0.2"]
        server.complete("a")
        assert pauses_after(2) == ["0.1", "0.2", "0.1"]


def test_an_address_with_many_idle_connections_gives_way_to_another():
    with Server(TINY, *PATIENT, "--max-connections", 4) as server, contextlib.ExitStack() as stack:

        def probe(source):
            client = socket.create_connection(("127.0.0.1", server.port), PATIENCE, (source, 0))
            stack.enter_context(client).sendall(b"GET /health HTTP/1.1\r\n\r\n")
            return status(client)

        idle = [stack.enter_context(server.connect()) for _ in range(4)]
        assert probe("127.0.0.1") == 503
        assert [probe("127.0.0.2") for _ in range(3)] == [200, 200, 503]
        assert [has_answer(client) for client in idle] == [True, True, False, False]


def test_a_connection_that_has_idled_for_long_gives_way_to_any_other():
    # It gives way after a tenth of --idle-timeout, and would never be closed otherwise.
    flags = (TINY, "--max-connections", 1, "--idle-timeout", 3)
    with Server(*flags, VLLM_HTTP_TIMEOUT_KEEP_ALIVE="100000") as server, server.connect() as idle:
        idle.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert status(idle) == 200
        wait_for(lambda: status_of(server, head(0)) == 200)
        assert idle.recv(1) == b""


def test_large_bodies_leave_room_for_small_ones():
    with Server(TINY, *PATIENT) as server, contextlib.ExitStack() as stack:
        clients = [stall(server, stack, size * MIB) for size in (*[16] * 6, 15)]
        assert status_of(server, head(2 * MIB) + bytes(2 * MIB)) == 503
        assert status_of(server, head(60_000) + bytes(60_000)) == 200
        assert [finish(client) for client in clients] == [200] * 7
        assert status_of(server, head(16 * MIB) + bytes(16 * MIB)) == 200


def test_a_stalled_upload_gives_way_to_a_new_one():
    with Server(TINY, "--idle-timeout", 30) as server, contextlib.ExitStack() as stack:
        first, *others = (stall(server, stack, size * MIB) for size in (*[16] * 6, 15))
        wait_for(lambda: status_of(server, head(2 * MIB) + bytes(2 * MIB)) == 200)
        assert status(first) == 503
        assert not any(map(has_answer, others))


def test_a_body_is_released_once_it_is_parsed_and_not_when_its_reply_ends():
    with Server(TINY, *PATIENT) as server, contextlib.ExitStack() as stack:
        body = b'{"prompt": [5]}'.ljust(16 * MIB)
        frozen = local_ranks(server)
        signal_ranks(server, frozen, signal.SIGSTOP)
        stack.callback(signal_ranks, server, frozen, signal.SIGCONT)
        for count in range(1, 10):
            client = stack.enter_context(server.connect())
            client.sendall(head(len(body), path=COMPLETIONS) + body)
            wait_for(
                lambda client=client, count=count: (
                    has_answer(client) or server.http.get("/load").json()["server_load"] == count
                )
            )
            assert not has_answer(client)


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer keeps what is freed")
def test_unfinished_heads_hold_bounded_memory_and_lock_nobody_out():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 700:
        pytest.skip("needs 700 descriptors")
    with Server(TINY, *PATIENT) as server, contextlib.ExitStack() as stack:
        before = resident_mib(server)
        for _ in range(600):  # Each takes 512 KiB once it is parsed.
            client = stack.enter_context(server.connect())
            client.sendall(b"POST /ping HTTP/1.1\r\nContent-Length: 1\r\n" + b"A:\r\n" * 8000)
            with contextlib.suppress(ConnectionError):
                client.sendall(b"\r\n")
        await_reads(server)
        assert resident_mib(server) - before < 128 + 64  # The budgets for bodies and buffers.
        assert server.complete("a")["finish_reason"]


def test_a_key_holds_at_most_half_of_the_bodies_and_a_stranger_nothing():
    with Server(TINY, *PATIENT, "--api-key", "a", "b") as server, contextlib.ExitStack() as stack:
        before = resident_mib(server)
        strangers = [stall(server, stack, 16 * MIB, "wrong") for _ in range(9)]
        assert SANITIZER or resident_mib(server) - before < 16
        clients = [stall(server, stack, 16 * MIB, "a") for _ in range(3)]
        assert status_of(server, head(16 * MIB, "a") + bytes(16 * MIB)) == 503
        assert status_of(server, head(16 * MIB, "b") + bytes(16 * MIB)) == 200
        assert [finish(client) for client in clients + strangers] == [200] * 12
        assert status_of(server, head(MIB, "wrong", COMPLETIONS) + bytes(MIB)) == 401
