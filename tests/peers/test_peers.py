"""The arithmetic and the writing of `./run compare`, which need no peer."""

import math
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from peers import results, table
from peers.divergence import divergence
from peers.plot import plot
from peers.results import OURS, Comparison, OwnFigure, Section, Spread

SAMPLES = {OURS: [10, 40, 90], "steady": [10, 20, 30], "erratic": [99, 5, 9]}
SPEED = Comparison("A <speed>", "m", "int8", "tokens/s", 2.5, samples=SAMPLES)
TIME = Comparison("A time", "m", "int8", "s", 9, lower_is_better=True, samples=SAMPLES)
OWN = OwnFigure("Rows", "m", "int8", Spread(1.2, 1.3, 1.4), 1.35, lower_is_better=True)


def section(machine="A CPU"):
    return Section(machine, {OURS: "1.0", "steady": "abc"}, 1.0, [SPEED, TIME], [OWN])


def test_ratios_are_paired_and_against_the_best_peer():
    assert (SPEED.best_peer(), SPEED.ratio()) == ("steady", Spread(1.5, 2, 2.5))
    assert (TIME.best_peer(), TIME.ratio().median) == ("erratic", 8)


def test_a_peer_that_sat_out_is_paired_with_the_rounds_that_it_ran():
    rounds = Comparison("A speed", "m", "int8", "tokens/s", 1, samples={OURS: [8, 99], "once": [4]})
    assert rounds.ratio() == Spread(2, 2, 2)


def test_the_table_gives_the_figures_and_what_they_ran_on():
    text = table.tables({"one": section()})
    assert text.startswith("A CPU. Lockstep 1.0, steady abc.")
    assert "| 40.0 | 20.0 | 9.00 | 2.00 (1.50–2.50) | 3 |\n" in text
    assert text.endswith("| 1.30 (1.20–1.40) |")
    assert "`two`: Another." in table.tables({"one": section(), "two": section("Another")})


def test_each_missed_target_is_named():
    missed = Section("A CPU", {}, 1.0, [SPEED, TIME], [OWN, replace(OWN, target=1.25)])
    assert table.missed_targets(missed) == [
        "A <speed> (m, int8) is 2.00, and misses its target of at least 2.5.",
        "Rows (m, int8) is 1.30, and misses its target of at most 1.25.",
    ]


def test_the_plot_turns_ratios_so_that_more_is_better():
    words = list(ElementTree.fromstring(plot([SPEED, TIME])).itertext())
    assert {"A <speed> (m, int8)", "2.00", "0.12"} <= set(words)


def test_results_come_back_from_their_file(tmp_path):
    results.save({"one": section()}, tmp_path / "results.json")
    assert results.load(tmp_path / "results.json") == {"one": section()}


def test_only_the_marked_part_of_the_page_is_rewritten():
    page = (Path(__file__).parents[2] / "docs" / "performance.md").read_text()
    before, after = page.split(table.BEGIN)[0], page.split(table.END)[1]
    rewritten = table.splice(table.splice(page, "old"), "new")
    assert rewritten == f"{before}{table.BEGIN}\n\nnew\n\n{table.END}{after}"
    with pytest.raises(ValueError, match="needs the lines"):
        table.splice(before, "new")


def test_divergence_is_over_the_tokens_that_both_list():
    reference = {1: math.log(0.3), 2: math.log(0.3), 3: math.log(0.2)}
    other = {1: math.log(0.1), 2: math.log(0.3), 4: math.log(0.5)}
    expected = 0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75)
    assert divergence(reference, other) == pytest.approx(expected)
    assert divergence(reference, reference) == 0
