"""The models that are measured, each written once into a cache outside the repository."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from peers.gguf_file import write_gguf
from peers.random_model import cut, write_random_model
from peers.tensor_shapes import Config

SHAPES = Path(__file__).resolve().parents[1] / "shapes"
REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Raise this when the files that are written change.
REVISION = 2


def cached(path: Path, write: Callable[[Path], None]) -> Path:
    """`path` appears whole or not at all."""
    if not path.exists():
        print(f"Writing {path}", file=sys.stderr)
        partial = path.with_name(path.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(partial)
        partial.rename(path)
    return path


@dataclass(frozen=True)
class Model:
    label: str
    folder: Path
    stem: Path  # Of its GGUF files.
    is_random: bool = False

    def gguf(self, format_name: str) -> Path:
        path = self.stem.with_name(f"{self.stem.name}.{format_name}.gguf")
        return cached(
            path, lambda partial: write_gguf(self.folder, format_name, partial, self.is_random)
        )


def random_model(cache: Path, name: str, layers: int | None = None, **sizes: int) -> Model:
    """The shape bench/shapes/`name`, whole or cut to `layers`, with `sizes` in place of its own."""
    config: Config = json.loads((SHAPES / name.lower() / "config.json").read_text())
    label = name if layers is None else f"{name}, {layers} of {config['num_hidden_layers']} layers"
    config = config if layers is None else cut(config, layers)
    config |= {key: size for key, size in sizes.items() if key in config}
    digest = hashlib.sha256(json.dumps([REVISION, config]).encode()).hexdigest()[:8]
    folder = cache / f"{name.lower()}-{config['num_hidden_layers']}-{digest}"

    def write(partial: Path) -> None:
        partial.mkdir()
        write_random_model(config, partial)

    return Model(label, cached(folder, write), folder, is_random=True)


def real_model(cache: Path, hub_id: str = REAL) -> Model:
    folder = Path(snapshot_download(hub_id, allow_patterns=["*.json", "model.safetensors"]))
    name = hub_id.split("/")[1]
    return Model(name, folder, cache / f"{name.lower()}-{REVISION}-{folder.name[:8]}")
