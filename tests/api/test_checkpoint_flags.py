"""Flags that say how a checkpoint is to be read and run."""

import json
import shutil

import pytest
from harness import CHAT, COMPLETIONS, HELLO, MODELS, TINY, Server, failed_start


def outcome(*arguments):
    """The fingerprint, and the log-probabilities of a fixed text."""
    with Server(*arguments, "--threads", 1) as server:
        reply = server.post(COMPLETIONS, prompt=[5, 6, 7, 8], echo=True, logprobs=0, max_tokens=0)
    return reply["system_fingerprint"], tuple(reply["choices"][0]["logprobs"]["token_logprobs"])


def edited_model(folder, **keys):
    model = shutil.copytree(TINY, folder / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, **keys}))
    return model


def test_each_fp8_setting_changes_the_numbers_and_the_fingerprint():
    settings = [(), ("-q", "fp8"), *(("--kv-cache-dtype", f"fp8_{x}") for x in ("e4m3", "e5m2"))]
    outcomes = [outcome(TINY, *flags) for flags in settings]
    assert [len(set(column)) for column in zip(*outcomes, strict=True)] == [4, 4]
    assert outcome(TINY, "--kv-cache-dtype", "fp8") == outcomes[2]


def test_naming_the_format_of_a_quantised_checkpoint_changes_nothing(tmp_path):
    model = edited_model(tmp_path, quantization_config={"quant_method": "fp8"})
    as_stored = outcome(model, "--load-format", "dummy")
    for name in ("fp8", "gptq_marlin"):
        assert outcome(model, "--load-format", "dummy", "-q", name) == as_stored


@pytest.mark.parametrize("name", ["awq_marlin", "gptq", "mxfp4", "modelopt", "compressed-tensors"])
def test_a_stored_format_is_refused_for_a_16_bit_checkpoint(name):
    assert "quantise this one while loading" in failed_start(TINY, "-q", name)


def test_mistrals_flags_choose_its_own_files_on_every_rank(tmp_path):
    model = shutil.copytree(TINY.parent / "mistral3", tmp_path / "model")
    shutil.copy(TINY.parent.parent / "tokenizer/tiktoken/tekken.json", model)

    def first_tokens(*flags):
        with Server(model, *flags, "--threads", 2) as server:
            assert server.post(CHAT, messages=HELLO, max_tokens=2)["choices"]
            return server.post("/tokenize", messages=HELLO)["tokens"][:2]

    opening = [1, 3]  # <s>[INST]
    assert first_tokens() == opening
    for name in ("config.json", "model.safetensors"):
        (model / name).write_text("{}")
    assert (
        first_tokens("--config_format", "mistral", "--load_format", "mistral", "-tp", 2) == opening
    )
    assert first_tokens("--load-format", "mistral", "--tokenizer-mode", "hf") != opening


def test_overrides_act_as_an_edited_config_would(tmp_path):
    edited = outcome(edited_model(tmp_path, rms_norm_eps=0.5))
    assert outcome(TINY, "--hf-overrides", '{"rms_norm_eps": 0.5}') == edited
    assert outcome(TINY, "--hf-overrides.rms_norm_eps", 0.5) == edited
    assert outcome(TINY)[1] != edited[1]
    assert "--hf-overrides" in failed_start(TINY, "--hf-overrides", "[1]")


def test_overrides_within_a_text_config_merge_at_any_depth():
    model = MODELS / "qwen3_5_moe"
    rope = json.loads((model / "config.json").read_text())["text_config"]["rope_parameters"]
    whole = json.dumps({"rope_parameters": {**rope, "rope_theta": 77}})
    merged = outcome(model, "--hf-overrides.text_config.rope_parameters.rope_theta", 77)
    assert merged[1] == outcome(model, "--hf-overrides", whole)[1] != outcome(model)[1]


def test_dummy_weights_need_only_a_config(tmp_path):
    shutil.copy(TINY / "config.json", tmp_path)
    assert "tokenizer.json" in failed_start(tmp_path)
    assert "tokenizer.json" in failed_start(TINY, "--load-format=dummy", "--tokenizer", tmp_path)
    with Server(tmp_path, "--load-format", "dummy") as server:
        choice = server.complete([5, 6], ignore_eos=True, return_token_ids=True, logprobs=2)
        assert (len(choice["token_ids"]), choice["text"]) == (16, "")
        for path, body in (
            (COMPLETIONS, {"prompt": "a"}),
            (COMPLETIONS, {"prompt": [5], "stop": "a"}),
            (COMPLETIONS, {"prompt": [5], "bad_words": ["a"]}),
            ("/tokenize", {"prompt": "a"}),
            ("/detokenize", {"tokens": [5]}),
        ):
            assert "has no tokenizer" in server.refusal(path, **body)["message"]
        assert "has no chat template" in server.refusal(CHAT, messages=HELLO)["message"]
