"""Writes the weights and log-probabilities of a decoder that no published family resembles.

tests/models/composed_test.cc composes the same layers. Here they are plain PyTorch, in float64.
"""

from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import save_file
from tiny_models import ROOT, TOKENS, WHOLE_ROWS, rounded, write_json
from torch.nn import functional

HIDDEN = 64
VOCABULARY = 512
LENGTH = 200


class Decoder:
    """Draws each tensor as it is first used, and keeps it for the checkpoint."""

    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}

    def keep(self, name: str, values: Any) -> Any:
        self.tensors[name] = values.bfloat16()
        return self.tensors[name].double()

    def linear(self, module: str, x: Any, outputs: int) -> Any:
        inputs = x.shape[-1]
        return x @ self.keep(f"{module}.weight", torch.randn(outputs, inputs) * inputs**-0.5).T

    def norm(self, module: str, x: Any) -> Any:
        gain = self.keep(f"{module}.weight", 1 + 0.2 * torch.randn(HIDDEN))
        return functional.rms_norm(x, [HIDDEN], gain, 1e-5)

    def attention(
        self,
        module: str,
        x: Any,
        shape: tuple[int, int, int],
        frequencies: list[float],
        window: int = LENGTH,
        scale: float | None = None,
    ) -> Any:
        heads, kv_heads, width = shape
        q, k, v = (
            self.linear(f"{module}.{name}", x, count * width).view(-1, count, width).transpose(0, 1)
            for name, count in [("wq", heads), ("wk", kv_heads), ("wv", kv_heads)]
        )
        distance = torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)
        mixed = functional.scaled_dot_product_attention(
            rotate(q, frequencies),
            rotate(k, frequencies),
            v,
            (distance >= 0) & (distance < window),
            scale=scale,
            enable_gqa=True,
        )
        return self.linear(f"{module}.wo", mixed.transpose(0, 1).flatten(1), HIDDEN)

    def decaying_sum(self, module: str, x: Any, width: int) -> Any:
        decay = self.keep(f"{module}.decay", 0.9 * torch.rand(width))
        sums = self.linear(f"{module}.in", x, width)
        for row in range(1, LENGTH):
            sums[row] += decay * sums[row - 1]
        return self.linear(f"{module}.out", sums, HIDDEN)

    def mlp(self, modules: list[str], x: Any, activation: Callable[[Any], Any]) -> Any:
        gate, up, down = modules
        return self.linear(
            down, activation(self.linear(gate, x, 32)) * self.linear(up, x, 32), HIDDEN
        )

    def experts(self, module: str, x: Any) -> Any:
        logits, chosen = self.linear(f"{module}.router", x, 3).topk(2)
        weights = torch.zeros(LENGTH, 3).double().scatter(1, chosen, logits.softmax(-1))
        names = ["gate_proj", "up_proj", "down_proj"]
        return sum(
            weights[:, i, None] * self.mlp([f"{module}.experts.{i}.{n}" for n in names], x, gelu)
            for i in range(3)
        )

    def run(self, tokens: Any) -> Any:
        def dense(module: str, x: Any, activation: Callable[[Any], Any]) -> Any:
            return self.mlp([f"{module}.{name}" for name in ["w1", "w3", "w2"]], x, activation)

        norm, attention = self.norm, self.attention
        x = 3 * self.keep("tokens.weight", torch.randn(VOCABULARY, HIDDEN) / 3)[tokens]
        x += attention("0.mixer", norm("0.n1", x), (4, 1, 48), [1, 0.25, 1 / 64], scale=0.25)
        y = attention("1.mixer", norm("1.n1", x), (4, 2, 8), [0.5, 1 / 16], window=20)
        x += norm("1.n2", y)
        x += norm("1.n4", dense("1.ffn", norm("1.n3", x), gelu))
        x += self.decaying_sum("2.mixer", norm("2.n1", x), 40)
        x += norm("2.n4", self.experts("2.ffn", x))
        x += attention("3.mixer", norm("3.n1", x), (4, 2, 8), [], window=20)
        x += attention("4.mixer", norm("4.n1", x), (4, 4, 16), [1, 0.25, 1 / 64], window=40)
        x += self.decaying_sum("5.mixer", norm("5.n1", x), 72)
        x += dense("6.ffn", norm("6.n3", x), functional.silu)
        return self.linear("output", norm("last_norm", x), VOCABULARY).log_softmax(-1)


def gelu(x: Any) -> Any:
    return functional.gelu(x, approximate="tanh")


def rotate(x: Any, frequencies: list[float]) -> Any:
    """Turns the first dimensions of each head as complex numbers, and leaves the rest."""
    pairs = len(frequencies)
    angles = torch.arange(LENGTH)[:, None] * torch.tensor(frequencies).double()
    turned = torch.complex(x[..., :pairs], x[..., pairs : 2 * pairs]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag, x[..., 2 * pairs :]], -1)


def main() -> None:
    torch.manual_seed(0)
    tokens = torch.randint(TOKENS, (LENGTH,))
    decoder = Decoder()
    logprobs = decoder.run(tokens)
    (ROOT / "composed").mkdir(exist_ok=True)
    save_file(decoder.tensors, ROOT / "composed/model.safetensors")
    expected = {
        "tokens": tokens.tolist(),
        "next_token_logprobs": rounded(logprobs[:-1].gather(1, tokens[1:, None])[:, 0]),
        "rows": {position: rounded(logprobs[position]) for position in WHOLE_ROWS},
    }
    write_json(ROOT / "expected/composed.json", expected, indent=None)


if __name__ == "__main__":
    main()
