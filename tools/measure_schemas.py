"""Measures how many of a folder's JSON Schemas are enforced, and checks the outputs they allow.

Each schema of a seeded sample is compiled, and random walks through its masks are judged by the
jsonschema package, under the schema's own draft. The walks are those of `./run test grammar`, which
must have run first. Exits with 1 if a finished output is invalid or a walk meets a dead end.
"""

import argparse
import decimal
import json
import random
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonschema

ROOT = Path(__file__).resolve().parents[1]
WALKER = ROOT / "build" / "tests" / "grammar" / "grammar_walk"


@dataclass
class Tally:
    enforced: int = 0
    with_outputs: int = 0
    outputs: int = 0
    faults: int = 0
    seconds: list[float] = field(default_factory=list)


class Walker:
    """Talks to the program in tests/grammar/walk, and starts it again if a walk ends it."""

    def __init__(self) -> None:
        self._process = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[str]:
        return subprocess.Popen(
            [WALKER], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def ask(self, schema: str, walks: int) -> dict[str, Any] | None:
        assert self._process.stdin and self._process.stdout
        question = {"kind": "json", "text": schema, "walks": walks, "probes": []}
        print(json.dumps(question), file=self._process.stdin, flush=True)
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        self._process.wait()
        self._process = self._start()
        return None


def first_fault(schema_text: str, output: str) -> str | None:
    # In doubles, 0.07 is no multiple of 0.01.
    number = decimal.Decimal if "multipleOf" in schema_text else float
    schema, value = (json.loads(text, parse_float=number) for text in (schema_text, output))
    validator = jsonschema.validators.validator_for(schema)(schema)
    try:
        error = next(validator.iter_errors(value), None)
    except Exception as failure:  # The validator cannot read every schema, which proves nothing.
        return f"unjudged: {failure!r}"
    return None if error is None else f"invalid: {error.json_path}: {error.message}"


def measure(file: Path, walker: Walker, walks: int, tally: Tally) -> None:
    # Indentation would count towards the limit on a constraint's size.
    text = json.dumps(json.loads(file.read_bytes()), separators=(",", ":"))
    answer = walker.ask(text, walks)
    if answer is None:
        tally.faults += 1
        print(f"{file}: a walk failed")
        return
    tally.seconds.append(answer["seconds"])
    if answer["seconds"] > 1:
        print(f"{file}: {answer['seconds']:.1f} s")
    if "error" in answer:
        print(f"{file}: refused: {answer['error'].partition('enforced. ')[2]}")
        return
    tally.enforced += 1
    tally.with_outputs += bool(answer["outputs"])
    for output in answer["outputs"]:
        tally.outputs += 1
        if fault := first_fault(text, output):
            tally.faults += 1
            print(f"{file}: {fault[:300]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched for *.json, with its subfolders")
    parser.add_argument("--sample", type=int, default=400, help="how many schemas to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--walks", type=int, default=3, help="random outputs for each schema")
    options = parser.parse_args()

    files = sorted(options.folder.rglob("*.json"))
    if not files:
        parser.error(f"{options.folder} holds no *.json")
    if not WALKER.exists():
        parser.error("run ./run test grammar first")
    sample = random.Random(options.seed).sample(files, min(options.sample, len(files)))
    walker, tally = Walker(), Tally()
    for file in sample:
        measure(file, walker, options.walks, tally)
    print(
        f"{tally.enforced} of {len(sample)} enforced, drawn from {len(files)}; "
        f"the slowest took {max(tally.seconds, default=0):.2f} s of CPU time; "
        f"{tally.outputs} outputs of {tally.with_outputs} schemas finished; {tally.faults} faults"
    )
    return int(tally.faults > 0)


if __name__ == "__main__":
    sys.exit(main())
