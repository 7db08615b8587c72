"""Records the factor by which transformers multiplies Gemma 3's embeddings, in each type."""

import json
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

ROOT = Path("tests/fixtures/models")
HIDDEN_SIZES = [640, 1152, 2560, 3840, 5376]  # Those of the published checkpoints.


def scale_of(hidden_size: int, dtype: str) -> float:
    config = AutoConfig.from_pretrained(ROOT / "gemma3", hidden_size=hidden_size)
    model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    embedding = model.get_input_embeddings()
    embedding.weight.fill_(1)
    return float(embedding(torch.tensor([1]))[0, 0])


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    cases = [
        {"hidden_size": hidden_size, "dtype": dtype, "scale": scale_of(hidden_size, dtype)}
        for hidden_size in HIDDEN_SIZES
        for dtype in ("bfloat16", "float16", "float32")
    ]
    (ROOT / "expected" / "embedding_scales.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main()
