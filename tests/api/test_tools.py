"""Tool calls and reasoning through each family's markup, on a model with random weights."""

import hashlib
import json
import shutil
import subprocess

import jsonschema
import pytest
from agents import (
    DRAFTERS,
    MARKER,
    NGRAM,
    ROUTE,
    SCHEMAS,
    TOOLS,
    auto_tools,
    calls,
    chat,
    family_template,
    force,
    named,
    schema_format,
    tool,
    valid_calls,
)
from harness import CHAT, HELLO, PLAIN, ROOT, TINY, Server, command, environment

OK = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
QWEN3 = ("--reasoning-parser", "qwen3")
RAW = ("--structured-outputs-config", '{"enable_in_reasoning": true}')


def raw_text(server, reply):
    return server.post("/detokenize", tokens=reply["token_ids"])["prompt"]


@pytest.fixture(scope="module")
def thinker(marked):
    with Server(*marked, *NGRAM, *QWEN3, *auto_tools("hermes")) as started:
        yield started


@pytest.fixture(scope="module")
def harmony(marked):
    with Server(*marked, *NGRAM, "--reasoning-parser", "openai_gptoss") as started:
        yield started


@pytest.mark.parametrize(
    ("flags", "markup"),
    [
        (auto_tools("hermes"), '<tool_call>\n{"name": "'),
        (auto_tools("qwen3_xml"), "<tool_call>\n<function="),
        (auto_tools("llama3_json"), '", "parameters": {'),
        (auto_tools("openai"), " to=functions."),
        ((), '[{"name": "'),
    ],
    ids=["hermes", "xml", "llama", "harmony", "no parser"],
)
def test_forced_calls_are_valid_and_in_the_models_markup(marked, flags, markup):
    fields = {"tools": TOOLS, "max_tokens": 1500}
    if "openai" in flags:
        fields["thinking_token_budget"] = 2
    with Server(*marked, *NGRAM, *flags) as server:
        counts = set()
        for seed in range(8):
            reply = chat(server, **fields, seed=seed, tool_choice="required")
            assert (reply["content"], reply["finish_reason"]) == (None, "tool_calls")
            assert markup in raw_text(server, reply)
            counts.add(len(valid_calls(reply)))
            one = chat(
                server, **fields, seed=seed, tool_choice="required", parallel_tool_calls=False
            )
            assert len(valid_calls(one)) == 1
        assert min(counts) == 1
        assert (max(counts) > 1) == ("openai" not in flags)
        reply = chat(server, **fields, tool_choice=named("route"))
        assert (valid_calls(reply), reply["finish_reason"]) == (["route"], "stop")
        bare = chat(server, **{**fields, "tools": [tool("ping")]}, tool_choice=named("ping"))
        assert calls(bare) == [("ping", {})]


@pytest.mark.parametrize(
    ("parser", "opener"),
    [("hermes", "<tool_call>"), ("llama3_json", "<|python_tag|>"), ("openai", "<|channel|>")],
)
def test_strict_tools_leave_the_model_free_to_call_or_not(marked, parser, opener):
    fields = {"tools": TOOLS, "parallel_tool_calls": False, "max_tokens": 200}
    if parser == "openai":
        fields["thinking_token_budget"] = 0
    with Server(*marked, *NGRAM, *auto_tools(parser)) as server:
        replies = [
            chat(server, **fields, seed=seed, logit_bias={MARKER[opener]: bias})
            for seed in range(4)
            for bias in (100, -100)
        ]
    assert {len(valid_calls(reply)) for reply in replies} == {0, 1}
    assert all(reply["content"] or reply["finish_reason"] != "length" for reply in replies)


@pytest.mark.parametrize(
    ("parser", "call", "answer"),
    [
        ("hermes", "<tool_call>", "{"),
        ("qwen3_xml", "<tool_call>", "{"),
        ("llama3_json", "<|python_tag|>", "{\n"),
        ("pythonic", "[", "{"),
        ("openai", " ", "f"),
    ],
)
def test_tools_beside_a_format_give_a_call_or_the_answer(marked, parser, call, answer):
    tools = [tool(name, schema) for name, schema in SCHEMAS.items()]
    fields = {"tools": tools, "response_format": schema_format(OK), "parallel_tool_calls": False}
    if parser == "openai":
        fields["thinking_token_budget"] = 0
    with Server(*marked, *NGRAM, *auto_tools(parser)) as server:

        def leaning(text, **more):
            bias = dict.fromkeys(server.tokenize(text), 100)
            if text == answer:
                bias |= {MARKER["<|python_tag|>"]: -100, MARKER["<|channel|>"]: 100}
                bias |= dict.fromkeys(server.tokenize(" "), -100)
            return chat(server, **fields, logit_bias=bias, **more)

        called, answered = leaning(call), leaning(answer)
        forced = leaning(answer, tool_choice="required")
    for reply in (called, forced):
        assert (len(valid_calls(reply)), reply["content"]) == (1, None)
        assert reply["finish_reason"] == "tool_calls"
    assert (calls(answered), answered["finish_reason"]) == ([], "stop")
    jsonschema.validate(json.loads(answered["content"]), OK)


def test_disable_additional_properties_closes_an_object(thinker):
    schema = {"type": "object", "properties": {}, "minProperties": 1}
    fields = {"messages": HELLO, "max_tokens": 1}
    assert thinker.post(CHAT, **fields, structured_outputs={"json": schema})["choices"]
    closed = {"json": schema, "disable_additional_properties": True}
    assert "No output" in thinker.refusal(CHAT, **fields, structured_outputs=closed)["message"]


def test_an_answer_cannot_pass_for_a_bare_call(marked):
    # The answer's schema allows the very text of a call, with arguments that the tool's forbids.
    call = {"name": "route", "parameters": {"stops": 3}}
    fields = {"tools": TOOLS, "response_format": schema_format({"enum": [call, "no"]})}
    fields["parallel_tool_calls"] = False
    with Server(*marked, *NGRAM, *auto_tools("llama3_json")) as server:
        answers = {chat(server, **fields, seed=seed)["content"] for seed in range(12)}
    assert answers == {None, '"no"'}


def test_a_strict_call_in_xml_validates_where_strings_look_like_other_values(marked):
    def branch(kind, value):
        return {"properties": {"v": value, "kind": {"const": kind}}, "required": ["v", "kind"]}

    digit = {"type": "string", "pattern": "^[1-9]$"}
    schema = {"oneOf": [branch("a", digit), branch("b", {"enum": [1, 2, "None", "3"]})]}
    fields = {"tools": [tool("f", schema, strict=True)], "tool_choice": named("f")}
    with Server(*marked, *NGRAM, *auto_tools("qwen3_xml")) as server:
        made = [calls(chat(server, **fields, seed=seed, temperature=5))[0][1] for seed in range(24)]
    for arguments in made:
        jsonschema.validate(arguments, schema)
    assert {type(arguments["v"]) for arguments in made} == {int, str}


def test_only_the_apis_own_format_leaves_room_for_a_call(thinker):
    bias = {MARKER["<tool_call>"]: 100}
    fields = {"tools": TOOLS, "parallel_tool_calls": False, "logit_bias": bias}
    # The call also ends the reasoning.
    assert valid_calls(chat(thinker, **fields, response_format={"type": "json_object"}))
    raw = chat(thinker, **fields, structured_outputs={"json": OK}, thinking_token_budget=1)
    jsonschema.validate(json.loads(raw["content"]), OK)
    for schema in ({"type": "colour"}, '{}}, {"type": "any_text"'):
        error = thinker.refusal(
            CHAT, messages=HELLO, **fields, response_format=schema_format(schema)
        )
        assert error["param"].startswith("response_format")


def test_a_schema_that_cannot_be_enforced_is_refused_only_if_strict(thinker):
    odd = {"type": "object", "properties": {"a": {"contains": {"type": "string"}}}}
    fields = {"messages": HELLO, "tool_choice": "required", "reasoning_effort": "none"}
    error = thinker.refusal(CHAT, **fields, tools=[*TOOLS, tool("odd", odd, strict=True)])
    assert error["param"] == "tools"
    assert '"odd"' in error["message"]
    assert "contains" in error["message"]

    # The other tool keeps its schema.
    tools = [tool("odd", odd), tool("route", ROUTE)]
    bias = {thinker.tokenize(closer)[0]: 8 for closer in '"}'}
    fields |= {"parallel_tool_calls": False, "logit_bias": bias, "temperature": 2}
    made = dict(calls(chat(thinker, **fields, tools=tools, seed=seed))[0] for seed in range(16))
    assert isinstance(made["odd"], dict)
    jsonschema.validate(made["route"], ROUTE)


def test_strict_must_be_a_boolean_only_in_a_tool_that_may_be_called(thinker):
    fields = {"messages": HELLO, "tools": [tool("odd", strict="true"), tool("plain")]}
    assert thinker.post("/tokenize", **fields)["tokens"]
    for choice in ("none", named("plain")):
        assert thinker.post(CHAT, **fields, tool_choice=choice, max_tokens=1)["choices"]
    for choice in (None, "required", named("odd")):
        error = thinker.refusal(CHAT, **fields, tool_choice=choice)
        assert "tools[0].function.strict" in error["message"]


def test_calls_are_parsed_only_if_they_may_be_made(thinker):
    text = 'So.<tool_call>{"name": "route", "arguments": {"a": "</tool_call>"}}</tool_call>'
    fields = {**force(text), "tools": TOOLS, "reasoning_effort": "none"}
    reply = chat(thinker, **fields)
    assert (reply["content"], calls(reply)) == ("So.", [("route", {"a": "</tool_call>"})])
    reply = chat(thinker, **fields, tool_choice="none")
    assert (reply["content"], calls(reply), reply["finish_reason"]) == (text, [], "stop")
    broken = chat(thinker, **fields, stop='"a"')
    assert broken["tool_calls"][0]["function"] == {"name": "route", "arguments": "{"}
    assert broken["finish_reason"] == "stop"


def test_unusable_tools_can_be_kept_out_of_the_prompt():
    flags = ("--chat-template", "{{ 'tools' if tools else 'none' }}")
    with Server(TINY, *flags, "--exclude-tools-when-tool-choice-none") as server:
        assert server.render(HELLO, tools=TOOLS, tool_choice="none") == "none"
        assert server.render(HELLO, tools=TOOLS, tool_choice="required") == "tools"


@pytest.mark.parametrize(
    "flags",
    [
        ("--enable-auto-tool-choice",),
        ("--tool-call-parser", "other"),
        ("--reasoning-parser", "other"),
        ("--structured-outputs-config", '{"other": 1}'),
    ],
)
def test_a_bad_flag_stops_the_start(flags):
    run = subprocess.run(
        command(TINY, *flags), capture_output=True, text=True, env=environment(), timeout=60
    )
    assert run.returncode != 0
    assert flags[0] in run.stderr


def test_vllm_41190_the_templates_format_is_read_beside_the_named_one(marked):
    xml = "<function=weather>\n<parameter=days>\n3\n</parameter>\n</function>"
    text = f'Hm.<tool_call>\n{xml}\n</tool_call><tool_call>{{"name": "route"}}</tool_call></think>'
    template = ("--chat-template", family_template("qwen3.6"), "--max-model-len", 2048)
    tools = [tool("weather", {"properties": {"days": {"type": "integer"}}}), tool("route")]
    with Server(*marked, *template, *QWEN3, *RAW, *auto_tools("hermes")) as server:
        assert "pass --tool-call-parser qwen3_coder" in server.log
        reply = chat(server, **force(text), tools=tools)
        assert (reply["reasoning"], calls(reply)) == (
            "Hm.",
            [("weather", {"days": 3}), ("route", {})],
        )
        assert "<function=route>" in raw_text(
            server, chat(server, tools=tools, tool_choice=named("route"))
        )


@pytest.mark.parametrize(
    ("template", "parser"),
    [("qwen3", "hermes"), ("qwen3-coder", "qwen3_coder"), ("llama-3.1", "llama3_json")],
)
def test_a_familys_template_is_recognised(template, parser):
    with Server(TINY, "--chat-template", family_template(template), *auto_tools("openai")) as s:
        assert f"pass --tool-call-parser {parser}" in s.log


# Reasoning.


def test_a_budget_ends_reasoning_and_the_grammar_starts_there(thinker):
    quiet = dict.fromkeys((0, 2, *MARKER.values()), -100)
    for budget in (0, 1, 7):
        fields = {"thinking_token_budget": budget, "logit_bias": quiet}
        free = chat(thinker, **fields, max_tokens=12)
        bound = chat(thinker, **fields, response_format=schema_format(OK))
        jsonschema.validate(json.loads(bound["content"]), OK)
        for reply in (free, bound):
            assert (
                reply["token_ids"].index(MARKER["</think>"]) == reply["reasoning_tokens"] == budget
            )
            assert reply["reasoning"] == reply["reasoning_content"] == free["reasoning"]
        assert bool(free["reasoning"]) == (budget > 0)


def test_reasoning_in_the_prompt_counts_towards_the_budget(thinker):
    def reasoning_tokens(message, **fields):
        quiet = dict.fromkeys((0, 2, *MARKER.values()), -100)
        fields |= {"thinking_token_budget": 5, "logit_bias": quiet, "max_tokens": 9}
        return chat(thinker, messages=[*HELLO, message], **fields)["reasoning_tokens"]

    for begun, left in (("", 5), ("~~", 3), ("~" * 8, 0)):
        message = {"role": "assistant", "content": "<think>" + begun}
        assert reasoning_tokens(message, continue_final_message=True) == left
    assert reasoning_tokens({"role": "assistant", "content": "<think>~~"}) == 5  # An earlier turn.


def test_without_tokens_for_the_markers_a_call_is_bound_from_their_text(tmp_path):
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    plain = tokenizer["added_tokens"][0] | {"special": False}
    endings = {500: "Hm.</think>", 501: "Hm.<tool_call>"}
    tokenizer["added_tokens"] += [plain | {"id": i, "content": t} for i, t in endings.items()]
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copy(TINY / "tokenizer_config.json", tmp_path)
    with Server(TINY, "--tokenizer", tmp_path, *QWEN3, *auto_tools("hermes")) as server:
        for token in endings:
            reply = chat(server, tools=TOOLS, tool_choice=named("route"), logit_bias={token: 100})
            assert (reply["reasoning"], valid_calls(reply)) == ("Hm.", ["route"])


def test_a_call_can_end_reasoning_as_the_grammars_first_token(thinker):
    bias = {MARKER["<tool_call>"]: 100}
    reply = chat(thinker, tools=TOOLS, tool_choice=named("route"), logit_bias=bias)
    assert reply["token_ids"][0] == MARKER["<tool_call>"]
    assert valid_calls(reply) == ["route"]


@pytest.mark.parametrize(
    "fields",
    [
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"reasoning_effort": "none"},
        {
            "messages": [*HELLO, {"role": "assistant", "content": "<think>Hm.</think>So: "}],
            "continue_final_message": True,
        },
    ],
    ids=["kwarg", "effort", "prompt"],
)
def test_without_reasoning_the_grammar_starts_at_once(thinker, fields):
    reply = chat(thinker, **fields, guided_choice=["yes"])
    assert (reply["content"], reply["reasoning"], reply["reasoning_tokens"]) == ("yes", None, 0)


def test_an_earlier_turns_end_tag_does_not_end_this_turns_reasoning(thinker):
    messages = [*HELLO, {"role": "assistant", "content": "<think>Hm.</think>Hi."}, *HELLO]
    assert chat(thinker, messages=messages, max_tokens=3)["reasoning_tokens"] == 3


@pytest.mark.parametrize("constraint", [{}, {"guided_choice": ["yes"]}], ids=["free", "bound"])
def test_excluded_reasoning_still_happens_and_is_counted(thinker, constraint):
    fields = {"thinking_token_budget": 4, "max_tokens": 10, **constraint}
    shown, hidden = chat(thinker, **fields), chat(thinker, **fields, include_reasoning=False)
    assert shown["reasoning"]
    assert (hidden["reasoning"], hidden["reasoning_tokens"]) == (None, 4)
    assert hidden["content"] == shown["content"]


@pytest.mark.parametrize("shown", [True, False])
def test_no_route_reveals_excluded_reasoning_through_its_tokens(thinker, shown):
    fields = {"include_reasoning": shown, "thinking_token_budget": 4, "return_token_ids": True}
    fields |= {"seed": 0, "structured_outputs": {"choice": ["yes"]}, "logit_bias": {40: 100}}
    whole = chat(thinker, **fields, logprobs=True)
    batch = thinker.post(CHAT + "/batch", messages=[HELLO], logprobs=True, **fields)["choices"][0]
    response = thinker.post("/v1/responses", input=HELLO, top_logprobs=1, **fields)
    message = thinker.post("/v1/messages", messages=HELLO, max_tokens=20, **fields)
    for reply in (whole, batch, response["output"][-1]["content"][0]):
        assert bool(reply["logprobs"]) == shown
    for reply in (whole, batch, response, message):
        assert bool(reply.get("token_ids")) == shown
    assert batch["prompt_token_ids"] == response["prompt_token_ids"] == message["prompt_token_ids"]
    assert batch["prompt_token_ids"]


# Harmony.


def test_harmony_binds_the_final_channel_and_leaks_no_special_token(harmony):
    bias = {1: 4, MARKER["<|end|>"]: -100}  # Token 1 is special, and no part of harmony.
    reply = chat(
        harmony, response_format=schema_format(OK), thinking_token_budget=30, logit_bias=bias
    )
    jsonschema.validate(json.loads(reply["content"]), OK)
    assert 1 in reply["token_ids"]
    assert "<|" not in reply["reasoning"]
    assert reply["reasoning_tokens"] == 30
    assert "<|end|><|start|>assistant<|channel|>final<|message|>{" in raw_text(harmony, reply)
    assert chat(harmony, guided_choice=["yes"], thinking_token_budget=0)["content"] == "yes"


def test_harmonys_own_tokens_end_a_reply(harmony):
    for token in (MARKER["<|call|>"], MARKER["<|return|>"]):
        fields = {"tools": TOOLS, "tool_choice": "required", "thinking_token_budget": 0}
        reply = chat(harmony, **fields, logit_bias={token: 100})
        assert (reply["stop_reason"], reply["finish_reason"]) == (token, "tool_calls")
        assert chat(harmony, logit_bias={token: 100})["token_ids"] == [token]


@pytest.fixture(scope="module")
def rendered():
    """Cases, and digests of what transformers renders from them."""
    return json.loads((ROOT / "tests/fixtures/templates/conversations.json").read_text())


@pytest.fixture(scope="module")
def gpt_oss(marked, rendered):
    flags = ("--chat-template", family_template("gpt-oss"))
    with Server(*marked, *flags, VLLM_SYSTEM_START_DATE=rendered["date"]) as started:
        yield started


def test_a_named_harmony_template_renders_as_in_transformers(gpt_oss, rendered):
    wanted = {"user", "system", "developer", "turns", "reasoning", "call", "ends_with_answer"}
    compared = set()
    for (name, tools, options), digest in zip(
        rendered["cases"], rendered["templates"]["gpt-oss"], strict=True
    ):
        if name not in wanted or digest is None:
            continue
        kwargs = dict(rendered["options"][options])
        text = gpt_oss.render(
            rendered["conversations"][name],
            tools=rendered["tools"][tools],
            add_generation_prompt=kwargs.pop("add_generation_prompt"),
            reasoning_effort=kwargs.pop("reasoning_effort", None),
            chat_template_kwargs=kwargs,
        ).encode()
        assert f"{len(text)}:{hashlib.sha256(text).hexdigest()[:16]}" == digest, (
            name,
            tools,
            options,
        )
        compared.add(name)
    assert compared == wanted


def test_a_named_harmony_template_loses_no_parallel_call(gpt_oss):
    made = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ba"]
    messages = [
        *HELLO,
        {"role": "assistant", "reasoning": "Hm.", "tool_calls": made},
        *({"role": "tool", "tool_call_id": name, "content": name.upper()} for name in "ab"),
    ]
    exchanges = "".join(
        f"<|start|>assistant to=functions.{name}<|channel|>commentary json<|message|>{{}}<|call|>"
        f"<|start|>functions.{name} to=assistant<|channel|>commentary"
        f'<|message|>"{name.upper()}"<|end|>'
        for name in "ba"
    )
    assert gpt_oss.render(messages, tools=[tool(name, description="") for name in "ab"]).endswith(
        f"analysis<|message|>Hm.<|end|>{exchanges}<|start|>assistant"
    )
    # The template is enough to turn harmony on.
    tools = [tool("a", description="")]
    assert chat(gpt_oss, tools=tools, thinking_token_budget=3, max_tokens=9)["reasoning"]


# Under speculation.


@pytest.mark.parametrize("drafter", ["ngram", "self", "own draft model"])
def test_vllm_36138_drafts_past_the_end_of_reasoning_obey_the_schema(marked, drafter):
    with (
        Server(*marked, *QWEN3, *DRAFTERS[drafter][1]) as drafting,
        Server(*marked, *QWEN3, *PLAIN) as plain,
    ):
        (letter,) = plain.tokenize("Q")
        end = MARKER["</think>"]
        positions, accepted, rejected = set(), 0, 0
        for lead in range(0, 30, 2):
            # The penalty wears the letter's lead down, and then the model ends its reasoning.
            fields = {
                "response_format": schema_format(OK),
                "logit_bias": {letter: 50 + lead, end: 50},
                "frequency_penalty": 2,
                "temperature": 0,
                "logprobs": True,
            }
            expected = chat(plain, **fields)
            position = expected["token_ids"].index(end)
            reply = chat(drafting, **fields)
            jsonschema.validate(json.loads(reply["content"]), OK)
            for key in ("message", "token_ids", "logprobs", "reasoning_tokens"):
                assert reply[key] == expected[key]
            positions.add(position % 6)
            accepted += reply["accepted_prediction_tokens"]
            rejected += reply["rejected_prediction_tokens"]
    assert len(positions) == 6
    assert accepted > 0
    # A model that drafts for itself errs only against the grammar, which cuts the draft there.
    assert (rejected == 0) == (drafter == "own draft model")
