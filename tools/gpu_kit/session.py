"""What the stages share: the clock, the processes that they start, and the folder of results."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

Words = Sequence[str | Path]
Measurement = dict[str, Any]  # As bench/gpu/measurement.cc prints it.


class Failure(Exception):
    """Ends a stage. The message says why."""


class Outcome(NamedTuple):
    status: int | None  # None if the time ran out.
    out: str
    errors: str

    def check(self) -> str:
        """The standard output of a command that succeeded."""
        if self.status is None:
            raise Failure("the time ran out")
        if self.status != 0:
            lines = (self.errors or self.out).strip().splitlines()
            telling = [line for line in lines if "error" in line.lower()][:3] or lines[-3:]
            raise Failure("\n    ".join(line[:300] for line in telling) or f"status {self.status}")
        return self.out


class Session:
    def __init__(
        self, root: Path, out: Path, emulated: bool = False, portable: bool = False
    ) -> None:
        self.root = root  # Of the kit. Commands run there.
        self.out = out
        self.emulated = emulated
        self.portable = portable  # Otherwise the GPU computes in its own arithmetic.
        self.deadline = time.monotonic()
        self.programs: dict[str, Path] = {}
        out.mkdir(parents=True, exist_ok=True)

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def append(self, file: str, text: str) -> None:
        with (self.out / file).open("a") as stream:
            stream.write(text)

    def say(self, line: str = "") -> None:
        print(line, flush=True)
        self.append("summary.txt", line + "\n")

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for name, *cells in rows:
            rest = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
            self.say("  ".join(["", name.ljust(widths[0]), *rest]).rstrip())

    @contextlib.contextmanager
    def start(
        self, command: Words, stdin: IO[str] | None = None, **variables: str
    ) -> Iterator[tuple[subprocess.Popen[bytes], Path, Path]]:
        """Gives the process, and the files of its output and its errors, which are then logged.

        On leaving, the process and all that it has started are killed.
        """
        if not self.seconds_left():
            raise Failure("the time ran out")
        with tempfile.TemporaryDirectory() as folder:
            out, errors = Path(folder, "out"), Path(folder, "errors")
            with out.open("wb") as out_file, errors.open("wb") as error_file:
                try:
                    process = subprocess.Popen(
                        command,
                        stdin=stdin or subprocess.DEVNULL,
                        stdout=out_file,
                        stderr=error_file,
                        cwd=self.root,
                        env={**os.environ, **variables},
                        start_new_session=True,
                    )
                except OSError as error:
                    raise Failure(f"{command[0]} did not start: {error.strerror}") from error
            try:
                yield process, out, errors
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                # A process that is stuck in the driver may take long to go.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                ends = (file.read_text(errors="replace")[-30000:] for file in (out, errors))
                self.append("log.txt", f"$ {shlex.join(map(str, command))}\n{''.join(ends)}\n")

    def run(
        self, command: Words, text: str = "", most: float | None = None, **variables: str
    ) -> Outcome:
        """Runs it with `text` as its input, until the deadline or for `most` seconds."""
        with tempfile.TemporaryFile("w+") as stdin:
            stdin.write(text)
            stdin.seek(0)
            with self.start(command, stdin, **variables) as (process, *files):
                try:
                    status = process.wait(min(self.seconds_left(), most or self.seconds_left()))
                except subprocess.TimeoutExpired:
                    status = None
                return Outcome(status, *(file.read_text(errors="replace") for file in files))

    def bench(self, *words: str | Path, program: Path | None = None) -> Words:
        """A command line of gpu_bench."""
        options = ["--tiny"] * self.emulated + ["--portable"] * self.portable
        return [program or self.programs["gpu_bench"], *options, *words]

    def record(self, source: str, outcome: Outcome) -> dict[str, Measurement]:
        """Saves the measurements that a command printed, even if it failed later."""
        found = [json.loads(line) for line in outcome.out.splitlines() if line.endswith("}")]
        for each in found:
            portable = self.portable or source == "portable"
            line = json.dumps(
                {"source": source, "emulated": self.emulated, "portable": portable, **each}
            )
            self.append("measurements.jsonl", line + "\n")
        return {each["name"]: each for each in found}

    def measure(self, command: str) -> Measurement:
        """The one measurement of a command of gpu_bench."""
        outcome = self.run(self.bench(command))
        outcome.check()
        return self.record("card", outcome)[command]
