"""Packs one matrix in each quantised format with its makers' library, which also unpacks it.

Where a library falls short:
- auto-gptq and autoawq do not import beside this transformers, so only their packing modules are
  loaded. nvidia-modelopt imports once torch.jit.script, which torch has dropped, is a no-op.
- auto-gptq writes only version 1 of GPTQ, and gptqmodel has no wheel. Version 2 is version 1 with
  one added to each zero point, as documented.
- compressed-tensors has dropped `weight_g_idx`. It quantises and unpacks the columns in their
  groups' order, and they are put back in the documented order here.
- transformers unpacks MXFP4 but packs it only on a GPU, so nvidia-modelopt packs it.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.mx_utils import decompress_mx_scale
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

# From a float32 matrix to its tensors, by what follows the module's name, and their float32 value.
Packed = tuple[dict[str, Any], Any]
Packer = Callable[[Any], Packed]


def import_alone(name: str) -> Any:
    """Imports a module without running the __init__.py of the packages around it."""
    parts = name.split(".")
    for end in range(1, len(parts)):
        package = ".".join(parts[:end])
        spec = importlib.util.find_spec(package)
        assert spec is not None
        sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    return importlib.import_module(name)


def modelopt() -> Any:
    vars(torch.jit).setdefault("script", lambda function: function)
    return importlib.import_module("modelopt.torch.quantization.qtensor")


def as_linear(weight: Any) -> Any:
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    linear.weight.data = weight
    return linear


def round_to_groups(weight: Any, group_of: Any, bits: int, symmetric: bool) -> tuple[Any, Any, Any]:
    """The rounded weights, and scales and zero points of [outputs, groups]."""
    library = import_alone("auto_gptq.quantization.quantizer")
    rounded, scales, zeros = weight.clone(), [], []
    for group in group_of.unique():
        quantizer = library.Quantizer()
        quantizer.configure(bits, perchannel=True, sym=symmetric)
        quantizer.find_params(weight[:, group_of == group], weight=True)
        quantizer.scale = quantizer.scale.half().float()
        rounded[:, group_of == group] = quantizer.quantize(weight[:, group_of == group])
        scales.append(quantizer.scale)
        zeros.append(quantizer.zero)
    return rounded, torch.cat(scales, 1), torch.cat(zeros, 1)


def gptq(settings: dict[str, Any], idle_bias: bool = False) -> Packer:
    def pack(weight: Any) -> Packed:
        outputs, inputs = weight.shape
        bits = settings["bits"]
        library = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")
        layer = library.QuantLinear(bits, settings["group_size"], inputs, outputs, bias=False)
        group_of = layer.g_idx[torch.randperm(inputs)] if settings["desc_act"] else layer.g_idx
        rounded, scales, zeros = round_to_groups(weight, group_of, bits, settings["sym"])
        layer.pack(as_linear(rounded), scales, zeros, group_of)
        tensors = layer.state_dict() | {"scales": layer.scales.half()}
        if settings.get("checkpoint_format") == "gptq_v2":
            tensors["qzeros"] = layer.qzeros + (0x11111111 if bits == 4 else 0x01010101)
        if idle_bias:
            tensors["bias"] = torch.zeros(outputs).half()
        return tensors, layer(torch.eye(inputs)).T

    return pack


def awq(group_size: int) -> Packer:
    def pack(weight: Any) -> Packed:
        library = import_alone("awq.modules.linear.gemm")
        group_of = torch.arange(weight.shape[1]) // group_size
        rounded, scales, zeros = round_to_groups(weight, group_of, 4, symmetric=False)
        layer = library.WQLinear_GEMM.from_linear(
            as_linear(rounded), 4, group_size, scales=scales.T, zeros=zeros.T
        )
        value = library.dequantize_gemm(
            layer.qweight, layer.qzeros, layer.scales.float(), 4, group_size
        )
        return layer.state_dict(), value.T

    return pack


def fp8_blocks(block: list[int]) -> Packer:
    def pack(weight: Any) -> Packed:
        config = SimpleNamespace(weight_block_size=block, scale_fmt="float")
        quantizer: Any = SimpleNamespace(quantization_config=config)
        library: Any = SimpleNamespace(pack=Fp8Quantize, unpack=Fp8Dequantize)
        codes, scales = library.pack(quantizer).convert({"m.weight": weight}).values()
        tensors = {"weight": codes, "weight_scale_inv": scales.bfloat16()}
        widened = tensors | {"weight_scale_inv": scales.bfloat16().float()}
        return tensors, library.unpack(quantizer).convert(widened)["weight"]

    return pack


def modelopt_fp8(weight: Any) -> Packed:
    codes, scale = modelopt().FP8QTensor.quantize(weight)
    tensors = {"weight": codes._quantized_data, "weight_scale": scale.reshape(())}
    return tensors | {"input_scale": torch.tensor(0.1)}, codes.dequantize(scale=scale)


def modelopt_nvfp4(weight: Any) -> Packed:
    codes, scales, overall = modelopt().NVFP4QTensor.quantize(weight, 16)
    tensors = {"weight": codes._quantized_data, "weight_scale": scales, "weight_scale_2": overall}
    value = codes.dequantize(scale=scales, double_scale=overall, block_sizes={-1: 16})
    return tensors | {"input_scale": torch.tensor(0.1)}, value


def modelopt_transposed(pack: Packer) -> Packer:
    """For gpt-oss's [experts, inputs, outputs]. ModelOpt's export transposes before and after."""

    def pack_transposed(weight: Any) -> Packed:
        tensors, value = pack(weight.transpose(1, 2).contiguous())
        turned = {k: v.transpose(1, 2) if v.dim() == 3 else v for k, v in tensors.items()}
        return turned, value.transpose(1, 2)

    return pack_transposed


def each_expert(pack: Packer) -> Packer:
    """Packs the experts of a fused tensor one by one, and stacks the results."""

    def pack_all(weight: Any) -> Packed:
        parts, values = zip(*map(pack, weight), strict=True)
        return {key: torch.stack([p[key] for p in parts]) for key in parts[0]}, torch.stack(values)

    return pack_all


def fused_mxfp4(weight: Any) -> Packed:
    """`weight` is gpt-oss's [experts, inputs, outputs]."""
    by_output = weight.transpose(1, 2).contiguous()
    codes, scales = modelopt().MXFP4QTensor.quantize(by_output, 32)
    blocks = codes._quantized_data.reshape(*by_output.shape[:2], -1, 16)
    scales = scales.reshape(blocks.shape[:3])
    value = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return {"blocks": blocks, "scales": scales}, value


def block_ranges(weight: Any, args: Any) -> tuple[Any, Any]:
    """The least and greatest weight that share each scale."""
    if args.strategy == "tensor":
        return weight.min().reshape(1), weight.max().reshape(1)
    block = args.block_structure or (1, args.group_size or weight.shape[1])
    least, greatest = (
        torch.nn.functional.max_pool2d(sign * weight[None], block, ceil_mode=True)[0] * sign
        for sign in (-1, 1)
    )
    return least, greatest


def compressed(layout: str, weights: dict[str, Any]) -> Packer:
    args = QuantizationArgs(**{key: value for key, value in weights.items() if key != "actorder"})
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    compressor = BaseCompressor.get_value_from_registry(layout)

    def pack(weight: Any) -> Packed:
        overall = generate_gparam(weight.min(), weight.max()) if "nvfp4" in layout else None
        scales, zeros = calculate_qparams(*block_ranges(weight, args), args, overall)
        scales = scales.bfloat16()
        state = {"weight": weight, "weight_scale": scales.float(), "weight_zero_point": zeros}
        if overall is not None:
            state |= {"weight_global_scale": overall, "input_global_scale": torch.ones(1)}
        tensors = compressor.compress(state, scheme)
        if "fp4" not in layout:
            value = compressor.decompress(tensors, scheme)["weight"]
            return tensors | {"weight_scale": scales}, value
        # The compressor would round these to bfloat16.
        codes = unpack_fp4_from_uint8(tensors["weight_packed"], *weight.shape, dtype=torch.float32)
        stored = tensors["weight_scale"]
        scales = decompress_mx_scale(stored) if overall is None else stored
        return tensors, dequantize(codes, scales.float(), args=args, global_scale=overall)

    def pack_reordered(weight: Any) -> Packed:
        order = torch.randperm(weight.shape[1])
        place = order.argsort()
        tensors, value = pack(weight[:, order])
        codes = unpack_from_int32(tensors["weight_packed"], args.num_bits, weight.shape)
        tensors["weight_packed"] = pack_to_int32(codes[:, place], args.num_bits)
        tensors["weight_g_idx"] = (place // args.group_size).int()
        return tensors, value[:, place]

    return pack_reordered if weights.get("actorder") == "group" else pack
