"""What the tests of Responses and Messages share."""

import anthropic
from harness import ROOT, parse
from openapi import conforming

RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"

# Prints all that it is given, so that two prompts are equal only if the conversations are.
VERBATIM = ("--chat-template", "{{ tools | tojson }}{{ messages | tojson }}")
TOOL_TEMPLATE = ("--chat-template", ROOT / "tests" / "api" / "tool_template.jinja")


def claude(server, api_key="unused"):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(
        base_url=server.url, api_key=api_key, max_retries=0, http_client=http
    )


def whole(server, path, **body):
    response = server.http.post(path, json=body)
    assert response.status_code == 200, response.text
    parse(response.text)
    return conforming(response)


def named_events(server, path, **body):
    response = server.http.post(path, json={**body, "stream": True})
    assert response.status_code == 200, response.text
    *blocks, rest = response.text.split("\n\n")
    assert rest == ""
    events = []
    for name, data in (block.split("\n") for block in blocks):
        events.append(parse(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def prompt_of(server, path, **body):
    limit = "max_output_tokens" if path == RESPONSES else "max_tokens"
    reply = whole(server, path, **body, **{limit: 1}, return_token_ids=True)
    return server.post("/detokenize", tokens=reply["prompt_token_ids"])["prompt"]


def saying(text):
    """Fields for any API that leave the model no other output. They need `enable_in_reasoning`."""
    return {
        "structured_outputs": {"choice": [text]},
        "prediction": {"type": "content", "content": text},
    }


def call_markup(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
