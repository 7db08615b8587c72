"""How each server is started and asked for probabilities, and a running one."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import psutil

from peers.divergence import Logprobs
from peers.models import Model
from peers.results import OURS

HOST = "127.0.0.1"
PATIENCE = 600  # Seconds.
# Lockstep asks for huge pages itself. This has glibc ask for the peers, who gain a tenth by it.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class Failure(Exception):
    """A measurement cannot be made. The message says why."""


@dataclass(frozen=True)
class Launch:
    model: Model
    format: str  # bf16, int8 or int4.
    threads: int
    streams: int = 1
    context: int = 1024  # For each stream.
    flags: str | None = None  # In place of those that turn speculation off.
    quick_start: bool = False  # Where a server can start sooner at some cost in speed, it does.
    merged: bool = False  # Where a server merges a layer's matrices only if asked, it is asked.


class Process:
    """A server on a free loopback port. It is paused except while `awake`, so that the threads of
    an idle one cannot spin. Closing it kills all of its processes."""

    def __init__(self, name: str, command: Sequence[object]) -> None:
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.name = name
        self.url = f"http://{HOST}:{self.port}"
        self._folder = tempfile.TemporaryDirectory()  # Some servers leave files where they run.
        self._log = Path(self._folder.name, "output")
        environment = {k: v for k, v in os.environ.items() if k != "VLLM_API_KEY"}
        if name != OURS:
            environment |= HUGE_PAGES
        with self._log.open("wb") as log:
            self.started = time.monotonic()
            self._process = subprocess.Popen(
                [*map(str, command), "--host", HOST, "--port", str(self.port)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder.name,
                env=environment,
                process_group=0,
            )

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._folder.cleanup()

    def children(self) -> list[psutil.Process]:
        return list(psutil.Process(self._process.pid).children(recursive=True))

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            for member in [psutil.Process(self._process.pid), *self.children()]:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)

    def failure(self, what: str) -> Failure:
        lines = self._log.read_text(errors="replace").splitlines()[-8:]
        return Failure("\n  ".join([f"{self.name}: {what} Its last output:", *lines]))

    @contextmanager
    def awake(self) -> Iterator["Process"]:
        self._signal(signal.SIGCONT)
        try:
            yield self
        finally:
            self._signal(signal.SIGSTOP)

    def request(self, route: str, body: object = None) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE)) as connection:
            if body is None:
                connection.request("GET", route)
            else:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", route, json.dumps(body), headers)
            answer = connection.getresponse()
            return answer.status, answer.read()

    def post(self, route: str, **body: object) -> Any:
        """The reply, or the first event of a stream."""
        try:
            status, answer = self.request(route, body)
        except (OSError, http.client.HTTPException) as error:
            raise self.failure(f"{route} failed: {error}.") from error
        if status != 200:
            raise self.failure(f"{route} gave {status}: {answer[:200]!r}.")
        if body.get("stream"):
            answer = answer.splitlines()[0].removeprefix(b"data: ")
        return json.loads(answer)

    def first_token(self) -> float:
        """Waits for the start, asks for a token, and returns the seconds since the launch."""
        while self._process.poll() is None and time.monotonic() < self.started + PATIENCE:
            with suppress(OSError, http.client.HTTPException):
                if self.request("/health")[0] == 200:
                    self.post("/v1/completions", prompt=[*range(300, 308)], max_tokens=1)
                    return time.monotonic() - self.started
            time.sleep(0.01)
        raise self.failure("it did not start.")


@dataclass(frozen=True)
class Server(ABC):
    name: ClassVar[str]
    plain: ClassVar[str] = ""  # The flags that turn speculation off.
    speculations: ClassVar[tuple[str, ...]]  # Those of each kind of speculation that is tried.
    program: Path

    @abstractmethod
    def command(self, launch: Launch) -> list[object]:
        """All but the address."""

    @abstractmethod
    def logprobs(self, process: Process, tokens: list[int], top: int) -> list[Logprobs]:
        """The `top` likeliest tokens after each prefix of `tokens` but the empty and the whole."""

    @abstractmethod
    def draftings(self, drafter: Model) -> list[str]:
        """The flags of each way of drafting with that model that is tried."""

    def start(self, launch: Launch) -> closing[Process]:
        flags = self.plain if launch.flags is None else launch.flags
        return closing(Process(self.name, [*self.command(launch), *flags.split()]))

    def revision(self) -> str:
        def output(*command: object) -> str:
            ran = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            return ran.stdout + ran.stderr if ran.returncode == 0 else ""

        reported = re.search(r"(?:version:|lockstep) (.*)", output(self.program, "--version"))
        version = reported[1] if reported else "of unknown version"
        if self.name != OURS:
            return version
        commit = output("git", "-C", self.program.parent, "describe", "--always").strip()
        return f"{version} ({commit})" if commit else version


class Lockstep(Server):
    name = OURS
    plain = '--speculative-config {"num_speculative_tokens":0}'
    speculations = ("",)

    def command(self, launch: Launch) -> list[object]:
        line: list[object] = [self.program, "serve", launch.model.folder]
        line += ["--threads", launch.threads]
        if launch.format != "bf16":
            line += ["--quantization", launch.format]
        return line

    def draftings(self, drafter: Model) -> list[str]:
        return [""]  # It finds the drafter in the hub's cache.

    def logprobs(self, process: Process, tokens: list[int], top: int) -> list[Logprobs]:
        reply = process.post("/v1/completions", prompt=tokens, max_tokens=1, prompt_logprobs=top)
        return [
            {int(token): entry["logprob"] for token, entry in at.items() if entry["rank"] <= top}
            for at in reply["choices"][0]["prompt_logprobs"][1:]
        ]


class LlamaCpp(Server):
    name = "llama.cpp"
    best: ClassVar[str] = "-fa on"
    unmapped: ClassVar[str] = "--load-mode none"  # A mapped file gets no huge pages.
    speculations: ClassVar[tuple[str, ...]] = (
        "--spec-type ngram-simple --spec-ngram-simple-size-n 1 --spec-ngram-simple-size-m 7",
        "--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 7",
        "--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 15",
    )

    def command(self, launch: Launch) -> list[object]:
        return [
            *(self.program, "--model", launch.model.gguf(launch.format)),
            *("--threads", launch.threads, "--parallel", launch.streams),
            *("--ctx-size", launch.streams * launch.context),
            *("--cache-ram", 0),  # No prompt comes twice, so saving its cache would only cost time.
            *self.best.split(),
            *([] if launch.quick_start else self.unmapped.split()),
        ]

    def draftings(self, drafter: Model) -> list[str]:
        return [f"--model-draft {drafter.gguf('int8')}"]

    def logprobs(self, process: Process, tokens: list[int], top: int) -> list[Logprobs]:
        def after(prefix: list[int]) -> Logprobs:
            # Except in a stream, ik_llama.cpp fails on a token that is not whole UTF-8.
            fields = {"max_tokens": 1, "logprobs": top, "temperature": 0, "stream": True}
            reply = process.post("/v1/completions", prompt=prefix, **fields)
            if not (logprobs := reply["choices"][0]["logprobs"]):
                raise process.failure("a reply has no probabilities.")
            position = logprobs["content"][0]
            return {entry["id"]: entry["logprob"] for entry in position["top_logprobs"]}

        return [after(tokens[:length]) for length in range(1, len(tokens))]


class IkLlamaCpp(LlamaCpp):
    name = "ik_llama.cpp"
    best = "-fa on -rtr"
    unmapped = ""  # -rtr implies it.
    speculations = (
        "--spec-type ngram-simple:ngram_size_n=2,ngram_size_m=7,n_max=7",
        "--spec-type ngram-simple:ngram_size_n=2,ngram_size_m=15,n_max=15",
        "--spec-type suffix:n_max=7,n_min=1,suffix_min_match_len=1",
        "--spec-type suffix:n_max=15,n_min=1,suffix_min_match_len=2",
    )

    def command(self, launch: Launch) -> list[object]:
        return [*super().command(launch), *(["-muge", "-mqkv"] if launch.merged else [])]

    def draftings(self, drafter: Model) -> list[str]:
        return [
            f"--model-draft {drafter.gguf(format_name)} --spec-type draft:{limits}"
            for format_name, limits in (
                ("int8", "n_max=4,p_min=0.5"),
                ("int8", "n_max=2,p_min=0.3"),
            )
        ]
