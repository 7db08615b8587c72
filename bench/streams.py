"""Measures what many streams cost the server outside the model (docs/internals/benchmarks.md)."""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil
from peers.machine import CACHE, ROOT, describe_machine
from peers.models import real_model
from peers.results import Spread
from peers.servers import Failure, Process
from peers.session import Report

TINY = ROOT / "tests" / "fixtures" / "models" / "llama"
THREADS = len(os.sched_getaffinity(0))
# The share of the streams that must be seen running. A few are always between two requests.
FULL = 0.9

CROWD = 256
CROWD_REQUESTS = 4 * CROWD
CROWD_TOKENS = 256
PROBE_SECONDS = 0.01
HEALTH_TARGET = 0.05

STREAMS = 40
WARM_UP_SECONDS = 5
WINDOWS = 7
WINDOW_SECONDS = 4
WAIT_TARGET = 0.03


@contextmanager
def serving(program: Path, model: Path) -> Iterator[Process]:
    with closing(Process("Lockstep", [program, "serve", model, "--threads", THREADS])) as server:
        server.first_token()
        yield server


class Load:
    """`lockstep bench`, in the background."""

    def __init__(self, program: Path, server: Process, **flags: object) -> None:
        command = [str(program), "bench", "--url", server.url, "--json", "--seed=1"]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        self._folder = tempfile.TemporaryDirectory()
        self._report, self._log = (Path(self._folder.name, name) for name in ("report", "log"))
        with self._report.open("wb") as report, self._log.open("wb") as log:
            self._process = subprocess.Popen(command, stdout=report, stderr=log)

    def running(self) -> bool:
        return self._process.poll() is None

    def report(self) -> Report:
        """Interrupts it, unless it has ended."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()
        if not (text := self._report.read_text()):
            raise Failure(f"lockstep bench failed: {self._log.read_text()}")
        return dict(json.loads(text))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()


def metric(server: Process, name: str) -> float:
    page = server.request("/metrics")[1].decode()
    return sum(map(float, re.findall(rf"^{name}\{{.*\}} (\S+)$", page, re.M)))


def show(what: str, figure: str, met: bool | None = None) -> bool:
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    print(f"  {what:<52}{figure:<28}{verdict}".rstrip(), flush=True)
    return met is not False


def health(program: Path) -> bool:
    print(f"{CROWD} streams on a tiny model with random weights", flush=True)
    flags = {"concurrency": CROWD, "requests": CROWD_REQUESTS, "max_tokens": CROWD_TOKENS}
    delays: list[float] = []
    refused = 0
    most_running = 0.0
    with (
        serving(program, TINY) as server,
        closing(Load(program, server, workload="random", **flags)) as load,
    ):
        # A probe is timed from when it was due, so a stall counts for each one that it holds up.
        due = time.monotonic()
        while load.running():
            refused += server.request("/health")[0] != 200
            delays.append(time.monotonic() - due)
            if len(delays) % 20 == 0:
                most_running = max(most_running, metric(server, "vllm:num_requests_running"))
            due += PROBE_SECONDS
            time.sleep(max(0, due - time.monotonic()))
        report = load.report()

    requests, tokens = report["completed"], report["output_tokens"]
    most_open = report["peak_concurrency"]
    asked = CROWD_REQUESTS * CROWD_TOKENS
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    p50, p99 = percentiles[49], percentiles[98]
    results = [
        show("Tokens a second", f"{report['output_tokens_per_second']:,.0f}"),
        show("Most streams open", str(most_open), most_open == CROWD),
        show("Most requests running", f"{most_running:.0f}", most_running >= FULL * CROWD),
        show(f"Requests completed, of {CROWD_REQUESTS:,}", f"{requests:,}", not report["failed"]),
        show(f"Tokens received, of {asked:,}", f"{tokens:,}", tokens == asked),
        show(f"Probes of /health that failed, of {len(delays):,}", str(refused), not refused),
        show("/health, median and worst", f"{1e3 * p50:.1f} ms, {1e3 * max(delays):.1f} ms"),
        show(
            f"/health at p99, within {1e3 * HEALTH_TARGET:.0f} ms",
            f"{1e3 * p99:.1f} ms",
            p99 <= HEALTH_TARGET,
        ),
    ]
    return all(results)


def thread_times(process: int) -> dict[int, tuple[float, float]]:
    """For each thread, the seconds that it has run, and that it was ready but had no core."""
    times = {}
    for thread in Path(f"/proc/{process}/task").iterdir():
        ran, queued, _ = map(int, (thread / "schedstat").read_text().split())
        times[int(thread.name)] = (ran / 1e9, queued / 1e9)
    if not any(times[process]):
        raise Failure("This kernel does not account for the time of threads in /proc.")
    return times


@dataclass(frozen=True)
class Clocks:
    """Running totals, in seconds."""

    wall: float
    # The worker's first thread computes with the others and spins when it waits for them, so it
    # sleeps only between calls, while the engine has its turn.
    between_steps: float
    serving: float  # What all threads of the serving process have run.
    queued: float  # What a compute thread, on average, has waited for a core.
    foreign: float  # What a core, on average, has given to other programs.

    @staticmethod
    def of(server: Process) -> "Clocks":
        (worker,) = server.children()
        computing = thread_times(worker.pid)
        wall = time.monotonic()
        serving = sum(ran for ran, _ in thread_times(worker.ppid()).values())
        ours = serving + sum(ran for ran, _ in computing.values())
        machine = psutil.cpu_times()
        return Clocks(
            wall=wall,
            between_steps=wall - sum(computing[worker.pid]),
            serving=serving,
            queued=sum(queued for _, queued in computing.values()) / THREADS,
            foreign=(machine.user + machine.nice + machine.system - ours) / THREADS,
        )


def percent(shares: list[float]) -> str:
    spread = Spread.of([100 * share for share in shares])
    return f"{spread.median:.2f}% ({spread.low:.2f} to {spread.high:.2f})"


def host_wait(program: Path) -> bool:
    model = real_model(CACHE)
    print(f"{STREAMS} streams of chat on {model.label}", flush=True)
    with (
        serving(program, model.folder) as server,
        closing(Load(program, server, concurrency=STREAMS, requests=100_000)) as load,
    ):
        time.sleep(WARM_UP_SECONDS)
        clocks = [Clocks.of(server)]
        running = []
        for _ in range(WINDOWS):
            time.sleep(WINDOW_SECONDS)
            clocks.append(Clocks.of(server))
            running.append(metric(server, "vllm:num_requests_running"))
        report = load.report()

    def shares(clock: Callable[[Clocks], float]) -> list[float]:
        return [(clock(b) - clock(a)) / (b.wall - a.wall) for a, b in pairwise(clocks)]

    # At worst, every compute thread stands still whenever a thread of the server runs.
    waits = shares(lambda clock: clock.between_steps + clock.serving)
    mean, busy = statistics.mean(waits), statistics.mean(running)
    results = [
        show("Requests running, mean", f"{busy:.1f}", busy >= FULL * STREAMS),
        show("Requests completed", str(report["completed"])),
        show("Requests failed", str(report["failed"]), not report["failed"]),
        show("Compute threads wait between steps", percent(shares(lambda c: c.between_steps))),
        show("The serving process runs", percent(shares(lambda c: c.serving))),
        show("Their sum, which bounds the wait on host work", percent(waits)),
        show(f"Its mean, within {WAIT_TARGET:.0%}", f"{mean:.2%}", mean <= WAIT_TARGET),
        show("Compute threads wait for a core, for any cause", percent(shares(lambda c: c.queued))),
        show("Other programs take, of all cores", percent(shares(lambda c: c.foreign))),
    ]
    return all(results)


SECTIONS: dict[str, Callable[[Path], bool]] = {"health": health, "wait": host_wait}


def main() -> bool:
    parser = argparse.ArgumentParser("./run streams", description=__doc__)
    parser.add_argument("section", nargs="?", choices=SECTIONS, help="default: both")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="FOLDER")
    arguments = parser.parse_args()
    print(describe_machine(THREADS))
    names = [arguments.section] if arguments.section else SECTIONS
    results = [SECTIONS[name](arguments.build.absolute() / "lockstep") for name in names]
    return all(results)


if __name__ == "__main__":
    # The server would outlive a process that did not unwind.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(0 if main() else 1)
    except (Failure, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
