"""The drafter checkpoints: for each, a network and the published layout in which it is stored.

A network is never built from the keys that a loader has to interpret. Its boundaries and switches
are stated beside them.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from drafters_assistant import ASSISTANT, Assistant
from drafters_blocks import DFlash2, DFlash2Settings, DSpark, SinkDFlash
from drafters_language import ROWS, WIDTH
from drafters_networks import DFlash, Drafter, Eagle, Eagle3, Eagle3Switches, Mtp
from drafters_targets import DENSE, HYBRID, ROOT, Target, narrowed, save_weights
from safetensors.torch import load_file
from tiny_models import write_json
from torch import Tensor

MASK_TOKEN = 505  # A row of the embedding that the tokenizer does not know.
MARKOV_RANK = 16
TAP_KEY = "eagle_aux_hidden_state_layer_ids"

# Neither target has these heads, this RoPE or this epsilon.
LLAMA: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": ROWS,
    "hidden_size": WIDTH,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "hidden_act": "silu",
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
}
SMALL = LLAMA | {"intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1}
SLIDING_THEN_FULL = {
    "model_type": "qwen3",
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "use_sliding_window": True,
    "sliding_window": 16,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}

MIDLAYER = {"layers.0.": "midlayer."}
DFLASH_NAMES = {"body.": "", "encoder.fc.": "fc.", "encoder.output_norm_enc.": "hidden_norm."}
MTP_NAMES = {
    "layer.eh_proj.": "mtp.fc.",
    "layer.enorm.": "mtp.pre_fc_norm_embedding.",
    "layer.hnorm.": "mtp.pre_fc_norm_hidden.",
    "layer.mtp_block.": "mtp.layers.0.",
    "layer.post_norm.": "mtp.norm.",
}


@dataclass(frozen=True)
class Checkpoint:
    network: Drafter
    config: dict[str, Any] | None  # None if the tensors join the files of the target.
    renames: dict[str, str] = field(default_factory=dict)
    copies: dict[str, Tensor] = field(default_factory=dict)  # Of the target's tensors.
    pickled: bool = False
    steps: int = 0  # Of training. With none, the weights are random.
    targets: tuple[str, ...] = ("dense",)

    def tensors(self) -> dict[str, Tensor]:
        tensors = dict(self.copies)
        for name, tensor in self.network.state_dict().items():
            for old, new in self.renames.items():
                name = name.replace(old, new)
            tensors[name] = tensor
        vocabulary = self.network.vocabulary
        if len(vocabulary) < ROWS:
            tensors["d2t"] = vocabulary - torch.arange(len(vocabulary))
            tensors["t2d"] = torch.isin(torch.arange(ROWS), vocabulary)
        return tensors

    def save(self, name: str) -> None:
        folder = ROOT / name
        folder.mkdir(exist_ok=True)
        tensors = self.tensors()
        if "mask_embedding" in tensors:
            mask = {"embedding": tensors.pop("mask_embedding").bfloat16()[None]}
            torch.save(mask | {"mask_token_id": MASK_TOKEN}, folder / "mask_embedding.pt")
        if self.config is None:
            tensors = load_file(folder / "model.safetensors") | tensors
        else:
            write_json(folder / "config.json", self.config | {"torch_dtype": "bfloat16"})
        if self.pickled:
            torch.save(narrowed(tensors), folder / "pytorch_model.bin")
        else:
            save_weights(folder, tensors)


def eagle3() -> Checkpoint:
    """SpecForge. Its vocabulary lacks some of the words, which it therefore never gets right."""
    network = Eagle3(LLAMA, [1, 2, 3], Eagle3Switches(), head_rows=352)
    config = LLAMA | {
        "architectures": ["LlamaForCausalLMEagle3"],
        "draft_vocab_size": 352,
        "eagle_config": {TAP_KEY: [0, 1, 2], "use_aux_hidden_state": True},
    }
    return Checkpoint(network, config, MIDLAYER, steps=250, targets=("dense", "hybrid"))


def eagle() -> Checkpoint:
    """With no `bias` key, which means that fc has one."""
    return Checkpoint(
        Eagle(LLAMA),
        LLAMA | {"architectures": ["LlamaForCausalLM"]},
        copies={"embed_tokens.weight": Target("dense").embedding},
        pickled=True,
        steps=250,
        targets=("dense", "hybrid"),
    )


def mtp() -> Checkpoint:
    return Checkpoint(Mtp(HYBRID), None, MTP_NAMES, steps=250, targets=("hybrid",))


def dflash() -> Checkpoint:
    shape = LLAMA | SLIDING_THEN_FULL
    config = shape | {
        "architectures": ["DFlashDraftModel"],
        "block_size": 16,
        "num_target_layers": DENSE["num_hidden_layers"],
        "dflash_config": {"target_layer_ids": [0, 2], "mask_token_id": MASK_TOKEN},
    }
    network = DFlash(shape, [1, 3], MASK_TOKEN, causal_window=True)
    return Checkpoint(network, config, DFLASH_NAMES, steps=300, targets=("dense", "hybrid"))


def eagle3_safeailab() -> Checkpoint:
    """Stores neither tap ids nor `head_dim`."""
    config = SMALL | {"architectures": ["LlamaForCausalLM"], "draft_vocab_size": 96}
    del config["head_dim"]
    network = Eagle3(SMALL, [2, 3, 4], Eagle3Switches(), head_rows=96)
    return Checkpoint(network, config, MIDLAYER, pickled=True)


def modelopt(ids: list[int], boundaries: list[int] | None) -> Checkpoint:
    shape = SMALL | {
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 128,
        }
    }
    config = shape | {
        "architectures": ["LlamaForCausalLMEagle3"],
        "draft_vocab_size": None,
        "eagle_config": {
            TAP_KEY: ids,
            "use_aux_hidden_state": boundaries is not None,
            "use_input_layernorm_in_first_layer": True,
            "use_last_layernorm": True,
            "use_mtp_layernorm": False,
        },
    }
    return Checkpoint(Eagle3(shape, boundaries, Eagle3Switches()), config)


def speculators_config(kind: str, shape: dict[str, Any], network: Drafter) -> dict[str, Any]:
    return {
        "speculators_model_type": kind,
        "speculators_config": {
            "algorithm": kind,
            "default_proposal_method": "greedy",
            "proposal_methods": [{"proposal_type": "greedy", "speculative_tokens": 5}],
            "verifier": {
                "architectures": ["Qwen3ForCausalLM"],
                "name_or_path": str(ROOT / "dense"),
            },
        },
        "transformer_layer_config": shape,
        "draft_vocab_size": len(network.vocabulary),
        "target_hidden_size": None if shape["hidden_size"] == WIDTH else WIDTH,
    }


def speculators_eagle3(
    shape: dict[str, Any], boundaries: list[int], switches: Eagle3Switches
) -> Checkpoint:
    network = Eagle3(shape, boundaries, switches, own_embedding=True, head_rows=96)
    config = speculators_config("eagle3", shape, network) | asdict(switches)
    return Checkpoint(
        network, config | {"architectures": ["Eagle3Speculator"], TAP_KEY: boundaries}
    )


def dflash_speculators() -> Checkpoint:
    yarn = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256}
    shape = SMALL | SLIDING_THEN_FULL | {"rope_scaling": yarn}
    boundaries = [1, 4, 6]
    network = DFlash(
        shape, boundaries, MASK_TOKEN, causal_window=False, own_embedding=True, head_rows=96
    )
    config = speculators_config("dflash", shape, network) | {
        "architectures": ["DFlashSpeculator"],
        "aux_hidden_state_layer_ids": boundaries,
        "block_size": 8,
        "mask_token_id": MASK_TOKEN,
        "sliding_window_non_causal": True,
    }
    return Checkpoint(network, config, DFLASH_NAMES)


def dflash_muse() -> Checkpoint:
    """Muse Glimmer's assistant, whose config has no vocabulary and whose window sees both ways."""
    shape = SMALL | SLIDING_THEN_FULL
    network = DFlash(shape, [2, 5], MASK_TOKEN, causal_window=False)
    config = {key: value for key, value in shape.items() if key != "vocab_size"} | {
        "model_type": "muse_glimmer_assistant",
        "architectures": ["MuseGlimmerAssistantModel"],
        "block_size": 8,
        "mask_token_id": MASK_TOKEN,
        "target_layer_ids": [1, 4],
    }
    return Checkpoint(network, config, {"body.": ""})


def dflash_sinks() -> Checkpoint:
    """The settings of MiMo's head, and interleaved RoPE. No `layer_types` name its window."""
    layers = SMALL | SLIDING_THEN_FULL
    shape = layers | {"layer_types": ["sliding_attention"] * 2}
    config = layers | {
        "architectures": ["DFlashDraftModel"],
        "layer_types": None,
        "sliding_window": None,
        "partial_rotary_factor": 0.5,
        "is_neox_style": False,
        TAP_KEY: [2, 5],
        "dflash_config": {
            "block_size": 8,
            "mask_token_id": MASK_TOKEN,
            "use_swa": True,
            "swa_window_size": shape["sliding_window"],
            "attention_value_scale": 0.6,
            "attention_sink_bias": True,
        },
    }
    network = SinkDFlash(
        shape, 16, 0.6, boundaries=[2, 5], mask_token=MASK_TOKEN, causal_window=False
    )
    return Checkpoint(network, config, DFLASH_NAMES)


def dflash2(layers: dict[str, Any], settings: DFlash2Settings, steps: int) -> Checkpoint:
    """z-lab's layout, in which every layer has a window and sees both ways."""
    shape = layers | SLIDING_THEN_FULL | {"layer_types": ["sliding_attention"] * 2}
    stated = {key: value for key, value in asdict(settings).items() if value is not None}
    section = {"block_size": 8, "target_layer_ids": [0, 2], "mask_token_id": MASK_TOKEN} | stated
    config = shape | {
        "architectures": ["DFlash2DraftModel"],
        "is_causal": False,
        "dflash_config": section,
    }
    network = DFlash2(
        shape, settings, boundaries=[1, 3], mask_token=MASK_TOKEN, causal_window=False
    )
    return Checkpoint(network, config, DFLASH_NAMES, steps=steps, targets=("dense", "hybrid"))


def markov_keys(network: DSpark) -> dict[str, Any]:
    return {
        "block_size": 7,
        "mask_token_id": MASK_TOKEN,
        "markov_rank": MARKOV_RANK,
        "markov_head_type": "vanilla",
        "enable_confidence_head": True,
        "confidence_head_with_markov": network.confidence_with_markov,
    }


def dspark() -> Checkpoint:
    """DeepSpec's layout, less its copies of the target's embedding and output matrix."""
    full = {"layer_types": ["full_attention"] * 2, "use_sliding_window": False}
    shape = LLAMA | SLIDING_THEN_FULL | full
    network = DSpark(
        shape,
        MARKOV_RANK,
        confidence_with_markov=True,
        boundaries=[1, 3],
        mask_token=MASK_TOKEN,
        causal_window=False,
        from_anchor=True,
    )
    config = shape | markov_keys(network)
    config |= {
        "architectures": ["Qwen3DSparkModel"],
        "target_layer_ids": [0, 2],
        "sliding_window": None,
    }
    return Checkpoint(network, config, DFLASH_NAMES, steps=300, targets=("dense", "hybrid"))


def dspark_speculators() -> Checkpoint:
    """States no `sample_from_anchor`, which in this layout means false."""
    shape = SMALL | SLIDING_THEN_FULL
    boundaries = [0, 4, 6]
    network = DSpark(
        shape,
        MARKOV_RANK,
        confidence_with_markov=False,
        boundaries=boundaries,
        mask_token=MASK_TOKEN,
        causal_window=True,
        head_rows=96,
    )
    config = speculators_config("dspark", shape, network) | markov_keys(network)
    config |= {"architectures": ["DSparkSpeculator"], "aux_hidden_state_layer_ids": boundaries}
    return Checkpoint(network, config, DFLASH_NAMES)


# By folder.
CHECKPOINTS: dict[str, Callable[[], Checkpoint]] = {
    "eagle3": eagle3,
    "eagle": eagle,
    "hybrid": mtp,
    "dflash": dflash,
    "assistant": lambda: Checkpoint(
        Assistant(), ASSISTANT, {"body.": ""}, steps=300, targets=("gemma",)
    ),
    "eagle3_safeailab": eagle3_safeailab,
    "eagle3_modelopt": lambda: modelopt([1, 3, 5], [2, 4, 6]),
    "eagle3_final_state": lambda: modelopt([], None),
    "eagle3_speculators": lambda: speculators_eagle3(
        SMALL | {"model_type": "qwen3"},
        [1, 4, 7],
        Eagle3Switches(norm_before_residual=True, norm_before_fc=True),
    ),
    "eagle3_fc_norm": lambda: speculators_eagle3(
        SMALL, [2, 3, 5], Eagle3Switches(fc_norm=True, norm_output=True)
    ),
    "eagle3_wide": lambda: speculators_eagle3(
        SMALL | {"hidden_size": 96, "num_hidden_layers": 2}, [0, 2, 4, 6], Eagle3Switches()
    ),
    "dflash_speculators": dflash_speculators,
    "dflash_muse": dflash_muse,
    "dflash_sinks": dflash_sinks,
    "dflash2": lambda: dflash2(LLAMA, DFlash2Settings(2, 16, 16, 16), steps=300),
    "dflash2_scaled": lambda: dflash2(SMALL, DFlash2Settings(3, 8, 8, 4, 0.5, 0.7, 6.0), steps=0),
    "dspark": dspark,
    "dspark_speculators": dspark_speculators,
}
