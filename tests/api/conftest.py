import os
import signal
import socket
from pathlib import Path

import pytest
from agents import NGRAM, auto_tools, write_marked_tokenizer
from dialects import VERBATIM
from harness import BINARY, TINY, Server


@pytest.fixture(scope="session", autouse=True)
def built():
    assert Path(BINARY).is_file(), f"{BINARY} is missing: build it, or set LOCKSTEP_BINARY"


@pytest.fixture(scope="session", autouse=True)
def hangups_reach_servers():
    """Under nohup, servers would inherit an ignored SIGHUP. A handler is not inherited."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="module")
def server():
    with Server(TINY, "--served-model-name", "tiny", "alias", "--threads", 1) as started:
        yield started


@pytest.fixture(scope="session")
def marked(tmp_path_factory):
    """The start of a launch line: the tiny model, with tokens for reasoning and calls."""
    folder = tmp_path_factory.mktemp("tokenizer")
    write_marked_tokenizer(folder)
    return (TINY, "--tokenizer", folder, "--threads", 1)


@pytest.fixture(scope="session")
def real_model():
    folder = os.environ.get("LOCKSTEP_TEST_MODEL")
    if not folder:
        pytest.skip("set LOCKSTEP_TEST_MODEL to the folder of HuggingFaceTB/SmolLM2-135M-Instruct")
    return folder


@pytest.fixture(scope="session")
def tool_model():
    folder = os.environ.get("LOCKSTEP_TEST_TOOL_MODEL")
    if not folder:
        pytest.skip("./run test --full fetches HuggingFaceTB/SmolLM2-1.7B-Instruct")
    return folder


@pytest.fixture(scope="session")
def agent(marked):
    """Reasons and calls tools, and can be told what to say."""
    flags = (
        *("--served-model-name", "tiny", "--reasoning-parser", "qwen3", *auto_tools("hermes")),
        *("--structured-outputs-config", '{"enable_in_reasoning": true}', *NGRAM, *VERBATIM),
    )
    with Server(*marked, *flags, VLLM_ENABLE_RESPONSES_API_STORE="1") as started:
        yield started


@pytest.fixture
def port():
    """Bound and not listening, so that nothing but the server under test can come to have it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
