"""Where things are on this machine, and what it is."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lockstep", "peers")


def describe_machine(threads: int) -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    family = facts.get("cpu family", facts.get("CPU implementer"))
    model = facts.get("model", facts.get("CPU part"))
    return f"{facts.get('model name', 'CPU')} (family {family}, model {model}), {threads} threads"
