"""What the tests of constraints, tools and reasoning share."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from harness import CHAT, HELLO, MODELS, TINY, join_choices

NGRAM = (
    "--speculative-config",
    '{"method": "ngram", "num_speculative_tokens": 5, "prompt_lookup_min": 2,'
    ' "prompt_lookup_max": 4, "adaptive": false}',
)
TRAINED = MODELS.parent / "drafters"


def pinned(method, model=None):
    config = {"method": method, "num_speculative_tokens": 5, "adaptive": False}
    return ("--speculative-config", json.dumps({**config, "model": model and str(model)}))


# For drafters at k = 5: the flags of its target, and its own.
DRAFTERS = {
    "ngram": ((TINY,), NGRAM),
    "own draft model": ((TINY,), pinned("draft_model", TINY)),
    "suffix": ((TINY,), pinned("suffix")),
    "self": ((TINY,), pinned("self")),
    "dflash": ((TRAINED / "dense",), pinned("dflash", TRAINED / "dflash")),
    "mtp": ((TRAINED / "hybrid",), pinned("mtp")),
}

# The tiny model has twelve logits to spare. As in the real families, Qwen's markers are ordinary
# tokens and the others are special.
QWEN_MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
SPECIAL_MARKERS = [
    f"<|{name}|>"
    for name in ["python_tag", "start", "channel", "constrain", "message", "end", "call", "return"]
]
MARKER = {text: 500 + i for i, text in enumerate(QWEN_MARKERS + SPECIAL_MARKERS)}

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 6},
        "unit": {"enum": ["celsius", "fahrenheit"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 30},
    },
    "required": ["city", "unit", "days"],
    "additionalProperties": False,
}
ROUTE = {
    "$defs": {"Stop": {"enum": ["harbour", "station", "market"]}},
    "type": "object",
    "properties": {
        "stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "maxItems": 4},
        "direct": {"type": ["boolean", "null"]},
    },
    "required": ["stops"],
    "additionalProperties": False,
}


def write_marked_tokenizer(folder):
    """The tiny model's tokenizer, with MARKER added."""
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    tokenizer["added_tokens"] += [
        {**tokenizer["added_tokens"][0], "id": i, "content": t, "special": t in SPECIAL_MARKERS}
        for t, i in MARKER.items()
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text((TINY / "tokenizer_config.json").read_text())


def family_template(name):
    folder = os.environ.get("LOCKSTEP_TEST_DATA")
    if not folder:
        pytest.skip("set LOCKSTEP_TEST_DATA to a folder with chat_templates/")
    return Path(folder) / "chat_templates" / f"{name}.jinja"


def auto_tools(parser):
    return ("--enable-auto-tool-choice", "--tool-call-parser", parser)


def tool(name, parameters=None, **fields):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


SCHEMAS = {"weather": WEATHER, "route": ROUTE}
TOOLS = [tool(name, schema, strict=True) for name, schema in SCHEMAS.items()]


def named(name):
    return {"type": "function", "function": {"name": name}}


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def force(text):
    """Fields that leave the model no other output, and let a drafter copy it from the prompt."""
    return {
        "messages": [{"role": "user", "content": text}],
        "structured_outputs": {"regex": re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text)},
    }


def without_ids(choice):
    """Call ids are random, but for Kimi's."""
    for call in choice["message"].get("tool_calls", []):
        assert re.fullmatch(r"chatcmpl-tool-\w{32}|\w{9}|functions\.\w+:\d+", call.pop("id"))
    return choice


def accumulate(events):
    """A stream's one choice, in the form of a whole reply's."""
    (choice,) = join_choices(events)
    message = {"reasoning": None, "reasoning_content": None, **choice.pop("delta")}
    calls = []
    for delta in message.pop("tool_calls", []):
        if delta.pop("index") == len(calls):
            calls.append(delta)
        else:
            assert (list(delta), list(delta["function"])) == (["function"], ["arguments"])
            calls[-1]["function"]["arguments"] += delta["function"]["arguments"]
    if calls:
        message["tool_calls"] = calls
    if not message["content"] and (calls or message["reasoning"]):
        message["content"] = None
    return {**choice, "message": message}


def chat(server, **fields):
    """The one choice of a reply, with its usage. A stream must add up to the same."""
    body = {"messages": HELLO, "seed": 0, "max_tokens": 400, "return_token_ids": True, **fields}
    reply = server.post(CHAT, **body)
    choice = without_ids(reply["choices"][0])
    events = server.stream(CHAT, **body, stream_options={"include_usage": True})
    assert without_ids(accumulate(events)) == choice
    details = reply["usage"]["completion_tokens_details"]
    streamed = events[-1]["usage"]["completion_tokens_details"]
    assert streamed.get("reasoning_tokens") == details.get("reasoning_tokens")
    return {**choice, **choice["message"], **details}


def calls(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def valid_calls(message):
    made = calls(message)
    for name, arguments in made:
        jsonschema.validate(arguments, SCHEMAS[name])
    return [name for name, _ in made]
