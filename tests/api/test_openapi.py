"""The OpenAPI document says what the server does."""

import os
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
from agents import auto_tools
from harness import HELLO, ROOT, TINY, Server, environment
from openapi import DOCUMENT, DOCUMENT_FILE, body_of, conforming, resolve, validate

# /invocations is two of the others, and /input needs a live request.
BODIES = {
    path: body_of(item["post"]["requestBody"])
    for path, item in DOCUMENT["paths"].items()
    if "requestBody" in item.get("post", {}) and path != "/invocations" and "{" not in path
}
# No field takes all of these.
NONSENSE = [[[[]]], "?", 1.5e300, True]


def literals(folder, pattern):
    sources = (ROOT / "src" / folder).rglob("*.cc")
    return {text for path in sources for text in re.findall(f'"({pattern})"', path.read_text())}


def fields_of(schema):
    schema = resolve(schema)
    own = {*schema.get("properties", {}), *schema.get("x-refused-fields", [])}
    return own.union(*map(fields_of, schema.get("allOf", [])))


def test_the_document_is_served_and_its_schemas_are_sound(server):
    assert server.http.get("/openapi.json").json() == DOCUMENT
    for schema in DOCUMENT["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)


def test_it_has_the_routes_of_the_server_with_their_methods(server):
    served = {}
    for path in literals("server", r"/[\w/{}.]*") | set(DOCUMENT["paths"]):
        response = server.http.patch(path)
        if response.status_code == 405 and f'"{path} takes only' in response.text:
            served[path] = set(response.headers["allow"].lower().split(", "))
    documented = {path: set(item) - {"parameters"} for path, item in DOCUMENT["paths"].items()}
    assert served == {p: ms | {"head"} if "get" in ms else ms for p, ms in documented.items()}


@pytest.mark.parametrize("path", BODIES)
def test_it_has_the_fields_that_a_route_reads(server, path):
    """A field is read if nonsense in it is refused. Any word of the source might be one."""
    example, documented = BODIES[path]["example"], fields_of(BODIES[path]["schema"])
    validate(example, BODIES[path]["schema"])
    assert conforming(server.http.post(path, json=example)).get("error") is None

    def refuses(fields):
        bases = [example, {"messages": HELLO}] if path == "/tokenize" else [example]
        bodies = ({**base, **dict.fromkeys(fields, v)} for base in bases for v in NONSENSE)
        return any(server.http.post(path, json=body).status_code == 400 for body in bodies)

    others = literals("protocol", r"[a-z_]+") - documented
    if refuses(others):
        pytest.fail(f"not in the document: {[name for name in others if refuses([name])]}")
    assert [name for name in documented if not refuses([name])] == []


@pytest.mark.parametrize("path", ["/v1/models", "/load", "/version", "/tokenizer_info"])
def test_the_plain_routes_answer_as_it_says(server, path):
    conforming(server.http.get(path))


@pytest.mark.full
def test_schemathesis_finds_no_server_error(tmp_path):
    clients = os.environ.get("LOCKSTEP_TEST_CLIENTS")
    if not clients:
        pytest.skip("./run test --full installs schemathesis")
    flags = (
        *("--threads", 1, "--override-generation-config", '{"max_new_tokens": 8}'),
        *("--chat-template", ROOT / "tests" / "api" / "tool_template.jinja"),
        *("--reasoning-parser", "qwen3", *auto_tools("hermes")),
        *("--trust-request-chat-template", "--enable-tokenizer-info-endpoint"),
    )
    switches = {"VLLM_ENABLE_RESPONSES_API_STORE": "1", "VLLM_SERVER_DEV_MODE": "1"}
    with Server(TINY, *flags, **switches) as server:
        line = [
            *(Path(clients) / "schemathesis", "run", DOCUMENT_FILE, "--url", server.url),
            *("--checks", "not_a_server_error,response_schema_conformance"),
            *("--phases", "examples,fuzzing", "--max-examples", "40", "--seed", "1"),
            *("--suppress-health-check", "all", "--request-timeout", "60", "--no-color"),
        ]
        hooks = str(ROOT / "tests" / "api" / "schemathesis_hooks.py")
        result = subprocess.run(
            line,
            cwd=tmp_path,
            env=environment(SCHEMATHESIS_HOOKS=hooks, NO_PROXY="127.0.0.1"),
            capture_output=True,
            text=True,
            timeout=1800,
        )
        print(result.stdout)
        assert result.returncode == 0, result.stderr
        for path in BODIES:
            assert server.metric("http_requests_total", handler=path, status="2xx") > 1, path
        assert not [ls for _, ls, count in server.metrics() if ls.get("status") == "5xx" and count]
