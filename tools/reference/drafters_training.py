"""A training loop that gets tiny networks there in a few hundred small steps."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

IGNORED = -100  # A label that adds nothing to the loss.
LONGEST = 128
MATRIX_RATE = 0.03
VECTOR_RATE = 0.02


def initialise(model: nn.Module) -> None:
    """Starts each block near the identity, with attention that is able to become sharp."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() > 1:
                writes = name.endswith(("o_proj.weight", "out_proj.weight", "down_proj.weight"))
                parameter.normal_(0, (0.1 if writes else 0.5) * parameter.shape[-1] ** -0.5)
            elif name.endswith("A_log"):
                parameter.uniform_(-3, -1)  # A recurrent state that lasts for some tokens.


def randomise(model: nn.Module) -> None:
    """In place of training: values at which every tensor, norms included, affects the output."""
    for parameter in model.parameters():
        if parameter.dim() > 1:
            parameter.normal_(0, parameter.shape[-1] ** -0.5)
        else:
            parameter.add_(0.2 * torch.randn_like(parameter))


def token_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(
        logits.flatten(0, -2), labels.flatten(), ignore_index=IGNORED
    )


def orthogonalised(matrix: Tensor) -> Tensor:
    """Muon's Newton-Schulz iteration. torch's own works in BF16, which most CPUs emulate slowly."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def fit(name: str, model: nn.Module, loss: Callable[[int, int], Tensor], steps: int) -> None:
    """Minimises `loss(texts, length)`, first on short texts, where attention is found sooner."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    momenta = {matrix: torch.zeros_like(matrix) for matrix in trained if matrix.dim() == 2}
    adam = torch.optim.Adam([p for p in trained if p not in momenta], betas=(0.9, 0.95))
    for step in range(steps):
        progress = step / steps
        length = 32 if progress < 0.4 else 64 if progress < 0.55 else LONGEST
        model.zero_grad()
        value = loss(4 * LONGEST // length, length)
        value.backward()

        pace = min(1.0, (step + 1) / 10, 2.5 * (1 - progress))
        adam.param_groups[0]["lr"] = VECTOR_RATE * pace
        adam.step()
        with torch.no_grad():
            for matrix, momentum in momenta.items():
                assert matrix.grad is not None
                momentum.lerp_(matrix.grad, 0.1)
                matrix.sub_(
                    orthogonalised(matrix.grad.lerp(momentum, 0.9)), alpha=MATRIX_RATE * pace
                )
        if (step + 1) % 25 == 0:
            print(f"{name}: step {step + 1}, loss {value.item():.3f}", flush=True)
