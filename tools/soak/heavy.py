"""The heaviest requests that the limits allow, and a client that sends them."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

from .cases import CHAT, COMPLETIONS, RESPONSES
from .client import Client, Connection, Json, encode, expect
from .traffic import STORE_BYTES

CONTEXT = 2048
BODY = (16 << 20) - 1000
CHOICES = 1024
WORD = " " + "e" * (BODY // 8 - 1)
HELLO = [{"role": "user", "content": "a"}]
CUT = {"truncate_prompt_tokens": 1000, "max_tokens": 1}
WIDE = {"prompt": [5], "n": CHOICES, "max_tokens": 1500, "ignore_eos": True}


def post(path: str, body: Json) -> bytes:
    return encode("POST", path, json.dumps(body, separators=(",", ":")).encode())


def once(path: str, body: Callable[[], Json]) -> Callable[[int], bytes]:
    made = cache(lambda: post(path, body()))
    return lambda _: made()


def large_schema(variant: int) -> bytes:
    """Each variant is compiled anew."""
    fields = {f"f{variant}_{i}": {"type": "string", "maxLength": 20} for i in range(300)}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return post(COMPLETIONS, {**WIDE, "ignore_eos": False, "structured_outputs": {"json": schema}})


def many_options(variant: int) -> bytes:
    options = [f"{i * 2654435761 % 10**9} {variant}" for i in range(15_000)]
    constraint = {"structured_outputs": {"choice": options}}
    return post(COMPLETIONS, {"prompt": [5], "stream": True, "resumable": True, **constraint})


@dataclass(frozen=True)
class Kind:
    name: str
    request: Callable[[int], bytes]  # By the number of the sending.
    reads: bool = True  # Otherwise it keeps the connection, and reads only the head.
    copies: int = 1


def tool(values: list[Json]) -> Json:
    return {"type": "function", "function": {"name": "f", "parameters": {"enum": values}}}


KINDS = [
    Kind("16 MiB of token ids", once(COMPLETIONS, lambda: {"prompt": [5] * (BODY // 2), **CUT})),
    Kind("16 MiB in the longest words", once(COMPLETIONS, lambda: {"prompt": WORD * 8, **CUT})),
    Kind(
        "16 MiB to tokenise, unread",
        once("/tokenize", lambda: {"prompt": "~ |" * (BODY // 3), "return_token_strs": True}),
        reads=False,
    ),
    Kind(
        "16 MiB in one message",
        once(CHAT, lambda: {"messages": [{"role": "user", "content": "a " * (BODY // 2)}], **CUT}),
    ),
    Kind(
        "2^19 JSON values in a tool",
        once(CHAT, lambda: {"messages": HELLO, "tools": [tool([{"a": ""}] * 262_000)], **CUT}),
    ),
    Kind(
        "16 MiB to detokenise, unread",
        once("/detokenize", lambda: {"tokens": [0] * (1 << 20) + [5] * (3 << 20)}),
        reads=False,
    ),
    Kind(
        "64 MiB of echo, unread",
        once(COMPLETIONS, lambda: {"prompt": [0] * 2000, "n": CHOICES, "echo": True}),
        reads=False,
    ),
    Kind(
        "a stored response of 16 MiB",
        once(
            RESPONSES, lambda: {"input": "a", "max_output_tokens": 1, "metadata": {"a": "a" * BODY}}
        ),
    ),
    Kind(
        "scores of 400 long prompts",
        once(COMPLETIONS, lambda: {"prompt": [5] * 2000, "n": 400, "prompt_logprobs": 20}),
    ),
    Kind("2^25 scores, whole", once(COMPLETIONS, lambda: {**WIDE, "logprobs": 20})),
    Kind(
        "2^25 scores, unread",
        once(COMPLETIONS, lambda: {**WIDE, "logprobs": 20, "stream": True}),
        reads=False,
    ),
    Kind(
        "2^24 bytes of stop strings",
        once(COMPLETIONS, lambda: {**WIDE, "stop": [f"{i:02}" * 500 for i in range(16)]}),
    ),
    Kind(
        "2^24 listed ids",
        once(COMPLETIONS, lambda: {**WIDE, "allowed_token_ids": [*range(3, 403)] * 40}),
    ),
    Kind("2^20 bad words", once(COMPLETIONS, lambda: {**WIDE, "bad_words": ["the"] * 1024})),
    Kind("a large schema", large_schema),
    Kind("parked choices among 15,000", many_options, reads=False, copies=30),
    Kind(
        "parked requests with large fields",
        once(
            COMPLETIONS,
            lambda: {"prompt": [5], "stream": True, "resumable": True, "a": [[]] * 200_000},
        ),
        reads=False,
        copies=8,
    ),
    Kind("more choices than the queue holds", once(COMPLETIONS, lambda: WIDE), copies=18),
]


class HeavyClient:
    """Counts what became of each kind. A 503 is in order: it may be asking for too much."""

    def __init__(self, client: Client) -> None:
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self._client = client
        self._sent = 0

    async def fill_store(self) -> None:
        """With one conversation that is as long as can be, and then to the brim."""
        turn: Json = {"input": WORD * 2, "truncation": "auto", "max_output_tokens": 1}
        while (reply := await self._client.post(RESPONSES, turn)).status == 200:
            turn["previous_response_id"] = reply.json()["id"]
        expect(b"conversation" in reply.having(400).body, f"{reply.body[:300]!r}")
        padded = {"input": "a", "max_output_tokens": 1, "metadata": {"a": WORD}}
        for _ in range(STORE_BYTES // len(WORD)):
            (await self._client.post(RESPONSES, padded)).having(200)

    async def catch_up(self) -> None:
        """Large bodies are read in order, so after this one no earlier one holds any room."""
        (await self._client.post("/detokenize", {"tokens": [5], "padding": WORD})).having(200)

    async def send(self, kind: Kind, seconds: float) -> None:
        """Leaves after so long, if the request has not ended."""
        await asyncio.gather(*(self._send_one(kind, seconds) for _ in range(kind.copies)))

    async def _send_one(self, kind: Kind, seconds: float) -> None:
        self._sent += 1
        outcome = "abandoned"
        with (
            closing(await self._client.send(kind.request(self._sent))) as connection,
            suppress(TimeoutError, ConnectionError, asyncio.IncompleteReadError),
        ):
            async with asyncio.timeout(seconds):
                head = await connection.read_head()
                outcome = "served" if head.status == 200 else "refused"
                if head.status not in (200, 503):
                    body = (await connection.read_body(head)).body
                    expect(b"compile" in body, f"{kind.name}: {head.status} {body[:300]!r}")
                elif head.status == 200 and "content-length" not in head.headers:
                    await (discard(connection) if kind.reads else stall(connection))
        self.outcomes[kind.name, outcome] += 1


async def discard(connection: Connection) -> None:
    while (data := await connection.reader.read(1 << 20)) and not data.endswith(b"0\r\n\r\n"):
        pass


async def stall(connection: Connection) -> None:
    connection.stop_reading()
    await asyncio.Event().wait()
