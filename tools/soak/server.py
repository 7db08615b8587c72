"""The servers of a soak: their launch lines, and what can be seen of one from outside."""

import asyncio
import json
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from .client import HOST, Client, expect

ROOT = Path(__file__).resolve().parents[2]
# A Qwen3.5, so it has keys and values, recurrent state, and a trained head that drafts.
MODEL = ROOT / "tests" / "fixtures" / "drafters" / "hybrid"
TOKENS = 500  # Of its tokenizer. The markers take some of its spare logits.
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
CONTEXT = 320
PATIENCE = 600  # Seconds after which a wait counts as a hang.

TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "<|im_start|>assistant\n"
)
COMMON = [
    *("--max-model-len", CONTEXT, "--threads", 1, "--device", "cpu", "--chat-template", TEMPLATE),
    *("--reasoning-parser", "qwen3", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
    "--disable-uvicorn-access-log",
]
PLAIN = ["--speculative-config", '{"num_speculative_tokens": 0}', "--no-enable-prefix-caching"]
# An adaptive length would rightly find that so small a model gains little from drafts.
PINNED = {"method": "mtp", "num_speculative_tokens": 4, "adaptive": False}
CROWDED = [
    *("--speculative-config", json.dumps(PINNED)),
    *("--block-size", 16, "--num-gpu-blocks-override", 48, "--max-num-seqs", 24),
    *("--max-num-batched-tokens", 128, "--scheduling-policy", "priority"),
    *("--idle-timeout", 15, "--worker-timeout", 5),
]


def write_tokenizer(folder: Path) -> None:
    tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    added += [
        {**added[0], "id": TOKENS + i, "content": text, "special": False}
        for i, text in enumerate(MARKERS)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text((MODEL / "tokenizer_config.json").read_text())


class Metrics:
    def __init__(self, page: str) -> None:
        self._series = re.findall(r"^([\w:]+)\{(.*)\} (\S+)$", page, re.M)

    def total(self, name: str, labels: str = "") -> float:
        """Over the series whose labels match that pattern."""
        expect(any(n == name for n, _, _ in self._series), f"/metrics lacks {name}")
        return sum(float(v) for n, ls, v in self._series if n == name and re.search(labels, ls))


class Server:
    def __init__(self, pid: int, port: int, log: Path) -> None:
        self.pid = pid
        self.port = port
        self.client = Client(port)
        self._log = log

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    async def metrics(self) -> Metrics:
        return Metrics((await self.client.get("/metrics")).having(200).body.decode())

    def workers(self) -> list[int]:
        """Those that the log named last, if they are still this server's children."""
        line = re.findall(r"rank 0 is process .*", self.log())[-1]
        named = map(int, re.findall(r"process (\d+)", line))
        return [pid for pid in named if status(pid, "PPid") == self.pid]

    def memory(self) -> tuple[int, int]:
        """The resident bytes of the serving process, and of its workers."""
        own, *others = (1024 * status(pid, "VmRSS") for pid in [self.pid, *self.workers()])
        return own, sum(others)

    def peak_memory(self) -> int:
        """Of the serving process, in resident bytes."""
        return 1024 * status(self.pid, "VmHWM")

    def cpu_seconds(self) -> float:
        """Of all threads of the serving process."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))


def status(pid: int, key: str) -> int:
    """Zero for a process that has ended."""
    try:
        found = re.search(rf"^{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    except OSError:
        return 0
    return int(found[1]) if found else 0


@asynccontextmanager
async def serving(
    program: Path, log: Path, flags: Sequence[object], store: bool
) -> AsyncIterator[Server]:
    """The server must end cleanly. Its tokenizer is written beside `log`."""
    write_tokenizer(log.parent)
    line = [program, "serve", MODEL, "--tokenizer", log.parent, *COMMON, *flags]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*map(str, line), "--host", HOST, "--port", "0"],
            stdout=output,
            stderr=output,
            env={
                **{k: v for k, v in os.environ.items() if not k.startswith("VLLM_")},
                "VLLM_ENABLE_RESPONSES_API_STORE": str(int(store)),
                "VLLM_HTTP_TIMEOUT_KEEP_ALIVE": str(PATIENCE),
            },
        )
    try:
        while not (ready := re.search(r"Serving .*:(\d+)\n", log.read_text())):
            expect(process.poll() is None, f"The server did not start:\n{log.read_text()}")
            await asyncio.sleep(0.05)
        server = Server(process.pid, int(ready[1]), log)
        yield server
        server.client.close()
        process.send_signal(signal.SIGTERM)
        expect(process.wait(PATIENCE) == 0, f"The server ended with status {process.returncode}.")
    finally:
        process.kill()
        process.wait()
