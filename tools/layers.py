"""Checks that each folder of src/ includes only the folders that CMakeLists.txt lists before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Rules that the order alone does not give: (folder, pattern of an include, reason).
FORBIDDEN = [
    ("models", r"ops/(cpu|cuda)/.*", "models reach a device only through ops/ops.h"),
    ("engine", r"models/.*|ops/(ops|tensor)\.h", "the engine holds no tensors"),
    ("protocol", r"boost/.*", "the protocol knows no sockets"),
]


def violations(root: Path) -> Iterator[str]:
    """Yields a message for each include below `root`/src that points the wrong way."""
    listed = re.search(r"set\(LOCKSTEP_LAYERS([^)]*)\)", (root / "CMakeLists.txt").read_text())
    if listed is None:
        yield "CMakeLists.txt does not set LOCKSTEP_LAYERS"
        return
    layers = listed[1].split()
    for path in sorted(p for p in (root / "src").rglob("*") if p.suffix in (".cc", ".h")):
        name = path.relative_to(root)
        layer = name.parts[1]
        if layer not in layers:
            yield f"{name}: add its folder to LOCKSTEP_LAYERS in CMakeLists.txt"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*(["<])([^">]+)', line)
            if include is None:
                continue
            quote, header = include.groups()
            folder = header.split("/")[0]
            if (quote == '"' or folder in layers) and folder not in layers[
                : layers.index(layer) + 1
            ]:
                yield f"{name}:{number}: {layer}/ may not include {header}"
            for owner, pattern, reason in FORBIDDEN:
                if owner == layer and re.fullmatch(pattern, header):
                    yield f"{name}:{number}: {reason}"


if __name__ == "__main__":
    found = list(violations(Path(__file__).resolve().parents[1]))
    sys.exit("\n".join(found) or None)
