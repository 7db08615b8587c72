"""Compares a running server with transformers on real weights: scores for a text, and a reply.

Start `lockstep serve MODEL --dtype float32`, and give this script MODEL and the server's address.
"""

import sys
from typing import Any

import requests
import torch
from real_model import QUESTION, REPLY_TOKENS, TEXT
from transformers import AutoModelForCausalLM, AutoTokenizer


def post(url: str, **body: Any) -> Any:
    response = requests.post(url, json=body | {"temperature": 0}, timeout=600)
    response.raise_for_status()
    return response.json()["choices"][0]


def main() -> None:
    name, server = sys.argv[1:]
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    tokens = torch.tensor(tokenizer.encode(TEXT))
    wanted = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
    echoed = post(f"{server}/v1/completions", prompt=TEXT, echo=True, logprobs=0, max_tokens=0)
    error = (torch.tensor(echoed["logprobs"]["token_logprobs"][1:]) - wanted).abs().max().item()
    print(f"largest error {error:.1e} at {len(wanted)} positions")

    messages = [{"role": "user", "content": QUESTION}]
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**chat, do_sample=False, max_new_tokens=REPLY_TOKENS)
    theirs = tokenizer.decode(output[0, chat["input_ids"].shape[1] :], skip_special_tokens=True)
    ours = post(f"{server}/v1/chat/completions", messages=messages, max_tokens=REPLY_TOKENS)
    print(f"transformers: {theirs!r}\nthe server:   {ours['message']['content']!r}")
    sys.exit(0 if error < 1e-3 and ours["message"]["content"] == theirs else 1)


if __name__ == "__main__":
    main()
