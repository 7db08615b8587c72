"""What /v1/chat/completions returns, and what reaches the template."""

import json
import shutil

import pytest
from harness import CHAT, HELLO, TINY, Server, join_choices

HELLO_PROMPT = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]


@pytest.fixture(scope="module")
def mirror():
    """Its template prints what it is given, and it reports that as a dictionary."""
    template = (
        '{{ {"messages": messages, "tools": tools, "eos": eos_token, "a": a, "b": b,'
        ' "thinks": enable_thinking | default(none)} | tojson }}'
    )
    kwargs = '{"a": 1, "b": 2}'
    with Server(TINY, "--chat-template", template, "--default-chat-template-kwargs", kwargs) as s:
        yield lambda messages=HELLO, **body: json.loads(s.render(messages, **body))


def test_chat_is_a_completion_of_the_rendered_prompt(server):
    fields = {"seed": 3, "max_tokens": 12, "temperature": 1, "return_token_ids": True}
    reply = server.post(CHAT, messages=HELLO, **fields)
    completion = server.complete(HELLO_PROMPT, **fields)
    (choice,) = reply["choices"]
    assert (reply["id"][:9], reply["object"]) == ("chatcmpl-", "chat.completion")
    assert choice["message"]["role"] == "assistant"
    assert choice["message"]["content"] == completion["text"]
    assert choice["token_ids"] == completion["token_ids"]
    assert reply["prompt_token_ids"] == completion["prompt_token_ids"]


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2, "logprobs": True, "top_logprobs": 3, "return_token_ids": True},
        {"stop": "e", "logprobs": True},
        {
            "messages": [*HELLO, {"role": "assistant", "content": "Well,"}],
            "continue_final_message": True,
            "echo": True,
        },
    ],
    ids=["choices", "stop", "echo"],
)
def test_a_stream_adds_up_to_the_whole_reply(server, fields):
    body = {"messages": HELLO, "seed": 8, "max_tokens": 40, **fields}
    whole = server.post(CHAT, **body)
    events = server.stream(CHAT, **body)
    assert events[0]["choices"][0]["delta"] == {"role": "assistant", "content": ""}
    assert (events[0]["seed"], events[0]["prompt_token_ids"]) == (8, whole["prompt_token_ids"])
    assert {event["object"] for event in events} == {"chat.completion.chunk"}
    for joined, choice in zip(join_choices(events), whole["choices"], strict=True):
        message = choice.pop("message")
        assert joined.pop("delta") == {"role": "assistant", "content": message["content"]}
        assert joined == choice
        assert message["content"].startswith("Well,") == ("echo" in fields)


def test_the_openai_stream_accumulator_agrees(server):
    chat = server.openai().chat.completions
    body = {"model": "tiny", "messages": HELLO, "seed": 2, "stop": "e", "max_tokens": 500}
    with chat.stream(**body) as stream:
        streamed = stream.get_final_completion().choices[0].message
    assert streamed.role == "assistant"
    assert streamed.content == chat.create(**body).choices[0].message.content


def test_logprobs_carry_the_bytes_of_each_token(server):
    fields = {"logprobs": True, "top_logprobs": 2, "skip_special_tokens": False, "ignore_eos": True}
    choice = server.post(CHAT, messages=HELLO, seed=4, max_tokens=30, **fields)["choices"][0]
    content = choice["logprobs"]["content"]
    assert [len(entry["top_logprobs"]) for entry in content] == [2] * 30
    data = b"".join(bytes(entry["bytes"]) for entry in content)
    assert data.decode(errors="replace") == choice["message"]["content"]


def test_the_default_length_is_the_rest_of_the_context(server):
    usage = server.post(CHAT, messages=HELLO, ignore_eos=True)["usage"]
    assert usage["total_tokens"] == 2048
    limits = {"max_tokens": 9, "max_completion_tokens": 3, "ignore_eos": True}
    assert server.post(CHAT, messages=HELLO, **limits)["usage"]["completion_tokens"] == 3


def test_tools_are_accepted_when_none_may_be_called(server):
    reply = server.post(CHAT, messages=HELLO, tools=TOOLS, tool_choice="none", max_tokens=1)
    assert reply["usage"]["completion_tokens"] == 1


def test_a_final_message_can_be_continued(server):
    messages = [*HELLO, {"role": "assistant", "content": "It is "}]
    assert server.render(messages, continue_final_message=True) == HELLO_PROMPT + "It is "


def test_history_reaches_the_template_in_the_form_that_templates_expect(mirror):
    def call(arguments):
        return {"id": "c", "type": "function", "function": {"name": "add", "arguments": arguments}}

    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    seen = mirror(
        [
            {"role": "user", "content": parts, "name": "ann", "tool_calls": []},
            {
                "role": "assistant",
                "content": None,
                "reasoning_content": "hm",
                "tool_calls": [call('{"z": 1, "a": 2}'), call("")],
            },
            {"role": "tool", "content": "3", "tool_call_id": "c"},
        ],
        tools=TOOLS,
    )
    assert seen["messages"] == [
        {"role": "user", "content": "one\ntwo", "name": "ann"},
        {
            "role": "assistant",
            "content": "",
            "reasoning": "hm",
            "thinking": "hm",
            "reasoning_content": "hm",
            "tool_calls": [call({"z": 1, "a": 2}), call({})],
        },
        {"role": "tool", "content": "3", "tool_call_id": "c"},
    ]
    assert list(seen["messages"][1]["tool_calls"][0]["function"]["arguments"]) == ["z", "a"]
    function = {"name": "add", "description": None, "parameters": {"type": "object"}}
    assert seen["tools"] == [{"type": "function", "function": function}]
    assert seen["eos"] == "<|im_end|>"


def test_a_request_overrides_the_default_template_variables(mirror):
    seen = mirror(chat_template_kwargs={"b": "mine"})
    assert (seen["a"], seen["b"], seen["tools"], seen["thinks"]) == (1, "mine", None, None)
    assert mirror(reasoning_effort="none")["thinks"] is False


def test_a_template_file_that_loops_over_parts_trims_and_raises(tmp_path):
    path = tmp_path / "template.jinja"
    path.write_text(
        "{% for message in messages %}"
        "{% if message.role == 'judge' %}{{ raise_exception('No such role') }}{% endif %}"
        "{% for part in message.content %}[{{ part.text | trim }}]{% endfor %}{% endfor %}"
    )
    with Server(TINY, "--chat-template", path) as server:
        messages = [*HELLO, {"role": "assistant", "content": "It is "}]
        assert server.render(messages) == "[Hello][It is]"
        assert server.render(messages, continue_final_message=True) == "[Hello][It is"
        error = server.refusal(CHAT, messages=[{"role": "judge", "content": "Hi"}])
        assert "No such role" in error["message"]


def test_a_model_without_a_template_serves_only_completions(tmp_path):
    shutil.copy(TINY / "tokenizer.json", tmp_path)
    with Server(TINY, "--tokenizer", tmp_path) as server:
        assert "--chat-template" in server.refusal(CHAT, messages=HELLO)["message"]
        assert server.complete("Hi")["finish_reason"]
