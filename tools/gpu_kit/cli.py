"""Tests, times and tunes Lockstep's CUDA back end on this host. It needs no network.

  kit [STAGE...]                      by default the first stages below, in under 8 minutes
  kit sweep PATTERN... [SETTING...]   rebuilds what has changed, and times it within a minute

A PATTERN is like 'product/int4/*'.
A SETTING is like kStateWarps=2,8 or mma_few_rows.cu:kRingKiB=32.
"""

import argparse
import functools
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import equality, host, timing
from .builder import Builder
from .probe import probe
from .serving import serve
from .session import Failure, Session
from .sources import Sources
from .sweep import sweep


class Stage(NamedTuple):
    seconds: float
    run: Callable[[Session], None]


BUILD_SECONDS = 70
SWEEP_SECONDS = 60
STAGES = {
    "probe": Stage(20, probe),
    "equality": Stage(60, equality.quick),
    "serve": Stage(50, serve),
    "kernels": Stage(80, timing.kernels),
    "dense": Stage(90, timing.dense_steps),
    "hybrid": Stage(95, timing.hybrid_steps),
}
LONG_STAGES = {
    "exhaustive": Stage(400, equality.exhaustive),
    "sanitizer": Stage(400, equality.sanitized),
}


def build(session: Session, builder: Builder, sources: Sources) -> None:
    builds = {name: builder.start(sources, name) for name in ("gpu_bench", "gpu_test", "lockstep")}
    for name, future in builds.items():
        session.programs[name] = future.result().path
        link = session.root / name  # For ncu and the like.
        link.unlink(missing_ok=True)
        link.symlink_to(session.programs[name])
    for unit in builds["gpu_bench"].result().spills:
        session.say(f"  a kernel of {unit} spills registers")


def on_a_gpu(run: Callable[[Session], None], session: Session) -> None:
    session.run(session.bench("describe")).check()
    run(session)


def run_stage(session: Session, name: str, stage: Stage) -> bool:
    """A stage has its own seconds, and those that earlier stages have left."""
    session.deadline += stage.seconds
    session.say(f"{name}:")
    start = time.monotonic()
    failure = ""
    try:
        stage.run(session)
    except Failure as error:
        failure = str(error)
    except Exception as error:  # A fault of the kit itself must not cost the other stages.
        session.append("log.txt", traceback.format_exc())
        failure = repr(error)
    took = f"{time.monotonic() - start:.0f} s"
    session.say(f"{name} FAILED after {took}: {failure}" if failure else f"{name} passed in {took}")
    return not failure


def parse_arguments(root: Path) -> argparse.Namespace:
    listed = (
        f"Stages: {', '.join(STAGES)}. Only if named: {', '.join(LONG_STAGES)}, or build alone."
    )
    parser = argparse.ArgumentParser(
        "kit", description=__doc__, epilog=listed, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for results")
    parser.add_argument(
        "--sources", type=Path, default=root, help="a checkout whose back end to compile"
    )
    parser.add_argument("--arch", help="such as 90; by default that of the first GPU")
    parser.add_argument("--emulated", action="store_true", help="rehearse tiny work without a GPU")
    parser.add_argument(
        "--portable", action="store_true", help="serve, time and sweep without tensor cores"
    )
    parser.add_argument("--patience", type=float, default=1, help="multiplies every time limit")
    arguments = parser.parse_intermixed_args()
    if arguments.words[:1] != ["sweep"]:
        for word in set(arguments.words) - {"build", *STAGES, *LONG_STAGES}:
            parser.error(f"No stage is called {word}. {listed}")
    if not (arguments.sources / "src/ops/cuda").is_dir():
        parser.error(f"{arguments.sources} has no src/ops/cuda. Name the root of a checkout.")
    return arguments


def main(root: Path) -> int:
    arguments = parse_arguments(root)
    session = Session(root, arguments.out.resolve(), arguments.emulated, arguments.portable)
    sources = Sources(arguments.sources.resolve())

    def stop(number: int, _: object) -> None:
        """No further process starts, and the exception kills those that the stage waits for."""
        session.deadline = 0
        sys.exit(128 + number)

    def prepare() -> Builder:
        target = "emulated" if session.emulated else arguments.arch or host.architecture(session)
        if session.emulated:
            session.say("  under emulation, so no time below says anything of a GPU")
        else:
            session.say(f"  for sm_{target}")
        return Builder(session, target)

    def run(name: str, seconds: float, work: Callable[[Session], None]) -> bool:
        return run_stage(session, name, Stage(seconds * arguments.patience, work))

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    session.say(f"kit {' '.join(sys.argv[1:])}")
    if arguments.words[:1] == ["sweep"]:
        words = arguments.words[1:]
        return int(not run("sweep", SWEEP_SECONDS, lambda s: sweep(s, prepare(), sources, words)))
    if not run("build", BUILD_SECONDS, lambda s: build(s, prepare(), sources)):
        return 1
    failed = []
    for name in arguments.words or STAGES:
        stage = (STAGES | LONG_STAGES).get(name)
        if stage and not run(name, stage.seconds, functools.partial(on_a_gpu, stage.run)):
            failed.append(name)
    verdict = f"Failed: {', '.join(failed)}." if failed else "All passed."
    session.say(f"{verdict} The results are in {session.out}.")
    return int(bool(failed))
