"""The section that measures how far quantisation moves a real model's probabilities."""

import json
import statistics
from collections.abc import Iterator

from peers.divergence import Logprobs, divergence
from peers.models import real_model
from peers.results import Comparison
from peers.servers import Launch, Server
from peers.session import Session
from peers.speed import EDITS

TOKENS = 64  # Of each text.
TOP = 256


def quality(session: Session) -> Iterator[Comparison]:
    """Each text is a pair. The figures do not depend on the machine's load."""
    model = real_model(session.cache)
    texts: list[list[int]] = []

    def score(server: Server, format_name: str, flags: str = "") -> list[list[Logprobs]]:
        if server is session.ours:
            flags += f" --max-logprobs {TOP}"
        with server.start(Launch(model, format_name, session.threads, flags=flags)) as process:
            process.first_token()
            if not texts:
                for edit in json.loads(EDITS.read_text()):
                    texts.append(process.post("/tokenize", prompt=edit["text"])["tokens"][:TOKENS])
            return [server.logprobs(process, tokens, TOP) for tokens in texts]

    reference = score(session.ours, "bf16", "--dtype float32")
    for format_name in ("int8", "int4"):
        result = Comparison("KL from float32", model.label, format_name, "nats", 1.1, True)
        for server in session.servers:
            for expected, found in zip(reference, score(server, format_name), strict=True):
                pairs = zip(expected, found, strict=True)
                result.add(server.name, statistics.fmean(divergence(*pair) for pair in pairs))
        yield result
