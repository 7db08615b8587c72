"""Gives a tiny checkpoint a random MTP head, and records the logits of its drafts.

transformers neither saves nor loads such a head along with the model. So its layers and final norm
are those of a second model of the same family, behind the two norms and the projection that vLLM's
MTP modules put first. Tests find each family that has `expected_mtp.json`.
"""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from corrections import as_trained
from safetensors.torch import load_file, save_file
from tiny_models import TOKENS, randomise, read_config, rounded, write_json
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM

DRAFTS = 3
PROMPT_LENGTH = 70
SAMPLED_IDS = 16
SCRIPTED_ACCEPTANCE = (2, 0, 3, 1)
LEAST_MARGIN = 1e-3  # By which a draft leads, so that every correct implementation chooses it.

Adjust = Callable[[Any], None]
Extend = Callable[[Path, Any], None]
# Takes the embeddings of tokens 1 to n and the features of positions 0 to n - 1, each with a batch
# of one. Returns the features that are fed back, and what the output matrix reads.
Head = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def load_float32(folder: Path | str) -> Any:
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    return as_trained(model)


def add_tensors(folder: Path, tensors: dict[str, Tensor]) -> None:
    path = folder / "model.safetensors"
    save_file(load_file(path) | tensors, path, metadata={"format": "pt"})


def record_drafts(
    folder: Path, target: Any, head: Head, features_of: Callable[[Tensor], Tensor] | None = None
) -> None:
    """Commits some drafts whatever the target thinks of them, then a token that was not drafted.

    `features_of` gives the target's features for a batch of tokens. The default is its final state.
    """

    def final_state(tokens: Tensor) -> Any:
        return target.base_model(tokens, use_cache=False).last_hidden_state

    def draft(text: Tensor) -> Tensor:
        tokens, features = text[None, 1:], (features_of or final_state)(text[None, :-1])
        rows = []
        for _ in range(DRAFTS):
            fed_back, read = head(target.get_input_embeddings()(tokens), features)
            rows.append(target.get_output_embeddings()(read[0, -1]))
            tokens = torch.cat([tokens, rows[-1].argmax().view(1, 1)], dim=1)
            features = torch.cat([features, fed_back[:, -1:]], dim=1)
        return torch.stack(rows)

    start = text = torch.randint(TOKENS, (PROMPT_LENGTH + 1,))
    sample_ids = torch.randperm(TOKENS)[:SAMPLED_IDS].sort().values
    rounds = []
    for accepted in SCRIPTED_ACCEPTANCE:
        logits = draft(text)
        best, drafts = logits.topk(2)
        assert (best[:, 0] - best[:, 1]).min() > LEAST_MARGIN, "Change a weight or the config."
        drafts = drafts[:, 0]
        other = next(token for token in torch.randperm(TOKENS) if token not in drafts)
        committed = torch.cat([drafts[:accepted], other[None]])
        rounds.append(
            {
                "drafts": drafts.tolist(),
                "max_logits": rounded(best[:, 0]),
                "sample_logits": [rounded(row[sample_ids]) for row in logits],
                "accepted": accepted,
                "committed": committed.tolist(),
            }
        )
        text = torch.cat([text, committed])
    expected = {
        "target": f"../models/{folder.name}",
        "k": DRAFTS,
        "prompt": start[:-1].tolist(),
        "first_token": int(start[-1]),
        "sample_ids": sample_ids.tolist(),
        "rounds": rounds,
    }
    write_json(folder / "expected_mtp.json", expected, indent=None)


def mtp_head(edits: dict[str, Any], names: dict[str, str], adjust: Adjust | None = None) -> Extend:
    """Returns a `Family.extend` that adds a head, whose layers are those of the edited config.

    `names` maps the prefixes under which transformers saves that second model, and "enorm.",
    "hnorm." and "eh_proj.", to those in the checkpoint. Other tensors are left out.
    """

    def extend(folder: Path, model: Any) -> None:
        settings = read_config(folder) | copy.deepcopy(edits)
        body = AutoModelForCausalLM.from_config(AutoConfig.for_model(**settings))
        norm = next(each for name, each in body.base_model.named_children() if "norm" in name)
        width = body.config.hidden_size
        entrance = nn.ModuleDict(
            {
                "enorm": copy.deepcopy(norm),
                "hnorm": copy.deepcopy(norm),
                "eh_proj": nn.Linear(2 * width, width, bias=False),
            }
        ).float()
        entrance.config = body.config
        randomise(entrance)
        randomise(body)
        if adjust:
            adjust(body)
        tensors = {
            name: each.clone() for name, each in entrance.to(model.dtype).state_dict().items()
        }
        entrance.float()
        with tempfile.TemporaryDirectory() as saved:
            body.to(model.dtype).save_pretrained(saved)
            tensors |= load_file(Path(saved) / "model.safetensors")
            body = load_float32(saved)

        def head(embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
            joined = torch.cat([entrance.enorm(embedded), entrance.hnorm(features)], dim=-1)
            output = body.base_model(inputs_embeds=entrance.eh_proj(joined), use_cache=False)
            return output.last_hidden_state, output.last_hidden_state

        record_drafts(folder, load_float32(folder), head)
        add_tensors(
            folder,
            {
                new + name.removeprefix(old): tensor
                for name, tensor in tensors.items()
                for old, new in names.items()
                if name.startswith(old)
            },
        )

    return extend


def mtp_as_next_layer(
    edits: dict[str, Any], adjust: Adjust | None = None, final_norm: str = "shared_head.norm"
) -> Extend:
    """Stores the head as DeepSeek V3 does. `edits` must leave one layer, with experts."""

    def extend(folder: Path, model: Any) -> None:
        prefix = f"model.layers.{model.config.num_hidden_layers}."
        names = {name: prefix + name for name in ("enorm.", "hnorm.", "eh_proj.")}
        names |= {"model.layers.0.": prefix, "model.norm.": f"{prefix}{final_norm}."}
        mtp_head({"num_hidden_layers": 1} | edits, names, adjust)(folder, model)

    return extend


def randomise_choice_bias(model: Any) -> None:
    """A `Family.adjust` for routers whose bias is a buffer, which `randomise` passes over."""
    for name, buffer in model.named_buffers():
        if name.endswith(("e_score_correction_bias", "expert_bias")):
            buffer.normal_(0, 0.1)
