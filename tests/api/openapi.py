"""The server's OpenAPI document, as a test reads it."""

import json

import jsonschema
from harness import ROOT

DOCUMENT_FILE = ROOT / "src" / "server" / "openapi.json"
DOCUMENT = json.loads(DOCUMENT_FILE.read_text())


def resolve(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = DOCUMENT["components"][kind][name]
    return node


def body_of(node):
    return resolve(node)["content"]["application/json"]


def validate(value, schema):
    jsonschema.Draft202012Validator({**schema, "components": DOCUMENT["components"]}).validate(
        value
    )


def conforming(response, path=None):
    """The body of `response`, which must be what the document says. `path` is its route."""
    operation = DOCUMENT["paths"][path or response.url.path][response.request.method.lower()]
    answers = operation["responses"]
    described = answers.get(str(response.status_code), answers["default"])
    validate(response.json(), body_of(described)["schema"])
    return response.json()
