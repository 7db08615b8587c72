"""What the tests of worker processes share: finding them, loading them, and comparing replies."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import (
    BINARY,
    COMPLETIONS,
    PATIENCE,
    PLAIN,
    Server,
    environment,
    join_choices,
    wait_for,
)

FULL = "LOCKSTEP_TEST_FULL" in os.environ
RESTARTS = "lockstep:worker_restarts_total"
# With these variables, a server's drafts do not depend on the clock. A step seems to cost a hundred
# passes of a drafter or a thousand rows, so drafts are worth their time, and no mask is ever late.
STEADY = {"LOCKSTEP_FIXED_COSTS": "0.001,0.00001,0.000001", "LOCKSTEP_MASK_DEADLINE": "60"}


def state_and_parent(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
    except OSError:
        return None, None
    return state, int(parent)


def is_alive(pid):
    return state_and_parent(pid)[0] not in (None, "Z")


def children(process):
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if state_and_parent(pid)[1] == process.pid and is_alive(pid)]


def local_ranks(server):
    """The processes that the log named last, in order of rank."""
    line = re.findall(r"rank 0 is process .*", server.log)[-1]
    return [int(pid) for pid in re.findall(r"process (\d+)", line)]


def signal_ranks(server, pids, how):
    """The server may have ended some already, for the loss of the first."""
    for pid in pids:
        if state_and_parent(pid)[1] == server.process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)


@contextlib.contextmanager
def recovery(server):
    """What the body does must cause a restart. Waits until that is over."""
    wait_for(lambda: server.http.get("/health").status_code == 200)
    before = server.metric(RESTARTS)
    yield
    wait_for(lambda: server.metric(RESTARTS) > before)


def bits(server, body, path=COMPLETIONS):
    """All of a streamed reply that the promise covers."""
    events = server.stream(path, **body, return_token_ids=True)
    assert not any("error" in event for event in events), events[-1]
    return join_choices(events)


def all_at_once(server, bodies, path=COMPLETIONS):
    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(lambda body: bits(server, body, path), bodies))


def in_one_batch(server, jobs):
    """Calls each job on a thread. Their requests queue up, in order, while a rank is frozen.

    If the server is idle, they do so behind one step that gives one token.
    """

    def open_requests():
        return server.http.get("/load").json()["server_load"]

    def start(job):
        before = open_requests()
        result = pool.submit(job)
        wait_for(lambda: result.done() or open_requests() > before)
        return result

    frozen = local_ranks(server)[:1]
    with ThreadPoolExecutor(len(jobs) + 1) as pool:
        signal_ranks(server, frozen, signal.SIGSTOP)
        try:
            start(lambda: server.complete("a", max_tokens=1))
            results = [start(job) for job in jobs]
        finally:
            signal_ranks(server, frozen, signal.SIGCONT)
        return [result.result() for result in results]


def plain_replies(flags, bodies, path=COMPLETIONS, patience=PATIENCE):
    """Each alone, on one rank, with nothing drafted or cached."""
    plainest = ("-tp", 1, "--threads", 1, *PLAIN, "--no-enable-prefix-caching")
    with Server(*flags, *plainest) as server:
        server.http.timeout = patience
        return [bits(server, body, path) for body in bodies]


def drafts(server):
    """How many tokens were accepted, and how many rejected."""
    accepted = server.metric("vllm:spec_decode_num_accepted_tokens_total")
    return accepted, server.metric("vllm:spec_decode_num_draft_tokens_total") - accepted


def verified(server, method):
    """How many of one method's tokens were. With an adaptive length, lookups draft beside it."""
    return server.metric("lockstep:draft_tokens_total", method=method)


def count_drafts(server, length):
    """How many drafts had that length, or for a long one, a length in the same bucket."""
    buckets = sorted(
        (float(labels["le"]), count)
        for name, labels, count in server.metrics()
        if name == "lockstep:draft_length_bucket"
    )
    shorter = [count for bound, count in buckets if bound < length]
    return buckets[len(shorter)][1] - shorter[-1]


def assert_unharmed(server):
    assert server.complete("a", max_tokens=2, ignore_eos=True)["finish_reason"] == "length"
    assert server.metric("vllm:kv_cache_usage_perc") == 0
    assert server.http.get("/health").status_code == 200


def mixed_bodies(count):
    """Greedy and sampled, with shared prefixes, penalties and a grammar."""
    options = [
        {"temperature": 0},
        {"temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.1},
        {"temperature": 0.5, "frequency_penalty": 0.2},
        {"temperature": 1, "structured_outputs": {"regex": "[a-z ]{60}"}, "ignore_eos": False},
    ]
    return [
        {
            "prompt": [3 + (7 * t + i * (t > 32)) % 490 for t in range(34 + 3 * i)],
            "max_tokens": 24 + 5 * i,
            "seed": i,
            "logprobs": 2,
            "ignore_eos": True,
            **options[i % len(options)],
        }
        for i in range(count)
    ]


@contextlib.contextmanager
def load(server, bodies, expected):
    """While the body runs, each request is repeated by a client that checks every reply."""
    stop = threading.Event()

    def client(body, reply):
        for turn in itertools.count():
            if turn > 0 and stop.is_set():
                return
            assert bits(server, body) == reply

    with ThreadPoolExecutor(len(bodies)) as pool:
        clients = [pool.submit(client, *pair) for pair in zip(bodies, expected, strict=True)]
        try:
            yield
        finally:
            stop.set()
        for each in clients:
            each.result()


def await_tokens(server, count):
    """Returns once so many more are generated, and while requests are running."""
    name = "vllm:generation_tokens_total"
    goal = server.metric(name) + count
    wait_for(lambda: server.metric(name) >= goal and server.metric("vllm:num_requests_running"))


class Program:
    """A context manager that kills it on exit."""

    def __init__(self, log, line, **variables):
        self._log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, line)), stdout=file, stderr=file, env=environment(**variables)
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()


def worker(port, *flags, host="127.0.0.1"):
    return [BINARY, "worker", "--join", f"{host}:{port}", "--threads", "1", *map(str, flags)]
