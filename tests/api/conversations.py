"""Seeded conversations with tools, and what the Harmony renderer makes of them."""

import json
import random
import re

from openai_harmony import (
    Author,
    Conversation,
    DeveloperContent,
    HarmonyEncodingName,
    Message,
    ReasoningEffort,
    RenderConversationConfig,
    Role,
    SystemContent,
    TextContent,
    ToolDescription,
    load_harmony_encoding,
)

DATE = "2025-03-09"
WORDS = ["the", "null", "é語😀", '"a\\b"', "\n", "\r\n", "\t", " ", "{", "<|end|>", "<|start|>user"]
SCALARS = [None, True, 0, -7, 2**63, 1.0, 0.25, 1e-5, 1.5e-7, 1e15, 1e16, 2.5e21]
TYPES = ["string", "integer", "number", "boolean", "null"]


class Generator:
    def __init__(self, seed):
        self.dice = random.Random(seed)

    def chance(self, odds):
        return self.dice.random() < odds

    def some(self, make, most, least=0):
        return [make() for _ in range(self.dice.randint(least, most))]

    def text(self, least=0):
        return "".join(self.some(lambda: self.dice.choice(WORDS), 4, least))

    def value(self, depth=2):
        if depth and self.chance(0.15):
            return self.some(lambda: self.value(depth - 1), 2)
        if depth and self.chance(0.15):
            return dict(self.some(lambda: (self.text(), self.value(depth - 1)), 2))
        return self.text() if self.chance(0.5) else self.dice.choice(SCALARS)

    def object(self, depth):
        names = self.dice.sample(["zone", "a", "old_text", "mode", "x-y"], self.dice.randint(0, 4))
        properties = {name: self.schema(depth - 1) for name in names}
        required = [name for name in names if self.chance(0.5)]
        return {"type": "object", "properties": properties, "required": required}

    def schema(self, depth):
        def variants():
            return self.some(lambda: self.schema(depth - 1), 3)

        leaves = [
            lambda: {"type": self.dice.choice([*TYPES, "array", "object"])},
            lambda: {"type": self.dice.sample(TYPES, self.dice.randint(0, 3))},
            lambda: {"type": self.dice.choice(TYPES[:2]), "enum": self.some(self.value, 3)},
            lambda: self.dice.choice([{}, {"$ref": "#/$defs/A"}, {"const": 1}, {"oneOf": 1}]),
        ]
        branches = [
            lambda: self.object(depth),
            lambda: self.object(depth),
            lambda: {"type": "array", "items": self.schema(depth - 1)},
            lambda: {"oneOf": variants()},
            lambda: {"oneOf": variants(), "enum": ["a"]},
            lambda: {"anyOf": variants()},
        ]
        schema = self.dice.choice(leaves + (branches if depth > 0 else []))()
        for key, odds, make in [
            ("description", 0.5, lambda: self.dice.choice(["Same.", self.text(), None])),
            ("title", 0.1, self.text),
            ("default", 0.3, self.value),
            ("examples", 0.1, lambda: self.some(self.value, 2)),
            ("nullable", 0.2, lambda: self.dice.choice([True, True, False, 1])),
        ]:
            if self.chance(odds):
                schema[key] = make()
        return schema

    def function(self, name):
        function = {"name": name}
        if self.chance(0.8):
            function["description"] = self.text()
        if self.chance(0.9):
            function["parameters"] = self.object(3) if self.chance(0.9) else self.schema(2)
        return function

    def content(self):
        if self.chance(0.8):
            return self.text(1)
        return self.some(lambda: {"type": "text", "text": self.text(1)}, 3, 1)

    def assistant(self, names, ids):
        message = {"role": "assistant", "content": None}
        if self.chance(0.6):
            message["reasoning"] = self.text(1)
        if not ids or self.chance(0.3):
            message["content"] = self.content()
        for call_id in ids:
            arguments = json.dumps({"a": self.dice.choice(WORDS), "b": [1]}, ensure_ascii=False)
            function = {"name": self.dice.choice(names), "arguments": arguments}
            call = {"id": call_id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        return message

    def request(self):
        names = [f"tool_{i}" for i in range(self.dice.randint(1, 3))]
        messages = [{"role": "system", "content": self.text(1)}] if self.chance(0.6) else []
        for turns_left in reversed(range(self.dice.randint(1, 3))):
            messages.append({"role": "user", "content": self.content()})
            for _ in range(self.dice.randint(0, 2)):
                ids = [f"call_{len(messages)}_{i}" for i in range(self.dice.randint(1, 2))]
                messages.append(self.assistant(names, ids))
                for call_id in self.dice.sample(ids, len(ids)):
                    result = {"role": "tool", "tool_call_id": call_id, "content": self.content()}
                    messages.append(result)
            if turns_left:
                messages.append(self.assistant(names, []))
            if turns_left and self.chance(0.2):
                messages.append({"role": "system", "content": self.text(1)})
        return {
            "messages": messages,
            "tools": [{"type": "function", "function": self.function(name)} for name in names],
            "reasoning_effort": self.dice.choice([None, "low", "medium", "high"]),
        }


def texts(content):
    return [content] if isinstance(content, str) else [part["text"] for part in content or []]


def said(role, parts):
    return Message.from_role_and_contents(role, [TextContent(text=text) for text in parts])


def instructed(content):
    return Message.from_role_and_content(Role.DEVELOPER, content)


def harmony_messages(message, functions):
    """What vLLM makes of one chat message."""
    parts = texts(message["content"])
    if message["role"] == "user":
        yield said(Role.USER, parts)
    elif message["role"] == "system":
        yield instructed(DeveloperContent.new().with_instructions("".join(parts)))
    elif message["role"] == "tool":
        author = Author.new(Role.TOOL, functions[message["tool_call_id"]])
        result = Message.from_author_and_content(author, "".join(parts))
        yield result.with_channel("commentary").with_recipient("assistant")
    else:
        calls = message.get("tool_calls", [])
        if calls and parts:
            yield said(Role.ASSISTANT, ["".join(parts)]).with_channel("commentary")
        if "reasoning" in message:
            yield said(Role.ASSISTANT, [message["reasoning"]]).with_channel("analysis")
        for call in calls:
            name = functions[call["id"]] = "functions." + call["function"]["name"]
            made = said(Role.ASSISTANT, [call["function"]["arguments"]]).with_channel("commentary")
            yield made.with_recipient(name).with_content_type("json")
        if not calls:
            yield said(Role.ASSISTANT, parts).with_channel("final")


class Renderer:
    def __init__(self):
        self.encoding = load_harmony_encoding(HarmonyEncodingName.HARMONY_GPT_OSS)

    def prompt(self, request):
        """As text, with each special token between ⟦ and ⟧."""
        system = SystemContent.new().with_conversation_start_date(DATE)
        if effort := request["reasoning_effort"]:
            system = system.with_reasoning_effort(ReasoningEffort[effort.upper()])
        offered = [tool["function"] for tool in request["tools"]]
        developer = DeveloperContent.new().with_function_tools(
            [
                ToolDescription.new(f["name"], f.get("description", ""), f.get("parameters"))
                for f in offered
            ]
        )
        rest, functions = list(request["messages"]), {}
        if rest[0]["role"] == "system":
            developer = developer.with_instructions(rest.pop(0)["content"])
        messages = [Message.from_role_and_content(Role.SYSTEM, system), instructed(developer)]
        for message in rest:
            for made in harmony_messages(message, functions):
                if made.channel == "final":
                    messages = [kept for kept in messages if kept.channel != "analysis"]
                messages.append(made)
        tokens = self.encoding.render_conversation_for_completion(
            Conversation.from_messages(messages),
            Role.ASSISTANT,
            RenderConversationConfig(auto_drop_analysis=False),
        )
        text = bracketed(tokens, self.encoding.is_special_token, self.encoding.decode)
        # vLLM gives a call the header that the renderer wrote when the model was released.
        return re.sub(
            r"assistant⟦<\|channel\|>⟧commentary (to=\S+) ⟦<\|constrain\|>⟧json",
            r"assistant \1⟦<|channel|>⟧commentary json",
            text,
        )


def bracketed(tokens, is_special, decode):
    text, run = "", []
    for token in tokens:
        if is_special(token):
            text, run = f"{text}{decode(run)}⟦{decode([token])}⟧", []
        else:
            run.append(token)
    return text + decode(run)
