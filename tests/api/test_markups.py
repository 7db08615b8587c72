"""The families' markups on a model with random weights, with their tags as special tokens."""

import json
import re
from contextlib import contextmanager

import jsonschema
import pytest
from agents import ROUTE, WEATHER, auto_tools, calls, chat, named, pinned, schema_format, tool
from harness import CHAT, HELLO, MODELS, PLAIN, TINY, Server

NOTE = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "pattern": "^[a\"'\\\\\n <]{0,8}$"},
        "Author": {
            "type": "object",
            "properties": {"id": {"type": "string", "pattern": "^[0-9]{2}$"}, "a b": {"const": 1}},
            "required": ["id", "a b"],
        },
    },
    "required": ["text", "Author"],
}
FREE = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
SCHEMAS = {"weather": WEATHER, "route": ROUTE, "note": NOTE}
TOOLS = [tool(name, schema, strict=True) for name, schema in SCHEMAS.items()]

GLM = "<tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value>"
HY3 = f"<tool_calls> </tool_calls> <tool_sep> {GLM}"
DEEPSEEK = " ".join(
    f"<｜tool▁{name}｜>"  # noqa: RUF001
    for name in ("calls▁begin", "calls▁end", "call▁begin", "call▁end", "sep")
)
KIMI = " ".join(
    f"<|tool_call{name}|>"
    for name in ("s_section_begin", "s_section_end", "_begin", "_argument_begin", "_end")
)
GEMMA = '<|tool_call> <tool_call|> <|"|> <|channel> <channel|>'
MISTRAL = "[TOOL_CALLS] [ARGS] [THINK] [/THINK]"
MUSE = "<|start|> <|message|> <|eom|> <|eot|>"
FIRST_TAG = 500
OPENED_BY_TEXT = {"deepseek_v32", "minicpm5", "muse_glimmer", "phi4_mini_json"}
# Each parser with its tokens. A default run takes one markup of each kind.
MARKUPS = [
    ("glm47", GLM),
    ("gemma4", GEMMA),
    ("kimi_k2", KIMI),
    *(
        pytest.param(*markup, marks=pytest.mark.full)
        for markup in [
            ("glm45", GLM),
            ("hy_v3", HY3),
            ("hy_v3", HY3.replace(">", ":opensource>")),
            ("lfm2", "<|tool_call_start|> <|tool_call_end|>"),
            ("mistral", "[TOOL_CALLS]"),
            ("mistral", MISTRAL),
            ("minimax_m2", "<minimax:tool_call> </minimax:tool_call>"),
            ("deepseek_v3", DEEPSEEK),
            ("deepseek_v31", DEEPSEEK),
            ("deepseek_v32", "｜DSML｜"),  # noqa: RUF001
            ("minicpm5", "<function </function> <param </param>"),
            ("muse_glimmer", MUSE),
            ("qwen4", "<tool_call> </tool_call>"),
            ("seed_oss", "<seed:tool_call> </seed:tool_call>"),
            ("nemotron_json", "<TOOLCALL> </TOOLCALL>"),
            ("phi4_mini_json", ""),
            ("granite", "<|tool_call|>"),
        ]
    ),
]


@contextmanager
def serving(folder, tags, *flags):
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    tokenizer["added_tokens"] += [
        {**tokenizer["added_tokens"][0], "id": i, "content": tag, "special": True}
        for i, tag in enumerate(tags.split(), FIRST_TAG)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text((TINY / "tokenizer_config.json").read_text())
    with Server(TINY, "--tokenizer", folder, *flags) as server:
        yield server


def valid_calls(reply):
    assert (reply["content"] or "").strip() == ""
    for name, arguments in calls(reply):
        jsonschema.validate(arguments, SCHEMAS[name])
    return [name for name, _ in calls(reply)]


@pytest.mark.parametrize(("parser", "tags"), MARKUPS, ids=lambda text: text[:14])
def test_a_grammar_makes_calls_that_the_parser_reads(tmp_path, parser, tags):
    ids = range(FIRST_TAG, FIRST_TAG + len(tags.split()))
    fields = {"tools": TOOLS, "max_tokens": 500, "logit_bias": dict.fromkeys(ids, 30)}
    if parser == "muse_glimmer":
        fields |= {"thinking_token_budget": 3, "logit_bias": {}}
    with serving(tmp_path, tags, *auto_tools(parser)) as server:
        for seed, name in enumerate(SCHEMAS):
            reply = chat(server, **fields, seed=seed, tool_choice=named(name))
            assert (valid_calls(reply), reply["finish_reason"]) == ([name], "stop")
        one = chat(server, **fields, tool_choice="required", parallel_tool_calls=False)
        assert (len(valid_calls(one)), one["finish_reason"]) == (1, "tool_calls")
        if tags:
            assert set(ids) & set(one["token_ids"])
        # Strict tools leave the choice to the model, which the bias makes open a call.
        if parser not in OPENED_BY_TEXT:
            assert len(valid_calls(chat(server, **fields, parallel_tool_calls=False))) == 1


@pytest.mark.parametrize(("parser", "tags"), MARKUPS[:2], ids=["glm47", "gemma4"])
def test_a_special_token_can_end_a_free_string(tmp_path, parser, tags):
    closer = FIRST_TAG + tags.split().index("</arg_value>" if parser == "glm47" else '<|"|>')
    fields = {"tools": [tool("f", FREE)], "tool_choice": named("f"), "logit_bias": {closer: 100}}
    with serving(tmp_path, tags, *auto_tools(parser)) as server:
        assert calls(chat(server, **fields)) == [("f", {"text": ""})]


def test_optional_reasoning_may_precede_a_grammar_and_speculation_changes_nothing(tmp_path):
    opening = FIRST_TAG + GEMMA.split().index("<|channel>")
    flags = (*auto_tools("gemma4"), "--reasoning-parser", "gemma4")
    fields = {"thinking_token_budget": 5, "logprobs": True}
    requests = [
        {**fields, **asked, "logit_bias": {opening: bias, FIRST_TAG: -20}}
        for asked in (
            {"tools": TOOLS, "tool_choice": named("weather")},
            {"response_format": schema_format(WEATHER)},
        )
        for bias in (100, -100)
    ]
    with serving(tmp_path, GEMMA, *flags, *PLAIN) as server:
        expected = [chat(server, **request) for request in requests]
        label = server.tokenize("thought\n")
    assert [reply["token_ids"][0] == opening for reply in expected] == [True, False] * 2
    for reply in expected[::2]:
        assert reply["token_ids"][1 : len(label) + 7] == [*label, *[opening] * 5, opening + 1]
    assert [valid_calls(reply) for reply in expected[:2]] == [["weather"]] * 2
    for reply in expected[2:]:
        jsonschema.validate(json.loads(reply["content"]), WEATHER)
    with serving(tmp_path, GEMMA, *flags, *pinned("draft_model", MODELS / "qwen2")) as server:
        replies = [chat(server, **request) for request in requests]
    for key in ("message", "token_ids", "logprobs"):
        assert [reply[key] for reply in replies] == [reply[key] for reply in expected]
    assert sum(reply["accepted_prediction_tokens"] for reply in replies) > 0
    assert sum(reply["rejected_prediction_tokens"] for reply in replies) > 0


def test_the_template_chooses_the_parser_and_the_form_of_ids(tmp_path):
    template = (
        "{{ tools | length if tools }}{% for m in messages %}{% for c in m.tool_calls or [] %}"
        "CALL{{ c.function.arguments | tojson }}<|tool_call_end|>{% endfor %}{{ m.content }}"
        "{% endfor %}"
    )
    past = {"id": "a", "type": "function", "function": {"name": "route", "arguments": "{}"}}
    history = [*HELLO, {"role": "assistant", "tool_calls": [past]}, *HELLO]
    body = {"messages": history, "tools": TOOLS[:1], "tool_choice": named("weather"), "seed": 0}
    for tags, call, pattern in [
        (KIMI, "{{ c.id }}<|tool_call_argument_begin|>", r"functions\.weather:1"),
        (MISTRAL, "[TOOL_CALLS]{{ c.function.name }}[ARGS]", "[a-zA-Z0-9]{9}"),
    ]:
        flags = ("--enable-auto-tool-choice", "--chat-template", template.replace("CALL", call))
        with serving(tmp_path, tags, *flags) as server:
            (made,) = server.post(CHAT, **body)["choices"][0]["message"]["tool_calls"]
            assert re.fullmatch(pattern, made["id"])


def test_a_plugin_is_needless_if_its_parser_is_built_in():
    flags = ("--reasoning-parser-plugin", "nano.py", "--reasoning-parser", "nano_v3")
    with Server(TINY, *flags) as server:
        assert "--reasoning-parser-plugin is not run" in server.log
        reply = chat(server, max_tokens=5, chat_template_kwargs={"force_nonempty_content": True})
        assert reply["reasoning"]
        assert reply["content"] == reply["reasoning"]
