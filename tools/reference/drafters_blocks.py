"""DSpark, DFlash 2 and DFlash's rarer settings, written from vLLM 0.36's source.

Each is the DFlash of drafters_networks.py with parts added or replaced.
"""

from dataclasses import dataclass
from typing import Any

import torch
from drafters_expected import rounded
from drafters_language import ROWS, WIDTH
from drafters_networks import DFlash
from drafters_targets import Target
from drafters_training import IGNORED
from torch import Tensor, nn
from transformers.models.muse_glimmer_assistant import modeling_muse_glimmer_assistant as glimmer

ABSENT = -1e30  # The logit of a token that is no candidate.
CANDIDATE_MARGIN = 1e-4  # Rounding cannot swap candidates that are this far apart.


class DSpark(DFlash):
    """Adds a low-rank bias from the previous token, and predicts whether each draft is right."""

    def __init__(
        self, shape: dict[str, Any], rank: int, confidence_with_markov: bool, **backbone: Any
    ) -> None:
        super().__init__(shape, **backbone)
        self.confidence_with_markov = confidence_with_markov
        self.markov_head = nn.ModuleDict(
            {
                "markov_w1": nn.Embedding(ROWS, rank),
                "markov_w2": nn.Linear(rank, len(self.vocabulary), bias=False),
            }
        )
        inputs = WIDTH + rank * confidence_with_markov
        self.confidence_head = nn.ModuleDict({"proj": nn.Linear(inputs, 1)})

    def logits(self, target: Target, states: Tensor, previous: Tensor) -> Tensor:
        bias: Tensor = self.markov_head["markov_w2"](self.markov_head["markov_w1"](previous))
        return self.score(target, states) + bias

    def log_odds(self, states: Tensor, previous: Tensor) -> Tensor:
        if self.confidence_with_markov:
            states = torch.cat([states, self.markov_head["markov_w1"](previous)], dim=-1)
        odds: Tensor = self.confidence_head["proj"](states)
        return odds[..., 0]

    def details(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> dict[str, Any]:
        states, previous, _ = self.walk(target, tokens, features, k)
        chances = self.log_odds(states, previous).sigmoid()
        return {"states": rounded(states.flatten()), "confidences": rounded(chances)}

    def row_loss(self, target: Target, states: Tensor, previous: Tensor, labels: Tensor) -> Tensor:
        right = self.logits(target, states, previous).argmax(-1) == labels
        return super().row_loss(
            target, states, previous, labels
        ) + nn.functional.binary_cross_entropy_with_logits(
            self.log_odds(states.detach(), previous), right.float()
        )


class BlockConvolution(nn.Module):
    """Two causal convolutions within a block. Each row adds to their weights, group by group."""

    def __init__(self, taps: int, group_size: int) -> None:
        super().__init__()
        self.group_size = group_size
        self.base_kernel = nn.Parameter(torch.zeros(2, taps, WIDTH))
        self.kernel_projection = nn.Linear(WIDTH, 2 * taps * WIDTH // group_size, bias=False)

    def weights(self, x: Tensor) -> tuple[Tensor, ...]:
        """Those before and those after the wrapped part, each [texts, rows, taps, width]."""
        deltas = self.kernel_projection(x).unflatten(-1, (*self.base_kernel.shape[:2], -1))
        both = self.base_kernel + deltas.repeat_interleave(self.group_size, dim=-1)
        return tuple(both.unbind(-3))


def convolved(x: Tensor, weights: Tensor, block_rows: int) -> Tensor:
    blocks = x.unflatten(1, (-1, block_rows))
    delayed = [
        nn.functional.pad(blocks, (0, 0, tap, 0))[:, :, :block_rows].flatten(1, 2)
        for tap in range(weights.shape[-2])
    ]
    return (torch.stack(delayed, dim=-2) * weights).sum(-2)


class ConvolvedLayer(glimmer.MuseGlimmerAssistantDecoderLayer):
    def __init__(self, config: Any, index: int, taps: int, group_size: int) -> None:
        super().__init__(config, index)
        self.attention_conv = BlockConvolution(taps, group_size)
        self.mlp_conv = BlockConvolution(taps, group_size)

    def forward(self, stream: Tensor, block_rows: int, **attention: Any) -> Tensor:
        for norm, conv, part in (
            (
                self.input_layernorm,
                self.attention_conv,
                lambda x: self.self_attn(x, **attention)[0],
            ),
            (self.post_attention_layernorm, self.mlp_conv, self.mlp),
        ):
            normed = norm(stream)
            before, after = conv.weights(normed)
            result = part(convolved(normed, before, block_rows))
            stream = stream + convolved(result, after, block_rows)
        return stream


class Selector(nn.Module):
    def __init__(self, rank: int) -> None:
        super().__init__()
        self.predecessor_codebook = nn.Parameter(torch.zeros(ROWS, rank))
        self.successor_codebook = nn.Parameter(torch.zeros(ROWS, rank))
        self.hidden_projection = nn.Linear(WIDTH, rank, bias=False)

    def forward(self, states: Tensor, previous: Tensor) -> Tensor:
        """The score of the step from `previous` to every token."""
        query: Tensor = self.predecessor_codebook[previous] * self.hidden_projection(states)
        return query @ self.successor_codebook.T


@dataclass(frozen=True)
class DFlash2Settings:
    """Named as the keys of dflash_config are."""

    conv_kernel_size: int
    conv_group_size: int
    selector_rank: int
    selector_top_k: int
    input_embedding_scale: float | None = None
    output_multiplier: float | None = None
    final_logit_softcapping: float | None = None


class DFlash2(DFlash):
    """Convolves within the block, and chooses among each row's best tokens by the previous one."""

    def __init__(self, shape: dict[str, Any], settings: DFlash2Settings, **backbone: Any) -> None:
        super().__init__(shape, **backbone)
        self.settings = settings
        self.body.layers = nn.ModuleList(
            ConvolvedLayer(self.body.config, i, settings.conv_kernel_size, settings.conv_group_size)
            for i in range(len(self.body.layers))
        )
        self.candidate_selector = Selector(settings.selector_rank)

    def prepare_training(self) -> None:
        """Starts each convolution near the identity."""
        for module in self.modules():
            if isinstance(module, BlockConvolution):
                module.base_kernel.data[:, 0] += 1
                module.kernel_projection.weight.data *= 0.1

    def embed(self, target: Target, tokens: Tensor) -> Tensor:
        return super().embed(target, tokens) * (self.settings.input_embedding_scale or 1)

    def score(self, target: Target, states: Tensor) -> Tensor:
        logits = super().score(target, states) * (self.settings.output_multiplier or 1)
        cap = self.settings.final_logit_softcapping
        return cap * torch.tanh(logits / cap) if cap else logits

    def logits(self, target: Target, states: Tensor, previous: Tensor) -> Tensor:
        unary = self.score(target, states)
        least = unary.topk(self.settings.selector_top_k).values[..., -1:]
        return torch.where(
            unary >= least, unary + self.candidate_selector(states, previous), ABSENT
        )

    def details(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> dict[str, Any]:
        states, _, logits = self.walk(target, tokens, features, k)
        count = self.settings.selector_top_k
        unary = self.score(target, states).topk(count + 1).values
        assert (unary[:, -2] - unary[:, -1]).min() > CANDIDATE_MARGIN
        best = logits.topk(count)
        return {
            "candidates": best.indices.tolist(),
            "candidate_logits": [rounded(row) for row in best.values],
        }

    def row_loss(self, target: Target, states: Tensor, previous: Tensor, labels: Tensor) -> Tensor:
        """The right token must be a candidate, and then win."""
        unary = self.score(target, states)
        both = torch.stack([unary, unary + self.candidate_selector(states, previous)])
        return nn.functional.cross_entropy(
            both.flatten(0, -2), labels.expand(2, *labels.shape).flatten(), ignore_index=IGNORED
        )


class Positions(nn.Module):
    """Stands in for a rotary embedding, and hands the attention its positions."""

    def forward(self, _states: Tensor, positions: Tensor) -> Tensor:
        return positions[0]


class SinkAttention(glimmer.MuseGlimmerAssistantAttention):
    """Has sinks, scales its values, and rotates neighbouring pairs in a part of each head."""

    def __init__(self, config: Any, index: int, rotated: int, value_scale: float) -> None:
        super().__init__(config, index)
        self.rotated = rotated
        self.value_scale = value_scale
        self.attention_sink_bias = nn.Parameter(torch.full((config.num_attention_heads,), 2.0))

    def rotate(self, heads: Tensor, positions: Tensor) -> Tensor:
        exponents = torch.arange(0, self.rotated, 2) / self.rotated
        angles = positions[:, None] / self.config.rope_parameters["rope_theta"] ** exponents
        pairs = torch.view_as_complex(
            heads[..., : self.rotated].unflatten(-1, (-1, 2)).contiguous()
        )
        turned = torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles))
        return torch.cat([turned.flatten(-2), heads[..., self.rotated :]], dim=-1)

    def forward(
        self,
        hidden_states: Tensor,
        context_hidden_states: Tensor,
        position_embeddings: Tensor,
        attention_mask: Tensor,
        **_: Any,
    ) -> tuple[Tensor, None]:
        def heads(x: Tensor, copies: int) -> Tensor:
            return x.unflatten(-1, (-1, self.head_dim)).transpose(1, 2).repeat_interleave(copies, 1)

        rows, copies = hidden_states.shape[1], self.num_key_value_groups
        both = torch.cat([context_hidden_states, hidden_states], dim=1)
        queries = self.q_norm(heads(self.q_proj(hidden_states), 1))
        queries = self.rotate(queries, position_embeddings[-rows:])
        keys = self.rotate(self.k_norm(heads(self.k_proj(both), copies)), position_embeddings)
        values = heads(self.v_proj(both), copies) * self.value_scale

        scores = (queries @ keys.mT * self.scaling).masked_fill(~attention_mask, -torch.inf)
        sinks = self.attention_sink_bias[:, None, None].expand(*scores.shape[:-1], 1)
        weights = torch.cat([scores, sinks], dim=-1).softmax(-1)[..., :-1]
        return self.o_proj((weights @ values).transpose(1, 2).flatten(2)), None


class SinkDFlash(DFlash):
    """DFlash with that attention, and with an embedding of its own for masks."""

    def __init__(
        self, shape: dict[str, Any], rotated: int, value_scale: float, **backbone: Any
    ) -> None:
        super().__init__(shape, **backbone)
        self.mask_embedding = nn.Parameter(torch.randn(WIDTH))
        self.body.rotary_emb = Positions()
        for i, layer in enumerate(self.body.layers):
            layer.self_attn = SinkAttention(self.body.config, i, rotated, value_scale)

    def embed(self, target: Target, tokens: Tensor) -> Tensor:
        masks = (tokens == self.mask_token)[..., None]
        return torch.where(masks, self.mask_embedding, super().embed(target, tokens))
