"""Clients that misbehave. Each checks what the server owes it, and returns what happened."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from random import Random

from . import cases
from .cases import CHAT, COMPLETIONS, MESSAGES, RESPONSES
from .client import Client, encode, expect
from .server import CONTEXT, TOKENS

Abuse = Callable[[Client, Random], Awaitable[str]]

BAD_REQUESTS = [
    (400, encode("POST", COMPLETIONS, b'{"prompt": "cut off')),
    (400, encode("POST", CHAT, b"\xff\xfe\x00")),
    (400, encode("POST", CHAT, b"[" * 1000)),
    (400, encode("POST", COMPLETIONS, {"prompt": [5] * (CONTEXT + 1)})),
    (400, encode("POST", COMPLETIONS, {"prompt": [-1]})),
    (400, encode("POST", COMPLETIONS, {"prompt": "a", "temperature": -1, "stream": True})),
    (400, encode("POST", COMPLETIONS, {"prompt": "a", "structured_outputs": {"regex": "(a"}})),
    (400, encode("POST", COMPLETIONS, {"prompt": "a", "guided_json": {"not": {}}})),
    (400, encode("POST", MESSAGES, {"messages": [{"role": "user", "content": "a"}]})),
    (400, encode("POST", RESPONSES, {"input": [{"type": "unknown"}]})),
    (400, b"This is no request.\r\n\r\n"),
    (404, encode("POST", CHAT, {"model": "another", "messages": []})),
    (404, encode("POST", RESPONSES, {"input": "a", "previous_response_id": "resp_0"})),
    (404, encode("POST", COMPLETIONS + "/0/input", {"prompt": "a"})),
    (405, encode("PUT", CHAT)),
    (413, b"POST /v1/completions HTTP/1.1\r\ncontent-length: 99999999\r\n\r\n"),
    (431, b"GET /health HTTP/1.1\r\nx: " + b"x" * 40_000 + b"\r\n\r\n"),
]


def long_request(dice: Random, **fields: object) -> bytes:
    more = dice.choice([{}, cases.constraint(dice), {"n": 2, "temperature": 1}])
    case = cases.completion(dice, max_tokens=200, min_tokens=0, ignore_eos=True, **more, **fields)
    return encode("POST", case.path, case.body)


async def bad_request(client: Client, dice: Random) -> str:
    status, request = dice.choice(BAD_REQUESTS)
    expect(b'"message"' in (await client.exchange(request)).having(status).body, "no error's body")
    return "bad requests"


async def unknown_route(client: Client, dice: Random) -> str:
    """Each is new, in case the metrics keep a series for it."""
    (await client.get(f"/v1/{dice.getrandbits(64)}")).having(404)
    return "bad requests"


async def dead_end(client: Client, dice: Random) -> str:
    """It passes every check, and fails in the engine among the others."""
    impossible = {"allowed_token_ids": [TOKENS], "structured_outputs": {"choice": ["a"]}}
    (await client.post(COMPLETIONS, {"prompt": cases.prompt(dice), **impossible})).having(400)
    return "dead ends"


async def leave_unsent(client: Client, dice: Random) -> str:
    request = long_request(dice)
    (await client.send(request[: dice.randrange(1, len(request))])).close()
    return "disconnects within a request"


async def leave_waiting(client: Client, dice: Random) -> str:
    with closing(await client.send(long_request(dice, stream=dice.random() < 0.5))):
        await asyncio.sleep(dice.random() / 100)
    return "disconnects before a reply"


async def leave_stream(client: Client, dice: Random) -> str:
    """With a reset, if there are unread bytes."""
    with closing(await client.send(long_request(dice, stream=True))) as connection:
        (await connection.read_head()).having(200)
        connection.stop_reading()
        await asyncio.sleep(dice.random() / 200)
    return "disconnects within a stream"


async def leave_parked(client: Client, dice: Random) -> str:
    case = cases.completion(dice, stream=True, resumable=True)
    with closing(await client.send(encode("POST", case.path, case.body))) as connection:
        (await connection.read_head()).having(200)
        await connection.reader.readuntil(b'"finish_reason":"')
        await asyncio.sleep(dice.random() / 2)
    return "disconnects while parked"


async def stall_reading(client: Client, dice: Random) -> str:
    case = cases.bulky(dice)
    request = encode("POST", case.path, {**case.body, "stream": True})
    with closing(await client.send(request, narrow=True)) as connection:
        connection.stop_reading()
        # The server's close waits behind all that is unread. A write finds it out.
        while not connection.writer.is_closing():
            connection.writer.write(b" ")
            await asyncio.sleep(0.25)
        with suppress(ConnectionError):
            await connection.writer.wait_closed()
    return "stalled readers dropped"


async def stall_sending(client: Client, dice: Random) -> str:
    with closing(await client.send(long_request(dice)[:-10])) as connection:
        (await connection.read()).having(408)
    return "stalled senders refused"


# With how many requests there are to each.
ABUSES: list[tuple[Abuse, int]] = [
    (bad_request, 20),
    (unknown_route, 100),
    (dead_end, 100),
    (leave_unsent, 100),
    (leave_waiting, 50),
    (leave_stream, 50),
    (leave_parked, 100),
    (stall_reading, 400),
    (stall_sending, 400),
]
