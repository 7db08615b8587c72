"""gpt-oss's prompts, against those of the Harmony renderer."""

import json
import shutil

import pytest
from agents import MARKER, SPECIAL_MARKERS, family_template, tool, write_marked_tokenizer
from conversations import DATE, Generator, Renderer, bracketed, texts
from dialects import MESSAGES, RESPONSES, prompt_of, whole
from harness import CHAT, HELLO, MODELS, Server

OPENING = "<|start|>assistant"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """It has Harmony's tokens and no template."""
    folder = shutil.copytree(MODELS / "gpt_oss", tmp_path_factory.mktemp("gpt_oss") / "model")
    write_marked_tokenizer(folder)
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|return|>"}')
    return folder


@pytest.fixture(scope="module")
def gpt_oss(checkpoint):
    with Server(checkpoint, "--threads", 1, VLLM_SYSTEM_START_DATE=DATE) as started:
        yield started


@pytest.fixture(scope="module")
def renderer():
    return Renderer()


@pytest.fixture(scope="module")
def spell():
    """Turns the tiny tokenizer's ids into text, as Renderer.prompt gives it."""
    vocab = json.loads((MODELS / "gpt_oss" / "tokenizer.json").read_text())["model"]["vocab"]
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(b): b for b in printable} | {chr(256 + i): b for i, b in enumerate(others)}
    data = {token: bytes(map(byte_of.get, text)) for text, token in (vocab | MARKER).items()}

    def decode(tokens):
        return b"".join(map(data.get, tokens)).decode()

    return lambda tokens: bracketed(tokens, set(MARKER.values()).__contains__, decode)


def test_200_conversations_equal_the_renderers(gpt_oss, renderer, spell):
    for seed in range(200):
        request = Generator(seed).request()
        ours = spell(gpt_oss.post("/tokenize", **request)["tokens"])
        assert ours == renderer.prompt(request), seed


def as_responses(request):
    items = []
    for message in request["messages"]:
        parts = [{"type": "input_text", "text": text} for text in texts(message["content"])]
        if "reasoning" in message:
            items.append({"type": "reasoning", "content": [{"text": message["reasoning"]}]})
        if message["role"] == "tool":
            result = {"call_id": message["tool_call_id"], "output": parts}
            items.append({"type": "function_call_output", **result})
        elif parts:
            items.append({"role": message["role"], "content": parts})
        for call in message.get("tool_calls", []):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return {
        "input": items,
        "tools": [{"type": "function", **tool["function"]} for tool in request["tools"]],
        "reasoning": {"effort": request["reasoning_effort"]},
        "max_output_tokens": 1,
    }


def as_messages(request):
    messages = []
    for message in request["messages"]:
        role = message["role"]
        blocks = [{"type": "text", "text": text} for text in texts(message["content"])]
        if role == "tool":
            result = {"tool_use_id": message["tool_call_id"], "content": blocks}
            role, blocks = "user", [{"type": "tool_result", **result}]
        if "reasoning" in message:
            blocks.insert(0, {"type": "thinking", "thinking": message["reasoning"]})
        for call in message.get("tool_calls", []):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        messages.append({"role": role, "content": blocks})
    functions = [tool["function"] for tool in request["tools"]]
    return {
        "messages": messages,
        "tools": [{**function, "input_schema": function["parameters"]} for function in functions],
        "output_config": {"effort": request["reasoning_effort"]},
        "max_tokens": 1,
    }


def test_every_api_gives_the_renderers_prompt(gpt_oss, renderer, spell):
    for seed in range(10):
        generator = Generator(seed)
        request = generator.request()
        for offered in request["tools"]:
            offered["function"]["parameters"] = generator.object(1)
        for path, body in [
            (CHAT, {**request, "max_tokens": 1}),
            (RESPONSES, as_responses(request)),
            (MESSAGES, as_messages(request)),
        ]:
            tokens = gpt_oss.post(path, **body, return_token_ids=True)["prompt_token_ids"]
            assert spell(tokens) == renderer.prompt(request), (seed, path)
        counted = whole(gpt_oss, MESSAGES + "/count_tokens", **as_messages(request))
        assert counted["input_tokens"] == len(tokens)


def test_a_past_call_keeps_the_models_spelling(gpt_oss):
    call = {"name": "f", "arguments": '{"a":1.50}'}
    items = [*HELLO, {"type": "function_call", "call_id": "c", **call}]
    reply = gpt_oss.post(RESPONSES, input=items, max_output_tokens=1, return_token_ids=True)
    prompt = gpt_oss.post("/detokenize", tokens=reply["prompt_token_ids"])["prompt"]
    assert prompt.endswith('json<|message|>{"a":1.50}<|call|>' + OPENING)


def test_parts_are_tokenised_apart(gpt_oss):
    apart = gpt_oss.tokenize(" t") + gpt_oss.tokenize("he")
    assert apart != gpt_oss.tokenize(" the")
    tokens = gpt_oss.post("/tokenize", messages=[{"role": "user", "content": [" t", "he"]}])
    ending = apart + gpt_oss.tokenize("<|end|>" + OPENING)
    assert tokens["tokens"][-len(ending) :] == ending


def test_an_answer_is_continued_after_its_reasoning(gpt_oss):
    messages = [*HELLO, {"role": "assistant", "reasoning": "Hm.", "content": "It is"}]
    final = OPENING + "<|channel|>final<|message|>It is"
    assert gpt_oss.render(messages, continue_final_message=True).endswith("Hm.<|end|>" + final)
    closed = gpt_oss.render(messages, add_generation_prompt=False)
    assert closed.endswith(f"Hello<|end|>{final}<|end|>")


def test_what_harmony_cannot_say_is_refused(gpt_oss):
    for effort in ("none", "minimal", "xhigh"):
        error = gpt_oss.refusal(CHAT, messages=HELLO, reasoning_effort=effort)
        assert error["param"] == "reasoning_effort"
    error = gpt_oss.refusal(CHAT, messages=[{"role": "robot", "content": "Hi"}])
    assert "`messages[0].role`" in error["message"]

    wide = {"type": "object", "properties": dict.fromkeys(map(str, range(200_000)), 0)}
    for _ in range(55):
        wide = {"type": "object", "properties": {"a": wide}}
    assert gpt_oss.refusal("/tokenize", messages=HELLO, tools=[tool("f", wide)])["param"] == "tools"


def test_a_variable_moves_instructions_into_the_system_message(checkpoint):
    with Server(checkpoint, VLLM_GPT_OSS_HARMONY_SYSTEM_INSTRUCTIONS="1") as server:
        prompt = server.render([{"role": "system", "content": "Be brief."}, *HELLO])
        assert "by OpenAI.\nBe brief.\nKnowledge cutoff" in prompt
        assert "developer" not in prompt


def test_the_models_own_template_is_passed_over_but_a_named_one_is_not(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "model")
    source = family_template("gpt-oss").read_text().replace("2024-06", "1999-01")
    (folder / "chat_template.jinja").write_text(source)
    with Server(folder) as server:
        assert "cutoff: 2024-06" in server.render(HELLO)
    with Server(folder, "--chat-template", folder / "chat_template.jinja") as server:
        assert "cutoff: 1999-01" in server.render(HELLO)


def test_responses_shows_its_messages_and_takes_them_back(checkpoint):
    call = '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"a": 1}'
    output = "<|channel|>analysis<|message|>So.<|end|>" + OPENING + call
    tag = json.dumps({"format": {"type": "const_string", "value": output}})
    raw = ("--structured-outputs-config", '{"enable_in_reasoning": true}')
    with Server(checkpoint, "--threads", 1, *raw) as server:
        ask = {"tools": [{"type": "function", "name": "weather"}], "instructions": "Be brief."}
        forced = {"structured_outputs": {"structural_tag": tag}, "enable_response_messages": True}
        forced["logit_bias"] = {MARKER[marker]: 100 for marker in SPECIAL_MARKERS}
        reply = whole(server, RESPONSES, input="Hi <|end|>", **ask, **forced)
        shown = reply["input_messages"] + reply["output_messages"]
        assert [(m["role"], m.get("channel"), m.get("recipient")) for m in shown] == [
            *((role, None, None) for role in ("system", "developer", "user")),
            ("assistant", "analysis", None),
            ("assistant", "commentary", "functions.weather"),
        ]
        assert [m["content"][0]["text"] for m in shown[2:]] == ["Hi <|end|>", "So.", '{"a": 1}']

        result = {"author": {"role": "tool", "name": "functions.weather"}, "content": "Snow"}
        answer = {"type": "function_call_output", "output": "Snow"}
        items = [{"role": "user", "content": "Hi <|end|>"}, *reply["output"], answer]
        again = prompt_of(
            server, RESPONSES, input="", previous_input_messages=[*shown, result], **ask
        )
        assert again == prompt_of(server, RESPONSES, input=items, **ask)
