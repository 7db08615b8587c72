"""The configs of the tiny checkpoints. Each module here has FAMILIES, a dict of Family by name."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

LINEAR, FULL, SLIDING = "linear_attention", "full_attention", "sliding_attention"


@dataclass(frozen=True)
class Family:
    dtype: torch.dtype
    config: dict[str, Any]
    shard_size: str = "1GB"
    model_type: str | None = None  # If it is not the family's name.
    vision: dict[str, Any] | None = None  # If set, `config` is that of the text.
    # Saves the experts as transformers holds them, which some families' publishers do.
    fused_experts: bool = False
    # Further cases over the same weights: keys that replace those of config.json.
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Keys of a multimodal config beside `text_config` and `vision_config`.
    outer: dict[str, Any] = field(default_factory=dict)
    # Changes the model after `randomise`, for buffers and for weights that need another range.
    adjust: Callable[[Any], None] | None = None
    # Changes the saved folder, for what publishers store and transformers does not, such as a head.
    extend: Callable[[Path, Any], None] | None = None


def all_families() -> dict[str, Family]:
    found: dict[str, Family] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        found |= getattr(importlib.import_module(module.name), "FAMILIES", {})
    return found
