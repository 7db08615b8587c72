"""Measurements, the ratios that are drawn from them, and the file in which they accumulate."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS = "Lockstep"


@dataclass(frozen=True)
class Spread:
    low: float  # The first quartile.
    median: float
    high: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        if len(values) == 1:
            return Spread(values[0], values[0], values[0])
        return Spread(*statistics.quantiles(values, n=4, method="inclusive"))


@dataclass
class Comparison:
    """One quantity, measured on each server in turn. Samples at the same index are a pair."""

    what: str
    model: str
    format: str
    unit: str
    target: float | None  # For Lockstep's figure over the best peer's.
    lower_is_better: bool = False
    samples: dict[str, list[float]] = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)  # Of a peer that tried several.

    def add(self, server: str, value: float) -> None:
        self.samples.setdefault(server, []).append(value)

    def best_peer(self) -> str:
        """By its median. The best of each round would hold the peers' noise against Lockstep."""
        choose = min if self.lower_is_better else max
        peers = (name for name in self.samples if name != OURS)
        return choose(peers, key=lambda name: statistics.median(self.samples[name]))

    def ratio(self) -> Spread:
        # A peer may have sat out the last rounds.
        pairs = zip(self.samples[OURS], self.samples[self.best_peer()], strict=False)
        return Spread.of([ours / theirs for ours, theirs in pairs])


@dataclass
class OwnFigure:
    """Of Lockstep alone."""

    what: str
    model: str
    format: str
    spread: Spread
    target: float | None
    lower_is_better: bool = False


@dataclass
class Section:
    machine: str
    revisions: dict[str, str]
    seconds: float
    comparisons: list[Comparison]
    figures: list[OwnFigure]


def meets(value: float, target: float, lower_is_better: bool) -> bool:
    return value <= target if lower_is_better else value >= target


def load(path: Path) -> dict[str, Section]:
    if not path.exists():
        return {}
    sections = {name: Section(**fields) for name, fields in json.loads(path.read_text()).items()}
    for section, fields in zip(sections.values(), map(asdict, sections.values()), strict=True):
        section.comparisons = [Comparison(**entry) for entry in fields["comparisons"]]
        section.figures = [
            OwnFigure(**entry | {"spread": Spread(**entry["spread"])})
            for entry in fields["figures"]
        ]
    return sections


def save(sections: dict[str, Section], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps({name: asdict(s) for name, s in sections.items()}, indent=1))
    partial.replace(path)
