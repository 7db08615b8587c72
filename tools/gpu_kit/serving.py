"""Serves tiny models with drafters on the GPU, and compares their replies with plain ones."""

import contextlib
import http.client
import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .session import Failure, Session

HOST = "127.0.0.1"
FIXTURES = "tests/fixtures"
MXFP4 = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}
# The start of each model's launch line, and its drafter.
MODELS = {
    "dense": (
        [f"{FIXTURES}/drafters/dense"],
        {"method": "eagle3", "model": f"{FIXTURES}/drafters/eagle3"},
    ),
    "hybrid": ([f"{FIXTURES}/drafters/hybrid"], {"method": "mtp"}),
    "gpt-oss": (
        [
            *(f"{FIXTURES}/parallel/gpt_oss", "--load-format", "dummy", "--kv-cache-dtype", "fp8"),
            *("--hf-overrides", json.dumps({"quantization_config": MXFP4})),
        ],
        {"method": "dflash", "model": f"{FIXTURES}/parallel/dflash"},
    ),
}
SMALL = ["--max-model-len", "128", "--num-gpu-blocks-override", "512", "--max-num-seqs", "16"]

Body = dict[str, Any]


def requests(count: int, length: int) -> list[Body]:
    """Greedy and sampled. Some allow only two tokens, so that random weights accept drafts too."""
    return [
        {
            "prompt": [10 + (7 * i + 13 * t) % 400 for t in range(3 + 5 * i)],
            "max_tokens": length,
            "ignore_eos": True,
            "temperature": 0.8 * (i % 3 != 1),
            "seed": i,
            "logprobs": 2,
            "return_token_ids": True,
            **({"allowed_token_ids": [10, 11]} if i % 2 == 0 else {}),
        }
        for i in range(count)
    ]


@contextlib.contextmanager
def server(session: Session, model: list[str], device: str, speculation: Body) -> Iterator[int]:
    """Gives its port."""
    line = [str(session.programs["lockstep"]), "serve", *model, *SMALL, "--device", device]
    line += ["--host", HOST, "--port", "0", "--threads", "1"]
    line += ["--numerics", "portable" if session.portable else "native"]
    line += ["--speculative-config", json.dumps(speculation)]
    with session.start(line, HF_HUB_OFFLINE="1") as (process, *files):

        def log() -> str:
            return "".join(file.read_text(errors="replace") for file in files)

        def wait_until(condition: Callable[[], bool]) -> None:
            while not condition():
                if not session.seconds_left():
                    raise Failure("the time ran out")
                time.sleep(0.05)

        wait_until(lambda: process.poll() is not None or "startup complete" in log())
        if process.poll() is not None:
            last_words = log().strip().rpartition("\n")[2]
            raise Failure(f"the server did not start: {last_words}")
        yield int(re.findall(rf"Serving .* on http://{HOST}:(\d+)", log())[0])
        # A worker that faults is replaced, and no reply would show it.
        if error := re.search(r" ERROR (.*)", log()):
            raise Failure(f"the server logged an error: {error[1]}")
        process.terminate()
        wait_until(lambda: process.poll() is not None)


def complete(session: Session, port: int, body: Body) -> Body:
    connection = http.client.HTTPConnection(HOST, port, timeout=session.seconds_left() + 0.01)
    try:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/completions", json.dumps(body), headers)
        response = connection.getresponse()
        reply: Body = json.loads(response.read())
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"a request got no reply: {error}") from error
    finally:
        connection.close()
    if response.status != 200:
        raise Failure(f"a request got status {response.status}: {reply}")
    return reply


def compare(expected: list[Body], actual: list[Body]) -> None:
    for i, (plain, reply) in enumerate(zip(expected, actual, strict=True)):
        for field in ("system_fingerprint", "choices"):
            if reply[field] != plain[field]:
                raise Failure(f"reply {i} differs from the plain server's in `{field}`")


def count_drafts(replies: list[Body]) -> tuple[int, int]:
    """The accepted and the rejected, of which there must be some."""
    details = [reply["usage"]["completion_tokens_details"] for reply in replies]
    accepted = sum(each["accepted_prediction_tokens"] for each in details)
    rejected = sum(each["rejected_prediction_tokens"] for each in details)
    if not accepted or not rejected:
        raise Failure(f"{accepted} draft tokens were accepted and {rejected} rejected")
    return accepted, rejected


def serve_one(session: Session, model: list[str], drafter: Body) -> str:
    bodies = requests(2, 8) if session.emulated else requests(12, 48)
    # Tensor cores have bits of their own, which the equality stage holds to the scalar recipes.
    reference = "cpu" if session.portable else "cuda"
    with server(session, model, reference, {"num_speculative_tokens": 0}) as port:
        expected = [complete(session, port, body) for body in bodies]
    speculation = {**drafter, "num_speculative_tokens": 3, "adaptive": False}
    with server(session, model, "cuda", speculation) as port:
        with ThreadPoolExecutor(len(bodies)) as pool:
            drafted = list(pool.map(lambda body: complete(session, port, body), bodies))
        plain = [complete(session, port, {**body, "num_speculative_tokens": 0}) for body in bodies]
    compare(expected, plain)
    compare(expected, drafted)
    accepted, rejected = count_drafts(drafted)
    return (
        f"{len(bodies)} replies equal a plain server's on {reference}, alone and in a batch with "
        f"{drafter['method']} ({accepted} draft tokens accepted, {rejected} rejected)"
    )


def serve(session: Session) -> None:
    failed = []
    for name, (model, drafter) in MODELS.items():
        try:
            session.say(f"  {name}: {serve_one(session, model, drafter)}")
        except Failure as failure:
            session.say(f"  {name}: {failure}")
            failed.append(name)
    if failed:
        raise Failure(", ".join(failed))
