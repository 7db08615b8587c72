"""Times PyTorch's attention in bfloat16, on the device that the argument names.

Standard input has the shapes by their names, as JSON. Keys and values are not paged, and unlike
ours, a call does not store the new ones.
"""

import json
import statistics
import sys
import time

import torch


def seconds_for(device: str, shape: dict[str, int]) -> float:
    def draw(heads: int, length: int) -> torch.Tensor:
        size = (shape["streams"], heads, length, shape["head_dim"])
        return torch.randn(size, dtype=torch.bfloat16, device=device)

    length = shape["context"] + shape["rows"]
    q = draw(shape["heads"], shape["rows"])
    # The calls take these in turn, so that none finds its own in the L2 cache.
    caches = [[draw(shape["kv_heads"], length) for _ in "kv"] for _ in range(shape["copies"])] * 4

    def attend() -> None:
        # After a context the mask would hide next to nothing, and rule out the fastest kernels.
        for k, v in caches:
            torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=shape["context"] == 0, enable_gqa=True
            )

    attend()
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            attend()
    rounds = []
    for _ in range(7):
        start = time.perf_counter()
        if device == "cuda":
            graph.replay()
            torch.cuda.synchronize()
        else:
            attend()
        rounds.append((time.perf_counter() - start) / len(caches))
    return statistics.median(rounds)


def main() -> None:
    for name, shape in json.load(sys.stdin).items():
        seconds = seconds_for(sys.argv[1], shape)
        print(json.dumps({"name": name, "shape": shape, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
