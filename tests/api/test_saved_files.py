"""--config, and files as people save them."""

import json

import pytest
from harness import BINARY, COMPLETIONS, HELLO, TINY, Server, dry_run, failed_start, run

CONFIG = f"""\
---
# Production.
model: {TINY}
max_model_len: 1K  # As on the command line.
served-model-name:
  - café
  - 007
enable-prefix-caching: off
disable-log-stats: false
enable-lora: false
quantization: ~
allowed-origins: ["https://a.example"]
speculative-config:
  method: ngram
  adaptive: no
default-chat-template-kwargs.a: 1.5
default-chat-template-kwargs.b: yes
hf-overrides: {{rope_theta: 10_000, name: "5"}}
chat-template: |
  {{{{ 1 }}}}
  {{{{ 2 }}}}
"""
MEANING = {
    "--model": str(TINY),
    "--max-model-len": "1024",
    "--served-model-name": "café 007",
    "--enable-prefix-caching": "false",
    "--disable-log-stats": "false",
    "--allowed-origins": '["https://a.example"]',
    "--speculative-config": '{"method":"ngram","adaptive":false}',
    "--default-chat-template-kwargs": '{"a":1.5,"b":true}',
    "--hf-overrides": '{"rope_theta":10000,"name":"5"}',
    "--chat-template": r"{{ 1 }}\x0a{{ 2 }}\x0a",
}
SAVERS = {
    "plain": lambda text: text.encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
}


def save(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("encode", SAVERS.values(), ids=SAVERS)
def test_a_config_means_the_same_however_it_was_saved(tmp_path, encode):
    file = save(tmp_path / "serve.yaml", encode(CONFIG + "\n  \n---\n"))
    plan = dry_run("--config", file)
    assert plan.pop("--config") == str(file)
    assert {k: v.partition(f" ({file}")[0] for k, v in plan.items() if k[0] == "-"} == MEANING
    assert plan["--max-model-len"].endswith("line 4)")


def test_the_command_line_beats_the_file_and_the_file_a_variable(tmp_path):
    text = "model: absent\nmax-model-len: 100\nserved-model-name: [a, b]\napi-key: filed\n"
    flags = ("--config", save(tmp_path / "serve.yml", text.encode()), "--max-model-len", 200)
    with Server(TINY, *flags, VLLM_API_KEY="set") as server:
        models = server.openai("filed").models.list().data
        assert [(m.id, m.max_model_len) for m in models] == [("a", 200), ("b", 200)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"port: 1\nmax-modle-len: 5", "line 2: Unknown flag --max-modle-len. Did you mean"),
        (b"\nblock-size: 0", 'line 2: --block-size: "0" is not'),
        (b"enable-lora: true", "line 1: --enable-lora is not supported"),
        (b"api-key:", "line 1: --api-key has no value"),
        (b"api-key: no", 'YAML reads no as true or false. For text, write "no"'),
        (b"api-key: []", "--api-key has no value"),
        (b"enforce-eager: 1", "takes true or false"),
        (b"port=1", "line 1: each line must be a flag's name, a colon"),
        (b"  seed: 1\napi-key: k", "line 2: a second document"),
        (b"seed: 1\n---\napi-key: k", "line 3: a second document"),
        (b"hf-overrides:\n\ta: 1", "Indent with spaces"),
        ("seed:\u00a01\nport: 1".encode(), "no-break space"),
        (b"```yaml\nseed: 1\n```", "backticks"),
        (b"# Nothing yet.\n", "holds no settings"),
        (b"seed: 1\n# caf\xe9", "line 2: this is not UTF-8"),
        ("seed: 1".encode("utf-16-le"), "like UTF-16 without a byte-order mark"),
        (b"hf-overrides: &a {b: *a}", "too deep"),
        pytest.param(b"hf-overrides: [&a " + b"x" * 99999 + b", *a" * 999 + b"]", "large", id="*a"),
        (b"hf-overrides: {<<: {a: 1}}", "<< is not supported"),
        (b"config: other.yaml", "cannot name another"),
        (b",", "not one YAML document"),
    ],
)
def test_a_bad_or_ambiguous_config_is_refused_with_its_cause(tmp_path, content, message):
    file = save(tmp_path / "serve.yaml", content)
    line = failed_start(TINY, "--config", file)
    assert str(file) in line
    assert message in line


@pytest.mark.parametrize("saver", ["notepad", "powershell"])
def test_templates_generation_configs_and_keys_from_windows(tmp_path, saver):
    encode = SAVERS[saver]
    template = save(tmp_path / "chat.jinja", encode("é\n{{ messages[0].content }}\n"))
    save(tmp_path / "generation_config.json", encode('{\n"max_new_tokens": 3\n}\n\n'))
    flags = ("--chat-template", template, "--generation-config", tmp_path)
    with Server(TINY, *flags, VLLM_API_KEY="\ufeffkey\r\n") as server:
        server.http.headers["authorization"] = "Bearer key"
        assert server.render(HELLO) == "é\nHello"
        reply = server.post(COMPLETIONS, prompt="a", ignore_eos=True)
        assert reply["usage"]["completion_tokens"] == 3


def test_a_blank_line_that_a_template_would_print_is_pointed_out(tmp_path):
    for text, warned in ((b"{{ 1 }}\r\n", False), (b"{{ 1 }}\r\n\r\n", True)):
        flags = ("--chat-template", save(tmp_path / "chat.jinja", text), "--dry-run")
        assert ("ends in a blank line" in run([BINARY, "serve", TINY, *flags]).stderr) == warned


def test_prompts_from_powershell(server, tmp_path):
    file = save(tmp_path / "p.jsonl", SAVERS["powershell"]('{"prompt": "é 😀"}\n\n'))
    report = run([BINARY, "check", TINY, "--prompts", file, "--max-tokens", "1", "--json"]).stdout
    (prompt,) = json.loads(report)["prompts"]
    assert prompt["prompt_tokens"] == len(server.tokenize("é 😀"))


def test_a_launch_script_with_crlf():
    assert dry_run(TINY, "--max-model-len", "99\r")["Longest request"] == "99 tokens"
    assert "Windows line ends" in failed_start(TINY, "\r")
