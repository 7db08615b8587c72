"""What agents send back from their histories, in the shapes of Codex and Claude Code."""

import json
import re

import pytest
from agents import WEATHER, auto_tools, family_template, schema_format, tool
from dialects import MESSAGES, RESPONSES, call_markup, named_events, prompt_of, saying, whole
from harness import CHAT, HELLO, Server

INPUT_TOKENS = RESPONSES + "/input_tokens"
REPLY = {"role": "assistant", "content": "Yes?"}
UNSEEN = "[An image is left out here, because this model cannot see it. It reads only text.]"
SEARCH = {"type": "tool_search", "execution": "client"}


def flat(name, **fields):
    return {"type": "function", "name": name, "description": f"About {name}.", **fields}


def anthropic_tool(name, **fields):
    return {"name": name, "description": f"About {name}.", "input_schema": WEATHER, **fields}


def seen(prompt):
    """The names of the listed tools, and the messages, in a prompt of the VERBATIM template."""
    tools, end = json.JSONDecoder().raw_decode(prompt)
    return [entry["function"]["name"] for entry in tools or []], json.loads(prompt[end:])


def seen_through(server, path, **body):
    if path == CHAT:
        return seen(server.render(**body))
    return seen(prompt_of(server, path, **body))


def tool_loop(path, arguments, result, name="f"):
    """A request whose history has a call and its result."""
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "c", "name": name, "arguments": arguments}
        output = {"type": "function_call_output", "call_id": "c", "output": result}
        return {"input": [*HELLO, call, output]}
    if path == CHAT:
        call = {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
        reply = {"role": "assistant", "tool_calls": [call]}
        return {
            "messages": [*HELLO, reply, {"role": "tool", "tool_call_id": "c", "content": result}]
        }
    use = {"type": "tool_use", "id": "c", "name": name, "input": arguments}
    output = {"type": "tool_result", "tool_use_id": "c", "content": result}
    turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [output]}]
    return {"messages": [*HELLO, *turns]}


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_a_broken_call_does_not_end_the_conversation(agent, path):
    for arguments in ('{"city": "Os', "", "[]", "42", None, [1], "[" * 200 + "]" * 200):
        _, messages = seen_through(agent, path, **tool_loop(path, arguments, "Bad.", "no <such"))
        assert messages[1]["tool_calls"][0]["function"] == {"name": "no <such", "arguments": {}}
        assert messages[2]["content"] == "Bad."


IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
    RESPONSES: {"type": "input_image", "image_url": "data:image/png;base64,AA=="},
    MESSAGES: {"type": "image", "source": {"type": "base64", "data": "AA=="}},
}


@pytest.mark.parametrize("path", IMAGES)
def test_an_image_becomes_a_note_once_it_is_history(agent, path):
    _, messages = seen_through(agent, path, **tool_loop(path, {}, [IMAGES[path]]))
    assert messages[2]["content"] == UNSEEN

    field = "input" if path == RESPONSES else "messages"
    shown = {"role": "user", "content": [IMAGES[path]]}
    assert seen_through(agent, path, **{field: [shown, *HELLO]})[1][0]["content"] == UNSEEN
    reminder = {"role": "system", "content": "Mind."}
    refused = agent.http.post(path, json={field: [*HELLO, shown, reminder], "max_tokens": 1})
    assert refused.status_code == 400
    assert f"{field}[1].content[0]" in refused.text


@pytest.mark.parametrize("path", IMAGES)
def test_an_image_is_history_once_a_result_follows_it(agent, path):
    ((field, history),) = tool_loop(path, {}, "Snow").items()
    history[0] = {"role": "user", "content": [IMAGES[path]]}
    assert seen_through(agent, path, **{field: history})[1][0]["content"] == UNSEEN


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
def test_an_image_after_a_result_is_that_of_the_tool(agent, path):
    ((field, history),) = tool_loop(path, {}, "See below.").items()
    history += [{"role": "user", "content": [IMAGES[path]]}]
    assert seen_through(agent, path, **{field: history})[1][-1]["content"] == UNSEEN


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_half_of_a_surrogate_pair_does_not_end_the_conversation(agent, path):
    def prompt(result):
        body = {**tool_loop(path, {}, result), "max_tokens": 1, "max_output_tokens": 1}
        reply = agent.http.post(path, content=json.dumps(body | {"return_token_ids": True}))
        assert reply.status_code == 200, reply.text
        return reply.json()["prompt_token_ids"]

    cut = "\ude00 \ud83d\U0001f600 \\ud83d \\\ud83d"
    whole_text = "\ufffd \ufffd\U0001f600 \\ud83d \\\ufffd"
    shown = agent.post("/detokenize", tokens=prompt(cut))["prompt"]
    assert seen(shown)[1][2]["content"] == whole_text


@pytest.mark.parametrize("path", [RESPONSES, INPUT_TOKENS])
def test_a_short_body_cannot_stand_for_a_huge_conversation(server, path):
    arguments = json.dumps({"a": [0] * (1 << 19)})
    call = {"role": "assistant", "recipient": "f", "content": arguments}
    error = server.refusal(path, input="Hi", previous_input_messages=[*HELLO, call])
    assert "JSON values" in error["message"]

    members = [{"type": "function", "name": "f"}] * 9000
    space = {"type": "namespace", "name": "n" * 1000, "tools": members}
    found = {"type": "tool_search_output", "tools": [space, space]}
    assert "each with its namespace" in server.refusal(path, input=[*HELLO, found])["message"]


def test_a_model_that_may_call_or_answer_is_told_the_answers_schema(agent):
    flat_format = {"type": "json_schema", "name": "a", "schema": {"type": "boolean"}}
    system = [{"role": "system", "content": "Be brief."}]
    bodies = {
        CHAT: {"messages": system + HELLO, "response_format": schema_format({"type": "boolean"})},
        RESPONSES: {"input": system + HELLO, "text": {"format": flat_format}},
        MESSAGES: {"messages": system + HELLO, "output_config": {"format": flat_format}},
    }
    tools = {CHAT: tool("f"), RESPONSES: flat("f"), MESSAGES: anthropic_tool("f")}
    for path, body in bodies.items():
        assert seen_through(agent, path, **body)[1] == system + HELLO
        told, _ = seen_through(agent, path, **body, tools=[tools[path]])[1]
        assert re.fullmatch(r'Be brief.\n\n.*schema:\n\{"type": "boolean"\}', told["content"])


def test_chat_reads_a_past_refusal_and_drops_the_billing_header(agent):
    system = {"role": "system", "content": "x-anthropic-billing-header: cch=1;\nBe brief."}
    for content, expected in ((None, "No."), ("", "No."), ([], "No."), ("Text.", "Text.")):
        refusal = {"role": "assistant", "content": content, "refusal": "No."}
        _, messages = seen(agent.render([system, *HELLO, refusal, *HELLO]))
        assert (messages[0]["content"], messages[2]["content"]) == ("Be brief.", expected)


def test_auto_needs_no_tools(server):
    assert server.post(CHAT, messages=HELLO, max_tokens=1, tool_choice="auto")["choices"]


def test_documents_and_search_results_are_text_and_server_records_are_left_out(agent):
    text = {"type": "text", "text": "Low."}
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf"}}
    blocks = [
        {"type": "document", "title": "Tides", "source": {"type": "text", "data": "High."}},
        {"type": "document", "source": {"type": "content", "content": [text]}},
        {"type": "search_result", "title": "Oban", "source": "atlas", "content": [text]},
    ]
    records = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    ]
    history = tool_loop(MESSAGES, {}, [pdf])["messages"]
    history += [{"role": "assistant", "content": [*records, text]}]
    history += [{"role": "user", "content": blocks}]
    *_, result, reply, question = seen_through(agent, MESSAGES, messages=history)[1]
    assert result["content"].startswith("[A document is left out")
    assert reply["content"] == "Low."
    assert question["content"] == "Tides\nHigh.\nLow.\nOban\natlas\nLow."


def test_codexs_other_items(agent):
    parts = [{"type": "input_text", "text": "Task: "}]
    parts += [{"type": "encrypted_content", "encrypted_content": "look"}]
    items = [
        {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": parts},
        {"type": "web_search_call", "id": "w", "status": "completed"},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
        {"type": "local_shell_call_output", "id": "c", "output": "a.txt"},
    ]
    task, call, result = seen_through(agent, RESPONSES, input=items)[1]
    assert task == {"role": "user", "content": "Task: look"}
    function = {"name": "local_shell", "arguments": {"command": ["ls"]}}
    assert call["tool_calls"] == [{"id": "c", "type": "function", "function": function}]
    assert (result["tool_call_id"], result["content"]) == ("c", "a.txt")


def forced_names(server, path, **body):
    """The functions that the model calls, over several seeds, if it must call one."""
    limit = {"max_output_tokens" if path == RESPONSES else "max_tokens": 60}
    replies = [whole(server, path, **body, **limit, seed=seed) for seed in range(8)]
    if path == CHAT:
        return {r["choices"][0]["message"]["tool_calls"][0]["function"]["name"] for r in replies}
    return {r["output" if path == RESPONSES else "content"][0]["name"] for r in replies}


def test_a_deferred_tool_is_written_once_where_it_is_loaded(agent):
    tools = [anthropic_tool(name, defer_loading=name != "a") for name in "bac"]
    first = prompt_of(agent, MESSAGES, messages=HELLO, tools=tools)
    assert seen(first)[0] == ["a"]
    assert "About b" not in first

    references = [{"type": "tool_reference", "tool_name": name} for name in "bbz"]
    body = {**tool_loop(MESSAGES, {}, references, "a"), "tools": tools}
    second = prompt_of(agent, MESSAGES, **body)
    assert second.startswith(first.removesuffix("]"))
    definition, *names = seen(second)[1][2]["content"].split("\n")
    assert json.loads(definition) == {"name": "b", "description": "About b.", "parameters": WEATHER}
    assert names == ["b", "z"]
    assert forced_names(agent, MESSAGES, **body, tool_choice={"type": "any"}) == {"a", "b"}

    built_in = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert seen_through(agent, MESSAGES, messages=HELLO, tools=[built_in, *tools])[0] == list("bac")


def test_a_system_message_adds_and_removes_tools(agent):
    def change(kind, **tool):
        return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", **tool}}

    changes = [
        change("addition", name="b"),
        change("addition", type="tool_definition", definition=anthropic_tool("c")),
        change("removal", name="d"),
    ]
    body = {
        "tools": [anthropic_tool(name, defer_loading=name == "b") for name in "abd"],
        "messages": [*HELLO, REPLY, *HELLO, {"role": "system", "content": changes}],
    }
    listed, messages = seen_through(agent, MESSAGES, **body)
    assert listed == ["a"]
    assert re.findall(r"About (\w)", messages[-1]["content"]) == ["b", "c"]
    for name, status in (("b", 200), ("c", 200), ("d", 400)):
        forced = {**body, "max_tokens": 1, "tool_choice": {"type": "tool", "name": name}}
        assert agent.http.post(MESSAGES, json=forced).status_code == status


def test_additional_tools_are_listed_unless_they_come_after_a_reply(agent):
    def adding(*tools):
        return {"type": "additional_tools", "role": "developer", "tools": list(tools)}

    space = {"type": "namespace", "name": "n", "tools": [flat("a")]}
    items = [adding(space), *HELLO, REPLY, adding(flat("b")), *HELLO]
    listed, messages = seen_through(agent, RESPONSES, input=items, tools=[flat("c")])
    assert listed == ["c", "n__a"]
    assert [message["role"] for message in messages] == ["user", "assistant", "system", "user"]
    assert "About b" in messages[2]["content"]
    by_own_name = {"type": "function", "name": "a"}
    (call,) = whole(agent, RESPONSES, input=items, tool_choice=by_own_name)["output"]
    assert (call["namespace"], call["name"]) == ("n", "a")

    update = {"type": "configuration_update", "tools": {"add": [flat("d")], "remove": [space]}}
    assert forced_names(agent, RESPONSES, input=[*items, update], tool_choice="required") == {*"bd"}


def test_a_search_for_tools_goes_to_the_client_and_loads_what_it_finds(agent):
    declared = [SEARCH, flat("hidden", defer_loading=True)]
    assert seen_through(agent, RESPONSES, input=HELLO, tools=declared)[0] == ["tool_search"]
    assert seen_through(agent, RESPONSES, input=HELLO, tools=declared[1:] + [flat("a")])[0] == [
        *("hidden", "a")
    ]

    searching = saying("</think>" + call_markup("tool_search", '{\n"query": "tide"}'))
    events = named_events(agent, RESPONSES, input=HELLO, tools=declared, **searching)
    assert [event["type"].removeprefix("response.") for event in events[2:]] == [
        *("output_item.added", "output_item.done", "completed")
    ]
    first = events[-1]["response"]
    (call,) = first["output"]
    assert (call["type"], call["execution"]) == ("tool_search_call", "client")
    assert call["arguments"] == {"query": "tide"}

    found = {"type": "namespace", "name": "sea", "tools": [flat("tide", defer_loading=True)]}
    output = {"type": "tool_search_output", "call_id": call["call_id"], "tools": [found]}
    body = {"tools": declared, "input": [*HELLO, call, output]}
    listed, messages = seen_through(agent, RESPONSES, **body)
    assert listed == ["tool_search"]
    assert json.loads(messages[2]["content"])["name"] == "sea__tide"

    # A stored conversation remembers what it has loaded.
    second = whole(agent, RESPONSES, **body, max_output_tokens=1)
    choice = {"type": "function", "namespace": "sea", "name": "tide"}
    later = {"previous_response_id": second["id"], "tools": declared, "tool_choice": choice}
    (call,) = whole(agent, RESPONSES, input="Go on.", **later)["output"]
    assert (call["namespace"], call["name"]) == ("sea", "tide")


def test_allowed_tools_cannot_be_evaded(agent):
    chat = {"messages": HELLO, "tools": [tool("a"), tool("b")], "parallel_tool_calls": False}
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "b"}}]}
    chat["tool_choice"] = {"type": "allowed_tools", "allowed_tools": allowed}
    responses = {"input": HELLO, "tools": [flat("a"), flat("b")], "parallel_tool_calls": False}
    responses["tool_choice"] = {"type": "allowed_tools", "mode": "auto", "tools": [flat("b")]}
    eager = {"logit_bias": dict.fromkeys(agent.tokenize("<tool_call>"), 100)}
    for path, body in ((CHAT, chat), (RESPONSES, responses)):
        assert seen_through(agent, path, **body)[0] == ["b"]
        assert forced_names(agent, path, **body, **eager) == {"b"}


def test_chat_has_custom_tools(agent):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "ls|pwd"}}
    tools = [{"type": "custom", "custom": {"name": "sh", "format": grammar}}, tool("f")]
    body = {"messages": HELLO, "tools": tools, "seed": 0}
    forced = whole(agent, CHAT, **body, tool_choice={"type": "custom", "custom": {"name": "sh"}})
    assert forced["choices"][0]["message"]["tool_calls"][0]["custom"]["input"] in ("ls", "pwd")

    calls = call_markup("sh", r'{"input": "a\nb"}') + call_markup("f", "{}")
    body |= saying("</think>" + calls + call_markup("sh", '{"input": "c"}'))
    message = whole(agent, CHAT, **body)["choices"][0]["message"]
    made = [call[call["type"]] for call in message["tool_calls"]]
    custom = [{"name": "sh", "input": "a\nb"}, {"name": "sh", "input": "c"}]
    assert made == [custom[0], {"name": "f", "arguments": "{}"}, custom[1]]
    deltas = (event["choices"][0]["delta"] for event in agent.stream(CHAT, **body))
    streamed = [call for delta in deltas for call in delta.get("tool_calls", [])]
    assert {c["index"]: c["custom"] for c in streamed if "custom" in c} == dict(
        zip((0, 2), custom, strict=True)
    )
    assert {call["index"] for call in streamed if "function" in call} == {1}

    past = seen(agent.render([*HELLO, message]))[1][1]["tool_calls"][0]
    assert past["function"] == {"name": "sh", "arguments": {"input": "a\nb"}}


def test_input_tokens_counts_the_prompt_of_the_same_request(agent):
    first = whole(agent, RESPONSES, input="Hello", max_output_tokens=2)
    body = {"input": "More", "instructions": "Be brief.", "tools": [SEARCH]}
    body["previous_response_id"] = first["id"]
    used = whole(agent, RESPONSES, **body, max_output_tokens=1)["usage"]["input_tokens"]
    assert agent.openai().responses.input_tokens.count(**body).input_tokens == used
    assert whole(agent, INPUT_TOKENS, input="word " * 3000)["input_tokens"] > 2048
    assert "summary" in agent.refusal(RESPONSES + "/compact", 404, input="Hello")["message"]


def test_max_tokens_is_cut_to_the_room_that_is_left(server):
    def ask(words):
        return {"messages": [{"role": "user", "content": " a" * words}], "max_tokens": 32000}

    full = 2048 - whole(server, MESSAGES + "/count_tokens", **ask(1))["input_tokens"] + 1
    reply = whole(server, MESSAGES, **ask(full - 3), ignore_eos=True)
    assert (reply["usage"]["output_tokens"], reply["stop_reason"]) == (3, "max_tokens")
    refused = server.http.post(MESSAGES, json=ask(full))
    assert refused.status_code == 400
    assert "prompt is too long: 2048 tokens > 2047 maximum" in refused.json()["error"]["message"]


@pytest.fixture(scope="module")
def first_system_only(marked):
    flags = ("--chat-template", family_template("qwen3.5-think"), *auto_tools("qwen3_coder"))
    with Server(*marked, *flags, "--enable-prompt-tokens-details") as started:
        yield started


def test_a_reminder_after_a_result_keeps_the_cache_and_the_reasoning(first_system_only):
    history, earlier = list(HELLO), []
    for turn in range(3):
        _, call, result = tool_loop(MESSAGES, {}, "Snow")["messages"]
        call["content"].insert(0, {"type": "thinking", "thinking": f"Thought {turn}."})
        history += [call, result, {"role": "system", "content": f"Reminder {turn}."}]
        body = {"system": "Be brief.", "messages": history, "return_token_ids": True}
        reply = whole(first_system_only, MESSAGES, **body, max_tokens=1)
        assert reply["prompt_token_ids"][: len(earlier)] == earlier
        assert reply["usage"]["cache_read_input_tokens"] == len(earlier) // 16 * 16
        earlier = reply["prompt_token_ids"]
    assert "Reminder 2." in first_system_only.post("/detokenize", tokens=earlier)["prompt"]


def test_no_tokens_at_all_warm_the_cache(first_system_only):
    body = {"messages": [{"role": "user", "content": "tide " * 30}]}
    warming = whole(first_system_only, MESSAGES, **body, max_tokens=0)
    assert (warming["content"], warming["stop_reason"]) == ([], "max_tokens")
    created = warming["usage"]["cache_creation_input_tokens"]
    usage = whole(first_system_only, MESSAGES, **body, max_tokens=1)["usage"]
    assert usage["cache_read_input_tokens"] == created > 0


@pytest.mark.parametrize(
    ("template", "flags", "expected"),
    [
        ("{{ reasoning_effort }}", (), "none"),
        ("{{ reasoning_effort if reasoning_effort in ['low', 'high'] else 'high' }}", (), "low"),
        ("{{ reasoning_effort }}", ("--anthropic-disabled-thinking-effort", "medium"), "medium"),
        ("{{ reasoning_effort }}", ("--reasoning-effort-map", '{"none": "off"}'), "off"),
    ],
)
def test_the_effort_of_a_request_that_turns_thinking_off(marked, template, flags, expected):
    body = {"messages": HELLO, "output_config": {"effort": "high"}}
    with Server(*marked, "--chat-template", template, *flags) as server:
        assert prompt_of(server, MESSAGES, **body, thinking={"type": "adaptive"}) == "high"
        for kind in ("disabled", "between_tools"):
            assert prompt_of(server, MESSAGES, **body, thinking={"type": kind}) == expected


def test_enable_thinking_null_turns_reasoning_off(agent):
    body = {"input": "Hi", "max_output_tokens": 2, "allowed_token_ids": agent.tokenize("a")}
    for kwargs, kind in (({}, "reasoning"), ({"enable_thinking": None}, "message")):
        (item,) = whole(agent, RESPONSES, **body, chat_template_kwargs=kwargs)["output"]
        assert item["type"] == kind
    options = {"messages": HELLO, "chat_template_kwargs": {"padding": None}}
    assert agent.refusal(CHAT, **options)["param"] == "chat_template_kwargs"
