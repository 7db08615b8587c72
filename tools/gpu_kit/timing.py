"""Times operations and whole steps, beside the copy bandwidth, cuBLAS and PyTorch's attention."""

import importlib.util
import json
import sys

from .host import cuda_library
from .session import Measurement, Outcome, Session

Measurements = dict[str, Measurement]

PORTABLE_OPERATIONS = ["product/bfloat16/up/*", "product/int4/up/*", "attention/*", "delta_net/*"]


def copy_bandwidth(session: Session) -> float:
    """In bytes read and written each second."""
    copy = session.measure("copy")
    return float(copy["bytes"] / copy["seconds"])


def peer_name(name: str) -> str:
    """cuBLAS multiplies in bfloat16, whatever the format of our weights."""
    kind, *rest = name.split("/")
    return "/".join([kind, "bfloat16", *rest[1:]]) if kind == "product" else name


def run_cublas(session: Session, ours: Measurements) -> Outcome | None:
    library = None if session.emulated else cuda_library("libcublas.so.1[0-9]")
    if library is None:
        session.say(f"  cuBLAS: skipped, {'no GPU' if session.emulated else 'not found'}")
        return None
    lines = {
        "{} {rows} {inputs} {outputs}\n".format(peer_name(name), **each["shape"])
        for name, each in ours.items()
        if name.startswith("product/")
    }
    command = session.bench("cublas", library)
    return session.run(command, "".join(sorted(lines)), most=session.seconds_left() / 2)


def run_pytorch(session: Session, ours: Measurements) -> Outcome | None:
    if importlib.util.find_spec("torch") is None:
        session.say(f"  PyTorch: skipped, {sys.executable} does not have it")
        return None
    shapes = {name: each["shape"] for name, each in ours.items() if name.startswith("attention/")}
    script = [sys.executable, "gpu_kit/torch_attention.py", "cpu" if session.emulated else "cuda"]
    return session.run(script, json.dumps(shapes))


def run_portable(session: Session) -> Outcome | None:
    """The portable arithmetic gets what is left of the stage, and need not finish in it."""
    if session.portable or not session.seconds_left():
        return None
    outcome = session.run(session.bench("--portable", "operations", *PORTABLE_OPERATIONS))
    return outcome._replace(status=outcome.status or 0)


def kernels(session: Session) -> None:
    bandwidth = copy_bandwidth(session)
    session.say(f"  copy bandwidth: {bandwidth / 1e9:.0f} GB/s, reads and writes together")
    outcomes = [session.run(session.bench("operations", "*"), most=session.seconds_left() * 0.6)]
    ours = session.record("lockstep", outcomes[0])
    peers: Measurements = {}
    for source, run in (("cublas", run_cublas), ("pytorch", run_pytorch)):
        if ours and (outcome := run(session, ours)):
            outcomes.append(outcome)
            peers |= session.record(source, outcome)
    portable: Measurements = {}
    if ours and (outcome := run_portable(session)):
        outcomes.append(outcome)
        portable = session.record("portable", outcome)

    rows = [["", "us", "host us", "of copy", "TFLOP/s", "peer us", "of peer", "portable us"]]
    for name, each in ours.items():
        seconds = each["seconds"]
        peer = peers.get(peer_name(name))
        rows.append(
            [
                *(name, f"{1e6 * seconds:.1f}", f"{1e6 * each['host_seconds']:.1f}"),
                f"{each['bytes'] / seconds / bandwidth:.0%}",
                f"{each['flops'] / seconds / 1e12:.1f}" if each["flops"] else "",
                f"{1e6 * peer['seconds']:.1f}" if peer else "",
                f"{peer['seconds'] / seconds:.0%}" if peer else "",
                f"{1e6 * portable[name]['seconds']:.1f}" if name in portable else "",
            ]
        )
    session.table(rows)
    for outcome in outcomes:
        outcome.check()


def steps(session: Session, folder: str) -> None:
    bandwidth = copy_bandwidth(session)
    session.say(f"  {folder}, with random weights")
    outcome = session.run(session.bench("steps", folder))
    found = session.record(folder, outcome)
    for name, step in found.items():
        seconds, shape = step["seconds"], step["shape"]
        if name == "prefill":
            figures = f"{shape['rows'] / seconds:.0f} tokens/s"
        elif name == "decode":
            share = step["bytes"] / seconds / bandwidth
            figures = (
                f"{1 / seconds:.0f} tokens/s, weights read at {share:.0%} of the copy bandwidth"
            )
        else:
            figures = f"{seconds / found['decode']['seconds']:.2f} times one row's"
        sizes = ", ".join(f"{key} {size}" for key, size in shape.items())
        session.say(f"  {name} ({sizes}): {1e3 * seconds:.2f} ms, {figures}")
    outcome.check()


def dense_steps(session: Session) -> None:
    steps(session, "tests/fixtures/parallel/dense" if session.emulated else "bench/shapes/qwen3-8b")


def hybrid_steps(session: Session) -> None:
    tiny, full = "tests/fixtures/parallel/hybrid", "bench/shapes/qwen3.6-35b-a3b"
    steps(session, tiny if session.emulated else full)
