"""`lockstep chat`."""

import signal
import subprocess

import pytest
from harness import BINARY, CHAT, PATIENCE, TINY, Server, environment, wait_for

KEY = "sesame"


@pytest.fixture(scope="module")
def greedy():
    defaults = ("--override-generation-config", '{"temperature": 0, "max_new_tokens": 40}')
    with Server(TINY, *defaults, "--api-key", KEY, "--threads", 1) as started:
        started.http.headers["authorization"] = f"Bearer {KEY}"
        yield started


def chat(server, *flags, typed="", key=KEY):
    line = [BINARY, "chat", "--url", server.url + "/v1", *flags]
    variables = environment(OPENAI_API_KEY=key)
    return subprocess.run(
        line, input=typed, capture_output=True, text=True, timeout=PATIENCE, env=variables
    )


def converse(server, *said, system=None):
    """The replies through the API, one after another."""
    messages = [{"role": "system", "content": system}] if system else []
    for text in said:
        messages.append({"role": "user", "content": text})
        content = server.post(CHAT, messages=messages)["choices"][0]["message"]["content"]
        messages.append({"role": "assistant", "content": content})
        yield content


def shown(replies):
    controls = {c: f"\\x{c:02x}" for c in [*range(32), 127] if chr(c) not in "\n\t"}
    return "".join(reply.translate(controls) + "\n" for reply in replies)


def test_each_line_continues_the_conversation_and_controls_are_escaped(greedy):
    result = chat(greedy, "--system-prompt", "Be brief.", typed="Hello\r\n\nAnd then?\nWhy?")
    expected = shown(converse(greedy, "Hello", "And then?", "Why?", system="Be brief."))
    assert "\\x" in expected
    assert (result.returncode, result.stdout) == (0, expected)
    assert "reached the limit" in result.stderr


def test_quick_sends_one_message(greedy):
    result = chat(greedy, "-q", "Hello", typed="unread\n")
    assert (result.returncode, result.stdout) == (0, shown(converse(greedy, "Hello")))


def test_a_refused_message_is_explained_and_forgotten(greedy):
    result = chat(greedy, typed="word " * 3000 + "\nHello\n")
    assert "maximum context length" in result.stderr
    assert (result.returncode, result.stdout) == (1, shown(converse(greedy, "Hello")))


def test_a_wrong_key_names_the_flag(greedy):
    result = chat(greedy, "-q", "Hello", key="wrong")
    assert result.returncode == 1
    assert "--api-key" in result.stderr


def test_ctrl_c_ends_the_reply_and_not_the_chat():
    endless = ("--override-generation-config", '{"temperature": 0}')
    with Server(TINY, *endless, "--threads", 1) as server:
        line = [BINARY, "chat", "--url", server.url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(line, **pipes, env=environment()) as process:
            process.stdin.write(b"Hello\n")
            process.stdin.flush()
            process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            wait_for(lambda: server.metric("vllm:request_success_total"))
            assert server.metric("vllm:request_success_total", finished_reason="abort") == 1
            process.communicate(timeout=PATIENCE)
            assert process.returncode == 0
