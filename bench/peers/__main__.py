"""Measures Lockstep beside its peers. docs/internals/benchmarks.md has the method."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from peers import quality, results, speed, table
from peers.machine import CACHE, ROOT, describe_machine
from peers.plot import plot
from peers.results import Comparison, OwnFigure, Section
from peers.servers import Failure, IkLlamaCpp, LlamaCpp, Lockstep, Server
from peers.session import Session

PAGE = ROOT / "docs" / "performance.md"
PLOT = PAGE.with_name("peers.svg")
SECTIONS: dict[str, Callable[[Session], Iterable[Comparison | OwnFigure]]] = {
    "plain": speed.plain,
    "rows": speed.rows,
    "long": speed.long_context,
    "streams": speed.streams,
    "editing": speed.editing,
    "chat": speed.chat,
    "hybrid": speed.hybrid,
    "experts": speed.experts,
    "gemma": speed.gemma,
    "gemma-experts": speed.gemma_experts,
    "latent": speed.latent,
    "quality": quality.quality,
    "start": speed.start_up,
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def llama_server(text: str) -> Path:
    given = Path(text)
    for path in (given, *(given / folder / "llama-server" for folder in ("", "bin", "build/bin"))):
        if path.is_file() and os.access(path, os.X_OK):
            return path.absolute()
    raise argparse.ArgumentTypeError(f"{text} is neither llama-server nor a build that holds it")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run compare", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    add("--ik-llama", type=llama_server, metavar="PATH", help="ik_llama.cpp's llama-server")
    add("--llama", type=llama_server, metavar="PATH", help="llama.cpp's llama-server")
    add("--build", type=Path, default=ROOT / "build", metavar="FOLDER", help="Lockstep's build")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--rounds", type=positive, help="default: from 1 to 5, by section")
    add("--cache", type=Path, default=CACHE, metavar="FOLDER", help="for models, about 60 GB")
    add("--results", type=Path, metavar="FILE", help="default: results.json in the cache")
    add("--write-docs", action="store_true", help="put all results in docs/performance.md")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(SECTIONS)}")
    if arguments.ik_llama or arguments.llama:
        arguments.sections = arguments.sections or list(SECTIONS)
    elif set(arguments.sections) - {"rows"} or not (arguments.sections or arguments.write_docs):
        parser.error("name a peer with --ik-llama or --llama")
    return arguments


def measure(name: str, session: Session) -> Section:
    print(f"Measuring {name}", file=sys.stderr)
    began = time.monotonic()
    rows = []
    for row in SECTIONS[name](session):
        print(f"{time.monotonic() - began:5.0f} s: {row.what}, {row.format}", file=sys.stderr)
        rows.append(row)
    section = Section(
        machine=describe_machine(session.threads),
        revisions={server.name: server.revision() for server in session.servers},
        seconds=time.monotonic() - began,
        comparisons=[row for row in rows if isinstance(row, Comparison)],
        figures=[row for row in rows if isinstance(row, OwnFigure)],
    )
    print(f"\n{name}, in {section.seconds:.0f} s. {table.tables({name: section})}\n", flush=True)
    for line in table.missed_targets(section):
        print(line, flush=True)
    return section


def write_docs(sections: dict[str, Section]) -> None:
    sections = {name: sections[name] for name in SECTIONS if name in sections}
    comparisons = [row for section in sections.values() for row in section.comparisons]
    if not comparisons:
        raise Failure("There are no results to write. Name a peer with --ik-llama or --llama.")
    picture = f"![The ratios of the table below, as bars]({PLOT.name})"
    PAGE.write_text(table.splice(PAGE.read_text(), f"{picture}\n\n{table.tables(sections)}"))
    PLOT.write_text(plot(comparisons))


def main() -> None:
    arguments = parse_arguments()
    named = ((IkLlamaCpp, arguments.ik_llama), (LlamaCpp, arguments.llama))
    peers: list[Server] = [kind(path) for kind, path in named if path]
    session = Session(
        ours=Lockstep(arguments.build.absolute() / "lockstep"),
        peers=peers,
        engine_bench=arguments.build / "bench" / "engine_bench",
        threads=arguments.threads,
        cache=arguments.cache.absolute(),
        fixed_rounds=arguments.rounds,
    )
    path = arguments.results or session.cache / "results.json"
    try:
        sections = results.load(path)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise Failure(f"{path} does not hold results ({error}). Name another file.") from error

    failed = []
    for name in arguments.sections:
        try:
            sections[name] = measure(name, session)
        except Failure as failure:
            print(f"{name} failed. {failure}", file=sys.stderr)
            failed.append(name)
        else:
            results.save(sections, path)
    if failed:
        raise Failure(f"Failed: {', '.join(failed)}. The other sections are saved in {path}.")
    if arguments.write_docs:
        write_docs(sections)


if __name__ == "__main__":
    # Paused servers would outlive a process that did not unwind.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        main()
    except (Failure, OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Interrupted. Finished sections are saved.", file=sys.stderr)
        sys.exit(130)
