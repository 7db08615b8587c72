import os
from pathlib import Path

import pytest
from harness import BINARY, TINY, Server


@pytest.fixture(scope="session", autouse=True)
def built():
    assert Path(BINARY).is_file(), f"{BINARY} is missing: build it, or set LOCKSTEP_BINARY"


@pytest.fixture(scope="module")
def server():
    with Server(TINY, "--served-model-name", "tiny", "alias", "--threads", 1) as started:
        yield started


@pytest.fixture(scope="session")
def real_model():
    folder = os.environ.get("LOCKSTEP_TEST_MODEL")
    if not folder:
        pytest.skip("set LOCKSTEP_TEST_MODEL to the folder of HuggingFaceTB/SmolLM2-135M-Instruct")
    return folder
