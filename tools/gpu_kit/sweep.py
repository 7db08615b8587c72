"""Rebuilds kernels with other values of their constants, and times each variant."""

import itertools
import re
import shutil
import tempfile
from concurrent.futures import Future, wait
from pathlib import Path
from typing import NamedTuple

from .builder import Builder, Program
from .session import Failure, Measurement, Session
from .sources import EDITABLE, FOLDERS, Sources


class Setting(NamedTuple):
    file: str
    constant: str
    value: str


def definition(constant: str) -> re.Pattern[str]:
    return re.compile(rf"(constexpr [\w:]+ {constant} =)[^;]*")


def read_settings(sources: Sources, word: str) -> list[Setting]:
    """`word` is [FILE:]CONSTANT=VALUE,VALUE..., where FILE is the end of a path."""
    parts = re.fullmatch(r"(?:(.+):)?(\w+)=(.+)", word)
    if parts is None:
        raise Failure(f"{word} is not of the form [FILE:]CONSTANT=VALUE,VALUE.")
    end, constant, values = parts.groups()
    files = [
        name
        for name in sources.names(EDITABLE[:1], ".h", ".cuh", ".cc", ".cu")
        if end is None or f"/{name}".endswith(f"/{end}")
        for _ in definition(constant).finditer(sources.text(name))
    ]
    if not files:
        raise Failure(f"{end or EDITABLE[0]} defines no constexpr {constant}.")
    if len(files) > 1:
        raise Failure(f"{constant} is defined in {' and '.join(files)}. Name one as FILE:{word}.")
    return [Setting(files[0], constant, value) for value in values.split(",")]


def write_variant(sources: Sources, settings: tuple[Setting, ...], root: Path) -> Sources:
    for folder in FOLDERS:
        shutil.copytree(sources.root / folder, root / folder)
    for file, constant, value in settings:
        text = definition(constant).sub(rf"\1 {value}", (root / file).read_text())
        (root / file).write_text(text)
    return Sources(root)


def time_variant(
    session: Session, label: str, build: Future[Program], patterns: list[str], most: float
) -> dict[str, Measurement]:
    """Says how the variant fared. One that fails has no measurements."""
    try:
        program = build.result()
        command = session.bench("operations", *patterns, program=program.path)
        outcome = session.run(command, most=most)
        outcome.check()
    except Failure as failure:
        session.say(f"  {label}: {failure}")
        return {}
    session.say(f"  {label}" + "".join(f", spills in {unit}" for unit in program.spills))
    return session.record(label, outcome)


def tabulate(session: Session, results: list[dict[str, Measurement]]) -> bool:
    """Returns whether all variants that ran gave the bits of the first."""
    rows = [["us", *map(str, range(len(results))), "best"]]
    same = True
    for name, first in results[0].items():
        cells, seconds = [], {}
        for number, result in enumerate(results):
            if name not in result:
                cells.append("-")
            elif result[name]["digest"] != first["digest"]:
                cells.append("other bits")
                same = False
            else:
                seconds[number] = result[name]["seconds"]
                cells.append(f"{1e6 * seconds[number]:.1f}")
        rows.append([name, *cells, str(min(seconds, key=seconds.__getitem__))])
    session.table(rows)
    return same


def sweep(session: Session, builder: Builder, sources: Sources, words: list[str]) -> None:
    """`words` are patterns of operations, and settings. Variant 0 is the sources as they are."""
    patterns = [word for word in words if "=" not in word]
    if not patterns:
        raise Failure("Name the operations to time, such as 'product/int4/*'.")
    axes = [read_settings(sources, word) for word in words if "=" in word]
    variants = list(dict.fromkeys([(), *itertools.product(*axes)]))
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder).resolve()
        builds = [
            builder.start(write_variant(sources, settings, top / str(number)), "gpu_bench")
            for number, settings in enumerate(variants)
        ]
        wait(builds)  # A busy host would disturb the timing.
    session.run(session.bench("describe", program=builds[0].result().path)).check()

    results = []
    for number, (settings, build) in enumerate(zip(variants, builds, strict=True)):
        label = " ".join(f"{each.constant}={each.value}" for each in settings) or "as it is"
        # A variant that hangs must leave time for the others.
        most = 2 * session.seconds_left() / (len(variants) - number)
        results.append(time_variant(session, f"{number}: {label}", build, patterns, most))
    if not results[0]:
        raise Failure("the sources as they are gave no measurements")
    if not tabulate(session, results):
        raise Failure("a variant changed the bits of a result")
    if not all(results):
        raise Failure("some variants gave no measurements")
