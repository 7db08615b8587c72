import os
from pathlib import Path

import pytest
from agents import write_marked_tokenizer
from harness import BINARY, TINY, Server


@pytest.fixture(scope="session", autouse=True)
def built():
    assert Path(BINARY).is_file(), f"{BINARY} is missing: build it, or set LOCKSTEP_BINARY"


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
