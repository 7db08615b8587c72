"""--numerics, on emulated cards of two generations."""

import signal

import harness
import pytest
from harness import COMPLETIONS, PATIENCE, PLAIN, TINY, Server, dry_run, failed_start
from ranks import local_ranks, signal_ranks

EMULATED = str(harness.ROOT / "build" / "tests" / "cuda" / "lockstep_emulated")
SMALL = (TINY, *PLAIN, "--dtype", "bfloat16", "--max-model-len", 16, "--num-gpu-blocks-override", 2)


@pytest.fixture
def card(monkeypatch, tmp_path):
    """The file that holds the major version of the GPU that a new process finds."""
    monkeypatch.setattr(harness, "BINARY", EMULATED)
    monkeypatch.setattr(harness, "GPUS", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    file = tmp_path / "card"
    file.write_text("9")
    monkeypatch.setenv("EMULATED_CARD", str(file))
    return file


@pytest.mark.parametrize(
    ("flags", "arithmetic"),
    [
        ((), "hopper"),
        (("--numerics", "portable"), "portable"),
        (("--numerics", "native", "--dtype", "float32"), "portable"),
        (("--numerics", "native", "--device", "cpu"), "portable"),
    ],
)
def test_the_default_is_the_cards_own_arithmetic_if_it_can_be(card, flags, arithmetic):
    assert dry_run(*SMALL, *flags)["Arithmetic"] == arithmetic


def test_another_name_is_refused():
    assert "native" in failed_start(TINY, "--numerics", "hopper")


def test_a_worker_that_restarts_on_another_kind_of_card_is_refused(card):
    server = Server(*SMALL, "--max-failed-restarts", 1)
    try:
        assert "Arithmetic   hopper" in server.log
        assert server.post(COMPLETIONS, prompt=[5], max_tokens=1)["choices"]
        card.write_text("8")
        signal_ranks(server, local_ranks(server), signal.SIGKILL)
        assert server.process.wait(PATIENCE) == 1
        assert "in the ampere arithmetic, not in hopper" in server.log
        assert "--numerics portable" in server.log
    finally:
        server.process.kill()
