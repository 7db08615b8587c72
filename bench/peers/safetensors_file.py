"""BF16 safetensors files, which NumPy has no type for, as arrays of their 16-bit patterns."""

import json
import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[np.uint16]
Floats: TypeAlias = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]


def widen(bits: Bits) -> Floats:
    wide = bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def truncate(values: Floats) -> Bits:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def read_tensors(folder: Path) -> dict[str, Bits]:
    """Maps every tensor of a checkpoint into memory."""
    tensors: dict[str, Bits] = {}
    for path in sorted(folder.glob("*.safetensors")):
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        (size,) = struct.unpack("<Q", data[:8].tobytes())
        header = json.loads(data[8 : 8 + size].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} in {path} is {entry['dtype']}. Use a BF16 checkpoint.")
            start, end = (8 + size + offset for offset in entry["data_offsets"])
            tensors[name] = data[start:end].view(np.uint16).reshape(entry["shape"])
    return tensors


def write_tensors(path: Path, shapes: Shapes, make: Callable[[str], Bits]) -> None:
    """Holds only one tensor at a time."""
    header = {}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name in shapes:
            file.write(make(name).data)
