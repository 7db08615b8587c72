"""Writes tests/fixtures/templates/written.json: the prompts that vLLM writes in code.

DeepSeek V3.2's come from vLLM's encoder in $VLLM_SOURCE, and Mistral's from mistral_common, with a
tokenizer of single bytes for each version. A request that either refuses is left out.
"""

import base64
import copy
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode
from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy, SpecialTokens
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from template_requests import parts, say
from templates import BOOKING, FIRST_CALL, SECOND_CALL, WEATHER, digest, write
from vllm_prompts import Renderer, load

Object = dict[str, Any]

SYSTEM = say("system", "Be brief. ")
USER = say("user", "Weather in 東京?")
ANSWER = say("assistant", "Sunny. ")
THOUGHT = say("assistant", "Sunny. ", reasoning="Look up.")
PING = {"id": "call00003", "type": "function", "function": {"name": "ping", "arguments": {}}}
TOOLS = [WEATHER, BOOKING, {"type": "function", "function": {"name": "ping", "strict": True}}]
SCHEMA = {"type": "object", "properties": {"é": {"type": "string"}}}
SETTINGS = {
    "reasoning_effort": {"accepts_none": True, "default": "none", "values": ["none", "high"]},
    "json_schema": {"accepts_none": False, "default": None},
}


def calling(*calls: Object, **fields: Any) -> Object:
    """Clients send arguments as text."""
    spelt = copy.deepcopy(calls)
    for call in spelt:
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return {"role": "assistant", "content": None, "tool_calls": list(spelt), **fields}


def returned(call: Object, content: Any) -> Object:
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


def request(*messages: Object, **fields: Any) -> Object:
    return {"messages": list(messages), **fields}


LOOP = [calling(FIRST_CALL), returned(FIRST_CALL, '{"t":21.5}')]
CONTINUED = {"add_generation_prompt": False, "continue_final_message": True}
REQUESTS = {
    "user": request(USER),
    "turns": request(SYSTEM, USER, ANSWER, USER),
    "repeats": request(SYSTEM, SYSTEM, USER, USER, ANSWER, ANSWER, USER),
    "late_system": request(USER, ANSWER, USER, SYSTEM, USER),
    "parts": request(say("system", parts("a", "b")), say("user", parts("One.", "Two."))),
    "no_question": request(SYSTEM, ANSWER, USER),
    "developer": request(USER, ANSWER, say("developer", "Be brief.")),
    "past_reasoning": request(USER, THOUGHT, USER),
    "tools": request(SYSTEM, USER, ANSWER, USER, tools=TOOLS),
    "loop": request(USER, *LOOP, tools=TOOLS),
    "finished_loop": request(USER, *LOOP, ANSWER, USER, tools=TOOLS),
    "reasoned_loop": request(
        USER, calling(PING, reasoning="Ask."), returned(PING, ""), tools=TOOLS
    ),
    "spoken_call": request(USER, calling(PING, content="Wait. "), returned(PING, "a"), tools=TOOLS),
    "swapped_results": request(
        USER,
        calling(FIRST_CALL, SECOND_CALL),
        returned(SECOND_CALL, parts("Booked.", "Paid.")),
        returned(FIRST_CALL, "Clear."),
        tools=TOOLS,
    ),
    "continued": request(USER, ANSWER, **CONTINUED),
    "continued_reasoning": request(USER, say("assistant", "", reasoning="Hm"), **CONTINUED),
    "continued_answer": request(USER, THOUGHT, **CONTINUED),
    "ends_with_answer": request(USER, THOUGHT),
    "closed": request(USER, add_generation_prompt=False),
    "effort": request(USER, reasoning_effort="high"),
    "any_object": request(USER, response_format={"type": "json_object"}),
    "schema": request(
        USER,
        response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    ),
}


def deepseek_writer(thinking: bool) -> Callable[[Object], str]:
    constants = (
        "TOOLS_SYSTEM_TEMPLATE bos_token thinking_start_token thinking_end_token dsml_token "
        "system_msg_template user_msg_template assistant_msg_template thinking_template "
        "assistant_msg_wo_eos_template tool_call_template tool_calls_template tool_output_template"
    )
    encode = load("tokenizers/deepseek_v32_encoding.py", constants).encode_messages
    tokenizer = load(
        "tokenizers/deepseek_v32.py", methods="apply_chat_template", encode_messages=encode
    )
    vllm = Renderer(SimpleNamespace())

    def write_prompt(body: Object) -> str:
        body = vllm.protocol._normalize_messages_before(None, body)
        messages, _, _ = vllm.messages.parse_chat_messages(body["messages"], vllm.model, "string")
        arguments = vllm.template_arguments("", body) | {"thinking": thinking}
        return str(tokenizer.apply_chat_template(None, messages, **arguments))

    return write_prompt


def mistral_writer(version: int) -> Callable[[Object], str]:
    special = [token.value for token in SpecialTokens]
    tekken: Object = {
        "config": {
            "pattern": r"(?s).",
            "num_vocab_tokens": 256,
            "default_vocab_size": 256 + len(special),
            "default_num_special_tokens": len(special),
            "version": f"v{version}",
        },
        "vocab": [
            {"rank": i, "token_bytes": base64.b64encode(bytes([i])).decode(), "token_str": None}
            for i in range(256)
        ],
        "special_tokens": [
            {"rank": i, "token_str": text, "is_control": True} for i, text in enumerate(special)
        ],
    }
    if version >= 15:
        tekken["model_settings_builder"] = SETTINGS
    with TemporaryDirectory() as folder:
        path = Path(folder, "tekken.json")
        path.write_text(json.dumps(tekken))
        tokenizer = MistralTokenizer.from_file(path, ValidationMode.test)

    def write_prompt(body: Object) -> str:
        body.pop("add_generation_prompt", None)
        tokens = tokenizer.encode_chat_completion(ChatCompletionRequest.from_openai(**body)).tokens
        return str(tokenizer.decode(tokens, SpecialTokenPolicy.KEEP))

    return write_prompt


def expectations(make_writer: Callable[[], Callable[[Object], str]]) -> Object:
    write_prompt = make_writer()
    digests = {}
    for name, body in REQUESTS.items():
        try:
            digests[name] = digest(write_prompt(copy.deepcopy(body)))
        except (MistralCommonException, ValueError) as error:
            print(f"{name} is refused: {str(error)[:90]}")
    return digests


def main() -> None:
    writers = {
        "deepseek_chat": partial(deepseek_writer, thinking=False),
        "deepseek_thinking": partial(deepseek_writer, thinking=True),
        **{
            f"mistral_{version}": partial(mistral_writer, version) for version in (3, 7, 11, 13, 15)
        },
    }
    prompts = {name: expectations(make_writer) for name, make_writer in writers.items()}
    write("written.json", {"settings": SETTINGS, "requests": REQUESTS, "prompts": prompts})


if __name__ == "__main__":
    main()
