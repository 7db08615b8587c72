"""Checks that each folder of src/ includes only the folders that CMakeLists.txt lists before it.

The public header and the examples may include nothing of src/.
"""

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
    for path in sorted(
        p for p in (root / "src").rglob("*") if p.suffix in (".cc", ".h", ".cu", ".cuh")
    ):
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
            folder = "library" if header.startswith("lockstep/") else header.split("/")[0]
            below = layers[: layers.index(layer) + 1]
            if (quote == '"' or folder in layers) and folder not in below:
                yield f"{name}:{number}: {layer}/ may not include {header}"
            for owner, pattern, reason in FORBIDDEN:
                if owner == layer and re.fullmatch(pattern, header):
                    yield f"{name}:{number}: {reason}"


def public_violations(root: Path) -> Iterator[str]:
    """Yields a message for each include that a user of the library would not have."""
    for path in sorted([*(root / "include").rglob("*.h"), *(root / "examples").glob("*.cc")]):
        for header in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.M):
            if not re.fullmatch(r"\w+|lockstep/.*", header):
                yield f"{path.relative_to(root)}: {header} is neither standard nor public"


if __name__ == "__main__":
    tree = Path(__file__).resolve().parents[1]
    found = [*violations(tree), *public_violations(tree)]
    sys.exit("\n".join(found) or None)
