"""The real Codex CLI, Claude Code and openai-agents, unmodified."""

import json
import os
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from agents import auto_tools, family_template, write_marked_tokenizer
from clients.coding_agent import CONTEXT, MODEL, TURNS
from harness import MODELS, Server

pytestmark = pytest.mark.full

SCRIPTS = Path(__file__).with_name("clients")
PROGRAMS = {"codex": "codex_cli_bin/bin/codex", "claude": "claude_agent_sdk/_bundled/claude"}
# A model, its template, and its parser. Qwen3.5's template allows only a first system message.
TARGETS = {
    "attention": ("llama", "qwen3", "hermes", "hermes"),
    "hybrid": ("qwen3_5_moe", "qwen3.5-think", "qwen3_coder", "xml"),
}


@pytest.fixture(scope="module")
def clients():
    programs = os.environ.get("LOCKSTEP_TEST_CLIENTS")
    if not programs:
        pytest.skip("./run test --full installs the clients")
    return Path(programs)


def run_script(*line):
    result = subprocess.run(
        list(map(str, line)),
        env={"PATH": f"{os.defpath}:/usr/sbin"},
        capture_output=True,
        text=True,
        timeout=3600,
    )
    assert result.returncode == 0, result.stderr
    print(result.stderr)
    return json.loads(result.stdout)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", PROGRAMS)
def test_three_turns_with_calls_come_from_the_cache(clients, tmp_path, kind, target):
    model, template, parser, markup = TARGETS[target]
    write_marked_tokenizer(tmp_path)
    path = tmp_path / "s"
    flags = (
        *("--tokenizer", tmp_path, "--chat-template", family_template(template), "--uds", path),
        *("--served-model-name", MODEL, "--max-model-len", CONTEXT, *auto_tools(parser)),
        *("--reasoning-parser", "qwen3", "--enable-prompt-tokens-details", "--threads", 1),
        *("--structured-outputs-config", '{"enable_in_reasoning": true}'),
    )
    (program,) = clients.parent.glob(f"lib/*/site-packages/{PROGRAMS[kind]}")
    with Server(MODELS / model, *flags, VLLM_ALLOW_LONG_MAX_MODEL_LEN="1"):
        session = run_script(
            *("unshare", "--map-root-user", "--net", clients / "python"),
            *(SCRIPTS / "coding_agent.py", kind, program, path, tmp_path, markup),
        )

    requests = session["requests"]
    assert [request.get("error") for request in requests] == [None] * 2 * TURNS
    assert session["printed"] == [f"Answer {turn}." for turn in range(TURNS)]
    for turn in range(TURNS):
        before, after = (request["text"] for request in requests[2 * turn : 2 * turn + 2])
        assert f"High water at {turn}" in after
        assert f"High water at {turn}" not in before

    assert requests[0]["cached"] == 0
    for earlier, later in pairwise(requests):
        shared = len(os.path.commonprefix([earlier["prompt"], later["prompt"]]))
        print(f"{len(later['prompt'])} tokens, {shared} shared, {later['cached']} cached")
        assert later["cached"] >= 0.9 * len(earlier["prompt"]) > 10_000


@pytest.fixture(scope="module")
def smol(tool_model):
    flags = ("--served-model-name", "smol", "--max-model-len", 2048, *auto_tools("hermes"))
    with Server(tool_model, *flags) as started:
        yield started


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_openai_agents_calls_its_tool_and_then_answers_in_its_type(clients, smol, api):
    run = run_script(clients / "python", SCRIPTS / "openai_agents_run.py", f"{smol.url}/v1", api)
    assert run == {"asked": ["Oslo"], "answer": {"city": "Oslo", "degrees": 17}}
