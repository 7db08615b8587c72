"""The parts of the GPU kit that decide what passes, and what is compiled again."""

import json
import os
import time
from pathlib import Path

import pytest
from gpu_kit import cli, probe, serving, sweep
from gpu_kit.session import Failure, Outcome, Session
from gpu_kit.sources import Sources

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def session(tmp_path):
    made = Session(tmp_path, tmp_path / "results")
    made.deadline += 120
    return made


def summary(session):
    return (session.out / "summary.txt").read_text()


def test_the_default_stages_end_within_eight_minutes():
    assert cli.BUILD_SECONDS + sum(stage.seconds for stage in cli.STAGES.values()) < 8 * 60


def test_a_stage_that_hangs_or_breaks_costs_only_itself(session):
    def hang(session):
        session.run(["sleep", "100"]).check()

    session.deadline = time.monotonic()
    assert not cli.run_stage(session, "first", cli.Stage(0.1, hang))
    assert not cli.run_stage(session, "second", cli.Stage(0, lambda _: {}["key"]))
    assert cli.run_stage(session, "third", cli.Stage(120, lambda s: s.run(["true"]).check()))
    assert ": the time ran out" in summary(session)
    assert ": KeyError('key')" in summary(session)


def test_a_command_takes_its_children_with_it(session, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    script = "(echo alive; exec sleep 1000) > pipe & wait"
    with session.start(["sh", "-c", script]):
        pipe = (tmp_path / "pipe").open()
        assert pipe.readline() == "alive\n"
    with pipe:
        assert pipe.read() == ""  # This returns once the child has gone.


def test_measurements_from_before_a_time_limit_are_kept(session):
    cut_short = Outcome(None, '{"name": "decode", "seconds": 2}\n{"name": "ba', "")
    assert list(session.record("ours", cut_short)) == ["decode"]
    assert json.loads((session.out / "measurements.jsonl").read_text())["seconds"] == 2


def answers_of(card, spoiled=None):
    """The committed cases, as a card that follows one recipe would answer them."""
    lines = (ROOT / "tests/fixtures/tensor_cores.txt").read_text().splitlines()
    answers = []
    for words in map(str.split, lines):
        bits = words[probe.RECIPES.index(card) - 2]
        answers.append(" ".join([bits, "00000000" if words[0] == spoiled else bits, *words[-2:]]))
    return probe.read_cases(lines, answers)


@pytest.mark.parametrize("card", probe.RECIPES)
def test_the_probe_names_the_cards_recipe(session, card):
    assert probe.judge(session, answers_of(card))
    assert f" mma: the bits of {card} in 150 of 150 cases" in summary(session)


def test_the_probe_names_the_corner_in_which_an_instruction_differs(session):
    assert not probe.judge(session, answers_of("hopper", spoiled="zero_times_huge"))
    assert "wgmma: the bits of hopper in 148 of 150 cases" in summary(session)
    assert "zero_times_huge float16: 1 of 1 differ, first 00000000 for 31800000" in summary(session)


def test_serving_fails_on_another_bit_and_without_both_fates_of_a_draft():
    def reply(logprob, accepted=1, rejected=1):
        details = {"accepted_prediction_tokens": accepted, "rejected_prediction_tokens": rejected}
        usage = {"completion_tokens_details": details}
        return {"system_fingerprint": "a", "choices": [logprob], "usage": usage}

    serving.compare([reply(-1.0)], [reply(-1.0, 5)])
    with pytest.raises(Failure, match="reply 0 differs"):
        serving.compare([reply(-1.0)], [reply(-1.0000001)])
    for counts in [(0, 3), (3, 0)]:
        with pytest.raises(Failure, match="draft tokens"):
            serving.count_drafts([reply(0, *counts)])


@pytest.mark.parametrize(
    ("setting", "rebuilt"),
    [
        ("kManyPanels=2", {"integer_products.cu"}),
        ("kMergeWarps=2", {"attention.cu", "attention.cc", "device_cache.cc"}),
        ("attention.cc:kLeastShares=4", {"attention.cc"}),
    ],
)
def test_a_variant_compiles_only_what_its_setting_reaches(tmp_path, setting, rebuilt):
    sources = Sources(ROOT)
    variant = sweep.write_variant(sources, tuple(sweep.read_settings(sources, setting)), tmp_path)
    units = sources.units("gpu_bench")
    changed = [unit for unit in units if variant.key(unit, "90") != sources.key(unit, "90")]
    assert {Path(unit).name for unit in changed} == rebuilt


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("kResidentBlocks=4", "Name one as FILE:"),
        ("kAbsent=1", "defines no"),
        ("kWarp=", "of the form"),
    ],
)
def test_a_setting_must_name_one_constant(setting, message):
    with pytest.raises(Failure, match=message):
        sweep.read_settings(Sources(ROOT), setting)


def test_a_variant_with_other_bits_cannot_be_the_best(session):
    runs = [(3e-6, "a"), (1e-6, "b"), (2e-6, "a")]
    results = [{"norm": {"seconds": seconds, "digest": digest}} for seconds, digest in runs]
    assert not sweep.tabulate(session, [*results, {}])
    assert summary(session).split("norm")[1].split() == ["3.0", "other", "bits", "2.0", "-", "2"]
