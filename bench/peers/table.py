"""The results as Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from peers.results import Comparison, OwnFigure, Section, Spread, meets

BEGIN = "<!-- Written by `./run compare`, up to the next such comment. -->"
END = "<!-- End of what `./run compare` writes. -->"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def with_quartiles(spread: Spread) -> str:
    digits = 0 if spread.median >= 20 else 2
    return f"{spread.median:.{digits}f} ({spread.low:.{digits}f}–{spread.high:.{digits}f})"


def missed_targets(section: Section) -> list[str]:
    """A line for each figure that misses its target. The manual shows figures, and no targets."""
    figures: list[tuple[Comparison | OwnFigure, float]] = [
        *((row, row.ratio().median) for row in section.comparisons),
        *((row, row.spread.median) for row in section.figures),
    ]
    return [
        f"{row.what} ({row.model}, {row.format}) is {value:.2f}, and misses its target of "
        f"{'at most' if row.lower_is_better else 'at least'} {row.target:g}."
        for row, value in figures
        if row.target is not None and not meets(value, row.target, row.lower_is_better)
    ]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def comparison_table(comparisons: Sequence[Comparison]) -> str:
    servers = list(dict.fromkeys(name for row in comparisons for name in row.samples))

    def cells(row: Comparison) -> list[str]:
        medians = {name: number(statistics.median(values)) for name, values in row.samples.items()}
        ratio = row.ratio()
        return [
            *(f"{row.what}, {row.unit}", row.model, row.format),
            *(medians.get(name, "") for name in servers),
            *(with_quartiles(ratio), str(len(row.samples[row.best_peer()]))),
        ]

    header = ["Measure", "Model", "Format", *servers, "Over the best peer", "Pairs"]
    return markdown(header, map(cells, comparisons))


def own_table(figures: Sequence[OwnFigure]) -> str:
    return markdown(
        ["Of Lockstep alone", "Model", "Format", "Figure"],
        ([f.what, f.model, f.format, with_quartiles(f.spread)] for f in figures),
    )


def tables(sections: dict[str, Section]) -> str:
    """Says which sections ran on what, if they did not all run on the same."""
    settings: dict[str, list[str]] = {}
    for name, section in sections.items():
        servers = ", ".join(f"{server} {version}" for server, version in section.revisions.items())
        settings.setdefault(f"{section.machine}. {servers}.", []).append(f"`{name}`")
    parts = [
        setting if len(settings) == 1 else f"{', '.join(names)}: {setting}"
        for setting, names in settings.items()
    ]
    if comparisons := [row for section in sections.values() for row in section.comparisons]:
        parts.append(comparison_table(comparisons))
    chosen = dict.fromkeys(pair for row in comparisons for pair in row.flags.items())
    if chosen:
        named = "; ".join(f"{name}, `{flags}`" for name, flags in chosen)
        parts.append(f"The peers' fastest speculation: {named}.")
    if figures := [row for section in sections.values() for row in section.figures]:
        parts.append(own_table(figures))
    return "\n\n".join(parts)


def splice(page: str, text: str) -> str:
    """`page` with `text` between its markers."""
    before, _, rest = page.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"The page needs the lines {BEGIN} and {END}, in that order.")
    return f"{before}{BEGIN}\n\n{text}\n\n{END}{after}"
