"""The drafter that a launch line gets if it names none.

Tiny checkpoints stand in for the catalogue's, under their names, on a hub on loopback.
"""

import json
import re
import shlex
import shutil
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import (
    BINARY,
    COMPLETIONS,
    DRAFTERS,
    GPUS,
    PLAIN,
    ROOT,
    SANITIZER,
    Server,
    dry_run,
    failed_start,
    parse,
    rows,
    run,
    wait_for,
)
from hub import WEIGHTS, Hub, files_of, put_in_cache
from ranks import (
    STEADY,
    Program,
    bits,
    drafts,
    local_ranks,
    mixed_bodies,
    recovery,
    signal_ranks,
    verified,
    worker,
)

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DRAFTER = "HuggingFaceTB/SmolLM2-135M-Instruct"
OTHER_MODEL = "openai/gpt-oss-20b"
OTHER_DRAFTER = "RedHatAI/gpt-oss-20b-speculator.eagle3"
HEAD = files_of(DRAFTERS / "eagle3")
LARGE = files_of(DRAFTERS / "dense", 6 * len(HEAD[WEIGHTS]))
BODIES = mixed_bodies(3)
NOT_DOWNLOADED = f"WARNING The drafter {DRAFTER} was not downloaded"
on_cpu = pytest.mark.skipif(GPUS, reason="self is not chosen on a GPU")


class Machine:
    """A cache, and the hub that fills it."""

    def __init__(self, hub: Hub, cache: Path) -> None:
        self.hub, self.cache = hub, cache
        self.variables = {
            **STEADY,
            "HF_HUB_OFFLINE": "0",
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_ETAG_TIMEOUT": "600",
            "HF_HUB_DOWNLOAD_TIMEOUT": "600",
            "no_proxy": "127.0.0.1",
        }

    def serve(self, *arguments: object, **variables: str) -> Server:
        return Server(*arguments, "--threads", 1, **self.variables | variables)

    def has(self, repo: str) -> Path:
        return put_in_cache(self.cache, repo, self.hub.repos[repo])


@pytest.fixture
def machine(tmp_path: Path) -> Iterator[Machine]:
    with Hub({MODEL: LARGE, DRAFTER: HEAD, OTHER_MODEL: LARGE, OTHER_DRAFTER: HEAD}) as hub:
        yield Machine(hub, tmp_path / "cache")


def served(server: Server) -> list[object]:
    """The fingerprint and some replies."""
    fingerprint = server.post(COMPLETIONS, prompt=[5], max_tokens=1)["system_fingerprint"]
    return [fingerprint, *(bits(server, body) for body in BODIES)]


@pytest.fixture(scope="module")
def plain() -> list[object]:
    with Server(DRAFTERS / "dense", *PLAIN, "--threads", 1) as server:
        return served(server)


def chosen(server: Server) -> str | None:
    """What the start-up summary says was chosen."""
    row = re.search(r"  Chosen +(\S+), .* pass --spec-method ngram", server.log)
    return row and row[1]


def test_a_first_start_downloads_the_publishers_drafter_and_later_ones_do_not_ask(machine, plain):
    with machine.serve(MODEL) as server:
        assert chosen(server) == DRAFTER
        assert f"  Drafter      eagle3 ({DRAFTER}) and ngram" in server.log
        assert served(server) == plain
        assert min(*drafts(server), verified(server, "eagle3")) > 0
    machine.hub.requests.clear()
    with machine.serve(MODEL) as server:
        assert chosen(server) == DRAFTER
    assert not machine.hub.asked_for(DRAFTER)


def test_the_drafter_is_downloaded_beside_the_model(machine):
    machine.hub.faults[MODEL] = "slow"
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(machine.serve, MODEL)
        try:
            wait_for(lambda: (DRAFTER, 0) in machine.hub.offsets)
        finally:
            machine.hub.release.set()
        with starting.result() as server:
            assert chosen(server) == DRAFTER


@pytest.mark.parametrize(
    "flags",
    [("--spec-method", "ngram"), PLAIN, ("-sc.adaptive", "false"), ("--load-format", "dummy")],
    ids=["declined", "off", "pinned", "dummy"],
)
def test_some_launch_lines_leave_nothing_to_choose(machine, flags):
    with machine.serve(MODEL, *flags) as server:
        assert chosen(server) is None
        assert DRAFTER not in server.log
    assert not machine.hub.asked_for(DRAFTER)


def test_nothing_is_downloaded_offline_for_a_folder_or_in_a_dry_run(machine):
    folder = machine.has(MODEL)
    for model, variables in ((MODEL, {"HF_HUB_OFFLINE": "1"}), (folder, {})):
        with machine.serve(model, **variables) as server:
            assert chosen(server) is None
            assert server.log.count(f"pass --spec-model {DRAFTER}") == 1
    assert machine.hub.requests == []
    dry_run(MODEL, **machine.variables)
    assert not machine.hub.asked_for(DRAFTER)

    machine.has(DRAFTER)
    assert dry_run(MODEL, **machine.variables)["Speculation"].startswith("eagle3")
    with machine.serve(folder) as server:
        assert chosen(server) == DRAFTER
    with machine.serve(folder, HF_ENDPOINT="no address") as server:
        assert chosen(server) is None


def test_another_publishers_drafter_is_named_once_and_used_only_from_the_cache(machine, plain):
    with machine.serve(OTHER_MODEL) as server:
        assert chosen(server) is None
        assert server.log.count(f"pass --spec-model {OTHER_DRAFTER}") == 1
        assert "has not been tested with it" in server.log
    machine.has(OTHER_DRAFTER)
    with machine.serve(OTHER_MODEL) as server:
        assert (chosen(server), served(server)) == (OTHER_DRAFTER, plain)
        assert "--spec-model" not in server.log
    assert not machine.hub.asked_for(OTHER_DRAFTER)


def test_a_drafter_of_over_a_sixth_of_the_model_is_not_downloaded(machine):
    machine.hub.repos[DRAFTER] = files_of(DRAFTERS / "eagle3", len(LARGE[WEIGHTS]) // 6 + 1000)
    with machine.serve(MODEL) as server:
        wait_for(lambda: NOT_DOWNLOADED in server.log)
        assert "are downloaded unasked" in server.log
    assert machine.hub.offsets == [(MODEL, 0)]


def test_nothing_is_downloaded_for_a_model_that_is_published_with_its_own_head(machine):
    model = "RedHatAI/Qwen3.6-35B-A3B-FP8"
    machine.hub.repos[model] = files_of(DRAFTERS / "hybrid")
    with machine.serve(model) as server:
        assert chosen(server) == "mtp"
    assert {repo for _, repo, _ in machine.hub.requests} == {model}


def test_a_hub_that_is_down_gets_one_attempt(machine, plain):
    machine.has(MODEL)
    machine.hub.faults = {MODEL: "down", DRAFTER: "down"}
    with machine.serve(MODEL) as server:
        wait_for(lambda: NOT_DOWNLOADED in server.log)
        assert (chosen(server), served(server)) == (None, plain)
    assert [repo for _, repo, _ in machine.hub.requests] == [MODEL, DRAFTER]


def test_a_silent_hub_holds_up_neither_the_start_nor_the_end(machine, plain):
    machine.has(MODEL)
    machine.hub.faults = {MODEL: "silent", DRAFTER: "silent"}
    with machine.serve(MODEL) as server:
        assert (chosen(server), served(server)) == (None, plain)
        assert machine.hub.asked_for(DRAFTER)
        assert NOT_DOWNLOADED not in server.log  # It is still waiting.


def test_a_download_that_was_cut_off_is_resumed_by_the_next_start(machine, plain):
    machine.hub.faults[DRAFTER] = "cut"
    with machine.serve(MODEL) as server:
        wait_for(lambda: NOT_DOWNLOADED in server.log)
        assert (chosen(server), served(server)) == (None, plain)
    assert "lacks" in failed_start(DRAFTER, **machine.variables | {"HF_HUB_OFFLINE": "1"})
    machine.hub.faults.clear()
    with machine.serve(MODEL) as server:
        assert (chosen(server), served(server)) == (DRAFTER, plain)
    offsets = [offset for repo, offset in machine.hub.offsets if repo == DRAFTER]
    assert offsets == [0, len(HEAD[WEIGHTS]) // 2]


def test_a_slow_download_goes_on_while_the_server_serves(machine, plain):
    machine.hub.faults[DRAFTER] = "slow"
    with machine.serve(MODEL) as server:
        assert (chosen(server), served(server)) == (None, plain)
        machine.hub.release.set()
        wait_for(lambda: "has arrived. Start again to use it" in server.log)
    with machine.serve(MODEL, HF_HUB_OFFLINE="1") as server:
        assert chosen(server) == DRAFTER


def other_tokenizer() -> dict[str, bytes]:
    files = files_of(DRAFTERS / "dense")
    tokenizer = json.loads(files["tokenizer.json"])
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    return files | {"tokenizer.json": json.dumps(tokenizer).encode()}


@pytest.mark.parametrize(
    "files",
    [HEAD | {WEIGHTS: HEAD[WEIGHTS][:-100]}, HEAD | {"config.json": b"["}, other_tokenizer()],
    ids=["weights", "config", "tokenizer"],
)
def test_a_bad_drafter_stops_the_start_only_if_it_was_named(machine, plain, files):
    folder = put_in_cache(machine.cache, DRAFTER, files)
    with machine.serve(MODEL, "-tp", 2) as server:
        assert (chosen(server), served(server)) == (None, plain)
        assert server.log.count(f"The drafter in {folder} is left out") == 1
    assert str(folder) in failed_start(MODEL, "--spec-model", folder, **machine.variables)


@pytest.mark.parametrize("fixture", ["dense", "hybrid"], ids=["catalogue", "mtp"])
def test_a_drafter_takes_nothing_from_the_context_or_the_fingerprint(machine, fixture):
    machine.hub.repos[MODEL] = files_of(DRAFTERS / fixture)
    machine.has(DRAFTER)
    tight = (MODEL, "--kv-cache-memory-bytes", "400K")
    with machine.serve(*tight, *PLAIN) as server:
        assert "The KV cache limits a request" in server.log
        expected = served(server)
    with machine.serve(*tight) as server:
        assert (chosen(server), served(server)) == (None, expected)
        assert "is left out" in server.log


def test_the_checkpoints_own_head_comes_first(machine):
    machine.hub.repos[MODEL] = files_of(DRAFTERS / "hybrid")
    machine.has(DRAFTER)
    with machine.serve(MODEL) as server:
        assert chosen(server) == "mtp"


def test_workers_restart_with_the_drafter_or_without_it_if_it_is_gone(machine, plain):
    folder = machine.has(DRAFTER)
    with machine.serve(MODEL, "-tp", 2) as server:
        for is_there in (True, False):
            if not is_there:
                shutil.rmtree(folder)
            with recovery(server):
                signal_ranks(server, local_ranks(server)[:1], signal.SIGKILL)
            before = verified(server, "eagle3") if not is_there else 0
            assert served(server) == plain
            assert (verified(server, "eagle3") > before) == is_there
            assert ("go without the eagle3 drafter" in server.log) != is_there


def test_several_hosts_go_without_a_drafter_that_only_one_has(machine, plain, port, tmp_path):
    machine.has(DRAFTER)
    elsewhere = machine.variables | {"HF_HUB_CACHE": str(tmp_path / "another cache")}
    with (
        Program(tmp_path / "log", worker(port), **elsewhere),
        machine.serve(MODEL, "-tp", 2, "--nnodes", 2, "--master-port", port) as server,
    ):
        assert (chosen(server), served(server)) == (None, plain)
        assert f"pass --spec-model {DRAFTER}" in server.log
    assert not machine.hub.asked_for(DRAFTER)


@on_cpu
def test_self_is_for_models_of_16_bits_that_outgrow_the_processors_caches(tmp_path):
    config = json.loads((DRAFTERS / "dense" / "config.json").read_text())
    config |= {"hidden_size": 1024, "intermediate_size": 4096}
    (tmp_path / "config.json").write_text(json.dumps(config))

    def method(*arguments: object) -> str:
        return dry_run(*arguments)["Speculation"].split()[0]

    assert method(tmp_path) == method(tmp_path, "--spec-tokens", 3, "-tp", 2) == "self"
    assert method(tmp_path, "-q", "int8") == method(DRAFTERS / "dense") == "ngram"
    assert method(tmp_path, "-sc.adaptive", "false") == "ngram"
    if not SANITIZER:
        limited = run(["prlimit", f"--data={5 << 30}", BINARY, "serve", tmp_path, "--dry-run"])
        assert rows(limited.stdout)["Speculation"].startswith("ngram")
        assert "ulimit" in limited.stderr


@on_cpu
def test_the_readmes_first_request_is_drafted_for(real_model):
    readme = (ROOT / "README.md").read_text()
    question = re.search(r'"role": "user", "content": "(.*)"', readme)[1]
    body = {"messages": [{"role": "user", "content": question}], "max_tokens": 24, "seed": 1}
    with Server(real_model, **STEADY) as server:
        assert chosen(server) == "self"
        server.post("/v1/chat/completions", **body)
        accepted = server.metric("lockstep:accepted_tokens_total", method="self")
        assert 6 <= accepted < verified(server, "self")


@on_cpu
@pytest.mark.parametrize(("fault", "instead"), [("down", "self"), ("silent", None)])
def test_self_stands_in_unless_the_hub_has_held_up_the_start(machine, real_model, fault, instead):
    snapshot = put_in_cache(machine.cache, MODEL, {})
    for file in Path(real_model).iterdir():
        (snapshot / file.name).symlink_to(file)
    machine.hub.faults = {MODEL: "down", DRAFTER: fault}
    with machine.serve(MODEL) as server:
        assert chosen(server) == instead


def tune(machine: Machine, *arguments: object) -> dict:
    line = [BINARY, "check", "--tune", *map(str, arguments), "--max-tokens", "24", "--json"]
    result = run(line, **machine.variables)
    assert result.returncode == 0, result.stderr
    return parse(result.stdout)


def test_tune_tries_every_drafter_that_is_to_be_had(machine):
    flags = ("--threads", 1, "--no-enable-prefix-caching", "--served-model-name", "it's", "mine")
    given = DRAFTERS / "dflash"
    found = tune(machine, *flags, "--model", MODEL, "--spec-model", given, "--api-key", "sesame")
    assert (found["equal"], found["concurrency"]) == (True, 1)
    assert [(row["name"], row["given"], row["default"]) for row in found["drafters"]] == [
        (str(given), True, False),
        (DRAFTER, False, True),
        ("ngram", False, False),
        ("self", False, False),
    ]
    for row, method in zip(found["drafters"], ["dflash", "eagle3", "ngram", "self"], strict=True):
        assert row["accepted"] < row["drafted"]
        assert row["accepted"] > 0 or method == "ngram"  # This model copies nothing from a prompt.
        assert "sesame" not in row["launch_line"]
        program, command, *words = shlex.split(row["launch_line"])
        assert (program, command) == ("lockstep", "serve")
        plan = dry_run(*words, **machine.variables)
        assert plan["Speculation"].startswith(method)
        assert (plan["--served-model-name"], plan["--enable-prefix-caching"]) == (
            "it's mine",
            "false",
        )
    (best,) = (row for row in found["drafters"] if row["name"] == found["best"])
    assert found["launch_line"] == best["launch_line"]


def test_tune_reports_drafters_that_it_cannot_try(machine):
    found = tune(machine, OTHER_MODEL, "--threads", 1, "-q", "int4", "--concurrency", 4)
    assert [row["name"] for row in found["drafters"]] == ["ngram"]
    assert f"not tried: {OTHER_DRAFTER}" in found["verdict"]
    assert not machine.hub.asked_for(OTHER_DRAFTER)

    folder = put_in_cache(machine.cache, OTHER_DRAFTER, HEAD | {"config.json": b"["})
    found = tune(machine, OTHER_MODEL, "--threads", 1, "-q", "int4")
    assert (found["best"], found["drafters"][1]["name"]) == ("ngram", OTHER_DRAFTER)
    assert "config.json" in found["drafters"][1]["error"]
    named = [BINARY, "check", "--tune", OTHER_MODEL, "--spec-model", folder]
    assert run(named, **machine.variables).returncode == 2
    hosts = run([BINARY, "check", "--tune", DRAFTERS / "dense", "-tp", "2", "--nnodes", "2"])
    assert (hosts.returncode, "Tune on one host" in hosts.stderr) == (2, True)
