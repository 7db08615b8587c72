"""The limit on glibc's heaps, without which resident memory creeps up under load."""

import os
import re
from pathlib import Path

import pytest
from harness import SANITIZER, TINY, Server


def heaps_after_a_reply(**variables):
    with Server(TINY, "--threads", 1, **variables) as server:
        server.complete("a", max_tokens=4)
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
    # Each heap but the first reserves 64 MiB, of which the unused part cannot be accessed.
    reserved = re.findall(r"^(\w+)-(\w+) ---p 0+ 00:00 ", maps, re.MULTILINE)
    return 1 + sum(32 << 20 < int(end, 16) - int(start, 16) < 65 << 20 for start, end in reserved)


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer has its own allocator")
def test_threads_share_a_heap_for_every_four_cores_unless_the_operator_says_otherwise():
    assert heaps_after_a_reply(MALLOC_ARENA_MAX="") <= max(1, os.cpu_count() // 4)
    assert heaps_after_a_reply(MALLOC_ARENA_MAX="3") == 3
