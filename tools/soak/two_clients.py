"""One API key sends the heaviest requests that the limits allow, while another's are watched."""

import asyncio
import json
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from . import cases, heavy, replies
from .client import LAST_CHUNK, Client, Json, encode, join_chunks
from .replies import Reply
from .report import Report
from .server import PATIENCE, PLAIN, Server, serving
from .traffic import difference

MOST_BYTES = 1 << 30
LONGEST_PAUSE = 1.0  # In seconds of the serving process's CPU time.

# The drafter that remembers replies. It drafts whenever it has a match of three tokens.
SUFFIX = {"method": "suffix", "num_speculative_tokens": 4, "adaptive": False}
LONG = ["--max-model-len", heavy.CONTEXT]
FLAGS = [
    *(*LONG, "--api-key", "heavy", "light", "--enable-prompt-tokens-details"),
    *("--speculative-config", json.dumps({**SUFFIX, "prompt_lookup_min": 3})),
]


def reuse(reply: Json) -> tuple[int, int]:
    """How many tokens came from the cache, and how many were drafted."""
    usage = reply["usage"]
    details = usage["completion_tokens_details"]
    drafted = details["accepted_prediction_tokens"] + details["rejected_prediction_tokens"]
    return usage["prompt_tokens_details"]["cached_tokens"], drafted


class LightClient:
    """Each of its methods runs until it is stopped, and any reply but a 200 is a fault."""

    def __init__(self, server: Server) -> None:
        self.replies: list[tuple[cases.Case, Reply]] = []
        self.tally: Counter[str] = Counter()
        self.pauses = [0.0]  # The longest of each stage.
        self.longest_start = 0.0
        self.stopped = False
        self._server = server
        self._client = Client(server.port, "light")

    def end_stage(self) -> float:
        self.pauses.append(0.0)
        return self.pauses[-2]

    async def stream(self) -> None:
        while not self.stopped:
            dice = Random(len(self.replies))
            more = dice.choice([{"ignore_eos": True}, cases.constraint(dice)])
            case = cases.completion(dice, max_tokens=60, min_tokens=0, **more)
            request = encode("POST", case.path, {**case.body, **replies.streamed(case)})
            last = self._server.cpu_seconds()
            with closing(await self._client.send(request)) as connection:
                head, data = (await connection.read_head()).having(200), b""
                self.longest_start = max(self.longest_start, self._server.cpu_seconds() - last)
                while not data.endswith(LAST_CHUNK):
                    last = self._server.cpu_seconds()
                    data += await connection.reader.readuntil(b"\r\n")
                    self.pauses[-1] = max(self.pauses[-1], self._server.cpu_seconds() - last)
            head.body = join_chunks(data)
            self.replies.append(
                (case, replies.promised(case.path, replies.assemble(case.path, head)))
            )
            self.tally["streams"] += 1

    async def ask(self) -> None:
        """Every kind of request of the mixed traffic."""
        while not self.stopped:
            case = cases.case(self.tally["cases"])
            self.tally["cases"] += 1
            if case.chunks:
                self.replies.append((case, await replies.feed(self._client, case, {}, 0)))
            else:
                self.replies.append((case, await replies.ask(self._client, case, {})))

    async def repeat(self, other: Client) -> None:
        """Sends what the other client has just sent, salt and all. Neither prompt nor reply repeats
        itself, so a cache hit or a draft can come only from the other's. That one then sends it
        again, to show that both were to be had."""
        dice = Random(0)
        while not self.stopped:
            body = {
                "prompt": dice.sample(range(3, 400), 80),
                "cache_salt": str(dice.random()),
                "max_tokens": 12,
                "temperature": 0,
                "logit_bias": dict.fromkeys(range(400, 500), 100),
                "repetition_penalty": 1000,
            }
            if (await other.post(cases.COMPLETIONS, body)).status != 200:
                await asyncio.sleep(0.1)
                continue
            hits, drafts = reuse((await self._client.post(cases.COMPLETIONS, body)).json())
            self.tally.update(repeats=1, hits=hits, drafts=drafts)
            if (again := await other.post(cases.COMPLETIONS, body)).status == 200:
                hits, drafts = reuse(again.json())
                self.tally.update(own_hits=hits, own_drafts=drafts)


async def weigh_down(
    server: Server, client: heavy.HeavyClient, light: LightClient, seconds: float
) -> None:
    """Sends each kind in turn, so that it is admitted, and then all at once for as long."""

    def show(stage: str) -> None:
        peak, pause = server.peak_memory() / 2**20, light.end_stage()
        print(f"  {stage:<40}peak {peak:4.0f} MiB   pause {pause:.2f} s", flush=True)

    await client.fill_store()
    show("a full store")
    for kind in heavy.KINDS:
        await client.send(kind, seconds / 2 / len(heavy.KINDS))
        await client.catch_up()
        show(kind.name)
    end = time.monotonic() + seconds / 2

    async def keep_sending(kind: heavy.Kind) -> None:
        while (left := end - time.monotonic()) > 0:
            await client.send(kind, left)
            await asyncio.sleep(0.5)

    await asyncio.gather(*map(keep_sending, heavy.KINDS))
    show("all at once")


async def run(program: Path, logs: Path, seconds: float, report: Report) -> None:
    print("Two clients:")
    for kind in heavy.KINDS:
        kind.request(0)  # Now, since making one would hold up the watch on the streams.
    async with serving(program, logs / "clients.log", FLAGS, store=True) as server:
        other = Client(server.port, "heavy")
        sender, light = heavy.HeavyClient(other), LightClient(server)

        async def load() -> None:
            await weigh_down(server, sender, light, seconds)
            light.stopped = True

        watched = (light.stream(), light.ask(), light.repeat(other))
        await asyncio.wait_for(asyncio.gather(load(), *watched), seconds + 2 * PATIENCE)
        peak = server.peak_memory()

    for outcome in ("served", "refused", "abandoned"):
        count = sum(n for (_, each), n in sender.outcomes.items() if each == outcome)
        report.show(f"heavy requests {outcome}", count)
    admitted = {name for name, outcome in sender.outcomes if outcome != "refused"}
    report.faults("kinds never admitted", [k.name for k in heavy.KINDS if k.name not in admitted])
    report.show("peak MiB of the serving process", peak / 2**20, peak < MOST_BYTES)
    tally, pause = light.tally, max(light.pauses)
    report.some("streams of the light client", tally["streams"])
    report.show("their longest pause, in CPU seconds", f"{pause:.2f}", pause < LONGEST_PAUSE)
    report.show("their longest wait to start", f"{light.longest_start:.2f}")
    report.some("requests that it repeated after the other", tally["repeats"])
    report.none("its cached tokens in those", tally["hits"])
    report.none("its draft tokens in those", tally["drafts"])
    report.some("the other's, from the cache, on a repeat", tally["own_hits"])
    report.some("the other's, drafted, on a repeat", tally["own_drafts"])

    changed = []
    async with serving(program, logs / "alone.log", [*LONG, *PLAIN], store=True) as plain:
        for case, reply in light.replies:
            if reply != (alone := await replies.ask_plainly(plain.client, case)):
                changed.append(difference(reply, alone))
    report.some("its replies, rechecked alone", len(light.replies))
    report.faults("those with another reply there", changed)
