"""Has transformers run a real model in float32: scores for a text, and a greedy reply."""

import os
from pathlib import Path

import torch
from tiny_models import rounded, write_json
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = os.environ.get("LOCKSTEP_TEST_MODEL") or "HuggingFaceTB/SmolLM2-135M-Instruct"
OUTPUT = Path("tests/fixtures/models/expected/real_model.json")
QUESTION = "Why does bread go stale? Answer in two sentences."
REPLY_TOKENS = 24

TEXT = """\
A canal lock lifts a boat without a pump. The boat enters a chamber, the gates close behind it, \
and the keeper opens a valve that lets water in from the higher level. When the two levels are \
equal, the upper gates swing open easily and the boat moves on. Each passage sends a full chamber \
of water downhill, so a canal that crosses a ridge needs a reservoir at its summit. In a dry \
summer, boats are asked to wait and go through in pairs.

Suppose that a chamber is 22 metres long and 4 metres wide, and that the water rises by 3 metres. \
One passage then uses 22 * 4 * 3 = 264 cubic metres. This function gives the total for a day:

```python
def water_used(length, width, rise, passages):
    \"\"\"Return the volume of water in cubic metres.\"\"\"
    if passages < 0:
        raise ValueError("the number of passages cannot be negative")
    return length * width * rise * passages
```

"Does a heavy boat use more water than a light one?" asked the keeper's daughter. Her father \
thought about it for a while, and said that he would tell her after supper. By then it had started \
to rain, and neither of them remembered the question until the next morning.
"""


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, attn_implementation="eager"
    )

    tokens = torch.tensor(tokenizer.encode(TEXT))
    logprobs = model(tokens[None]).logits[0, :-1].log_softmax(-1)
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt"
    )
    prompt = chat["input_ids"][0]
    reply = model.generate(**chat, do_sample=False, max_new_tokens=REPLY_TOKENS)[0, len(prompt) :]

    expected = {
        "tokens": tokens.tolist(),
        "next_token_logprobs": rounded(logprobs.gather(1, tokens[1:, None])[:, 0]),
        "best_logprobs": rounded(logprobs.max(-1).values),
        "prompt": prompt.tolist(),
        "reply": reply.tolist(),
        "reply_text": tokenizer.decode(reply),
    }
    write_json(OUTPUT, expected, indent=None)


if __name__ == "__main__":
    main()
