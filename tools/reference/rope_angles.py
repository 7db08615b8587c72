"""Has transformers compute published models' rotary cosines and sines, far into their contexts."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssRotaryEmbedding
from transformers.models.qwen3.modeling_qwen3 import Qwen3RotaryEmbedding
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5TextRotaryEmbedding

OUTPUT = Path("tests/fixtures/models/expected/rope_angles.json")
POSITIONS = [0, 1, 4095, 32768, 100003, 131071, 262143, 262144]

QWEN3_5 = {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]}
YARN = {"rope_type": "yarn", "factor": 4.0}

# The model's type, its module, the width of a head, and its RoPE settings.
CASES: list[tuple[str, Any, int, dict[str, Any]]] = [
    ("qwen3", Qwen3RotaryEmbedding, 128, {"rope_type": "default", "rope_theta": 1e7}),
    (
        "qwen3",
        Qwen3RotaryEmbedding,
        128,
        {**YARN, "rope_theta": 1e6, "original_max_position_embeddings": 32768},
    ),
    ("qwen3_5_text", Qwen3_5TextRotaryEmbedding, 256, {**QWEN3_5, "rope_type": "default"}),
    (
        "qwen3_5_text",
        Qwen3_5TextRotaryEmbedding,
        256,
        {**QWEN3_5, **YARN, "original_max_position_embeddings": 262144},
    ),
    (
        "gpt_oss",
        GptOssRotaryEmbedding,
        64,
        {
            **YARN,
            "rope_theta": 150000.0,
            "factor": 32.0,
            "original_max_position_embeddings": 4096,
            "truncate": False,
        },
    ),
]


def compute(model_type: str, module: Any, head_dim: int, rope: dict[str, Any]) -> dict[str, Any]:
    length = int(rope.get("original_max_position_embeddings", 262144) * rope.get("factor", 1))
    settings = {"head_dim": head_dim, "max_position_embeddings": length, "rope_parameters": rope}
    embedding = module(AutoConfig.for_model(model_type, **copy.deepcopy(settings)))
    positions = torch.tensor([POSITIONS])
    if "mrope_section" in rope:
        positions = positions.expand(3, 1, -1)  # Text has the same position on every axis.
    cosines, sines = embedding(torch.zeros(1), positions)
    pairs = len(embedding.inv_freq)
    angles = torch.cat([cosines[0, :, :pairs], sines[0, :, :pairs]], dim=1)
    return {
        "config": settings,
        "frequencies": embedding.inv_freq.tolist(),
        "angles": [round(value, 7) for value in angles.flatten().tolist()],
    }


def main() -> None:
    cases = [compute(*case) for case in CASES]
    OUTPUT.write_text(json.dumps({"positions": POSITIONS, "cases": cases}) + "\n")


if __name__ == "__main__":
    main()
