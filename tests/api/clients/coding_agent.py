"""Runs a coding agent for three turns: `coding_agent.py codex|claude PROGRAM SOCKET FOLDER MARKUP`.

It must be started in a network namespace of its own. The agent talks to a relay on that
namespace's loopback, which passes each request to the server's Unix socket. The relay adds only
what forces a model that knows no language to call a tool in each turn and then to answer. The
output is JSON: what each turn printed, and what became of each request.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

TURNS = 3
MODEL = "tiny"
CONTEXT = 131072


def hermes(name, key, value):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': {key: value}})}\n</tool_call>"


def xml(name, key, value):
    parameter = f"<parameter={key}>\n{value}\n</parameter>"
    return f"<tool_call>\n<function={name}>\n{parameter}\n</function>\n</tool_call>"


class Codex:
    """Set up as docs/agents.md says."""

    def __init__(self, program, url, home):
        (home / ".codex").mkdir()
        (home / ".codex" / "config.toml").write_text(
            f'model = "{MODEL}"\nmodel_provider = "lockstep"\nmodel_context_window = {CONTEXT}\n'
            f'[model_providers.lockstep]\nname = "Lockstep"\nbase_url = "{url}/v1"\n'
        )
        self.start = [program, "exec", "--skip-git-repo-check"]
        self.resume = [*self.start, "resume", "--last"]
        self.variables = {}

    def reading(self, file):
        return "exec_command", "cmd", f"cat {file}"


class Claude:
    """Set up as docs/agents.md says."""

    def __init__(self, program, url, home):
        self.start = [program, "--print"]
        self.resume = [*self.start, "--continue"]
        self.variables = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "unused",
            "ANTHROPIC_MODEL": MODEL,
            "ANTHROPIC_DEFAULT_HAIKU_MODEL": MODEL,
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(CONTEXT),
        }

    def reading(self, file):
        return "Read", "file_path", str(file)


def summary(stream, server):
    """The prompt, as tokens and as text, and how many of its tokens came from the cache."""
    lines = (line for line in stream.splitlines() if line.startswith("data: "))
    events = [json.loads(line.removeprefix("data: ")) for line in lines]
    if reply := events[-1].get("response"):
        cached = reply["usage"]["input_tokens_details"]["cached_tokens"]
    else:
        reply = events[-2]
        cached = reply["usage"]["cache_read_input_tokens"]
    prompt = reply["prompt_token_ids"]
    text = server.post("/detokenize", json={"tokens": prompt}).json()["prompt"]
    return {"prompt": prompt, "text": text, "cached": cached}


def start_relay(path, outputs, requests):
    """Takes what the model is to say from `outputs`, and appends to `requests`."""
    transport = httpx.HTTPTransport(uds=path)
    server = httpx.Client(base_url="http://localhost", transport=transport, timeout=None)

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            text = outputs.pop(0)
            body |= {"structured_outputs": {"choice": [text]}, "return_token_ids": True}
            reply = server.post(self.path, json=body)
            requests.append(
                summary(reply.text, server) if reply.is_success else {"error": reply.text}
            )
            self.send_response(reply.status_code)
            self.send_header("content-type", reply.headers["content-type"])
            self.end_headers()
            self.wfile.write(reply.content)

    relay = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{relay.server_port}"


def main(kind, program, path, folder, markup):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "the network must be cut off"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    home, project = Path(folder, "home"), Path(folder, "project")
    home.mkdir()
    project.mkdir()
    outputs, requests, printed = [], [], []
    url = start_relay(path, outputs, requests)
    agent = {"codex": Codex, "claude": Claude}[kind](program, url, home)
    for turn in range(TURNS):
        file = project / f"tide{turn}.txt"
        file.write_text(f"High water at {turn} o'clock.\n")
        call = {"hermes": hermes, "xml": xml}[markup](*agent.reading(file))
        outputs += [f"<think>\nI must look.\n</think>\n\n{call}"]
        outputs += [f"<think>\nI have it.\n</think>\n\nAnswer {turn}."]
        result = subprocess.run(
            [*(agent.resume if turn else agent.start), f"What is in {file.name}?"],
            cwd=project,
            env={"HOME": str(home), "PATH": os.defpath, **agent.variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            timeout=900,
        )
        printed.append(result.stdout.strip() if result.returncode == 0 else result.returncode)
    print(json.dumps({"printed": printed, "requests": requests}))


if __name__ == "__main__":
    main(*sys.argv[1:])
