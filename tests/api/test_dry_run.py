"""--dry-run, and with it the launch lines of the five reports."""

import json
import re
import shlex
import shutil

import pytest
from harness import DRAFTERS, MODELS, TINY, Server, command, dry_run, run

# Small stand-ins, in folders that are named as on the hub. They get a config and nothing else.
STAND_INS = {
    "openai/gpt-oss-120b": MODELS / "gpt_oss",
    "nvidia/gpt-oss-120b-Eagle3-long-context": DRAFTERS / "eagle3_final_state",
    "QuantTrio/Qwen3.6-35B-A3B-AWQ": DRAFTERS / "hybrid",
    "z-lab/Qwen3.6-35B-A3B-DFlash": DRAFTERS / "dflash",
    "Qwen/Qwen3-0.6B-GPTQ-Int8": MODELS.parent / "formats" / "gptq8",
    "Qwen/Qwen3-Coder-30B-A3B-Instruct-FP8": DRAFTERS / "dense",
    "some/qwen3-coder-eagle-head": DRAFTERS / "eagle",
    "Qwen/Qwen3.5-397B-A17B": DRAFTERS / "hybrid",
}
HYBRID = """QuantTrio/Qwen3.6-35B-A3B-AWQ --tensor-parallel-size 2 --max-model-len 65536
    --gpu-memory-utilization 0.85 --max-num-batched-tokens 16384 --port 8080
    --served-model-name qwen3.6-uncensored --reasoning-parser qwen3 --enable-auto-tool-choice
    --tool-call-parser hermes --trust-remote-code --attention-backend flash_attn """
LONG = """Qwen/Qwen3.5-397B-A17B --tensor-parallel-size 8 --dtype bfloat16 --max-model-len 262144
    --enable-chunked-prefill --no-enable-prefix-caching """
# Only vllm#39295 and vllm#41190 quote a command. The others' lines follow the settings they list.
LAUNCHES = {
    "39295": (
        """openai/gpt-oss-120b --tensor-parallel-size 8 --max-num-seqs 256
        --gpu-memory-utilization 0.96 --kv-cache-dtype fp8_e4m3 --max-model-len 65536
        --enable-prefix-caching --async-scheduling --speculative-config '{"method": "eagle3",
        "model": "nvidia/gpt-oss-120b-Eagle3-long-context", "num_speculative_tokens": 5}'""",
        "eagle3 .* 5 draft tokens",
    ),
    "41190-mtp": (
        HYBRID
        + """--gdn-prefill-backend triton --compilation-config '{"cudagraph_mode": "piecewise"}'
        --speculative-config '{"method": "qwen3_next_mtp", "num_speculative_tokens": 2}'""",
        "mtp .* 2 draft tokens",
    ),
    "41190-dflash": (
        HYBRID
        + """--speculative-config '{"method": "dflash", "model": "z-lab/Qwen3.6-35B-A3B-DFlash",
        "num_speculative_tokens": 15}'""",
        "dflash .* 15 draft tokens",
    ),
    "42490": ("Qwen/Qwen3-0.6B-GPTQ-Int8 --async-scheduling --enable-prefix-caching", "ngram .*"),
    "27210": (
        """Qwen/Qwen3-Coder-30B-A3B-Instruct-FP8 --enable-auto-tool-choice
        --tool-call-parser qwen3_coder --speculative-config '{"method": "eagle",
        "model": "some/qwen3-coder-eagle-head", "num_speculative_tokens": 5}'""",
        "eagle .* 5 draft tokens",
    ),
    "36917": (
        LONG + """--speculative-config '{"method": "mtp", "num_speculative_tokens": 1}'""",
        "mtp .* 1 draft tokens",
    ),
    "36917-workaround": (
        LONG + """--speculative-config '{"method": "mtp", "num_speculative_tokens": 0}'""",
        "off",
    ),
}


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    root = tmp_path_factory.mktemp("configs")
    for name, fixture in STAND_INS.items():
        config = json.loads((fixture / "config.json").read_text())
        config.get("text_config", config).update(
            max_position_embeddings=262144, num_attention_heads=8, linear_num_value_heads=8
        )
        (root / name).mkdir(parents=True)
        (root / name / "config.json").write_text(json.dumps(config))
    return root


@pytest.mark.parametrize(("line", "speculation"), LAUNCHES.values(), ids=LAUNCHES)
def test_the_launch_line_of_a_report_parses_unchanged(configs, line, speculation):
    arguments = shlex.split(line)
    nccl = {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "0", "NCCL_IB_DISABLE": "1"}
    plan = dry_run(*arguments, cwd=configs, **nccl)
    assert {a.replace("--no-", "--") for a in arguments if a.startswith("--")} <= plan.keys()
    assert re.fullmatch(speculation, plan["Speculation"])


def test_the_plan_is_the_one_that_a_start_makes(tmp_path):
    model = MODELS / "qwen3_5"
    shutil.copy(model / "config.json", tmp_path)
    flags = ("--max-model-len", "1k", "--kv-cache-memory-bytes", "64M", "--max-num-seqs", 3)
    plan = dry_run(tmp_path, *flags)
    assert (plan["--max-model-len"], plan["Longest request"]) == ("1000", "1000 tokens")
    assert plan["Recurrent state"].endswith(": 35 slots")  # Three requests, and the snapshots.
    size, tokens = re.match(r"(.*): (\d+) tokens", plan["KV cache"]).groups()
    with Server(model, *flags) as server:
        assert f"{plan['Weights']} of weights, {plan['Activations']} of activations" in server.log
        assert re.search(f"KV cache: {tokens} tokens .* up to {size} ", server.log)


def test_it_takes_no_port_and_shows_no_secret(server):
    line = command(TINY, "--port", server.port, "--hf-token", "hush", "--dry-run")
    result = run(line, VLLM_API_KEY="hush")
    assert result.returncode == 0
    assert "(hidden) (VLLM_API_KEY)" in result.stdout
    assert "hush" not in result.stdout + result.stderr


def test_a_plan_that_cannot_be_met_fails_after_the_flags():
    result = run(command(TINY, "--kv-cache-memory-bytes", "900T", "--dry-run"))
    assert (result.returncode, str(900 << 40) in result.stdout) == (1, True)
    assert "Lower --kv-cache-memory-bytes" in result.stderr
