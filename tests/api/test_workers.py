"""Worker processes on one host: their life, their death, and the streams that outlive them."""

import json
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import pinned
from derived import Checkpoint
from harness import (
    COMPLETIONS,
    DRAFTERS,
    PATIENCE,
    TINY,
    Server,
    failed_start,
    parse_events,
    wait_for,
)
from ranks import (
    FULL,
    RESTARTS,
    all_at_once,
    assert_unharmed,
    await_tokens,
    bits,
    children,
    drafts,
    is_alive,
    load,
    local_ranks,
    mixed_bodies,
    plain_replies,
    recovery,
    signal_ranks,
)

HYBRID = (DRAFTERS / "hybrid", "--threads", 1)
BODIES = mixed_bodies(6)
LONG = {"prompt": [5], "max_tokens": 2000, "ignore_eos": True, "seed": 1}


@pytest.fixture(scope="module")
def expected():
    return plain_replies(HYBRID, BODIES)


def open_requests(server):
    return server.http.get("/load").json()["server_load"]


@pytest.mark.parametrize(
    ("size", "victims"),
    [(1, {"the only": [0]}), (3, {"the first": [0], "another": [2], "all": [0, 1, 2]})],
)
def test_no_request_is_lost_and_no_reply_changes_when_ranks_die(expected, size, victims):
    moments = 50 if FULL else max(2, len(victims))
    dice = random.Random(size)
    with Server(*HYBRID, *pinned("mtp"), "-tp", size, "--worker-timeout", 0.5) as server:
        with load(server, BODIES, expected):
            for moment in range(moments):
                ranks = list(victims.values())[moment % len(victims)]
                how = (signal.SIGKILL, signal.SIGSTOP)[moment % 2]
                with recovery(server):
                    await_tokens(server, dice.randrange(100))
                    time.sleep(dice.random() / 200)
                    before = local_ranks(server)
                    signal_ranks(server, [before[rank] for rank in ranks], how)
                assert not any(map(is_alive, before))
        assert "was killed (SIGKILL)" in server.log
        assert "has been silent for 0.5 s" in server.log
        assert "A step failed" not in server.log
        assert min(drafts(server)) > 0
        assert_unharmed(server)


def test_a_lone_request_is_not_blamed_for_any_number_of_outside_kills():
    body = {**LONG, "prompt": [5] * 2000, "max_tokens": 40, "logprobs": 1}
    deep = (TINY, "--load-format", "dummy", "--hf-overrides.num_hidden_layers", 8, "--threads", 1)
    # A sanitizer would report the signal, and exit instead.
    unseen = {k: f"{v}:handle_segv=0" for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")}
    server = Server(*deep, "--no-enable-prefix-caching", **unseen)
    with server, ThreadPoolExecutor() as pool:
        signal_ranks(server, local_ranks(server), signal.SIGSTOP)
        reply = pool.submit(bits, server, body)
        wait_for(lambda: open_requests(server) == 1)
        for how in [signal.SIGKILL, *[signal.SIGSEGV] * 4, signal.SIGHUP]:
            with recovery(server):
                signal_ranks(server, local_ranks(server), how)
        assert reply.result() == bits(server, body)
        assert "A step failed" not in server.log


def test_an_idle_death_is_noticed_and_the_cache_forgotten(expected):
    with Server(*HYBRID, "--enable-prompt-tokens-details") as server:

        def cached():
            usage = server.post(COMPLETIONS, **BODIES[0])["usage"]
            return usage["prompt_tokens_details"]["cached_tokens"]

        assert [cached(), cached()] == [0, 16]
        with recovery(server):
            signal_ranks(server, local_ranks(server), signal.SIGKILL)
        assert cached() == 0
        assert all_at_once(server, BODIES) == expected
        assert server.log.count("Loading ") == 1


def test_a_changed_checkpoint_fails_every_restart_and_then_the_server(tmp_path):
    folder = shutil.copytree(DRAFTERS / "dense", tmp_path / "model")
    server = Server(folder, "--max-failed-restarts", 3, "--max-num-seqs", 1)
    try:
        with (
            server.http.stream(
                "POST", COMPLETIONS, json={**LONG, "n": 64, "stream": True}
            ) as stream,
            ThreadPoolExecutor() as pool,
        ):
            waiting = pool.submit(server.refusal, COMPLETIONS, 503, **LONG)
            wait_for(lambda: open_requests(server) > 0 and server.metric(RESTARTS) == 0)
            with (folder / "model.safetensors").open("r+b") as weights:
                weights.seek(-2, os.SEEK_END)
                weights.write(b"\x01\x02")
            signal_ranks(server, local_ranks(server), signal.SIGKILL)
            wait_for(lambda: server.metric("lockstep:workers_recovering") == 1)
            health = server.http.get("/health")
            assert health.status_code == 503
            assert "restarting. Rank 0 was killed" in health.json()["error"]["message"]
            assert server.http.get("/live").status_code == 200

            assert "changed on disk" in waiting.result()["message"]
            assert parse_events(stream.read().decode())[-1]["error"]["code"] == 503
        assert server.process.wait(PATIENCE) == 1
        assert server.log.count(" of 3 failed. The checkpoint") == 3
    finally:
        server.process.kill()


def test_no_rank_outlives_a_killed_server_even_if_it_is_frozen():
    server = Server(TINY, "-tp", 2)
    ranks = local_ranks(server)
    try:
        assert sorted(ranks) == sorted(children(server.process))
        signal_ranks(server, ranks[:1], signal.SIGSTOP)
    finally:
        server.process.kill()
    wait_for(lambda: not any(map(is_alive, ranks)))
    server.process.wait()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_every_process_still_drains(how):
    with Server(TINY, "--shutdown-timeout", PATIENCE) as server:
        ranks = local_ranks(server)
        body = {**LONG, "max_tokens": 300, "n": 4, "stream": True}
        with server.http.stream("POST", COMPLETIONS, json=body) as stream:
            signal_ranks(server, ranks, how)
            server.process.send_signal(how)
            events = parse_events(stream.read().decode())
        assert json.dumps(events).count('"finish_reason": "length"') == 4
        assert server.process.wait(PATIENCE) == 0
        assert "ERROR" not in server.log
        assert not any(map(is_alive, ranks))


def test_ranks_speak_once_and_the_server_computes_nothing():
    with Server(TINY, "-tp", 3, "--threads", 5, "--block-size", 9) as server:
        assert server.log.count("Loading ") == server.log.count("is rounded up") == 1
        assert "safetensors" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        for pid in local_ranks(server):
            assert len(list(Path(f"/proc/{pid}/task").iterdir())) > 5
    assert "allows 2048 positions" in failed_start(TINY, "-tp", 3, "--max-model-len", 4096)


def test_ranks_that_have_cores_enough_share_none():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    with Server(TINY, "-tp", 2) as server:
        first, second = map(os.sched_getaffinity, local_ranks(server))
        assert first and second and not first & second


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("-pp 2", "multiply --tensor-parallel-size"),
        ("-dp 2", "several servers behind a load balancer"),
        ("-tp 0", "not a whole number from 1"),
        ("-tp 3 --nnodes 2", "Make that a multiple of 2"),
        ("-tp 2 --nnodes 2 --node-rank 2", "must be below --nnodes"),
        ("--headless", "give --node-rank above 0"),
    ],
)
def test_what_cannot_be_run_is_refused_with_advice(flags, advice):
    assert advice in failed_start(TINY, *flags.split())


def test_sglang_31071_ranks_agree_on_exact_ties(tmp_path):
    model = Checkpoint(DRAFTERS / "hybrid")
    head = model.tensors["lm_head.weight"]
    head.data = head.data[: len(head.data) // 2] * 2  # Each row has its twin on the other rank.
    flags = (model.save(tmp_path), "--threads", 1, "--return-tokens-as-token-ids")
    bodies = [{**BODIES[0], "prompt": [9 + i] * 9, "max_tokens": 12} for i in range(16)]
    expected = plain_replies(flags, bodies)
    for (choice,) in expected:
        assert all(len(set(top.values())) == 1 for top in choice["logprobs"]["top_logprobs"])
    with Server(*flags, "-tp", 2, *pinned("mtp")) as server:
        assert all_at_once(server, bodies) == expected
        assert min(drafts(server)) > 0
        assert server.metric(RESTARTS) == 0


def test_vllm_39734_a_pool_smaller_than_a_request_stalls_nothing():
    small = (TINY, "-tp", 2, "--block-size", 16, "--num-gpu-blocks-override", 8)
    assert "holds 128 tokens" in failed_start(*small, "--max-model-len", 400)
    with Server(*small) as server:
        assert "128" in server.refusal(COMPLETIONS, prompt=[5] * 300)["message"]
        assert server.complete([5] * 5, ignore_eos=True)["finish_reason"] == "length"
