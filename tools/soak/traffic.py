"""Sends bursts of cases and abuse, kills workers, and keeps the record."""

import asyncio
import json
import os
import signal
import time
from collections import Counter
from collections.abc import Awaitable
from contextlib import closing
from random import Random

from . import cases, replies
from .abuse import ABUSES
from .client import Json, encode, expect
from .replies import Reply
from .server import CONTEXT, PATIENCE, Server

RESTARTS = "lockstep:worker_restarts_total"
STORE_BYTES = 256 << 20
PADDING = 256 << 10  # What a large stored response holds, on average.

SENDINGS = 10  # Of each case, on average.
BURSTS = [1, 4, 16, 32, 64]
MOST_OPEN = 192  # A server that falls behind makes the soak longer, not its queue.
REQUESTS_TO_A_PAUSE = 400
SIGNALS = [signal.SIGKILL, signal.SIGSTOP, signal.SIGKILL, signal.SIGSEGV]


def difference(first: Reply, second: Reply) -> str:
    a, b = (json.dumps(reply, sort_keys=True) for reply in (first, second))
    start = max(0, len(os.path.commonprefix([a, b])) - 60)
    return f"...{a[start : start + 150]} against ...{b[start : start + 150]}"


class Traffic:
    """Each case is sent several times in different ways, and must always get its first reply.
    So a recheck of the first replies covers them all."""

    def __init__(self, server: Server, requests: int, seed: int) -> None:
        self.happened: Counter[str] = Counter()
        self.faults: list[str] = []
        self.first_replies: dict[int, Reply] = {}
        self._server = server
        self._client = server.client
        self._cases = max(requests // SENDINGS, 4 * len(cases.KINDS))
        self._dice = Random(seed)
        self._sent = 0
        self._open = 0  # Of the cases.
        self._tasks: set[asyncio.Task[None]] = set()
        self._killing = False

    async def send(self, count: int, rate: float, kills: int) -> None:
        """So many cases, at `rate` a second or as fast as the server goes. The kills are spread
        evenly over them."""
        began, first, killed = time.monotonic(), self._sent, 0
        while (done := self._sent - first) < count and not self.faults:
            await asyncio.sleep(began + done / rate - time.monotonic())
            while self._open > MOST_OPEN and not self.faults:
                await asyncio.sleep(0.02)
            kill = killed * count < kills * (done + 1) and not self._killing
            for _ in range(min(max(BURSTS) if kill else self._dice.choice(BURSTS), count - done)):
                self._send_one()
            if kill:
                killed += 1
                self._killing = True
                self._start("a kill", self._kill_worker())
        while self._killing and not self.faults:
            await asyncio.sleep(0.02)

    async def finish(self) -> None:
        while self._tasks and not self.faults:
            await asyncio.sleep(0.02)

    async def fill_store(self) -> None:
        """Until the first response has had to make room."""
        body = {"input": "a", "max_output_tokens": 1, "metadata": {"a": "a" * PADDING}}
        first = (await self._client.post(cases.RESPONSES, body)).json()["id"]
        for _ in range(STORE_BYTES // PADDING):
            (await self._client.post(cases.RESPONSES, body)).having(200)
        (await self._client.get(f"{cases.RESPONSES}/{first}")).having(404)

    def _send_one(self) -> None:
        dice = Random(self._dice.getrandbits(64))
        pause = self._sent % REQUESTS_TO_A_PAUSE == 0
        number = -1 - dice.randrange(SENDINGS) if pause else dice.randrange(self._cases)
        self._open += 1
        self._start(f"case {number}", self._ask(number, dice))
        for phase, (abuse, interval) in enumerate(ABUSES):
            if self._sent % interval == phase:
                self._start(abuse.__name__, abuse(self._client, Random(dice.getrandbits(64))))
        self._sent += 1

    def _start(self, name: str, work: Awaitable[str]) -> None:
        async def record() -> None:
            try:
                outcome = await asyncio.wait_for(work, PATIENCE)
                self.happened[outcome] += 1
            except Exception as error:
                self.faults.append(f"{name}: {error!r}")

        task = asyncio.create_task(record())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)

    def _manner(self, number: int, case: cases.Case, dice: Random) -> Json:
        """Fields that must not change a reply."""
        manner: Json = {"priority": dice.choice([0, 0, -1, 1])}
        if dice.random() < 0.5:
            manner |= replies.streamed(case)
        if dice.random() < 0.1:
            manner["cache_salt"] = str(dice.getrandbits(64))
        if dice.random() < 0.2:
            manner["num_speculative_tokens"] = dice.randrange(4)
        known = self.first_replies.get(number, [{}])[0]
        if (text := known.get("text") or known.get("message", {}).get("content")) and number % 3:
            cut = dice.randrange(len(text))
            manner["prediction"] = {"type": "content", "content": f"{text[:cut]}?{text[cut:]}"}
        if case.path == cases.RESPONSES and dice.random() < 0.15:
            manner["metadata"] = {"a": "a" * dice.randrange(2 * PADDING)}  # Turns the store over.
        return manner

    async def _ask(self, number: int, dice: Random) -> str:
        case = cases.case(number)
        manner = self._manner(number, case, dice)
        if number < 0:
            reply = await self._read_after_a_pause(case, manner)
        elif case.chunks:
            reply = await replies.feed(self._client, case, manner, dice.choice([0, 0.01, 0.3]))
        else:
            reply = await replies.ask(self._client, case, manner)
        self._open -= 1
        first = self.first_replies.setdefault(number, reply)
        if reply != first:
            self.faults.append(f"case {number} got two replies: {difference(reply, first)}")
        self._tally(case, manner, reply)
        return "replies"

    async def _read_after_a_pause(self, case: cases.Case, manner: Json) -> Reply:
        request = encode("POST", case.path, {**case.body, **manner, **replies.streamed(case)})
        with closing(await self._client.send(request, narrow=True)) as connection:
            head = await connection.read_head()
            transport = connection.stop_reading()
            await asyncio.sleep(0.5)
            transport.resume_reading()
            whole = replies.assemble(case.path, await connection.read_body(head))
        self.happened["readers that paused"] += 1
        return replies.promised(case.path, whole)

    def _tally(self, case: cases.Case, manner: Json, reply: Reply) -> None:
        first, prompt = reply[0], case.body.get("prompt", [])
        features = {
            f"{case.path}, {'streamed' if 'stream' in manner else 'whole'}": True,
            "with a constraint": "structured_outputs" in case.body,
            "with a complete call": first.get("finish_reason") == "tool_calls",
            "with reasoning": "reasoning" in first.get("message", {}),
            "with several choices": case.body.get("n") and len(reply) > 1,
            "with log-probabilities": "logprobs" in first,
            "with streaming input": case.chunks and len(reply) > 1,
            "with a stored turn": case.sequel and len(reply) > 1,
            "up to the length limit": len(prompt) + len(first["token_ids"]) == CONTEXT,
        }
        self.happened.update(name for name, present in features.items() if present)

    async def _kill_worker(self) -> str:
        """Only until the workers are back may /health fail."""
        server = self._server
        (await self._client.get("/health")).having(200)
        metrics = await server.metrics()
        while self._open and not metrics.total("vllm:num_requests_running"):
            metrics = await server.metrics()
        how = SIGNALS[self.happened["workers killed or frozen"] % len(SIGNALS)]
        os.kill(self._dice.choice(server.workers()), how)
        self.happened["requests open at a kill"] += self._open
        while (await server.metrics()).total(RESTARTS) == metrics.total(RESTARTS):
            health = await self._client.get("/health")
            expect(health.status == 200 or b"restarting" in health.body, f"/health: {health}")
            self.happened["503s of /health in a restart"] += health.status == 503
            await asyncio.sleep(0.02)
        self._killing = False
        return "workers killed or frozen"
