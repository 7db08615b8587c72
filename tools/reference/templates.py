"""Writes tests/fixtures/templates: what transformers renders from chat templates and snippets.

Also what vLLM renders from whole requests, for which $VLLM_SOURCE names its source release. Reads
the templates in $LOCKSTEP_TEST_DATA and that of $LOCKSTEP_TEST_MODEL.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from template_requests import CONTENT_LOOPS, GROUPS, parts, result, say
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from vllm_prompts import Renderer

Object = dict[str, Any]

FIXTURES = Path("tests/fixtures/templates")
DATE = datetime(2025, 3, 7)
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
TOKENIZER = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))


def tool(name: str, description: str, required: list[str], **properties: Object) -> Object:
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


WEATHER = tool(
    "get_weather",
    'Prévisions météo, 天气 <b>&</b> "quoted".',
    ["city"],
    city={"type": "string", "description": " The city's name, such as Zürich. "},
    unit={"type": "string", "description": "Unit.", "enum": ["°C", "°F"], "default": "°C"},
    days={"type": "integer", "description": "How far ahead.", "minimum": 1},
)
BOOKING = tool(
    "book",
    "Books a trip.\nAsk first.",
    ["legs"],
    legs={
        "type": "array",
        "description": "In order.",
        "items": {
            "type": "object",
            "properties": {"to": {"type": "string"}, "price": {"type": "number", "default": 0.5}},
            "required": ["to"],
        },
    },
    tags={"type": "array", "items": {"type": "string"}, "nullable": True},
    anything={"type": "array"},
    note={"type": ["string", "null"], "default": None},
    seat={"oneOf": [{"type": "string", "description": "A name."}, {"type": "integer"}]},
    extras={"type": "object", "additionalProperties": {"type": "boolean"}},
)
TOOL_SETS = {
    "none": None,
    "empty": [],
    "flat": [WEATHER],
    "nested": [BOOKING, tool("ping", "", [])],
}


def call(number: int, name: str, arguments: Any) -> Object:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}


SYSTEM = say("system", " Be brief.\n")
USER = say("user", "\u3000Weather in 東京? 😀 {{ x }}\r\n")
ANSWER = say("assistant", "\nSunny. ")
THANKS = say("user", "Thanks!")
FIRST_CALL = call(1, "get_weather", {"city": "東京", "days": 2})
SECOND_CALL = call(2, "book", {"legs": [{"to": "Köln", "price": 1e-7}], "note": None, "ok": True})
RESULT = result(1, '{"sky": "clear", "t": "21 °C"}')

CONVERSATIONS = {
    "nothing": [],
    "user": [USER],
    "system": [SYSTEM, USER],
    "only_system": [SYSTEM],
    "system_flags": [say("system", "Be brief. /no_think /system_override"), USER],
    "developer": [say("developer", "Be brief."), USER],
    "turns": [SYSTEM, USER, ANSWER, THANKS],
    "ends_with_answer": [USER, ANSWER],
    "two_users": [USER, THANKS],
    "late_system": [USER, ANSWER, SYSTEM, THANKS],
    "empty_content": [say("system", ""), say("user", ""), say("assistant", ""), THANKS],
    "null_content": [USER, say("assistant", None, tool_calls=None), THANKS],
    "parts": [say("system", parts("Be brief.")), say("user", parts("One. ", "Two."))],
    "answer_in_parts": [USER, say("assistant", parts("Sunny.")), THANKS],
    "image": [say("user", [*parts("What is it?"), {"type": "image"}])],
    "reasoning": [
        USER,
        say("assistant", "Sunny.", reasoning_content="Old thought."),
        THANKS,
        say("assistant", "Welcome.", reasoning="\nNew thought.\n"),
    ],
    "inline_reasoning": [USER, say("assistant", "<think>\nHm.\n</think>\n\nSunny.")],
    "call": [SYSTEM, USER, say("assistant", "", tool_calls=[FIRST_CALL]), RESULT],
    "call_with_null_content": [USER, say("assistant", None, tool_calls=[FIRST_CALL]), RESULT],
    "call_with_reasoning": [USER, say("assistant", "", thinking="Ask.", tool_calls=[FIRST_CALL])],
    "call_with_text_arguments": [
        USER,
        say("assistant", "", tool_calls=[call(1, "get_weather", '{"city": "Oslo"}')]),
        RESULT,
    ],
    "two_calls": [
        USER,
        say("assistant", "Let me see.", tool_calls=[FIRST_CALL, SECOND_CALL]),
        RESULT,
        result(2, "Booked."),
        ANSWER,
        THANKS,
    ],
}

OPTIONS: dict[str, Object] = {
    "bare": {"add_generation_prompt": False},
    "prompt": {"add_generation_prompt": True},
    "thinking": {"add_generation_prompt": True, "enable_thinking": True, "preserve_thinking": True},
    "direct": {"add_generation_prompt": True, "enable_thinking": False, "reasoning_effort": "low"},
}

SNIPPET_VARIABLES = {
    "messages": [say("user", None, reasoning="a"), say("user", "b", thinking="c", reasoning="d")],
    "text": "héllo 😀!",
    "numbers": [3, 1, 4, 1, 5],
    "people": [
        {"name": "Zoe", "age": 30, "pet": {"kind": "cat"}},
        {"name": "al", "age": 30, "pet": {}},
        {"name": "Bo", "age": 4, "pet": {"kind": "dog"}},
    ],
    "data": {
        "z": "é",
        "items": [1, 2.0, {"a": []}],
        "pop": True,
        "null": None,
        "_private": -1,
        "largest": 2**64 - 1,
        **{key: index for index, key in enumerate("edcba")},
    },
}


def render(template: str, variables: Object) -> str | None:
    """Returns None if transformers raises."""
    options = dict(variables)
    # A batch of one lets an empty conversation reach the template.
    batch = [options.pop("messages")]
    try:
        texts = TOKENIZER.apply_chat_template(
            batch, chat_template=template, tokenize=False, **options
        )
    except Exception:
        return None
    return str(texts[0])


def digest(text: str | None) -> str | None:
    """The length in bytes and the first 64 bits of the SHA-256."""
    if text is None:
        return None
    data = text.encode()
    return f"{len(data)}:{hashlib.sha256(data).hexdigest()[:16]}"


def cases() -> Iterator[tuple[str, str, str]]:
    """Every conversation with every tool set, under two of the options in turn."""
    options = list(OPTIONS)
    for i, conversation in enumerate(CONVERSATIONS):
        for j, tools in enumerate(TOOL_SETS):
            yield conversation, tools, options[(i + j) % 2]
            yield conversation, tools, options[2 + (i + j // 2) % 2]


def expectations(name: str, template: str) -> list[str | None]:
    digests = []
    rendered_with_tools = set()
    for conversation, tools, options in cases():
        variables: Object = {"messages": CONVERSATIONS[conversation], "tools": TOOL_SETS[tools]}
        digests.append(digest(render(template, variables | OPTIONS[options] | SPECIAL_TOKENS)))
        if digests[-1] is not None:
            rendered_with_tools.add(bool(TOOL_SETS[tools]))
    if rendered_with_tools != {False, True}:
        raise SystemExit(f"{name} needs a case that renders with tools and one without")
    return digests


def snippets() -> Iterator[Object]:
    for line in Path(__file__).with_name("template_snippets.txt").read_text("utf-8").split("\n"):
        if not line or line.startswith("#"):
            continue
        source = line.removeprefix("!").replace("⏎", "\n").replace("␍", "\r")
        text = render(source, SNIPPET_VARIABLES)
        if (text is None) != line.startswith("!"):
            raise SystemExit(f"{line}\ngave {text!r}")
        yield {"source": source, "text": text}


def short_hash(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def is_faithful(prompt: str, body: Object) -> bool:
    """Whether the prompt has each marked word, and a late system message in its place."""
    if any(word not in prompt for word in re.findall(r"zq[a-z]+", json.dumps(body))):
        return False
    return "zqlate" not in prompt or prompt.index("zquser") < prompt.index("zqlate")


def vllm_expectations(vllm: Renderer, template: str) -> str:
    """A word for each request: the prompt's hash, or "-" for a refusal.

    A "?" follows the hash if the template is unfaithful to any request of the same group.
    """
    words = []
    for group in GROUPS.values():
        prompts = [vllm.render(template, body) for body in group.values()]
        pairs = zip(prompts, group.values(), strict=True)
        adapted = any(text is not None and not is_faithful(text, body) for text, body in pairs)
        words += ["-" if text is None else short_hash(text, 6) + "?" * adapted for text in prompts]
    return " ".join(words)


def write_requests(data: Path) -> None:
    """Templates go by their hashes, since packages publish the same one under several names."""
    backend = Tokenizer(models.BPE())
    vllm = Renderer(PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIAL_TOKENS))
    sources = (path.read_bytes().decode() for path in data.glob("*_templates/*.jinja"))
    templates = sorted({short_hash(source, 12): source for source in sources}.items())
    write(
        "requests.json",
        {
            "date": DATE.date().isoformat(),
            "special_tokens": SPECIAL_TOKENS,
            "content_formats": {source: vllm.content_format(source) for source in CONTENT_LOOPS},
            "requests": {name: body for group in GROUPS.values() for name, body in group.items()},
            "templates": {key: vllm_expectations(vllm, source) for key, source in templates},
        },
    )


def write(name: str, sections: Object) -> None:
    """Writes a JSON object with a line for each entry of each section."""

    def dump(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    def section(value: Any) -> str:
        if isinstance(value, dict):
            return "{\n" + ",\n".join(f"  {dump(k)}: {dump(v)}" for k, v in value.items()) + "\n}"
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"  {dump(item)}" for item in value) + "\n]"
        return dump(value)

    body = ",\n".join(f"{dump(key)}: {section(value)}" for key, value in sections.items())
    (FIXTURES / name).write_text("{\n" + body + "\n}\n", "utf-8")


@mock.patch("transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: DATE))
def main() -> None:
    folder = Path(os.environ["LOCKSTEP_TEST_DATA"]) / "chat_templates"
    templates = {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.jinja"))}
    config = Path(os.environ["LOCKSTEP_TEST_MODEL"]) / "tokenizer_config.json"
    real_model = json.loads(config.read_text("utf-8"))["chat_template"]
    date = DATE.date().isoformat()

    FIXTURES.mkdir(parents=True, exist_ok=True)
    write(
        "snippets.json", {"date": date, "variables": SNIPPET_VARIABLES, "cases": list(snippets())}
    )
    write(
        "conversations.json",
        {
            "date": date,
            "special_tokens": SPECIAL_TOKENS,
            "conversations": CONVERSATIONS,
            "tools": TOOL_SETS,
            "options": OPTIONS,
            "cases": list(cases()),
            "templates": {name: expectations(name, text) for name, text in templates.items()},
            "models": {"SmolLM2": expectations("SmolLM2", real_model)},
        },
    )
    write_requests(folder.parent)


if __name__ == "__main__":
    main()
