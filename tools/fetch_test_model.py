"""Prints the folder of a real model that tests use, after downloading it if need be.

An argument names another model than the usual one.
"""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = [
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
]


def fetch(model: str, name: str) -> Path:
    cached = try_to_load_from_cache(model, name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))


if __name__ == "__main__":
    model = sys.argv[1] if len(sys.argv) > 1 else MODEL
    try:
        paths = [fetch(model, name) for name in FILES]
    except Exception as error:  # The hub's client raises many kinds, and all mean the same here.
        sys.exit(f"Tests on real weights will be skipped: cannot download {model}: {error}")
    print(paths[0].parent)
