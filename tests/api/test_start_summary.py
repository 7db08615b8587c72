"""The block that a server logs when it is ready."""

import re

from harness import COMPLETIONS, DRAFTERS, GPUS, PLAIN, TINY, Server, dry_run


def summary(server):
    """Its rows, which stand between the two lines that scripts wait for."""
    block = re.search(
        r"INFO Serving .* on \S+\n((?:.* INFO   .*\n)+)INFO: +Application startup complete",
        server.log,
    )
    return dict(re.findall(r" INFO   (\S.*?)  +(.*)", block[1]))


def test_it_names_the_model_the_device_the_memory_the_drafter_and_the_url():
    line = (DRAFTERS / "hybrid", "-q", "int8", "--spec-method", "mtp", "--spec-tokens", 3)
    line += ("--max-model-len", 100, "--kv-cache-memory-bytes", "8M", "--threads", 1)
    plan = dry_run(*line)
    cache, tokens = re.match(r"(.*): (\d+) tokens", plan["KV cache"]).groups()
    state, slots = plan["Recurrent state"].split(": ")
    dtype = plan["Activations, KV cache"].split(", ")[0]
    with Server(*line) as server:
        rows = summary(server)
        assert re.fullmatch(r"cuda.*" if GPUS else r"cpu \([\w+]+, 1 thread\)", rows.pop("Device"))
        assert rows == {
            "Model": f"{plan['Architecture']}, {dtype}, quantised to int8; context of 100 tokens",
            "Arithmetic": plan["Arithmetic"],
            "Weights": f"{plan['Weights']}, and up to {plan['Activations']} of activations",
            "KV cache": f"up to {cache}, for {tokens} tokens of {dtype}",
            "State": f"up to {state}, in {slots}",
            "Drafter": "mtp and ngram (matches of 1 to 32), up to 3 draft tokens",
            "Fingerprint": server.post(COMPLETIONS, prompt=[5])["system_fingerprint"],
            "Open": f"{server.url} to chat, or {server.url}/v1 as the API",
        }


def test_it_counts_ranks_and_owns_up_to_random_weights():
    with Server(TINY, *PLAIN, "--load-format", "dummy", "-tp", 2, "--threads", 1) as server:
        rows = summary(server)
    assert rows["Model"].startswith("llama with random weights")
    assert (rows["Drafter"], "State" in rows) == ("off", False)
    if not GPUS:
        assert re.fullmatch(r"2 ranks, each on cpu \([\w+]+, 1 thread\)", rows["Device"])
        assert " a rank, " in rows["Weights"]
