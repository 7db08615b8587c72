"""What the sections share: the servers, the order in which they take turns, and the client."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from peers.servers import Launch, Lockstep, Process, Server

T = TypeVar("T")
Report = dict[str, Any]  # Of `lockstep bench --json`.


def in_turn(entrants: Sequence[T], turn: int) -> list[T]:
    """Each goes first as often as the others."""
    first = turn % len(entrants)
    return [*entrants[first:], *entrants[:first]]


@dataclass(frozen=True)
class Session:
    ours: Lockstep
    peers: list[Server]
    engine_bench: Path
    threads: int
    cache: Path
    fixed_rounds: int | None

    @property
    def servers(self) -> list[Server]:
        return [self.ours, *self.peers]

    def rounds(self, usual: int) -> range:
        return range(self.fixed_rounds or usual)

    @contextmanager
    def running(self, launches: Sequence[tuple[Server, Launch]]) -> Iterator[list[Process]]:
        """Starts the servers one by one, and leaves each warmed up and paused."""
        with ExitStack() as stack:
            processes = []
            for server, launch in launches:
                process = stack.enter_context(server.start(launch))
                with process.awake():
                    process.first_token()
                    self.fixed_lengths(process, prompt=32, reply=4, streams=launch.streams, seed=0)
                processes.append(process)
            yield processes

    def bench(self, process: Process, **flags: object) -> Report:
        """Runs `lockstep bench` on a server that is awake."""
        command = [str(self.ours.program), "bench", "--url", process.url, "--json"]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        ran = subprocess.run(command, capture_output=True, text=True)
        if ran.returncode != 0:
            raise process.failure(f"lockstep bench failed: {ran.stdout or ran.stderr}")
        report: Report = json.loads(ran.stdout)
        return report

    def fixed_lengths(
        self, process: Process, *, prompt: int, reply: int, seed: int, streams: int = 1
    ) -> Report:
        """One request for each stream. No two seeds share a prefix that could be cached."""
        report = self.bench(
            process,
            workload="random",
            prompt_tokens=prompt,
            max_tokens=reply,
            concurrency=streams,
            requests=streams,
            seed=seed,
        )
        done = (report["prompt_tokens"], report["output_tokens"])
        if done != (streams * prompt, streams * reply):
            raise process.failure(f"{streams} x ({prompt}, {reply}) tokens were counted as {done}.")
        return report
