"""Tiny checkpoints in the architectures and formats of the reports, made from the fixtures.

Widening and splitting keep what a model computes, nearly, so trained drafters still fit it.
"""

import array
import bisect
import itertools
import json
import math
import random
import struct
from dataclasses import dataclass

from agents import write_marked_tokenizer
from harness import DRAFTERS, MODELS

HEAD = 32  # In every fixture.
HEADS = 8  # Enough for as many ranks.


@dataclass
class Tensor:
    dtype: str
    shape: list
    data: bytes

    @staticmethod
    def of(rows):
        """A matrix in bfloat16."""
        wide = array.array("f", [value for row in rows for value in row])
        narrow = array.array("H", wide.tobytes())[1::2]
        return Tensor("BF16", [len(rows), len(rows[0])], narrow.tobytes())

    def rows(self):
        wide = array.array("I", [half << 16 for half in array.array("H", self.data)])
        return pieces(list(array.array("f", wide.tobytes())), self.shape[-1])

    def repeated(self, heads, times):
        """With the outputs of each of so many heads several times over."""
        data = b"".join(head * times for head in pieces(self.data, len(self.data) // heads))
        return Tensor(self.dtype, [self.shape[0] * times, *self.shape[1:]], data)


def pieces(values, size):
    return [values[start : start + size] for start in range(0, len(values), size)]


class Checkpoint:
    def __init__(self, folder):
        self.config = json.loads((folder / "config.json").read_text())
        self.text = self.config.get("text_config", self.config)
        data = (folder / "model.safetensors").read_bytes()
        (size,) = struct.unpack_from("<Q", data)
        header, body = json.loads(data[8 : 8 + size]), data[8 + size :]
        self.tensors = {
            name: Tensor(entry["dtype"], entry["shape"], body[slice(*entry["data_offsets"])])
            for name, entry in header.items()
            if name != "__metadata__"
        }

    def save(self, folder):
        header, body = {}, b""
        for name, tensor in sorted(self.tensors.items(), key=lambda item: len(item[1].data) % 4):
            offsets = [len(body), len(body) + len(tensor.data)]
            header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
            body += tensor.data
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        folder.mkdir(exist_ok=True)
        (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + body)
        (folder / "config.json").write_text(json.dumps(self.config))
        write_marked_tokenizer(folder)
        return folder

    def named(self, *endings):
        return [name for name in self.tensors if name.endswith(endings)]

    def widen(self, positions):
        """Repeats each query head, and divides its share of the output among the copies."""
        heads = self.text["num_attention_heads"]
        times = HEADS // heads
        for name in self.named("q_proj.weight", "q_proj.bias", "sinks"):
            self.tensors[name] = self.tensors[name].repeated(heads, times)
        for name in self.named("o_proj.weight"):
            self.tensors[name] = Tensor.of(
                [
                    [value / times for head in pieces(row, HEAD) for value in head * times]
                    for row in self.tensors[name].rows()
                ]
            )
        self.text |= {"num_attention_heads": HEADS, "max_position_embeddings": positions}
        return self

    def quantise(self, names, pack, config):
        for name in names:
            parts = pack(self.tensors.pop(name).rows())
            self.tensors |= {name.removesuffix("weight") + k: v for k, v in parts.items()}
        self.config["quantization_config"] = config
        return self

    def quantise_experts(self, pack, config):
        names = [name for name in self.named("_proj.weight") if ".experts." in name]
        return self.quantise([name for name in names if not name.startswith("mtp.")], pack, config)


def gpt_oss():
    """With MXFP4 experts and the real window. Its weights are random."""
    model = Checkpoint(MODELS.parent / "formats" / "gpt_oss_mxfp4").widen(131072)
    model.config["sliding_window"] = 128
    model.config["rope_parameters"] |= {"factor": 32.0, "original_max_position_embeddings": 4096}
    return model


def gpt_oss_eagle3():
    """In NVIDIA's layout, and as random as its target."""
    drafter = Checkpoint(DRAFTERS / "eagle3_modelopt").widen(131072)
    drafter.config["eagle_config"]["eagle_aux_hidden_state_layer_ids"] = [0, 0, 1]
    return drafter


def hybrid_with_experts():
    """The trained hybrid and its MTP head, with each MLP split among experts that differ a little.

    The shared expert's gate is one half, and the routed experts make up the other.
    """
    model = Checkpoint(DRAFTERS / "hybrid").widen(262144)
    experts, width, dice = 4, model.text["hidden_size"], random.Random(0)
    for name in model.named("mlp.down_proj.weight"):
        mlp = name.removesuffix("down_proj.weight")
        for part in ("gate_proj.weight", "up_proj.weight", "down_proj.weight"):
            whole = model.tensors[f"{mlp}shared_expert.{part}"] = model.tensors.pop(mlp + part)
            model.tensors |= {f"{mlp}experts.{i}.{part}": whole for i in range(experts)}
        down = model.tensors[f"{mlp}shared_expert.down_proj.weight"].rows()
        for i in range(experts):
            half = [[value * (0.47 + 0.02 * i) for value in row] for row in down]
            model.tensors[f"{mlp}experts.{i}.down_proj.weight"] = Tensor.of(half)
        model.tensors[mlp + "shared_expert_gate.weight"] = Tensor.of([[0] * width])
        router = [[dice.gauss(0, 0.2) for _ in range(width)] for _ in range(experts)]
        model.tensors[mlp + "gate.weight"] = Tensor.of(router)
    size = model.text.pop("intermediate_size")
    model.text |= {
        "model_type": "qwen3_5_moe_text",
        "num_experts": experts,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": size,
        "shared_expert_intermediate_size": size,
    }
    model.config |= {
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "model_type": "qwen3_5_moe",
    }
    return model


def pack_awq(rows):
    """One group for each output, with 8 as its zero point."""
    scales = [max(map(abs, row)) / 7 for row in rows]
    codes = [[round(v / scale) + 8 for v in row] for row, scale in zip(rows, scales, strict=True)]
    words = [
        sum(code << 4 * field for code, field in zip(eight, (0, 4, 1, 5, 2, 6, 3, 7), strict=True))
        for column in zip(*codes, strict=True)
        for eight in pieces(column, 8)
    ]
    outputs = len(rows)
    return {
        "qweight": Tensor("I32", [len(rows[0]), outputs // 8], array.array("I", words).tobytes()),
        "qzeros": Tensor("I32", [1, outputs // 8], b"\x88" * (outputs // 2)),
        "scales": Tensor("F16", [1, outputs], struct.pack(f"<{outputs}e", *scales)),
    }


def pack_nvfp4(rows):
    """Each block's scale is a power of two."""
    magnitudes, overall = (0, 0.5, 1, 1.5, 2, 3, 4, 6), 2**-6
    nearest = [min(range(8), key=lambda code: abs(magnitudes[code] - i / 4)) for i in range(25)]
    codes, scales = [], []
    for block in (block for row in rows for block in pieces(row, 16)):
        exponent = max(-6, math.ceil(math.log2(max(map(abs, block)) / 6 / overall)))
        scales.append(exponent + 7 << 3)
        codes += [nearest[round(abs(v) * 4 / overall / 2**exponent)] + 8 * (v < 0) for v in block]
    outputs, inputs = len(rows), len(rows[0])
    packed = bytes(low | high << 4 for low, high in pieces(codes, 2))
    return {
        "weight": Tensor("U8", [outputs, inputs // 2], packed),
        "weight_scale": Tensor("F8_E4M3", [outputs, inputs // 16], bytes(scales)),
        "weight_scale_2": Tensor("F32", [], struct.pack("<f", overall)),
    }


def pack_fp8(rows):
    """One block, which holds any matrix of the fixtures."""
    values = [(code % 8 + 8 * (code > 7)) * 2.0 ** (max(code // 8, 1) - 10) for code in range(127)]
    bounds = [(low + high) / 2 for low, high in itertools.pairwise(values)]
    scale = max(abs(v) for row in rows for v in row) / values[-1]
    codes = bytes(
        bisect.bisect(bounds, abs(v) / scale) + 128 * (v < 0) for row in rows for v in row
    )
    return {
        "weight": Tensor("F8_E4M3", [len(rows), len(rows[0])], codes),
        "weight_scale_inv": Tensor("F32", [1, 1], struct.pack("<f", scale)),
    }


def fp8_coder():
    """Qwen3-Coder is a qwen3_moe. Its weights are random."""
    model = Checkpoint(MODELS / "qwen3_moe")
    config = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
    return model.quantise(model.named("_proj.weight"), pack_fp8, config)


UNQUANTISED = ["linear_attn", "self_attn", "shared_expert", "mlp.gate", "mtp"]


def awq_hybrid():
    config = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm"}
    config |= {"zero_point": True, "modules_to_not_convert": UNQUANTISED}
    return hybrid_with_experts().quantise_experts(pack_awq, config)


def nvfp4_hybrid():
    config = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
    config |= {"ignore": ["lm_head", *(f"*{name}*" for name in UNQUANTISED)]}
    return hybrid_with_experts().quantise_experts(pack_nvfp4, config)
