"""Loads and abuses a server on a tiny model, and then checks every reply against a quiet one."""

import argparse
import asyncio
import math
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import cases, replies, two_clients
from .client import Fault
from .report import Report
from .server import CROWDED, PATIENCE, PLAIN, ROOT, Server, serving
from .traffic import RESTARTS, Traffic, difference

# Each stage's share of the requests, and its kills for each thousand of them. A new worker starts
# afresh, so the last stage spares them: otherwise their leaks would never show.
STAGES = [(0.05, 2), (0.15, 0), (0.2, 4), (0.2, 4), (0.1, 0), (0.1, 0), (0.1, 0), (0.1, 0)]
WARM_UP_STAGES = 2
MEMORY_TOLERANCE = 0.05
# With fewer, the warm-up fills no cache, and the memory is not judged.
ENOUGH_TO_WARM_UP = 10_000

MUST_HAPPEN = [
    *(
        f"{path}, {form}"
        for path in (cases.COMPLETIONS, cases.CHAT, cases.RESPONSES, cases.MESSAGES)
        for form in ("whole", "streamed")
    ),
    *("with a constraint", "with a complete call", "with reasoning", "with several choices"),
    *("with log-probabilities", "with streaming input", "up to the length limit"),
    *("bad requests", "dead ends", "disconnects within a request", "disconnects before a reply"),
    *("disconnects within a stream", "disconnects while parked", "readers that paused"),
    *("stalled readers dropped", "stalled senders refused"),
    *("workers killed or frozen", "requests open at a kill"),
]


async def load(server: Server, traffic: Traffic, options: argparse.Namespace) -> list[int]:
    """Returns the memory at the end of each stage."""
    rate = options.requests / options.seconds if options.seconds else math.inf
    if options.store and options.requests >= ENOUGH_TO_WARM_UP:
        await traffic.fill_store()
    began, memory = time.monotonic(), []
    for share, kills in STAGES:
        count = math.ceil(share * options.requests)
        await traffic.send(count, rate, math.ceil(kills * count / 1000))
        own, workers = server.memory()
        memory.append(own + workers)
        print(
            f"  {time.monotonic() - began:6.0f} s {traffic.happened['replies']:9,} replies"
            f"   server {own / 2**20:6.1f} MiB   workers {workers / 2**20:6.1f} MiB",
            flush=True,
        )
    if not traffic.faults:
        await asyncio.sleep(began + options.seconds - time.monotonic())
    await traffic.finish()
    return memory


async def judge_engine(server: Server, traffic: Traffic, report: Report) -> None:
    deadline = time.monotonic() + PATIENCE
    while (await server.client.get("/load")).json()["server_load"] and time.monotonic() < deadline:
        await asyncio.sleep(0.05)  # For the last cancellations.
    total, happened = (await server.metrics()).total, traffic.happened
    accepted = total("vllm:spec_decode_num_accepted_tokens_total")
    report.show("tokens generated", total("vllm:generation_tokens_total"))
    report.some("draft tokens accepted", accepted)
    report.some(
        "draft tokens rejected", total("vllm:spec_decode_num_draft_tokens_total") - accepted
    )
    report.some("preemptions", total("vllm:num_preemptions_total"))
    report.some("tokens from the prefix cache", total("vllm:prefix_cache_hits_total"))
    report.some("choices cancelled", total("vllm:request_success_total", '"abort"'))

    injected = happened["503s of /health in a restart"]
    report.show("5xx injected: /health in a restart", injected)
    report.none("other 5xx", total("http_requests_total", 'status="5') - injected)
    failed = total("vllm:request_success_total", '"error"')
    report.none("choices failed, but for dead ends", failed - happened["dead ends"])
    report.none("restarts without a kill", total(RESTARTS) - happened["workers killed or frozen"])
    errors = re.findall(r".* ERROR (?!.*The workers restart).*", server.log())
    report.faults("other errors in the log", errors)
    left = total("vllm:num_requests_running") + total("vllm:num_requests_waiting")
    report.none("requests left in the engine", left)
    usage = total("vllm:kv_cache_usage_perc")
    report.show("blocks in use", f"{usage:.0%}", usage == 0)


async def judge_descriptors(server: Server, at_start: int, report: Report) -> None:
    server.client.close()
    deadline = time.monotonic() + 60
    while server.descriptors() > at_start and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    report.none("descriptors left open", max(0, server.descriptors() - at_start))


def judge_memory(warm: int, last: int, judged: bool, report: Report) -> None:
    change = last / warm - 1
    figure = f"{warm / 2**20:.1f} to {last / 2**20:.1f}, {change:+.1%}"
    met = abs(change) <= MEMORY_TOLERANCE if judged else None
    report.show("MiB of memory, from warm-up to end", figure, met)


async def recheck(plain: Server, traffic: Traffic, report: Report) -> None:
    changed = []
    for number, reply in sorted(traffic.first_replies.items()):
        asking = replies.ask_plainly(plain.client, cases.case(number))
        if reply != (expected := await asyncio.wait_for(asking, PATIENCE)):
            changed.append(f"case {number}: {difference(reply, expected)}")
    report.show("cases rechecked, alone on a plain server", len(traffic.first_replies))
    report.faults("cases with another reply there", changed)


async def soak(options: argparse.Namespace, logs: Path) -> bool:
    # The server would outlive a process that did not unwind.
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    report = Report()
    if options.requests:
        await mixed_traffic(options, logs, report)
    if options.heavy_seconds and report.passed:
        await two_clients.run(options.program, logs, options.heavy_seconds, report)
    return report.passed


async def mixed_traffic(options: argparse.Namespace, logs: Path, report: Report) -> None:
    flags = [*CROWDED, *options.flags]
    async with serving(options.program, logs / "soaked.log", flags, options.store) as server:
        descriptors = server.descriptors()
        traffic = Traffic(server, options.requests, options.seed)
        memory = await load(server, traffic, options)
        report.faults("replies lost, changed or wrong", traffic.faults)
        if traffic.faults:
            print("The server's last lines:", *server.log().splitlines()[-20:], sep="\n  ")
            return
        report.show("HTTP requests", server.client.requests)
        report.show("replies, all compared", traffic.happened["replies"])
        for name in MUST_HAPPEN + ["with a stored turn"] * options.store:
            report.some(name, traffic.happened[name])
        await judge_engine(server, traffic, report)
        await judge_descriptors(server, descriptors, report)
        judged = options.requests >= ENOUGH_TO_WARM_UP
        judge_memory(memory[WARM_UP_STAGES - 1], sum(server.memory()), judged, report)
    async with serving(options.program, logs / "plain.log", PLAIN, options.store) as plain:
        await recheck(plain, traffic, report)


def main() -> bool:
    parser = argparse.ArgumentParser("./run soak", description=__doc__)
    add = parser.add_argument
    add("--requests", type=int, default=50_000, help="besides the abuse (default: %(default)s)")
    add("--seconds", type=float, default=1800, help="0 for no pacing (default: %(default)s)")
    add(
        "--heavy-seconds",
        type=float,
        default=300,
        help="for two clients, of which one sends heavy requests (default: %(default)s)",
    )
    add("--seed", type=int, default=0)
    add(
        "--no-store",
        dest="store",
        action="store_false",
        help="store no responses, whose 256 MiB could hide a small leak",
    )
    add("--program", type=Path, default=ROOT / "build" / "lockstep")
    add("flags", nargs="*", help="more flags for the server, after --")
    options = parser.parse_args()
    if min(options.requests, options.seconds, options.heavy_seconds) < 0:
        parser.error("--requests, --seconds and --heavy-seconds must not be negative")
    if not (options.requests or options.heavy_seconds):
        parser.error("with no --requests and no --heavy-seconds, there is nothing to do")
    with tempfile.TemporaryDirectory() as logs:
        passed = asyncio.run(soak(options, Path(logs)))
    print("The soak passed." if passed else "The soak FAILED.")
    return passed


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (Fault, OSError) as error:
        sys.exit(str(error))
    except asyncio.CancelledError:
        sys.exit(130)
