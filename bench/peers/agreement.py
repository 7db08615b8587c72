"""Checks that the servers compute the same function from a shape's files, before they are timed."""

import statistics
import sys

from peers.divergence import divergence
from peers.models import random_model
from peers.random_model import RESERVED
from peers.servers import Failure, Launch
from peers.session import Session

VOCABULARY = 1024
# The layers and their heads stay as they are.
MINIATURE = {
    "hidden_size": 512,
    "intermediate_size": 256,
    "moe_intermediate_size": 64,
    "num_experts": 16,  # With many more, rounding would change the choice for most tokens.
    "vocab_size": VOCABULARY,
    "vocab_size_per_layer_input": VOCABULARY,
}
TOKENS = list(range(RESERVED, RESERVED + 32))
TOP = 64
LIMIT = 1e-3  # Nats. Rounding gives under a tenth of this.


def check_agreement(session: Session, name: str, layers: int | None) -> None:
    """Uses a narrow copy in 16 bits, since quantisation would hide a difference. The median passes
    over the few tokens at which rounding changes the choice of experts."""
    model = random_model(session.cache, name, layers, **MINIATURE)
    scores = []
    for server in session.servers:
        flags = f"{server.plain} --max-logprobs {TOP}" if server is session.ours else None
        launch = Launch(model, "bf16", session.threads, flags=flags, merged=True)
        with server.start(launch) as process:
            process.first_token()
            scores.append(server.logprobs(process, TOKENS, TOP))
    for peer, theirs in zip(session.peers, scores[1:], strict=True):
        apart = statistics.median(map(divergence, scores[0], theirs))
        report = f"{peer.name} is {apart:.1e} nats from {session.ours.name} on a narrow {name}."
        if not apart < LIMIT:
            raise Failure(f"{report} They do not compute the same model, so it is not timed.")
        print(report, file=sys.stderr)
