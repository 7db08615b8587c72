"""Each default that vLLM takes from a generation config applies as the request's field would."""

import json
import shutil

import pytest
from harness import CHAT, COMPLETIONS, HELLO, TINY, Server, failed_start

# Token 1 is special.
BODY = {"prompt": [5, 6, 7] * 4, "max_tokens": 60, "ignore_eos": True, "seed": 1}
BODY |= {"logit_bias": {"1": 3, "9": 5}}
DEFAULTS = {"presence_penalty": 2.0, "frequency_penalty": 1.5, "skip_special_tokens": False}
NEUTRAL = {"presence_penalty": 0, "frequency_penalty": 0, "skip_special_tokens": True}


def text(server, **fields):
    return server.post(COMPLETIONS, **BODY, **fields)["choices"][0]["text"]


@pytest.mark.parametrize("source", ["file", "flag"])
def test_penalties_and_special_tokens_have_defaults(server, tmp_path, source):
    folder = shutil.copytree(TINY, tmp_path / "model")
    flags = ("--override-generation-config", json.dumps(DEFAULTS))
    if source == "file":
        path, flags = folder / "generation_config.json", ()
        path.write_text(json.dumps(json.loads(path.read_text()) | DEFAULTS))
    with Server(folder, "--threads", 1, *flags) as configured:
        assert text(configured) == text(server, **DEFAULTS)
        for name, neutral in NEUTRAL.items():
            assert name in configured.log
            without = text(server, **DEFAULTS | {name: neutral})
            assert text(configured, **{name: neutral}) == without != text(configured)


def test_max_new_tokens_caps_only_if_the_operator_chose_it(tmp_path):
    folder = shutil.copytree(TINY, tmp_path / "model")
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"max_new_tokens": 5}))

    def lengths(*flags):
        """Of a chat without a limit and with one, and of a completion. Then the fingerprint."""
        with Server(folder, "--threads", 1, *flags) as server:
            replies = [
                server.post(CHAT, messages=HELLO, ignore_eos=True),
                server.post(CHAT, messages=HELLO, ignore_eos=True, max_tokens=9),
                server.post(COMPLETIONS, prompt="a", ignore_eos=True),
            ]
        return [r["usage"]["completion_tokens"] for r in replies], replies[0]["system_fingerprint"]

    own, named = lengths(), lengths("--generation-config", folder)
    assert (own[0], named[0]) == ([5, 9, 16], [5, 5, 5])
    assert own[1] != named[1]
    assert lengths("--override-generation-config", '{"max_new_tokens": 5}') == named


@pytest.mark.parametrize("name", ["temprature", "max_tokens", "do_sample"])
def test_an_override_that_would_have_no_effect_stops_the_start(name):
    error = failed_start(TINY, "--override-generation-config", json.dumps({name: 1}))
    assert f'"{name}"' in error and "temperature, top_p" in error
