"""Computes what tensor cores make of dot products of 16 numbers, in exact rational arithmetic.

A line has a kind, a type, and then in hexadecimal: 16 factors, 16 more, the accumulator, and the
results of `ampere` and of `hopper`. The model is that of Khattak and Mikaitis (arXiv 2512.07004).
"""

import argparse
import math
import random
import struct
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

OUTPUT = Path("tests/fixtures/tensor_cores.txt")
COMMITTED = 8  # Cases of each random kind and type.
LENGTH = 16
# Products in a block, bits kept below its exponent, and its least exponent.
CORES = [(8, 24, -132), (16, 25, -133)]
TWO = Fraction(2)


class Format(NamedTuple):
    name: str
    exponent_bits: int
    fraction_bits: int

    @property
    def most(self) -> int:
        """The largest exponent, which is also the bias."""
        return (1 << self.exponent_bits - 1) - 1

    @property
    def least(self) -> int:
        return 1 - self.most

    def join(self, sign: int, exponent: int, fraction: int) -> int:
        """An exponent below the least gives a denormal, and one above the largest no number."""
        field = min(max(exponent + self.most, 0), 2 * self.most + 1)
        return (sign << self.exponent_bits | field) << self.fraction_bits | fraction

    def split(self, bits: int) -> tuple[Fraction | float, int]:
        """The value, which is a float only if it is not finite, and the stored exponent."""
        rest, fraction = divmod(bits, 1 << self.fraction_bits)
        sign, field = divmod(rest, 1 << self.exponent_bits)
        exponent = max(field - self.most, self.least)
        if exponent > self.most:
            return math.nan if fraction else -math.inf if sign else math.inf, exponent
        significand = (field > 0) + Fraction(fraction, 1 << self.fraction_bits)
        return (-significand if sign else significand) * TWO**exponent, exponent

    def encode(self, value: float) -> int:
        """For a value that the format holds exactly."""
        packed = struct.pack(">e" if self.name == "float16" else ">f", value)
        bits = int.from_bytes(packed[: (1 + self.exponent_bits + self.fraction_bits) // 8], "big")
        assert math.isnan(value) or self.split(bits)[0] == value, f"{value} is no {self.name}"
        return bits


FLOAT32 = Format("float32", 8, 23)
BFLOAT16 = Format("bfloat16", 8, 7)
FLOAT16 = Format("float16", 5, 10)
Pairs = list[tuple[int, int]]


def truncate(value: Fraction) -> int:
    """The bits of the next float32 towards zero, or of an infinity."""
    if value == 0:
        return 0
    exponent = next((e for e in range(128, -126, -1) if abs(value) >= TWO**e), -126)
    units = math.floor(abs(value) / TWO ** (exponent - 23))
    return (value < 0) << 31 | min(((exponent + 126) << 23) + units, 0x7F800000)


def dot(core: tuple[int, int, int], form: Format, pairs: Pairs, accumulator: int) -> int:
    block, kept_bits, least = core
    for first in range(0, LENGTH, block):
        terms = [FLOAT32.split(accumulator)]
        for a, b in pairs[first : first + block]:
            (x, x_exponent), (y, y_exponent) = form.split(a), form.split(b)
            terms.append((x * y, x_exponent + y_exponent))
        if special := [value for value, _ in terms if isinstance(value, float)]:
            total = sum(special)
            accumulator = 0x7FFFFFFF if math.isnan(total) else FLOAT32.encode(total)
            continue
        unit = TWO ** (max([least, *(e for value, e in terms if value != 0)]) - kept_bits)
        accumulator = truncate(unit * sum(math.trunc(value / unit) for value, _ in terms))
    return accumulator


def corners(form: Format) -> dict[str, tuple[list[tuple[float, float]], float]]:
    """The products and the accumulator of cases that each ask one question."""
    huge, small = 2.0**form.most, (2.0**-14, 2.0**-14)
    denormal = 2.0 ** (form.least - form.fraction_bits)
    found: dict[str, tuple[list[tuple[float, float]], float]] = {
        # If a zero product raised the block's exponent, the small one would be lost.
        "zero_times_huge": ([(0, huge), small], 0),
        "huge_times_zero": ([(huge, 0), small], 0),
        "only_zeros_times_huge": ([(0, huge)] * LENGTH, 2.0**-30 + 2.0**-53),
        "denormal_is_not_normalised": ([(denormal, huge), small], 0),
        "product_is_not_normalised": ([(1.5, 1.5), *[(2.0**-12, 2.0**-12)] * 4], 0),
        "denormal_accumulator": ([], 2.0**-149),
        "negative_zeros": ([(-0.0, 1)] * LENGTH, -0.0),
        "exact_cancellation": ([(1, 1)], -1),
        "block_of_8_or_16": ([(1, 1), *[(0.0, 0.0)] * 6, (-1, 1), small], 0),
        "infinity_times_zero": ([(math.inf, 0)], 1),
        "opposite_infinities": ([(math.inf, 1)], -math.inf),
        "nan_times_zero": ([(math.nan, 0)], 1),
    }
    for bit in (24, 25, 26):
        found[f"keeps_bit_{bit}"] = ([(1, 1), (-(2.0**-12), 2.0 ** (12 - bit))], 0)
    if form is BFLOAT16:
        found["overflow"] = ([(huge, 2)], 0)
        found["overflow_that_cancels"] = ([(huge, 4), (huge, -3)], 0)
        found["just_below_overflow"] = ([(2.0**103, 1)], 2.0**128 - 2.0**104)
        found["negative_underflow"] = ([*[(0.0, 0.0)] * 15, (-(2.0**-75), 2.0**-75)], 0)
        for bit in (156, 157, 158, 159):
            pairs = [(2.0**-75, 2.0**-74), (-(2.0**-75), 2.0 ** (75 - bit))]
            found[f"keeps_bit_{bit}"] = (pairs, 0)
    return found


def random_kinds(form: Format, dice: random.Random) -> dict[str, Callable[[], tuple[Pairs, int]]]:
    def draw(low: int, high: int, of: Format = form) -> int:
        return of.join(
            dice.getrandbits(1), dice.randint(low, high), dice.getrandbits(of.fraction_bits)
        )

    def within(low: int, high: int) -> tuple[Pairs, int]:
        pairs = [(draw(low, high), draw(low, high)) for _ in range(LENGTH)]
        return pairs, dice.choice([0, draw(2 * low, min(2 * high, 127), FLOAT32)])

    def among_small(odd: Callable[[], tuple[int, int]]) -> tuple[Pairs, int]:
        pairs, accumulator = within(-12, -4)
        for place in dice.sample(range(LENGTH), 2):
            a, b = odd()
            pairs[place] = dice.choice([(a, b), (b, a)])
        return pairs, accumulator

    def large() -> int:
        return draw(form.most - 3, form.most)

    def not_finite() -> int:
        return form.join(dice.getrandbits(1), form.most + 1, dice.choice([0, 0, 0, 1]))

    below = form.least - 1
    return {
        "moderate": lambda: within(-3, 2),
        "wide": lambda: within(-14, 14),
        "zeros_beside_huge": lambda: among_small(lambda: (0, large())),
        "denormals": lambda: among_small(lambda: (draw(below, below), large())),
        "tiny": lambda: within(-76, -66) if form is BFLOAT16 else within(below, below + 2),
        "huge": lambda: within(59, 64) if form is BFLOAT16 else within(form.most - 2, form.most),
        "not_finite": lambda: among_small(lambda: (not_finite(), draw(-3, 2))),
    }


def cases(each: int) -> Iterator[tuple[str, Format, Pairs, int]]:
    dice = random.Random(1)
    for form in (BFLOAT16, FLOAT16):
        for kind, (products, accumulator) in corners(form).items():
            pairs = [(form.encode(a), form.encode(b)) for a, b in products]
            yield kind, form, pairs + [(0, 0)] * (LENGTH - len(pairs)), FLOAT32.encode(accumulator)
        for kind, make in random_kinds(form, dice).items():
            for _ in range(each):
                yield kind, form, *make()


def line(kind: str, form: Format, pairs: Pairs, *floats: int) -> str:
    factors = [f"{pair[side]:x}" for side in (0, 1) for pair in pairs]
    return " ".join([kind, form.name, *factors, *(f"{bits:08x}" for bits in floats)]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--inputs", type=int, metavar="N", help="print N cases of each random kind, without results"
    )
    if (each := parser.parse_args().inputs) is not None:
        print("".join(line(*case) for case in cases(each)), end="")
        return
    OUTPUT.write_text(
        "".join(line(*case, *(dot(core, *case[1:]) for core in CORES)) for case in cases(COMMITTED))
    )


if __name__ == "__main__":
    main()
