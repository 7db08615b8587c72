"""An HTTP client that costs less than the server it loads, and can be made to misbehave."""

import asyncio
import json
import socket
from dataclasses import dataclass
from typing import Any

HOST = "127.0.0.1"
LAST_CHUNK = b"\r\n0\r\n\r\n"  # Events hold no carriage return, so nothing else looks like it.
LONGEST_BODY = 1 << 26
KEPT_CONNECTIONS = 16

Json = dict[str, Any]


class Fault(Exception):
    """The server broke a promise. The message says which."""


def expect(condition: object, message: str) -> None:
    if not condition:
        raise Fault(message)


def encode(method: str, path: str, body: Json | bytes = b"") -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"{method} {path} HTTP/1.1\r\nhost: {HOST}\r\ncontent-length: {len(data)}\r\n\r\n"
    return head.encode() + data


def join_chunks(data: bytes) -> bytes:
    parts, start = [], 0
    while size := int(data[start : (line := data.index(b"\r\n", start))], 16):
        parts.append(data[line + 2 : line + 2 + size])
        start = line + 4 + size
    return b"".join(parts)


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes = b""

    def having(self, status: int) -> "Response":
        expect(self.status == status, f"{self.status} instead of {status}: {self.body[:300]!r}")
        return self

    def json(self) -> Json:
        return dict(json.loads(self.having(200).body))

    def events(self) -> list[Any]:
        """The data of each. OpenAI's `[DONE]` is None."""
        *events, rest = self.having(200).body.split(b"\n\n")
        expect(not rest, f"a stream ends within an event: {rest[:300]!r}")
        data = (event.partition(b"data: ")[2] for event in events)
        return [None if text == b"[DONE]" else json.loads(text) for text in data]


@dataclass
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def read_head(self) -> Response:
        first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().splitlines()[:-1]
        return Response(int(first.split()[1]), dict(line.split(": ", 1) for line in lines))

    async def read_body(self, response: Response) -> Response:
        if length := response.headers.get("content-length"):
            response.body = await self.reader.readexactly(int(length))
        else:
            response.body = join_chunks(await self.reader.readuntil(LAST_CHUNK))
        return response

    async def read(self) -> Response:
        return await self.read_body(await self.read_head())

    def stop_reading(self) -> asyncio.Transport:
        transport = self.writer.transport
        assert isinstance(transport, asyncio.Transport)
        transport.pause_reading()
        return transport

    def close(self) -> None:
        self.writer.transport.abort()


class Client:
    """Keeps a few connections open, so that some live for thousands of requests and others for
    one."""

    def __init__(self, port: int, key: str | None = None) -> None:
        self._port = port
        self._authorization = f"\r\nauthorization: Bearer {key}\r\n" if key else "\r\n"
        self._idle: list[Connection] = []
        self.requests = 0

    async def send(self, request: bytes, narrow: bool = False) -> Connection:
        """On a connection of its own. A `narrow` one is full after some tens of KiB."""
        plug = socket.socket()
        plug.setblocking(False)
        plug.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if narrow:
            plug.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            plug.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536
            )  # Sizes the sender's buffer.
        await asyncio.get_running_loop().sock_connect(plug, (HOST, self._port))
        connection = Connection(*await asyncio.open_connection(sock=plug, limit=LONGEST_BODY))
        self._write(connection, request)
        return connection

    async def exchange(self, request: bytes) -> Response:
        if self._idle:
            self._write(connection := self._idle.pop(0), request)
        else:
            connection = await self.send(request)
        try:
            response = await connection.read()
        except BaseException:
            connection.close()
            raise
        if response.headers["connection"] == "keep-alive" and len(self._idle) < KEPT_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        return response

    async def get(self, path: str) -> Response:
        return await self.exchange(encode("GET", path))

    async def post(self, path: str, body: Json | bytes) -> Response:
        return await self.exchange(encode("POST", path, body))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _write(self, connection: Connection, request: bytes) -> None:
        self.requests += 1
        connection.writer.write(request.replace(b"\r\n", self._authorization.encode(), 1))
