"""A Hugging Face hub on loopback, with several repositories and faults for each."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import PATIENCE

COMMIT = "1" * 40
WEIGHTS = "model.safetensors"

Files = dict[str, bytes]


def files_of(folder: Path, weight_bytes: int = 0) -> Files:
    """A fixture's files. Spaces in the header of its weights make those at least so large."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    weights = files[WEIGHTS]
    end = 8 + int.from_bytes(weights[:8], "little")
    header = weights[8:end] + b" " * (max(0, weight_bytes - len(weights) + 7) // 8 * 8)
    return files | {WEIGHTS: len(header).to_bytes(8, "little") + header + weights[end:]}


def put_in_cache(cache: Path, repo: str, files: Files) -> Path:
    """Writes a snapshot as another tool would have, and returns its folder."""
    root = cache / f"models--{repo.replace('/', '--')}"
    snapshot = root / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    for name, content in files.items():
        (snapshot / name).write_bytes(content)
    (root / "refs").mkdir()
    (root / "refs" / "main").write_text(COMMIT)
    return snapshot


class Hub(ThreadingHTTPServer):
    """A context manager. `faults` has one of these for a repository:

    "down" closes every connection, and "silent" answers nothing until `release` is set.
    "cut" sends half of the weights, and "slow" sends the rest once `release` is set.
    """

    def __init__(self, repos: dict[str, Files]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos = repos
        self.faults: dict[str, str] = {}
        self.release = threading.Event()
        self.requests: list[tuple[str, str, str]] = []  # Method, repository and file.
        self.offsets: list[tuple[str, int]] = []  # Where each transfer of weights began.
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> "Hub":
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.release.set()
        self.shutdown()
        self.server_close()

    def asked_for(self, repo: str) -> bool:
        return any(repo == asked for _, asked, _ in self.requests)


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def log_message(self, *_: object) -> None:
        pass

    def do_HEAD(self) -> None:
        try:
            self.answer()
        except ConnectionError:
            self.close_connection = True

    do_GET = do_HEAD  # noqa: N815

    def answer(self) -> None:
        hub = self.server
        repo, _, rest = self.path[1:].partition("/resolve/")
        name = rest.partition("/")[2]
        hub.requests.append((self.command, repo, name))
        fault = hub.faults.get(repo)
        if fault == "silent":
            hub.release.wait(PATIENCE)
        if fault in ("down", "silent"):
            return
        content = hub.repos[repo].get(name)
        if content is None:
            self.send_head(404, {"X-Error-Code": "EntryNotFound", "Content-Length": 0})
            return
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        headers = {
            "ETag": hashlib.sha256(content).hexdigest(),
            "Content-Length": len(content) - first,
            "Content-Range": f"bytes {first}-{len(content) - 1}/{len(content)}",
        }
        self.send_head(206 if first else 200, headers)
        if self.command == "HEAD":
            return
        if name == WEIGHTS:
            hub.offsets.append((repo, first))
        if name == WEIGHTS and fault:
            self.wfile.write(content[first : len(content) // 2])
            first = max(first, len(content) // 2)
            if fault == "cut" or not hub.release.wait(PATIENCE):
                return
        self.wfile.write(content[first:])

    def send_head(self, status: int, headers: dict[str, object]) -> None:
        self.send_response(status)
        for key, value in {"X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
