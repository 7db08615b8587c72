"""Each way to ask for a constraint, on a model with random weights, which obeys nothing else."""

import json
import re

import jsonschema
import pytest
from agents import WEATHER, chat, schema_format
from harness import CHAT, COMPLETIONS, HELLO, TINY, Server

TAG = {"type": "tag", "begin": "<a>", "content": {"type": "regex", "pattern": "x+"}, "end": "</a>"}
GRAMMAR = 'root ::= "(" [a-c] ")"'


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"structured_outputs": {"regex": "[0-9]{3}"}}, "[0-9]{3}"),
        ({"guided_regex": "[0-9]{3}", "guided_decoding_backend": "any"}, "[0-9]{3}"),
        ({"structured_outputs": {"choice": ["yes", "no"]}}, "yes|no"),
        ({"guided_choice": ["yes", "no"]}, "yes|no"),
        ({"structured_outputs": {"grammar": GRAMMAR}}, r"\([a-c]\)"),
        ({"guided_grammar": GRAMMAR}, r"\([a-c]\)"),
        ({"response_format": {"type": "structural_tag", "format": TAG}}, "<a>x+</a>"),
        ({"structured_outputs": {"structural_tag": json.dumps({"format": TAG})}}, "<a>x+</a>"),
        ({"structured_outputs": {"json": '{"type": "boolean"}'}}, "true|false"),
        ({"guided_json": {"type": "boolean"}}, "true|false"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_each_spelling_binds_both_routes(server, fields, pattern):
    # A finished grammar ends the reply, whatever these two say.
    fields = {**fields, "ignore_eos": True, "min_tokens": 50, "max_tokens": 400}
    completion = server.complete("Hi", temperature=1, seed=1, **fields)
    reply = chat(server, **fields)
    assert re.fullmatch(pattern, completion["text"])
    assert re.fullmatch(pattern, reply["content"])
    assert completion["finish_reason"] == reply["finish_reason"] == "stop"


def test_json_object_mode_gives_an_object(server):
    bias = {server.tokenize(text)[0]: 8 for text in '"}'}
    for fields in (
        {"response_format": {"type": "json_object"}},
        {"structured_outputs": {"json_object": True}},
    ):
        assert isinstance(json.loads(chat(server, logit_bias=bias, **fields)["content"]), dict)


def test_every_choice_has_its_own_state_of_the_grammar(server):
    reply = server.post(CHAT, messages=HELLO, n=6, seed=1, response_format=schema_format(WEATHER))
    texts = {choice["message"]["content"] for choice in reply["choices"]}
    assert len(texts) == 6
    for text in texts:
        jsonschema.validate(json.loads(text), WEATHER)


def test_white_space_follows_the_pattern_or_the_flag(server):
    schema = {"type": "array", "items": {"const": 1}, "minItems": 2, "maxItems": 2}
    for fields in (
        {"structured_outputs": {"json": schema, "whitespace_pattern": "\t"}},
        {"guided_json": schema, "guided_whitespace_pattern": "\t"},
    ):
        assert re.fullmatch(r"\[\t1\t?,\t1\t\]", chat(server, **fields)["content"])
    config = '{"backend": "xgrammar", "disable_any_whitespace": true}'
    flags = ("--structured-outputs-config", config, "--guided-decoding-backend", "auto")
    with Server(TINY, *flags) as terse:
        assert chat(terse, guided_json=schema)["content"] == "[1, 1]"


def test_a_prediction_supplies_drafts_and_changes_nothing(server):
    # These letters are a token each and do not merge. Their order is too random for lookup.
    letters = [server.tokenize(letter)[0] for letter in "QXZJKVWY"]
    body = {
        "prompt": "Hi",
        "seed": 1,
        "temperature": 2,
        "allowed_token_ids": letters,
        "max_tokens": 500,
    }

    def run(**fields):
        reply = server.post(COMPLETIONS, **body, **fields)
        accepted = reply["usage"]["completion_tokens_details"]["accepted_prediction_tokens"]
        return reply["choices"][0]["text"], accepted

    text, unaided = run()
    for content in (text, [{"type": "text", "text": part} for part in (text[:9], text[9:])]):
        again, accepted = run(prediction={"type": "content", "content": content})
        assert again == text
        assert accepted > unaided


def test_llama_cpp_19051_a_pattern_that_does_not_compile_is_refused(server):
    response_format = schema_format({"type": "string", "pattern": "^(ab$"})
    for path in (COMPLETIONS, CHAT):
        for stream in (False, True):
            error = server.refusal(
                path, prompt="Hi", messages=HELLO, response_format=response_format, stream=stream
            )
            assert error["param"] == "response_format"
            assert "^(ab$" in error["message"]
