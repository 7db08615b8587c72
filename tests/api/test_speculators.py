"""Launch lines that name their drafter through their model, and what a head downloads."""

import json
import shutil
from pathlib import Path

import pytest
from harness import BINARY, COMPLETIONS, DRAFTERS, PLAIN, Server, dry_run, failed_start, run
from hub import Hub, files_of
from ranks import verified

TARGET = DRAFTERS / "dense"
HEAD = DRAFTERS / "dspark_speculators"
PINNED = {"num_speculative_tokens": 3, "adaptive": False}
FLAGS = ("--threads", 1, "--speculative-config", json.dumps(PINNED))


def config_naming(verifier: object) -> bytes:
    config = json.loads((HEAD / "config.json").read_text())
    config["speculators_config"]["verifier"]["name_or_path"] = str(verifier)
    return json.dumps(config).encode()


def reply(server: Server) -> tuple[str, str]:
    body = server.post(COMPLETIONS, prompt=[5, 6, 7], max_tokens=12, seed=1, ignore_eos=True)
    return body["system_fingerprint"], body["choices"][0]["text"]


def on(hub: Hub, cache: Path) -> dict[str, str]:
    return {
        "HF_HUB_OFFLINE": "0",
        "HF_ENDPOINT": hub.url,
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture(scope="module")
def plain() -> tuple[str, str]:
    with Server(TARGET, *PLAIN, "--threads", 1) as server:
        return reply(server)


def test_a_speculator_in_a_folder_serves_its_verifier(tmp_path, plain):
    folder = shutil.copytree(HEAD, tmp_path / "head")
    (folder / "config.json").write_bytes(config_naming(TARGET))
    assert dry_run(folder)["Speculation"].startswith("dspark")
    with Server(folder, *FLAGS) as server:
        assert reply(server) == plain and verified(server, "dspark") > 0
        assert server.openai().models.list().data[0].id == str(folder)
    tuned = run([BINARY, "check", folder, "--tune"])
    assert tuned.returncode == 2 and f"Give {TARGET} as MODEL" in tuned.stderr


def test_a_speculator_on_the_hub_names_a_hub_id_and_no_folder(tmp_path, plain):
    repos = {
        "a/model": files_of(TARGET),
        "b/head": files_of(HEAD) | {"config.json": config_naming("a/model")},
        "b/local": files_of(HEAD) | {"config.json": config_naming(TARGET)},
    }
    with Hub(repos) as hub:
        with Server("b/head", *FLAGS, **on(hub, tmp_path)) as server:
            assert reply(server) == plain and verified(server, "dspark") > 0
        error = failed_start("b/local", **on(hub, tmp_path))
        assert "must be a hub id" in error and "--spec-model b/local" in error


def test_a_drafter_may_lie_in_a_subfolder_of_the_model(tmp_path, plain):
    folder = shutil.copytree(TARGET, tmp_path / "model")
    flag = ("--speculative-config", json.dumps(PINNED | {"subfolder": "head"}))
    assert "head has no config.json" in failed_start(folder, *flag)
    shutil.copytree(DRAFTERS / "dflash2", folder / "head")
    with Server(folder, "--threads", 1, *flag) as server:
        assert reply(server) == plain and verified(server, "dflash") > 0


def test_the_mask_embedding_is_downloaded_for_a_dflash_head_alone(tmp_path):
    mask = "mask_embedding.pt"
    head = files_of(DRAFTERS / "dflash_sinks")
    head[mask] = (DRAFTERS / "dflash_sinks" / mask).read_bytes()
    with (
        Hub({"a/model": files_of(TARGET), "b/head": head}) as hub,
        Server("a/model", "--spec-model", "b/head", "--threads", 1, **on(hub, tmp_path)),
    ):
        assert {repo for _, repo, name in hub.requests if name == mask} == {"b/head"}
    assert [file.read_bytes() for file in tmp_path.rglob(mask)] == [head[mask]]
