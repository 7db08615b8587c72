"""Gemma 4's assistant, which is transformers' own and reads the target's keys and values."""

from typing import Any

import torch
from drafters_language import WIDTH
from drafters_networks import Drafter
from drafters_targets import GEMMA, Target
from drafters_training import token_loss
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

UNROLLED_STEPS = 3
WINDOW = GEMMA["sliding_window"]

# It is narrower than the target, and has fewer heads of queries.
ASSISTANT: dict[str, Any] = {
    "architectures": ["Gemma4AssistantForCausalLM"],
    "model_type": "gemma4_assistant",
    "backbone_hidden_size": WIDTH,
    "tie_word_embeddings": True,
    "use_ordered_embeddings": False,
    "text_config": GEMMA
    | {
        "hidden_size": 48,
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "num_attention_heads": 2,
        "num_kv_shared_layers": 2,
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
        "final_logit_softcapping": None,
        "tie_word_embeddings": True,
    },
}


def shared_caches(target: Target, tokens: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    output = target.model.model(tokens, use_cache=False, return_shared_kv_states=True)
    return dict(output.shared_kv_states.items())


class Assistant(Drafter):
    def __init__(self) -> None:
        super().__init__(None, WIDTH, own_embedding=False, head_rows=None)
        config = AutoConfig.for_model(**ASSISTANT)
        self.body = AutoModelForCausalLM.from_config(config, attn_implementation="eager")

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """The head is tied to the embedding, and is not stored."""
        tensors = super().state_dict(*args, **kwargs)
        del tensors["body.lm_head.weight"]
        return tensors

    def prepare_training(self) -> None:
        for layer in self.body.model.layers:
            layer.layer_scalar.fill_(0.75)
            layer.self_attn.q_norm.weight.data.fill_(0.25)

    def draft(self, target: Target, tokens: Tensor, features: Tensor, k: int) -> Tensor:
        caches = shared_caches(target, tokens[None, :-1])
        # These are the positions that transformers' sliding cache keeps for the next token.
        keys, values = caches["sliding_attention"]
        caches["sliding_attention"] = keys[:, :, 1 - WINDOW :], values[:, :, 1 - WINDOW :]
        token, state = tokens[None, -1:], features[None, -1:]
        logits = []
        for _ in range(k):
            output = self.body(
                inputs_embeds=torch.cat([target.model.model.embed_tokens(token), state], dim=-1),
                position_ids=torch.tensor([[len(tokens) - 1]]),
                shared_kv_states=caches,
            )
            token, state = output.logits.argmax(-1), output.last_hidden_state
            logits.append(output.logits[0, 0])
        return torch.stack(logits)

    def loss(self, target: Target, tokens: Tensor, features: Tensor) -> Tensor:
        """Starts a draft at every position, and feeds it the true tokens."""
        positions = torch.arange(1, tokens.shape[1] - UNROLLED_STEPS)
        distances = positions[:, None] - torch.arange(tokens.shape[1])
        masks = {
            name: torch.where((distances > 0) & (distances < window), 0, -1e9)[None, None]
            for name, window in [("sliding_attention", WINDOW), ("full_attention", torch.inf)]
        }
        caches = shared_caches(target, tokens)
        state = features[:, positions - 1]
        total = torch.zeros(())
        for step in range(UNROLLED_STEPS):
            embedded = target.model.model.embed_tokens(tokens[:, positions + step])
            read = self.body.model(
                inputs_embeds=self.body.pre_projection(torch.cat([embedded, state], dim=-1)),
                attention_mask=masks,
                position_ids=positions[None],
                shared_kv_states=caches,
                use_cache=False,
            ).last_hidden_state
            state = self.body.post_projection(read)
            total += token_loss(self.body.lm_head(read), tokens[:, positions + step + 1])
        return total / UNROLLED_STEPS
