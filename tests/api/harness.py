"""Starts the built server as a user would, and talks to it."""

import json
import os
import re
import resource
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import openai

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("LOCKSTEP_BINARY") or str(ROOT / "build" / "lockstep")
# Servers run on the CPU unless this says how many GPUs they may use. None leaves it to them.
GPUS = int(os.environ.get("LOCKSTEP_TEST_GPUS", "0"))
# "address" or "thread", under `./run sanitize`.
SANITIZER = os.environ.get("LOCKSTEP_TEST_SANITIZER")
MODELS = ROOT / "tests" / "fixtures" / "models"
DRAFTERS = ROOT / "tests" / "fixtures" / "drafters"
TINY = MODELS / "llama"  # 512 logits, 500 tokens and a context of 2048. Ids 2 and 0 end a reply.

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
PLAIN = ("--speculative-config", '{"num_speculative_tokens": 0}')
PATIENCE = 120  # Seconds after which a wait counts as a hang.


def on_device(arguments):
    words = list(map(str, arguments))
    if not GPUS:
        return words
    for i, word in enumerate(words):
        if word in ("-tp", "--tensor-parallel-size"):
            words[i + 1] = str(min(int(words[i + 1]), GPUS))
    # Several servers may share a GPU, so none may fill it.
    return ["--device", "cuda", "--kv-cache-memory-bytes", "1G", *words]


def command(*arguments):
    """A launch line on a free local port. Later flags override these."""
    return [BINARY, "serve", "--host", "127.0.0.1", "--port", "0", *on_device(arguments)]


def environment(**extra):
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("VLLM_", "LOCKSTEP_HOST"))
    }
    if GPUS == 0:
        inherited["CUDA_VISIBLE_DEVICES"] = ""
    return {**inherited, "HF_HUB_OFFLINE": "1", **extra}


def run(line, cwd=None, **variables):
    env = environment(**variables)
    return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, env=env, cwd=cwd)


def failed_start(*arguments, **variables):
    """The one error that a start ends with."""
    result = run(command(*arguments), **variables)
    assert result.returncode == 1, result.stderr
    (line,) = (
        line for line in result.stderr.splitlines() if not re.search(" INFO | WARNING ", line)
    )
    assert " ERROR " in line
    return line


def dry_run(*arguments, **variables):
    """The rows that --dry-run prints, by their names."""
    result = run([BINARY, "serve", *map(str, arguments), "--dry-run"], **variables)
    assert result.returncode == 0, result.stderr
    return rows(result.stdout)


def rows(text):
    """The two columns of the help or of a dry run, unwrapped."""
    found = re.findall(r"^  (\S.*?)\s{2,}(.*(?:\n {42}.*)*)", text, re.M)
    return {name: re.sub(r"\n +", " ", value) for name, value in found}


def wait_for(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def cap_memory(pid, spare):
    """Lets a process allocate only `spare` bytes more. A sanitizer keeps what is freed."""
    if SANITIZER:
        return
    used = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
    resource.prlimit(pid, resource.RLIMIT_DATA, (used + spare,) * 2)


def poison_embedding(folder, token):
    """Writes a NaN into one token's embedding."""
    name = "model.embed_tokens.weight"
    shard = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"][name]
    data = bytearray((folder / shard).read_bytes())
    (size,) = struct.unpack_from("<Q", data)
    tensor = json.loads(data[8 : 8 + size])[name]
    start, end = tensor["data_offsets"]
    row = 8 + size + start + (end - start) // tensor["shape"][0] * token
    data[row : row + 4] = b"\xff" * 4  # A NaN in every float format.
    (folder / shard).write_bytes(data)


def unique_keys(pairs):
    assert len(dict(pairs)) == len(pairs), f"a key is repeated in {pairs}"
    return dict(pairs)


def parse(text):
    return json.loads(text, object_pairs_hook=unique_keys)


def parse_events(text):
    *events, done, rest = text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert all(event.startswith("data: ") for event in events)
    return [parse(event.removeprefix("data: ")) for event in events]


def extend(total, part):
    """Adds a streamed piece to a sum: texts and lists grow, and other values are set."""
    for key, value in part.items():
        if total.get(key) is None:
            total[key] = value
        elif isinstance(value, dict):
            extend(total[key], value)
        elif isinstance(value, str | list):
            total[key] = total[key] + value


def join_choices(events):
    """The choices of a stream, put together as a client would."""
    choices = {}
    for event in events:
        for choice in parse(json.dumps(event["choices"])):
            extend(choices.setdefault(choice["index"], {}), choice)
    return [choices[index] for index in range(len(choices))]


class Server:
    """A context manager. On exit it sends SIGTERM and expects a clean end.

    `files` limits how many the server may open.
    """

    def __init__(self, *arguments, files=None, **variables):
        limit = ["prlimit", f"--nofile={files}"] if files else []
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*limit, *command(*arguments)], stdout=log, stderr=log, env=environment(**variables)
            )
        try:
            wait_for(lambda: self.process.poll() is not None or "startup complete" in self.log)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.process.kill()
            raise
        address = re.search(r"Serving .* on (https?://127\.0\.0\.1:(\d+))", self.log)
        self.url, self.port = (address[1], int(address[2])) if address else ("", None)  # --uds
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        try:
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(PATIENCE) == 0, self.log
        finally:
            self.process.kill()
            self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def openai(self, api_key="unused"):
        return openai.OpenAI(
            base_url=self.url + "/v1", api_key=api_key, max_retries=0, http_client=self.http
        )

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        assert response.headers["content-type"] == "application/json"
        return parse(response.text)

    def stream(self, path, **body):
        response = self.http.post(path, json={**body, "stream": True})
        assert response.status_code == 200, response.text
        assert response.headers["content-type"].startswith("text/event-stream")
        return parse_events(response.text)

    def complete(self, prompt, **body):
        """The first choice; greedy unless `body` says otherwise."""
        return self.post(COMPLETIONS, **{"prompt": prompt, "temperature": 0, **body})["choices"][0]

    def refusal(self, path, status=400, **body):
        response = self.http.post(path, json=body)
        assert response.status_code == status, response.text
        error = response.json()["error"]
        assert set(error) == {"message", "type", "param", "code"}
        assert error["code"] == status
        return error

    def tokenize(self, text):
        return self.post("/tokenize", prompt=text)["tokens"]

    def render(self, messages, **body):
        tokens = self.post("/tokenize", messages=messages, **body)["tokens"]
        return self.post("/detokenize", tokens=tokens)["prompt"]

    def metrics(self):
        """Every series, as (name, labels, value)."""
        lines = re.findall(r"^([\w:]+)(?:\{(.*)\})? (\S+)$", self.http.get("/metrics").text, re.M)
        return [(n, dict(re.findall(r'(\w+)="([^"]*)"', ls)), float(v)) for n, ls, v in lines]

    def metric(self, name, **labels):
        values = [v for n, ls, v in self.metrics() if n == name and labels.items() <= ls.items()]
        assert values, f"there is no series {name} with {labels}"
        return sum(values)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)
