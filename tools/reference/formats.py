"""Writes a tiny checkpoint in each quantised format, and what transformers computes from it.

The formats' own libraries pack and unpack the weights (format_packers.py says where they cannot),
and transformers runs the unpacked ones in float32. Also writes files with torch.save. Needs
tools/requirements/reference-no-deps.txt, installed with `pip install --no-deps`.
"""

import copy
import json
import re
import shutil
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import format_packers as packers
import torch
from families import FULL, LINEAR, all_families
from safetensors.torch import load_file, save_file
from tiny_models import COMMON, randomise, rounded, write_json
from transformers import AutoConfig, AutoModelForCausalLM

ROOT = Path("tests/fixtures/formats")
PROMPT_LENGTH = 48

# The MLP's width cuts the last group of 128 short. With so few tokens the files stay small.
DENSE = {
    "vocab_size": 96,
    "num_hidden_layers": 1,
    "intermediate_size": 288,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
# These have enough rows for the tokenizer of tests/fixtures/models/qwen3.
TIED = {"num_hidden_layers": 2, "tie_word_embeddings": True, "num_experts_per_tok": 2}
GPT_OSS = TIED | {"num_local_experts": 3, "num_attention_heads": 2, "num_key_value_heads": 1}
HYBRID = TIED | {
    "layer_types": [LINEAR, FULL],
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_experts": 3,
    "linear_value_head_dim": 32,
    "shared_expert_intermediate_size": 32,
}


@dataclass(frozen=True)
class Case:
    quantization: dict[str, Any]
    # A tensor goes to the first packer whose pattern is found in its name.
    plan: dict[str, packers.Packer]
    family: str = "qwen3"
    config: dict[str, Any] = field(default_factory=lambda: DENSE)
    side_file: bool = False
    fused_layers: tuple[int, ...] = ()  # Their experts are stacked in two tensors.
    adjusted: bool = False  # Whether the family's `adjust` runs.
    split_experts: tuple[str, ...] = ()  # Modules that transformers stacks, and quantisers do not.


PROJECTIONS = r"_proj\.weight"


def gptq(settings: dict[str, Any], idle_bias: bool = False) -> Case:
    pattern = PROJECTIONS + ("|lm_head" if settings.get("lm_head") else "")
    return Case({"quant_method": "gptq"} | settings, {pattern: packers.gptq(settings, idle_bias)})


def compressed(groups: dict[str, tuple[str, dict[str, Any]]], **case: Any) -> Case:
    """`groups` has a layout and the settings of the weights for each pattern of modules."""
    quantization = {
        "quant_method": "compressed-tensors",
        "ignore": ["lm_head"],
        "config_groups": {
            f"group_{i}": {"targets": [f"re:.*{pattern}"], "format": layout, "weights": weights}
            for i, (pattern, (layout, weights)) in enumerate(groups.items())
        },
    }
    plan = {pattern: packers.compressed(*group) for pattern, group in groups.items()}
    return Case(quantization, plan, **case)


ATTENTION, MLP = "[qkvo]_proj", "(gate|up|down)_proj"
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}
INT8 = {"num_bits": 8, "type": "int", "strategy": "channel"}
FP8 = {"num_bits": 8, "type": "float"}
FP4 = {"num_bits": 4, "type": "float"}
NVFP4 = FP4 | {"strategy": "tensor_group", "group_size": 16, "scale_dtype": "float8_e4m3fn"}
ASYMMETRIC = {"symmetric": False}
GPTQ4 = {"bits": 4, "group_size": 32, "sym": False, "desc_act": False}
V2 = {"checkpoint_format": "gptq_v2"}

CASES = {
    "gptq4": gptq(GPTQ4, idle_bias=True),
    "gptq4_v2_act_order": gptq(GPTQ4 | V2 | {"group_size": 128, "desc_act": True}),
    "gptq8": gptq({"bits": 8, "group_size": 128, "sym": True, "desc_act": False}),
    "gptq8_v2_rows": gptq(GPTQ4 | V2 | {"bits": 8, "group_size": -1, "lm_head": True}),
    "awq": Case(
        {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm", "zero_point": True}
        | {"modules_to_not_convert": ["o_pro"]},
        {"([qkv]|gate|up|down)_proj": packers.awq(32)},
    ),
    "fp8_blocks": Case(
        {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [16, 32]},
        {PROJECTIONS: packers.fp8_blocks([16, 32])},
    ),
    "modelopt_fp8": Case(
        {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]},
        {PROJECTIONS: packers.modelopt_fp8},
        side_file=True,
    ),
    "modelopt_nvfp4": Case(
        {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["model.*.self_attn.k*"]},
        {"([qvo]|gate|up|down)_proj|lm_head": packers.modelopt_nvfp4},
    ),
    "compressed_fp8": compressed(
        {
            "[qkv]_proj": ("float-quantized", FP8 | {"strategy": "tensor"}),
            "(o|up)_proj": ("float-quantized", FP8 | {"strategy": "channel"}),
            MLP: ("float-quantized", FP8 | {"strategy": "block", "block_structure": [128, 128]}),
        }
    ),
    "compressed_packed": compressed(
        {ATTENTION: ("pack-quantized", INT8), MLP: ("pack-quantized", INT4)}
    ),
    "compressed_act_order": compressed(
        {
            ATTENTION: ("pack-quantized", INT8 | ASYMMETRIC),
            MLP: ("pack-quantized", INT4 | ASYMMETRIC | {"actorder": "group"}),
        }
    ),
    "compressed_int8": compressed(
        {ATTENTION: ("int-quantized", INT8 | ASYMMETRIC), MLP: ("int-quantized", INT8)}
    ),
    "compressed_fp4": compressed(
        {
            ATTENTION: ("mxfp4-pack-quantized", FP4 | {"group_size": 32, "scale_dtype": "uint8"}),
            MLP: ("nvfp4-pack-quantized", NVFP4),
        }
    ),
    # Its config is wrong about nearly every module.
    "qwen3_moe_mixed": Case(
        {"quant_method": "gptq"} | GPTQ4,
        {
            "[qkv]_proj": packers.modelopt_fp8,
            "o_proj": packers.compressed("int-quantized", INT8 | ASYMMETRIC),
            r"layers\.1\.mlp\.experts\.0": packers.gptq(GPTQ4),
            r"layers\.1\.mlp\.experts\.1": packers.awq(32),
            r"layers\.1\.mlp\.experts\.2": packers.modelopt_nvfp4,
        },
        family="qwen3_moe",
        config=TIED | {"mlp_only_layers": [], "num_experts": 3},
        fused_layers=(0,),
    ),
    "qwen3_moe_fused": Case(
        {"quant_method": "fp8", "weight_block_size": [16, 32]},
        {
            r"layers\.0\.mlp\.experts": packers.each_expert(packers.modelopt_nvfp4),
            r"layers\.1\.mlp\.experts": packers.each_expert(packers.fp8_blocks([16, 32])),
        },
        family="qwen3_moe",
        config=TIED | {"mlp_only_layers": [], "num_experts": 3},
        fused_layers=(0, 1),
    ),
    # The family splits these projections by rows, across blocks of scales.
    "qwen3_next_compressed": compressed(
        {
            "in_proj_qkvz": (
                "float-quantized",
                FP8 | {"strategy": "block", "block_structure": [128, 32]},
            ),
            f"{ATTENTION}|.*{MLP}|.*out_proj": (
                "pack-quantized",
                INT4 | ASYMMETRIC | {"actorder": "group"},
            ),
        },
        family="qwen3_next",
        config=HYBRID,
    ),
    "qwen3_5_moe_modelopt": Case(
        {
            "quant_method": "modelopt",
            "quant_algo": "MIXED_PRECISION",
            "quantized_layers": {
                f"model.language_model.layers.{module}": {"quant_algo": algorithm}
                for module, algorithm in {
                    "0.linear_attn.in_proj_qkv": "FP8",
                    "1.self_attn.q_proj": "FP8",
                    "0.mlp.experts": "W4A16_NVFP4",
                    "1.mlp.experts": "W4A16_NVFP4",
                }.items()
            },
        },
        {"in_proj_qkv|q_proj": packers.modelopt_fp8, r"\.experts\.": packers.modelopt_nvfp4},
        family="qwen3_5_moe",
        config=HYBRID | {"model_type": "qwen3_5_moe_text"},
    ),
    # The next three mix the layouts in which their families are published.
    "minimax_m2_fp8_nvfp4": Case(
        {"quant_method": "fp8", "fmt": "float8_e4m3fn", "weight_block_size": [16, 32]},
        {
            r"layers\.1\..*\.w[123]\.": packers.modelopt_nvfp4,
            rf"{ATTENTION}|\.w[123]\.": packers.fp8_blocks([16, 32]),
        },
        family="minimax_m2",
        config=TIED | {"num_local_experts": 3, "intermediate_size": 32, "vocab_size": 96},
    ),
    "laguna_compressed": compressed(
        {
            r"self_attn\..*_proj": ("float-quantized", FP8 | {"strategy": "channel"}),
            rf"layers\.1\.mlp\.experts\..*{MLP}": ("pack-quantized", INT4),
            rf"layers\.2\.mlp\.experts\..*{MLP}": ("nvfp4-pack-quantized", NVFP4),
        },
        family="laguna",
        config={"num_experts": 4, "moe_intermediate_size": 32, "vocab_size": 96},
    ),
    "minicpm5_moe_gptq": Case(
        {"quant_method": "gptq"} | GPTQ4,
        {PROJECTIONS: packers.gptq(GPTQ4)},
        family="minicpm5_moe",
        config=TIED | {"intermediate_size": 32, "moe_intermediate_size": 32, "vocab_size": 96},
    ),
    "gemma4_moe_nvfp4": Case(
        {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["*.router*"]},
        {r"\.experts\.": packers.modelopt_nvfp4, PROJECTIONS: packers.modelopt_fp8},
        family="gemma4_moe",
        config={"model_type": "gemma4_text", "vocab_size": 96, "moe_intermediate_size": 48},
        adjusted=True,
        split_experts=("model.layers.0.experts", "model.layers.1.experts"),
    ),
    # The family cuts kv_b_proj into heads, across blocks of scales, and transposes half of them.
    "deepseek_v32_mixed": compressed(
        {
            r"layers\.0\..*(_b_proj|_mqa|wq_b|wk|down_proj)": (
                "float-quantized",
                FP8 | {"strategy": "block", "block_structure": [8, 32]},
            ),
            r"layers\.1\..*kv_b_proj": (
                "pack-quantized",
                INT4 | ASYMMETRIC | {"actorder": "group"},
            ),
            r"layers\.2\..*kv_b_proj": ("nvfp4-pack-quantized", NVFP4),
        },
        family="deepseek_v32",
        config={
            "vocab_size": 96,
            "num_hidden_layers": 3,
            "first_k_dense_replace": 3,
            "intermediate_size": 32,
            "q_lora_rank": 32,
            "kv_lora_rank": 64,
        },
    ),
    "gpt_oss_mxfp4": Case(
        {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]},
        {r"experts\.\w+_proj$": packers.fused_mxfp4},
        family="gpt_oss",
        config=GPT_OSS,
    ),
    # Nemotron 3.5's mix. The family splits Mamba's projection by rows, under one scale.
    "nemotron_h_modelopt": Case(
        {
            "quant_method": "modelopt",
            "quant_algo": "MIXED_PRECISION",
            "quantized_layers": {
                module: {"quant_algo": algorithm}
                for module, algorithm in {
                    "backbone.layers.0.mixer.in_proj": "FP8",
                    "backbone.layers.0.mixer.out_proj": "FP8",
                    "backbone.layers.2.mixer.experts": "W4A16_NVFP4",
                    "backbone.layers.2.mixer.shared_experts": "W4A16_NVFP4",
                    "lm_head": "W4A16_NVFP4",
                }.items()
            },
        },
        {"(in|out)_proj": packers.modelopt_fp8, r"experts\.|lm_head": packers.modelopt_nvfp4},
        family="nemotron_h",
        config={
            "vocab_size": 96,
            "layers_block_type": [LINEAR, FULL, "moe"],
            "hidden_size": 64,
            "moe_intermediate_size": 64,
            "moe_shared_expert_intermediate_size": 64,
            "num_nextn_predict_layers": 0,
        },
    ),
    "gpt_oss_modelopt": Case(
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        {
            r"0\.mlp\.experts\.\w+_proj$": packers.modelopt_transposed(packers.modelopt_fp8),
            r"1\.mlp\.experts\.\w+_proj$": packers.modelopt_transposed(packers.modelopt_nvfp4),
        },
        family="gpt_oss",
        config=GPT_OSS,
    ),
}


def save(tensors: dict[str, Any], folder: Path) -> None:
    contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
    save_file(contiguous, folder / "model.safetensors", metadata={"format": "pt"})


def write_unquantised(case: Case, folder: Path) -> None:
    settings = copy.deepcopy(COMMON | all_families()[case.family].config | case.config)
    config = AutoConfig.for_model(settings.pop("model_type", case.family), **settings)
    library: Any = AutoModelForCausalLM
    model = library.from_config(config)
    randomise(model)
    if case.adjusted and (adjust := all_families()[case.family].adjust):
        adjust(model)
    model.to(torch.bfloat16).save_pretrained(folder)


def split_experts(tensors: dict[str, Any], at: str) -> None:
    gates, ups = tensors.pop(f"{at}.gate_up_proj").chunk(2, 1)
    for part, stack in [("gate", gates), ("up", ups), ("down", tensors.pop(f"{at}.down_proj"))]:
        tensors |= {f"{at}.{i}.{part}_proj.weight": matrix for i, matrix in enumerate(stack)}


def fuse_experts(tensors: dict[str, Any], at: str, count: int) -> None:
    gate, up, down = (
        torch.stack([tensors.pop(f"{at}.{i}.{part}_proj.weight") for i in range(count)])
        for part in ("gate", "up", "down")
    )
    tensors |= {f"{at}.gate_up_proj": torch.cat([gate, up], 1), f"{at}.down_proj": down}


def stored_name(name: str, part: str) -> str:
    if name.endswith("weight"):
        return name.removesuffix("weight") + part
    # These are fused experts. transformers calls their scales gate_up_proj_scale_inv.
    return name + {"weight": "", "weight_scale_inv": "_scale_inv"}.get(part, f"_{part}")


def pack_all(case: Case, tensors: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tensors to store, and the float32 weights that they stand for."""
    stored, values = {}, {}
    for name, tensor in tensors.items():
        pack = next((p for pattern, p in case.plan.items() if re.search(pattern, name)), None)
        if pack is None:
            stored[name], values[name] = tensor, tensor.float()
            continue
        parts, values[name] = pack(tensor.float())
        assert (values[name] - tensor).norm() < 0.2 * tensor.float().norm(), name
        stored |= {stored_name(name, part): value for part, value in parts.items()}
    if "kv_cache_quant_algo" in case.quantization:
        stored |= {f"model.layers.0.self_attn.{x}_proj.{x}_scale": torch.ones(()) for x in "kv"}
    return stored, values


def product(values: dict[str, Any], module: str) -> dict[str, Any]:
    weight = values[f"model.layers.0.{module}.weight"]
    x = (torch.randn(4, weight.shape[1]).double() * 1000).round() / 1000
    y = x @ weight.double().T
    return {"rows": len(x), "x": rounded(x.flatten()), "y": rounded(y.flatten())}


def run(folder: Path) -> dict[str, Any]:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    tokens = torch.randint(DENSE["vocab_size"], (PROMPT_LENGTH,))
    logprobs = model(tokens[None]).logits[0].log_softmax(-1)
    return {
        "tokens": tokens.tolist(),
        "next_token_logprobs": rounded(logprobs[:-1].gather(1, tokens[1:, None])[:, 0]),
        "rows": {PROMPT_LENGTH - 2: rounded(logprobs[-2])},
    }


def write_case(name: str, case: Case, scratch: Path) -> None:
    torch.manual_seed(sum(name.encode()))
    write_unquantised(case, scratch)
    config = json.loads((scratch / "config.json").read_text())
    tensors = load_file(scratch / "model.safetensors")
    for layer in case.fused_layers:
        fuse_experts(tensors, f"model.layers.{layer}.mlp.experts", case.config["num_experts"])
    for module in case.split_experts:
        split_experts(tensors, module)
    stored, values = pack_all(case, tensors)
    for module in case.split_experts:
        fuse_experts(values, module, config["num_experts"])

    folder = ROOT / name
    folder.mkdir(parents=True)
    save(stored, folder)
    if case.side_file:
        write_json(folder / "hf_quant_config.json", {"quantization": case.quantization})
    else:
        config["quantization_config"] = case.quantization
    write_json(folder / "config.json", config)

    save(values, scratch)
    expected = run(scratch)
    if case.config == DENSE:
        modules = ("self_attn.q_proj", "self_attn.o_proj", "mlp.down_proj")
        expected["products"] = {f"model.layers.0.{m}": product(values, m) for m in modules}
    write_json(folder / "expected.json", expected, indent=None)


def write_torch_files() -> None:
    """The same state dict as torch saves it, and with every zip field in its 64-bit form."""
    numbers = torch.arange(12.0)
    state = torch.nn.Module().state_dict()
    state |= {
        "whole": numbers.reshape(3, 4),
        "view": numbers[5:8],
        "half": torch.nn.Parameter(torch.tensor([[1.5], [-2]]).half()),
        "bfloat": torch.tensor(0.25).bfloat16(),
        "d2t": torch.tensor([-1, 2**40]),
        "t2d": torch.tensor([True, False, True]),
    }
    folder = ROOT / "torch"
    folder.mkdir()
    torch.save(state, folder / "protocol2.bin")
    torch.save(state, folder / "protocol4.bin", pickle_protocol=4)
    with (
        zipfile.ZipFile(folder / "protocol2.bin") as narrow,
        mock.patch.object(zipfile, "ZIP64_LIMIT", 0),
        zipfile.ZipFile(folder / "zip64.bin", "w") as wide,
    ):
        for member in narrow.namelist():
            wide.writestr(zipfile.ZipInfo(member), narrow.read(member))


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for name in [*CASES, "torch"]:  # cache_scales.py has a folder here too.
        shutil.rmtree(ROOT / name, ignore_errors=True)
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_case(name, case, Path(scratch))
    write_torch_files()


if __name__ == "__main__":
    main()
