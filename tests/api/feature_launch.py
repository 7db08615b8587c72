"""The launch lines of a case of the feature matrix. Weights are random, in the case's format."""

import json

from agents import auto_tools, write_marked_tokenizer
from features import FLOATS, STORED, WHILE_LOADING, WITHOUT_MTP, method_of
from harness import MODELS, PLAIN

LIMIT = 192
BLOCK = 16
# A request has three blocks in each cache group with a sliding window. Gemma has three such groups.
# It gets them for two requests, or else none would start beside another and need preempting.
WINDOW_BLOCKS = {"gpt_oss": 3, "gemma3": 2 * 3 * 3}
SHAPES = MODELS.parent / "parallel"
# The context is short, so this is ChatML in which a tool takes no more room than its name, and
# the system message that states a schema is cut short.
TERSE_TEMPLATE = (
    "--chat-template",
    "{% for tool in tools or [] %}{{ tool.function.name }}{% endfor %}"
    "{% for m in messages %}{% if m.role == 'system' %}{{ m.content[:10] }}{% else %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}",
)
CHUNKING = {
    "off": (),
    "by_step": ("--max-num-batched-tokens", 37),
    "by_prompt": ("--long-prefill-token-threshold", 23),
}


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def write_config(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_marked_tokenizer(folder)
    return folder


def model_flags(case, folder):
    """All that a reply may depend on."""
    config = read_config(MODELS / case.family)
    config["dtype"] = case.weights if case.weights in FLOATS else "bfloat16"
    if case.weights in STORED:
        config["quantization_config"] = STORED[case.weights]
    flags = (write_config(folder / "model", config), "--load-format", "dummy", "--threads", 1)
    flags += ("--kv-cache-dtype", case.cache, "--max-model-len", LIMIT)
    flags += ("--structured-outputs-config", '{"disable_any_whitespace": true}')
    if case.weights in WHILE_LOADING:
        flags += ("--quantization", case.weights)
    if case.tools != "none":
        flags += auto_tools("hermes") + TERSE_TEMPLATE
    if case.reasoning:
        # The bias that makes a model call a tool of its own accord would end qwen3's reasoning.
        flags += ("--reasoning-parser", "deepseek_r1" if case.tools == "auto" else "qwen3")
    return flags


def plainest(case, folder):
    return (*model_flags(case, folder), *PLAIN, "--no-enable-prefix-caching", "--max-num-seqs", 1)


def drafter_config(case):
    if case.drafter == "draft_model":
        if case.family in WITHOUT_MTP:
            return read_config(SHAPES / "draft_model")  # With a smaller vocabulary.
        return read_config(MODELS / "qwen3_5") | {"num_hidden_layers": 2}  # With a recurrence.
    target = read_config(MODELS / case.family)
    fit = {"hidden_size": target.get("text_config", target)["hidden_size"], "vocab_size": 512}
    return read_config(SHAPES / case.drafter) | fit | {"block_size": 16}


def speculation(case, folder):
    config = {"method": method_of(case)}
    if case.drafter in ("ngram", "suffix"):
        config |= {"prompt_lookup_min": 2, "prompt_lookup_max": 4}
    elif case.drafter not in ("mtp", "self"):
        config["model"] = str(write_config(folder / "drafter", drafter_config(case)))
    if case.length != "adaptive":
        config |= {"num_speculative_tokens": case.length, "adaptive": False}
    return json.dumps(config)


def featured(case, folder):
    def switch(name, on):
        return f"--{name}" if on else f"--no-{name}"

    flags = (*model_flags(case, folder), "--speculative-config", speculation(case, folder))
    flags += ("--tensor-parallel-size", case.ranks, *CHUNKING[case.chunking])
    flags += (switch("enable-prefix-caching", case.prefix_caching),)
    flags += (switch("async-scheduling", case.async_scheduling),)
    # The layers with full attention have room for one request of the greatest length.
    least = LIMIT // BLOCK + WINDOW_BLOCKS.get(case.family, 0)
    return (*flags, "--num-gpu-blocks-override", least if case.preemption else 1024)
