"""The chat completions that templates.py has vLLM render with every published template.

Each word that begins with "zq" must reach the model. Where one does not, the template has left
something out, and Lockstep makes up for that in all the requests of the same group.
"""

from typing import Any

Object = dict[str, Any]


def say(role: str, content: Any, **fields: Any) -> Object:
    return {"role": role, "content": content, **fields}


def parts(*texts: str) -> list[Object]:
    return [{"type": "text", "text": text} for text in texts]


def function(**fields: Any) -> Object:
    return {"type": "function", "function": fields}


def call(number: int, arguments: str) -> Object:
    return {"id": f"call{number:05}", **function(name="look_up", arguments=arguments)}


def calls(*arguments: str, content: str | None = None, **fields: Any) -> Object:
    made = [call(number, text) for number, text in enumerate(arguments, 1)]
    return say("assistant", content, tool_calls=made, **fields)


def result(number: int, content: Any, **fields: Any) -> Object:
    return say("tool", content, tool_call_id=f"call{number:05}", **fields)


def chat(*messages: Object, **fields: Any) -> Object:
    return {"messages": list(messages), **fields}


PROPERTIES = {
    "port": {"type": "string", "description": 'A harbour\'s "name", such as Tromsø <b>&</b>.'},
    "unit": {"type": "string", "description": "Unit.", "enum": ["m", "ft"], "default": "m"},
    "days": {"type": "integer", "description": "How far ahead.", "minimum": 1},
}
NESTED_PROPERTIES = {
    "legs": {
        "type": "array",
        "description": "In order.",
        "items": {"type": "object", "properties": PROPERTIES, "required": ["port"]},
    },
    "note": {"type": ["string", "null"], "default": None},
    "berth": {"anyOf": [{"type": "string"}, {"type": "number", "maximum": 1e21}]},
    "extras": {"type": "object", "additionalProperties": {"type": "boolean"}},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["port"]}
NESTED_SCHEMA = {"type": "object", "properties": NESTED_PROPERTIES, "additionalProperties": False}
TOOLS = [function(name="zqtides", description="Tides.\nAsk first.", parameters=SCHEMA)]
NESTED_TOOL = function(name="zqbook", description="Books.", parameters=NESTED_SCHEMA, strict=True)
UNUSUAL_TOOL = {
    "function": {"parameters": SCHEMA, "returns": "x", "description": "D.", "name": "zqodd"},
    "cache_control": {"type": "ephemeral"},
}

SYSTEM = say("system", " Be brief, zqsystem.\n")
USER = say("user", "\u3000Tides in 東京, zquser? 😀 {{ x }}\r\n")
ANSWER = say("assistant", "\nHigh at noon. ")
THANKS = say("user", "Thanks, zqthanks!")
FIRST = '{"port": "zqfirst 東京", "days": 2}'
SECOND = '{"legs":[{"port":"zqsecond\\n\\"Köln\\"","depth":1e-7}],"note":null,"ok":true,"w":2.0}'
RESULT = result(1, '{"height": "zqresult 2 m"}')
THOUGHT = say("assistant", "Noon.", reasoning_content="An old thought.")

GROUPS: dict[str, dict[str, Object]] = {
    "plain": {
        "user": chat(USER),
        "closed": chat(USER, ANSWER, add_generation_prompt=False),
        "continued": chat(USER, ANSWER, add_generation_prompt=False, continue_final_message=True),
        "turns": chat(USER, ANSWER, THANKS),
        "two_users": chat(USER, THANKS),
        "named": chat(say("user", "Hi", name="Ann")),
        "null_content": chat(USER, say("assistant", None, tool_calls=[]), THANKS),
        "parts": chat(say("user", parts("One. ", "Two.")), say("assistant", parts("3")), THANKS),
        "empty_part": chat(say("user", parts("One.", "", "Two."))),
        "stray_fields": chat(say("user", "Hi", reasoning="Hm.", tool_call_id="call00001")),
        "refusal": chat(USER, say("assistant", None, refusal="No."), THANKS),
        "reasoning": chat(USER, THOUGHT, THANKS, say("assistant", "", reasoning="\nNew.\n"), USER),
        "inline_reasoning": chat(USER, say("assistant", "<think>\nHm.\n</think>\n\nNoon."), THANKS),
        "no_thinking": chat(USER, chat_template_kwargs={"enable_thinking": False}),
        "kept_thinking": chat(
            *(USER, THOUGHT, THANKS),
            chat_template_kwargs={
                "enable_thinking": True,
                "thinking": True,
                "clear_thinking": False,
            },
        ),
        "auto": chat(USER, chat_template_kwargs={"thinking": "auto", "enable_thinking": "auto"}),
        "effort": chat(USER, reasoning_effort="low"),
        "no_effort": chat(USER, reasoning_effort="none"),
        "two_efforts": chat(
            USER, reasoning_effort="high", chat_template_kwargs={"reasoning_effort": "low"}
        ),
    },
    "system": {
        "system": chat(SYSTEM, USER, ANSWER, THANKS),
        "system_in_parts": chat(say("system", parts("zqone /no_think", "zqtwo")), USER),
        "empty_texts": chat(say("system", ""), say("user", ""), say("assistant", ""), THANKS),
    },
    "late_system": {"late_system": chat(SYSTEM, USER, ANSWER, say("system", "zqlate"), THANKS)},
    "tools": {
        "tools": chat(USER, tools=TOOLS),
        "nested_tools": chat(SYSTEM, USER, tools=[*TOOLS, NESTED_TOOL]),
        "bare_tool": chat(USER, tools=[function(name="zqnow")]),
        "unusual_tool": chat(SYSTEM, USER, tools=[UNUSUAL_TOOL]),
        "call": chat(SYSTEM, USER, calls(FIRST), RESULT, tools=TOOLS),
        "call_with_text": chat(USER, calls(FIRST, content="Let me see."), RESULT, tools=TOOLS),
        "call_with_reasoning": chat(USER, calls(FIRST, reasoning="Ask."), RESULT, tools=TOOLS),
        "call_without_tools": chat(USER, calls(SECOND), result(1, "zqresult", name="look_up")),
        "text_without_tools": chat(USER, calls(FIRST, content="Let me see."), RESULT),
        "no_arguments": chat(USER, calls(""), result(1, parts("zqone", "zqtwo")), tools=TOOLS),
        "cut_arguments": chat(USER, calls('{"port": "Lei'), RESULT, tools=TOOLS),
        "list_as_arguments": chat(USER, calls("[1]"), RESULT, tools=TOOLS),
        "two_calls": chat(
            *(USER, calls(FIRST, SECOND), RESULT, result(2, "zqbooked"), ANSWER, THANKS),
            tools=TOOLS,
        ),
    },
    "developer": {"developer": chat(say("developer", "Be brief, zqdeveloper."), USER)},
}

# Ways to reach a message's content, of which vLLM takes only some as a loop over its parts.
EACH = "{% for m in messages %}BODY{% endfor %}"
MACRO = "{% macro f(a, b) %}{% for p in b %}{% endfor %}{% endmacro %}"
IN_LOOP = [
    "{{ m.content }}",
    "{% for p in m.content %}{% endfor %}",
    "{% for p in m['content'][1:] | selectattr('text') | list %}{% endfor %}",
    "{% for p in m.content is string %}{% endfor %}",
    "{% for p in m.get('content') %}{% endfor %}",
    "{% for p in m.content or [] %}{% endfor %}",
    "{% for p in m.content[0] %}{% endfor %}",
    "{% for p in m.content.split() %}{% endfor %}",
    "{% for p in m.tool_calls %}{% endfor %}",
    "{% for p in other.content %}{% endfor %}",
    "{% for k, v in m.content %}{% endfor %}{% for p in m.content %}{% endfor %}",
    "{% for p in m.content %}{% endfor %}{% for k, v in m.content %}{% endfor %}",
    "{% set made = m.content %}{% for p in made %}{% endfor %}",
    "{% for p in content %}{% endfor %}",
    "{% for p in content | list %}{% endfor %}",
    "{% if a %}{% else %}{% set t %}{% for p in m.content %}{% endfor %}{% endset %}{% endif %}",
    "{% macro g(content) %}{% for p in content %}{% endfor %}{% endmacro %}{{ g(1) }}",
    "{% macro g(x) %}{% for p in m.content %}{% endfor %}{% endmacro %}",
    "{% macro g(x) %}{% for p in x | list %}{% endfor %}{% endmacro %}{{ g(m.content) }}",
    "{% macro g(x) %}{% macro h() %}{% for p in x %}{% endfor %}{% endmacro %}{% endmacro %}"
    "{{ g(m.content) }}",
    *(
        MACRO + use
        for use in (
            "{{ f(1, m.content) }}",
            "{% set t = f(b=m['content'] | list) | trim %}",
            "{{ f(m.content, 1) }}",
            "{{ f(1, 2, m.content, c=m.content) }}",
            "{{ f(1, messages[0].content) }}",
            "{% macro g(x) %}{{ f(1, x) }}{% endmacro %}{{ g(m.content) }}",
        )
    ),
]
OVER = "{% for m in LIST %}{% for p in m.content %}{% endfor %}{% endfor %}"
ALIASES = [
    ("{% set a = messages[1:] %}{% set b = a | list %}{% set a = b %}", "b[::-1]"),
    ("{% set a = messages if x else [] %}", "a"),
    ("{% set a = [] + messages %}", "a"),
    ("{% set a, b = messages %}", "a"),
    ("{% with a = messages %}{% endwith %}", "a"),
    ("{% set ns = namespace(rest=messages[1:]) %}", "ns.rest"),
    ("{% set ns = namespace(rest=messages) %}", "ns['rest']"),
    ("{% set ns = dict(rest=messages) %}", "ns.rest"),
    ("{% set ns = namespace() %}{% set ns.rest = messages %}{% set a = ns.rest %}", "a"),
    ("{% for a, b in messages %}{% endfor %}", "messages"),
]
CONTENT_LOOPS = [
    *(EACH.replace("BODY", body) for body in IN_LOOP),
    *(before + OVER.replace("LIST", name) for before, name in ALIASES),
    "{% for p in messages[0].content %}{% endfor %}",
]
