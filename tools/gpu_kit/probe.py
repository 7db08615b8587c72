"""Asks the card's tensor cores for dot products, and compares their bits with the recipes'."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .session import Failure, Session

RECIPES = ("ampere", "hopper")
INSTRUCTIONS = ("mma", "wgmma")
CHAIN_INPUTS = 12288  # The longest sum in Qwen3-8B.


class Case(NamedTuple):
    kind: str  # With the type.
    bits: dict[str, str]  # By instruction or recipe. An absent instruction has "-".


def read_cases(questions: list[str], answers: list[str]) -> list[Case]:
    names = INSTRUCTIONS + RECIPES
    return [
        Case(" ".join(question.split()[:2]), dict(zip(names, answer.split(), strict=True)))
        for question, answer in zip(questions, answers, strict=True)
    ]


def differing(cases: list[Case], instruction: str, recipe: str) -> list[Case]:
    return [case for case in cases if case.bits[instruction] != case.bits[recipe]]


def faults(cases: list[Case], instruction: str, recipe: str) -> Iterator[str]:
    """A line for each kind of case in which the two differ."""
    kinds = defaultdict(list)
    for case in cases:
        kinds[case.kind].append(case)
    for kind, members in kinds.items():
        if wrong := differing(members, instruction, recipe):
            yield (
                f"{kind}: {len(wrong)} of {len(members)} differ, "
                f"first {wrong[0].bits[instruction]} for {wrong[0].bits[recipe]}"
            )


def judge(session: Session, cases: list[Case]) -> bool:
    """Says which recipe the card has. Returns whether all its instructions follow it throughout."""
    recipe = min(RECIPES, key=lambda each: len(differing(cases, "mma", each)))
    exact = True
    for instruction in INSTRUCTIONS:
        if cases[0].bits[instruction] == "-":
            session.say(f"  {instruction}: not on this card")
            continue
        equal = len(cases) - len(differing(cases, instruction, recipe))
        session.say(f"  {instruction}: the bits of {recipe} in {equal} of {len(cases)} cases")
        for line in faults(cases, instruction, recipe):
            session.say(f"    {line}")
        exact &= equal == len(cases)
    return exact


def probe(session: Session) -> None:
    each = "4" if session.emulated else "1000"
    text = session.run(
        [sys.executable, "tools/reference/tensor_cores.py", "--inputs", each]
    ).check()
    questions = text.splitlines()
    answers = session.run(session.bench("dots"), text).check().splitlines()
    lines = (f"{q} {a}\n" for q, a in zip(questions, answers, strict=True))
    (session.out / "dots.txt").write_text("".join(lines))
    exact = judge(session, read_cases(questions, answers))

    chain = session.measure("chain")
    seconds = chain["seconds"] / chain["shape"]["inputs"] * CHAIN_INPUTS
    session.say(f"  one chain of mma over {CHAIN_INPUTS} inputs: {1e6 * seconds:.1f} us")
    if not exact:
        raise Failure("no recipe gives all of the card's bits. dots.txt has every case.")
