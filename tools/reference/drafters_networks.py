"""EAGLE, EAGLE-3, MTP and DFlash, assembled from transformers' layers.

Drafting keeps no cache: every draft is computed afresh from the committed text, which is the
result that an implementation with a cache has to reproduce.
"""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from drafters_language import ROWS, WIDTH, sample_words
from drafters_targets import Target
from drafters_training import IGNORED, token_loss
from torch import Tensor, nn
from transformers import AutoConfig, DynamicCache
from transformers.modeling_layers import MtpLayer
from transformers.models.llama import modeling_llama as llama
from transformers.models.muse_glimmer_assistant import modeling_muse_glimmer_assistant as glimmer
from transformers.models.qwen3 import modeling_qwen3 as qwen3
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5

UNROLLED_STEPS = 4


def layer_config(shape: dict[str, Any]) -> Any:
    return AutoConfig.for_model(**copy.deepcopy(shape), attn_implementation="sdpa")


def causal(rows: int) -> Tensor:
    return torch.ones(rows, rows, dtype=torch.bool).tril()


class Drafter(nn.Module):
    """`boundaries` are the target's states that it reads; None stands for the final state."""

    def __init__(
        self, boundaries: list[int] | None, width: int, own_embedding: bool, head_rows: int | None
    ) -> None:
        super().__init__()
        self.boundaries = boundaries
        self.embed_tokens = nn.Embedding(ROWS, width) if own_embedding else None
        self.lm_head = nn.Linear(width, head_rows, bias=False) if head_rows else None
        # The target id of each row of the head.
        self.vocabulary = sample_words(head_rows) if head_rows else torch.arange(ROWS)

    def embed(self, target: Target, tokens: Tensor) -> Tensor:
        return (target.embedding if self.embed_tokens is None else self.embed_tokens.weight)[tokens]

    def score(self, target: Target, states: Tensor) -> Tensor:
        return states @ (target.head if self.lm_head is None else self.lm_head.weight).T

    def head_rows_of(self, tokens: Tensor) -> Tensor:
        rows = torch.full((ROWS,), IGNORED)
        rows[self.vocabulary] = torch.arange(len(self.vocabulary))
        return rows[tokens]

    def draft(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> Tensor:
        """Logits [k, head rows] after `tokens`, given the features of all but the last of them."""
        raise NotImplementedError

    def details(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> dict[str, Any]:
        """What else is worth recording about that draft, by its key in expected.json."""
        return {}

    def prepare_training(self) -> None:
        """Adjusts the weights that `initialise` has drawn."""

    def loss(self, target: Target, tokens: Tensor, features: Tensor) -> Tensor:
        """The training loss on a batch of texts, given the features of all their tokens."""
        raise NotImplementedError


class ChainDrafter(Drafter):
    """Row t joins token t + 1 to feature t. Further rows take the drafter's own outputs."""

    def project(self, features: Tensor) -> Tensor:
        return features

    def rows(self, embedded: Tensor, states: Tensor, **attention: Any) -> tuple[Tensor, Tensor]:
        """Returns what is fed back, and what the head reads."""
        raise NotImplementedError

    def run(
        self, embedded: Tensor, states: Tensor, first: int, visible: Tensor, cache: Any = None
    ) -> tuple[Tensor, Tensor]:
        positions = first + torch.arange(states.shape[1])[None]
        return self.rows(
            embedded,
            states,
            position_embeddings=self.rotary(states, positions),
            attention_mask=visible[None, None],
            cache=cache,
        )

    def draft(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> Tensor:
        shifted, states = tokens[1:], self.project(features)
        logits = []
        for _ in range(k):
            embedded = self.embed(target, shifted)
            fed_back, read = self.run(embedded[None], states[None], 0, causal(len(shifted)))
            logits.append(self.score(target, read[0, -1]))
            shifted = torch.cat([shifted, self.vocabulary[logits[-1].argmax(-1, keepdim=True)]])
            states = torch.cat([states, fed_back[0, -1:]])
        return torch.stack(logits)

    def loss(self, target: Target, tokens: Tensor, features: Tensor) -> Tensor:
        """Starts a chain at every row. A chain sees the real rows up to its start, and itself."""
        count = tokens.shape[1] - UNROLLED_STEPS - 1
        states, visible, cache = self.project(features[:, :count]), causal(count), DynamicCache()
        losses = []
        for step in range(UNROLLED_STEPS):
            embedded = self.embed(target, tokens[:, step + 1 :][:, :count])
            states, read = self.run(embedded, states, step, visible, cache)
            labels = self.head_rows_of(tokens[:, step + 2 :][:, :count])
            losses.append(token_loss(self.score(target, read), labels))
            visible = torch.cat([visible, torch.eye(count, dtype=torch.bool)], dim=1)
        return torch.stack(losses).mean()


class Eagle(ChainDrafter):
    def __init__(self, shape: dict[str, Any]) -> None:
        super().__init__(None, WIDTH, own_embedding=False, head_rows=None)
        config = layer_config(shape)
        self.rotary = llama.LlamaRotaryEmbedding(config)
        self.fc = nn.Linear(2 * WIDTH, WIDTH)
        self.layers = nn.ModuleList([llama.LlamaDecoderLayer(config, 0)])
        self.layers[0].input_layernorm = nn.Identity()

    def rows(self, embedded: Tensor, states: Tensor, **attention: Any) -> tuple[Tensor, Tensor]:
        output = self.layers[0](self.fc(torch.cat([embedded, states], dim=-1)), **attention)
        return output, output


@dataclass(frozen=True)
class Eagle3Switches:
    """Named as the keys of config.json are."""

    norm_before_residual: bool = False
    norm_before_fc: bool = False
    fc_norm: bool = False
    norm_output: bool = False


class Eagle3(ChainDrafter):
    def __init__(
        self,
        shape: dict[str, Any],
        boundaries: list[int] | None,
        switches: Eagle3Switches,
        own_embedding: bool = False,
        head_rows: int | None = None,
    ) -> None:
        config = layer_config(shape)
        width, taps = config.hidden_size, len(boundaries or [])
        super().__init__(boundaries, width, own_embedding, head_rows)

        def norm(size: int) -> Any:
            return llama.LlamaRMSNorm(size, eps=config.rms_norm_eps)

        self.switches = switches
        self.rotary = llama.LlamaRotaryEmbedding(config)
        self.input_norm = norm(taps * WIDTH) if switches.norm_before_fc else nn.Identity()
        self.fc_norm = nn.ModuleList(norm(WIDTH) for _ in range(taps) if switches.fc_norm)
        self.fc = nn.Linear(taps * WIDTH, width, bias=False) if taps else nn.Identity()
        self.norm = norm(width)

        block = qwen3.Qwen3DecoderLayer if config.model_type == "qwen3" else llama.LlamaDecoderLayer
        self.layers = nn.ModuleList(block(config, i) for i in range(config.num_hidden_layers))
        first = self.layers[0]
        first.hidden_norm = norm(width)
        for name in ("q_proj", "k_proj", "v_proj"):
            outputs = getattr(first.self_attn, name).out_features
            setattr(first.self_attn, name, nn.Linear(2 * width, outputs, bias=False))

    def project(self, features: Tensor) -> Tensor:
        features = self.input_norm(features)
        if self.switches.fc_norm:
            taps = zip(self.fc_norm, features.split(WIDTH, dim=-1), strict=True)
            features = torch.cat([norm(tap) for norm, tap in taps], dim=-1)
        projected: Tensor = self.fc(features)
        return projected

    def rows(self, embedded: Tensor, states: Tensor, **attention: Any) -> tuple[Tensor, Tensor]:
        first, *others = self.layers
        normed = first.hidden_norm(states)
        joined = torch.cat([first.input_layernorm(embedded), normed], dim=-1)
        stream = normed if self.switches.norm_before_residual else states
        stream = stream + first.self_attn(joined, **attention)[0]
        stream = stream + first.mlp(first.post_attention_layernorm(stream))
        for layer in others:
            stream = layer(stream, **attention)
        read = self.norm(stream)
        return read if self.switches.norm_output else stream, read


class Mtp(ChainDrafter):
    def __init__(self, shape: dict[str, Any]) -> None:
        super().__init__(None, WIDTH, own_embedding=False, head_rows=None)
        config = layer_config(shape | {"num_hidden_layers": 1, "layer_types": ["full_attention"]})
        self.rotary = qwen3_5.Qwen3_5TextRotaryEmbedding(config)
        self.layer = MtpLayer(config, qwen3_5.Qwen3_5DecoderLayer, qwen3_5.Qwen3_5RMSNorm, 0)

    def rows(self, embedded: Tensor, states: Tensor, **attention: Any) -> tuple[Tensor, Tensor]:
        output = self.layer(embedded, states, position_ids=None, **attention)
        return output, output


class DFlash(Drafter):
    """One pass over a block of the last token and masks, which attends to projected features.

    Each mask yields its own token. With `from_anchor`, every row yields the token after its own.
    """

    def __init__(
        self,
        shape: dict[str, Any],
        boundaries: list[int],
        mask_token: int,
        causal_window: bool,
        own_embedding: bool = False,
        head_rows: int | None = None,
        from_anchor: bool = False,
    ) -> None:
        super().__init__(boundaries, WIDTH, own_embedding, head_rows)
        self.first_draft = 0 if from_anchor else 1
        self.mask_token = mask_token
        self.causal_window = causal_window
        self.window = shape["sliding_window"]
        edits = {
            "model_type": "muse_glimmer_assistant",
            "target_layer_ids": boundaries,
            "mask_token_id": mask_token,
        }
        self.body = glimmer.MuseGlimmerAssistantModel(layer_config(shape | edits))

    def blocks(
        self, target: Target, tokens: Tensor, features: Tensor, anchors: Tensor, k: int
    ) -> Tensor:
        """States [texts, anchors, k, width] of one block at each of the positions `anchors`."""
        rows = self.first_draft + k
        inputs = torch.full((len(tokens), len(anchors), rows), self.mask_token)
        inputs[:, :, 0] = tokens[:, anchors]
        context = torch.arange(features.shape[1])
        queries = (anchors[:, None] + torch.arange(rows)).flatten()
        keys = torch.cat([context, queries])

        start = anchors.repeat_interleave(rows)
        full = torch.cat([context < start[:, None], start == start[:, None]], dim=1)
        distance = queries[:, None] - keys
        sliding = full & (distance < self.window)
        if self.causal_window:
            sliding &= distance >= 0

        states: Tensor = self.body(
            noise_embeds=self.embed(target, inputs.flatten(1)),
            context_hidden_states=features,
            attention_mask={
                "full_attention": full[None, None],
                "sliding_attention": sliding[None, None],
            },
            position_ids=keys[None],
            block_rows=rows,
        ).last_hidden_state
        return states.unflatten(1, (-1, rows))[:, :, self.first_draft :]

    def logits(self, target: Target, states: Tensor, previous: Tensor) -> Tensor:
        """The logits of rows whose drafts follow the tokens `previous`."""
        return self.score(target, states)

    def walk(
        self, target: Target, tokens: Tensor, features: Tensor, k: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Drafts greedily, in order. Returns each row's state, previous token and logits."""
        anchor = torch.tensor([len(features)])
        states = self.blocks(target, tokens[None], features[None], anchor, k)[0, 0]
        chain, logits = [tokens[-1]], []
        for state in states:
            logits.append(self.logits(target, state, chain[-1]))
            chain.append(self.vocabulary[logits[-1].argmax()])
        return states, torch.stack(chain[:-1]), torch.stack(logits)

    def draft(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> Tensor:
        return self.walk(target, tokens, features, k)[2]

    def row_loss(self, target: Target, states: Tensor, previous: Tensor, labels: Tensor) -> Tensor:
        return token_loss(self.logits(target, states, previous), labels)

    def loss(self, target: Target, tokens: Tensor, features: Tensor) -> Tensor:
        """Block rows see each other, so training has to meet blocks of several sizes."""
        k = (2, 5, 5, 5, 15)[int(torch.randint(5, ()))]
        length = tokens.shape[1]
        anchors = 8 + torch.randperm(length - k - 8)[: length // (k + 1)]
        states = self.blocks(target, tokens, features, anchors, k).unbind(2)
        chain = tokens[:, anchors[:, None] + torch.arange(k + 1)].unbind(2)
        losses = torch.stack(
            [
                self.row_loss(target, states[i], chain[i], self.head_rows_of(chain[i + 1]))
                for i in range(k)
            ]
        )
        weights = 0.8 ** torch.arange(k)  # A draft counts only if those before it were right.
        return losses.dot(weights / weights.sum())
