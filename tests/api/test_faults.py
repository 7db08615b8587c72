"""Faults that are injected into a busy server, and checkpoints that are corrupt."""

import json
import shutil
from functools import partial

import pytest
from agents import NGRAM, pinned
from derived import Checkpoint
from harness import COMPLETIONS, DRAFTERS, SANITIZER, TINY, Server, cap_memory, failed_start
from ranks import (
    RESTARTS,
    assert_unharmed,
    await_tokens,
    bits,
    drafts,
    in_one_batch,
    load,
    mixed_bodies,
    plain_replies,
)

BODIES = mixed_bodies(4)
NAN = b"\xff\xff"


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_nan_ends_its_request_and_changes_none_that_shares_its_step_or_prefix(tmp_path, ranks):
    harmful = 511
    model = Checkpoint(DRAFTERS / "hybrid")
    (name,) = model.named("embed_tokens.weight")
    model.tensors[name].data = model.tensors[name].data[:-2] + NAN
    flags = (model.save(tmp_path), "--threads", 1)
    bodies = [{**body, "logit_bias": {harmful: -100}} for body in BODIES]
    expected = plain_replies(flags, bodies)
    shared = bodies[0]["prompt"]
    with Server(*flags, "-tp", ranks, *pinned("mtp")) as server:
        fail = partial(server.refusal, COMPLETIONS, 500)
        jobs = [
            partial(fail, prompt=[*shared, harmful, *shared]),
            partial(fail, prompt=shared, logit_bias={harmful: 100}),  # It is drafted, too.
            *(partial(bits, server, body) for body in bodies),
        ]
        for _ in range(2):  # The second time, from the blocks and states that they left.
            in_prompt, in_reply, *replies = in_one_batch(server, jobs)
            assert "NaN" in in_prompt["message"] and "NaN" in in_reply["message"]
            assert replies == expected
        assert min(drafts(server)) > 0
        assert server.metric(RESTARTS) == 0
        assert_unharmed(server)


def test_a_drafter_that_gives_nans_changes_no_reply(tmp_path):
    drafter = Checkpoint(DRAFTERS / "eagle3")
    drafter.tensors["fc.weight"].data = NAN + drafter.tensors["fc.weight"].data[2:]
    flags = (DRAFTERS / "dense", "--threads", 1)
    with Server(*flags, *pinned("eagle3", drafter.save(tmp_path))) as server:
        replies = in_one_batch(server, [partial(bits, server, body) for body in BODIES])
        assert replies == plain_replies(flags, BODIES)
        assert drafts(server)[0] == 0
        assert_unharmed(server)


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer ends a process that is out of memory")
@pytest.mark.parametrize(("spare", "logged"), [(64, 2), (8, 0)], ids=["to parse", "to receive"])
def test_a_request_for_which_the_system_has_no_memory_fails_alone(spare, logged):
    flags = (TINY, "--threads", 1)
    expected = plain_replies(flags, BODIES)
    # Within every limit of the API, and over a hundred megabytes once it is parsed.
    body = json.dumps({"prompt": "a", "stop_token_ids": [5] * 7_000_000}, separators=(",", ":"))
    with Server(*flags, *NGRAM) as server:
        with load(server, BODIES, expected):
            await_tokens(server, 500)  # By then it has the threads that it needs.
            cap_memory(server.process.pid, spare << 20)
            for _ in range(2):
                assert server.http.post(COMPLETIONS, content=body).status_code == 500
            await_tokens(server, 200)
        assert server.log.count("bad_alloc") == logged
        assert min(drafts(server)) > 0
        assert_unharmed(server)


@pytest.mark.parametrize("victim", ["dense", "eagle3"])
@pytest.mark.parametrize(
    ("offset", "damage"), [(0, b"\xff" * 8), (9, b"\0"), (8, b"[")], ids=["length", "text", "kind"]
)
def test_a_corrupt_header_stops_the_start_with_one_line(tmp_path, victim, offset, damage):
    for name in ("dense", "eagle3"):
        shutil.copytree(DRAFTERS / name, tmp_path / name)
    file = tmp_path / victim / "model.safetensors"
    with file.open("r+b") as weights:
        weights.seek(offset)
        weights.write(damage)
    error = failed_start(tmp_path / "dense", "-tp", 2, *pinned("eagle3", tmp_path / "eagle3"))
    assert f"{file} is damaged" in error
