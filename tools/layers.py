"""Checks that each folder of src/ includes and links only those before it in CMakeLists.txt.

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
    ("engine", r"workers/.*", "the engine does not know where its executor runs"),
    ("protocol", r"boost/.*|workers/.*", "the protocol knows no sockets"),
    ("library", r"server/.*", "the library stands beside the server; they share service/"),
]


def dependencies(path: Path, layers: list[str]) -> Iterator[tuple[int, str, str]]:
    """Yields the line, the opening quote and the header of each include in `path`.

    A CMakeLists.txt that names a layer's library counts as including that layer's folder.
    """
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if path.name == "CMakeLists.txt":
            linked = re.findall(r"\blockstep_(\w+)\b(?!\()", line)
            yield from ((number, '"', f"{name}/") for name in linked if name in layers)
        elif include := re.match(r'\s*#\s*include\s*(["<])([^">]+)', line):
            yield number, include[1], include[2]


def violations(root: Path) -> Iterator[str]:
    """Yields a message for each include below `root`/src that points the wrong way."""
    listed = re.search(r"set\(LOCKSTEP_LAYERS([^)]*)\)", (root / "CMakeLists.txt").read_text())
    if listed is None:
        yield "CMakeLists.txt does not set LOCKSTEP_LAYERS"
        return
    layers = listed[1].split()
    for path in sorted(
        p
        for p in (root / "src").rglob("*")
        if p.suffix in (".cc", ".h", ".cu", ".cuh") or p.name == "CMakeLists.txt"
    ):
        name = path.relative_to(root)
        layer = name.parts[1]
        if layer not in layers:
            yield f"{name}: add its folder to LOCKSTEP_LAYERS in CMakeLists.txt"
            continue
        for number, quote, header in dependencies(path, layers):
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
