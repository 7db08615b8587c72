"""A reply never goes on with other weights than it began with."""

import json
import os
import shutil
import signal
import struct

import pytest
from harness import COMPLETIONS, PATIENCE, TINY, Server, parse_events
from ranks import bits, local_ranks, signal_ranks


def edit_unseen(path, tensor):
    """Flips a bit of the tensor's last number in place, and keeps the file's size and time."""
    before = path.stat()
    with path.open("r+b") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        offset = 8 + length + json.loads(file.read(length))[tensor]["data_offsets"][1] - 1
        file.seek(offset)
        (byte,) = file.read(1)
        file.seek(offset)
        file.write(bytes([byte ^ 0x80]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("size", [1, 2])
def test_an_edit_changes_no_reply_and_fails_the_restart(tmp_path, size):
    folder = shutil.copytree(TINY, tmp_path / "model")
    short = {"prompt": [5, 6, 7], "max_tokens": 4, "seed": 1, "logprobs": 2}
    long = {**short, "max_tokens": 2000, "ignore_eos": True, "n": 64, "stream": True}
    server = Server(folder, "-tp", size, "--max-failed-restarts", 1, "--max-num-seqs", 1)
    try:
        before = bits(server, short)
        edit_unseen(folder / "model.safetensors", "model.layers.0.mlp.down_proj.weight")
        assert bits(server, short) == before

        with server.http.stream("POST", COMPLETIONS, json=long) as stream:
            signal_ranks(server, local_ranks(server), signal.SIGKILL)
            error = parse_events(stream.read().decode())[-1]["error"]
        assert "their fingerprint is" in error["message"]
        assert server.process.wait(PATIENCE) == 1
    finally:
        server.process.kill()
