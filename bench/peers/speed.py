"""The sections that time servers."""

import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from peers.agreement import check_agreement
from peers.models import LARGER, SHAPES, Model, random_model, real_model
from peers.results import Comparison, OwnFigure, Spread
from peers.servers import Failure, Launch, Process, Server
from peers.session import Report, Session, in_turn

DENSE = "Qwen3-0.6B"
FEW_LAYERS = 4
STREAMS = 16
EDITS = SHAPES.parent / "prompts" / "editing.json"
CHATS = EDITS.with_name("chat.json")

Requests = list[dict[str, object]]


def decoding_rate(report: Report) -> float:
    return 1e3 / float(report["time_per_token_ms"]["mean"])


def prefill_rate(report: Report) -> float:
    return 1e3 * float(report["prompt_tokens"] / report["time_to_first_token_ms"]["mean"])


def contenders(processes: list[Process], rates: Comparison) -> list[Process]:
    """Long measurements go on without a peer that has shown under half of another's speed."""
    ours, *peers = processes
    if not rates.samples:
        return processes
    best = {peer: max(rates.samples[peer.name]) for peer in peers}
    return [ours, *(peer for peer in peers if 2 * best[peer] > max(best.values()))]


def one_stream(
    session: Session,
    model: Model,
    format_name: str,
    targets: tuple[float, float],
    merged: bool = False,
) -> Iterator[Comparison]:
    decoding = Comparison("Decoding", model.label, format_name, "tokens/s", targets[0])
    prefill = replace(decoding, what="Prefill of 512", target=targets[1], samples={})
    launch = Launch(model, format_name, session.threads, merged=merged)
    with session.running([(server, launch) for server in session.servers]) as processes:
        for turn in session.rounds(5):
            for process in in_turn(processes, turn):
                with process.awake():
                    report = session.fixed_lengths(process, prompt=16, reply=40, seed=2 * turn + 1)
                decoding.add(process.name, decoding_rate(report))
            for process in in_turn(processes, turn):
                with process.awake():
                    report = session.fixed_lengths(process, prompt=512, reply=1, seed=2 * turn + 2)
                prefill.add(process.name, prefill_rate(report))
    yield from (decoding, prefill)


def plain(session: Session) -> Iterator[Comparison]:
    model = random_model(session.cache, DENSE)
    yield from one_stream(session, model, "int8", (1.15, 1.4))
    yield from one_stream(session, model, "int4", (1.15, 1.4))
    yield from one_stream(session, model, "bf16", (1.0, 1.0))


def hybrid(session: Session) -> Iterator[Comparison]:
    yield from one_stream(session, random_model(session.cache, "Qwen3.5-0.8B"), "int8", (1.0, 1.0))


def experts(session: Session) -> Iterator[Comparison]:
    model = random_model(session.cache, "Qwen3-30B-A3B", FEW_LAYERS)
    yield from one_stream(session, model, "int4", (1.0, 1.0))


def family(session: Session, name: str, layers: int | None = None) -> Iterator[Comparison]:
    check_agreement(session, name, layers)
    model = random_model(session.cache, name, layers)
    yield from one_stream(session, model, "int4", (1.2, 1.2), merged=True)


def gemma(session: Session) -> Iterator[Comparison]:
    return family(session, "Gemma-4-E4B")


def gemma_experts(session: Session) -> Iterator[Comparison]:
    return family(session, "Gemma-4-26B-A4B", layers=6)  # One period of its pattern.


def latent(session: Session) -> Iterator[Comparison]:
    return family(session, "GLM-4.7-Flash", layers=6)


def rows(session: Session) -> Iterator[OwnFigure]:
    """No request can ask for a step of six rows, so the engine's own benchmark times them."""
    for format_name, limit in (("int8", 1.35), ("int4", None), ("bf16", 1.35)):
        command = [session.engine_bench, "steps", "--shape", SHAPES / DENSE.lower()]
        command += ["--quantization", "none" if format_name == "bf16" else format_name]
        command += ["--threads", session.threads, "--rounds", len(session.rounds(3))]
        ran = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        for label, what, target, lower_is_better in (
            ("6 rows / 1 row", "A step of 6 rows over one of 1", limit, True),
            ("% of bandwidth", "Weights streamed, % of read bandwidth", None, False),
        ):
            found = re.search(rf"{label} +(\S+) \((\S+) to (\S+)\)", ran.stdout)
            if found is None:
                raise Failure(f'engine_bench printed no "{label}". {ran.stderr}')
            median, low, high = map(float, found.groups())
            spread = Spread(low, median, high)
            yield OwnFigure(what, DENSE, format_name, spread, target, lower_is_better)


def long_context(session: Session) -> Iterator[Comparison]:
    model = random_model(session.cache, DENSE, FEW_LAYERS)
    decoding = Comparison("Decoding after 8,192", model.label, "int8", "tokens/s", 1.0)
    prefill = replace(decoding, what="Prefill of 8,192", samples={})
    launch = Launch(model, "int8", session.threads, context=8192 + 256)
    with session.running([(server, launch) for server in session.servers]) as processes:
        for turn in session.rounds(3):
            for process in in_turn(processes, turn):
                with process.awake():
                    report = session.fixed_lengths(process, prompt=8192, reply=64, seed=turn + 1)
                decoding.add(process.name, decoding_rate(report))
                prefill.add(process.name, prefill_rate(report))
    yield from (decoding, prefill)


def streams(session: Session) -> Iterator[Comparison]:
    model = random_model(session.cache, DENSE, FEW_LAYERS)
    for prompt, target in ((128, 1.5), (1024, 1.2)):
        what = f"{STREAMS} streams, {prompt:,} + 128"
        throughput = Comparison(what, model.label, "int8", "tokens/s", target)
        tail = Comparison(f"{what}: p99 per token", model.label, "int8", "ms", 1.0, True)
        launch = Launch(model, "int8", session.threads, STREAMS, context=prompt + 256)
        with session.running([(server, launch) for server in session.servers]) as processes:
            for turn in session.rounds(5 if prompt == 128 else 3):
                for process in in_turn(contenders(processes, throughput), turn):
                    with process.awake():
                        report = session.fixed_lengths(
                            process, prompt=prompt, reply=128, streams=STREAMS, seed=turn + 1
                        )
                    throughput.add(process.name, report["output_tokens_per_second"])
                    tail.add(process.name, report["time_per_token_ms"]["p99"])
        yield from (throughput, tail)


def edit_requests(ours: Process) -> Requests:
    """As token ids, so that no server's chat template makes a difference."""
    requests: Requests = []
    with ours.awake():
        for edit in json.loads(EDITS.read_text()):
            message = {"role": "user", "content": f'{edit["instruction"]}\n\n"{edit["text"]}"'}
            tokens = ours.post("/tokenize", messages=[message])["tokens"]
            limit = len(edit["text"]) // 4  # Room for the edit, and none for a loop.
            requests.append({"prompt": tokens, "temperature": 0, "max_tokens": limit})
    return requests


def chat_requests(ours: Process) -> Requests:
    """All draw from the same distribution. It has the peers' default top-k, which spares them a
    sort of the vocabulary."""
    sampling = {"temperature": 0.7, "top_k": 40, "top_p": 1, "min_p": 0, "max_tokens": 96}
    requests: Requests = []
    with ours.awake():
        for seed, chat in enumerate(json.loads(CHATS.read_text())):
            message = {"role": "user", "content": chat["instruction"]}
            tokens = ours.post("/tokenize", messages=[message])["tokens"]
            requests.append({"prompt": tokens, "seed": seed, **sampling})
    return requests


def time_replies(
    session: Session, launches: list[tuple[Server, Launch]], make: Callable[[Process], Requests]
) -> list[list[Report]]:
    """For each launch, a report for each of the requests that `make` gives."""
    reports: list[list[Report]] = [[] for _ in launches]
    for _ in session.rounds(1):
        # Servers start afresh each round, or they would recall their replies.
        with session.running(launches) as processes, tempfile.TemporaryDirectory() as folder:
            prompts = Path(folder, "request.jsonl")
            for turn, request in enumerate(make(processes[0])):
                prompts.write_text(json.dumps(request))
                for process, own in in_turn(list(zip(processes, reports, strict=True)), turn):
                    with process.awake():
                        own.append(session.bench(process, prompts=prompts))
                    if not own[-1]["time_per_token_ms"]:
                        raise process.failure("a reply was too short to time.")
    return reports


def fastest(
    reports: dict[tuple[Server, str], list[Report]], server: Server, tried: Iterable[str]
) -> str:
    def speed(flags: str) -> float:
        return statistics.median(map(decoding_rate, reports[server, flags]))

    return max(tried, key=speed)


def editing(session: Session) -> Iterator[Comparison]:
    model = real_model(session.cache)
    entrants = [(server, flags) for server in session.servers for flags in server.speculations]
    entrants += [(peer, peer.plain) for peer in session.peers]
    launch = Launch(model, "bf16", session.threads)
    launches = [(server, replace(launch, flags=flags)) for server, flags in entrants]
    reports = dict(zip(entrants, time_replies(session, launches, edit_requests), strict=True))

    for speculating, rivals, target in ((False, "plain", 3.0), (True, "speculating", 1.3)):
        decoding = Comparison(f"Editing, peers {rivals}", model.label, "bf16", "tokens/s", target)
        whole = replace(decoding, what=f"{decoding.what}, with prefill", target=None, samples={})
        for server in session.servers:
            speculates = speculating or server is session.ours
            flags = fastest(reports, server, server.speculations) if speculates else server.plain
            if flags:
                decoding.flags[server.name] = flags
            for report in reports[server, flags]:
                decoding.add(server.name, decoding_rate(report))
                whole.add(server.name, report["output_tokens_per_second"])
        yield from (decoding, whole)


def chat(session: Session) -> Iterator[Comparison]:
    model = real_model(session.cache, LARGER)
    drafter = real_model(session.cache)
    entrants = [(each, flags) for each in session.servers for flags in each.draftings(drafter)]
    launch = Launch(model, "int8", session.threads)
    launches = [(server, replace(launch, flags=flags)) for server, flags in entrants]
    reports = dict(zip(entrants, time_replies(session, launches, chat_requests), strict=True))

    decoding = Comparison(f"Chat, drafted by {drafter.label}", model.label, "int8", "tokens/s", 1.5)
    whole = replace(decoding, what="The same, with prefill", target=None, samples={})
    for server in session.servers:
        flags = fastest(reports, server, server.draftings(drafter))
        if flags:
            decoding.flags[server.name] = flags.replace(str(drafter.stem), drafter.label)
        for report in reports[server, flags]:
            decoding.add(server.name, decoding_rate(report))
            whole.add(server.name, report["output_tokens_per_second"])
    yield from (decoding, whole)


def start_up(session: Session) -> Iterator[Comparison]:
    model = random_model(session.cache, DENSE)
    for format_name in ("int8", "int4", "bf16"):
        times = Comparison("Launch to first token", model.label, format_name, "s", 2.0, True)
        launch = Launch(model, format_name, session.threads, flags="", quick_start=True)
        for path in (model.gguf(format_name), *model.folder.iterdir()):
            with path.open("rb") as file:  # Into the disk cache.
                while file.read(1 << 24):
                    pass
        for turn in session.rounds(3):
            for server in in_turn(session.servers, turn):
                with server.start(launch) as process:
                    times.add(server.name, process.first_token())
        yield times
