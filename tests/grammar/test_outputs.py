"""Random walks through the masks, judged by jsonschema, Pydantic and Python's re."""

import ast
import datetime
import decimal
import enum
import ipaddress
import json
import os
import random
import re
import subprocess
import uuid
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BINARY") or ROOT / "build" / "lockstep").parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
SUITE = CACHE / "lockstep" / "jsonschema-4.26.0" / "json" / "tests"
WALKS = 200 if "LOCKSTEP_TEST_FULL" in os.environ else 12


@pytest.fixture
def ask():
    """Calls the program in walk/main.cc."""
    program = BUILD / "tests" / "grammar" / "grammar_walk"
    with subprocess.Popen(
        [program], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:

        def call(kind, constraint, probes=(), walks=WALKS):
            text = constraint if kind == "regex" else json.dumps(constraint)
            question = {"kind": kind, "text": text, "walks": walks, "probes": list(probes)}
            print(json.dumps(question), file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, f"A walk failed on {text}"
            return json.loads(line)

        yield call


def check_outputs(answer, validator):
    assert "error" not in answer, answer["error"]
    assert answer["outputs"], f"No walk finished: {validator.schema}"
    for output in answer["outputs"]:
        assert validator.is_valid(json.loads(output)), f"{output!r} breaks {validator.schema}"


@pytest.mark.parametrize(
    ("draft", "validator", "least"),
    [
        ("draft2020-12", jsonschema.Draft202012Validator, 169),
        ("draft7", jsonschema.Draft7Validator, 166),
        ("draft4", jsonschema.Draft4Validator, 118),
    ],
)
def test_the_public_suite_is_enforced_or_refused(ask, draft, validator, least):
    if not SUITE.is_dir():
        pytest.skip("The JSON Schema Test Suite is missing; ./run test fetches it")
    files = sorted((SUITE / draft).glob("*.json"))
    groups = [group for file in files for group in json.loads(file.read_text())]
    enforced = outputs = 0
    for group in groups:
        invalid = [
            json.dumps(test["data"], ensure_ascii=False)
            for test in group["tests"]
            if not test["valid"]
        ]
        answer = ask("json", group["schema"], invalid)
        if "error" in answer:
            continue
        check_outputs(answer, validator(group["schema"]))
        assert not any(answer["accepted"]), group
        enforced += 1
        outputs += len(answer["outputs"])
    print(f"{draft}: {enforced} enforced, {len(groups) - enforced} refused, {outputs} outputs")
    assert enforced >= least


class Colour(enum.Enum):
    RED = "red"
    GREEN = 'gr"een'


class Cat(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(min_length=1, max_length=40)]
    kind: Literal["cat"] = "cat"
    lives: Annotated[int, pydantic.Field(ge=1, le=9)] = 9


class Dog(pydantic.BaseModel):
    name: str
    kind: Literal["dog"]
    colour: Colour = pydantic.Field(description="A sibling of $ref")


class Home(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    pets: Annotated[
        list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]],
        pydantic.Field(min_length=1, max_length=3),
    ]
    rooms: dict[Colour, float] | None = None
    position: tuple[int, bool, str]


class Tree(pydantic.BaseModel):
    value: int | str | None
    children: Annotated[list["Tree"], pydantic.Field(max_length=2)] = []


class Record(pydantic.BaseModel):
    day: datetime.date
    moment: datetime.datetime
    identity: uuid.UUID
    old_address: ipaddress.IPv4Address
    new_address: ipaddress.IPv6Address
    share: Annotated[float, pydantic.Field(gt=0, lt=1)]
    step: Annotated[int, pydantic.Field(multiple_of=7, ge=-100)]
    code: Annotated[str, pydantic.Field(pattern=r"^[A-Zé\"]+-[0-9]*$", max_length=6)]
    counts: dict[str, Annotated[int, pydantic.Field(gt=2**40)]]


@pytest.mark.parametrize("model", [Home, Tree, Record])
def test_pydantic_reads_every_output(ask, model):
    schema = model.model_json_schema()
    answer = ask("json", schema, walks=5 * WALKS)
    check_outputs(answer, jsonschema.Draft202012Validator(schema))
    for output in answer["outputs"]:
        model.model_validate_json(output)


def random_schema(dice, depth):
    def inner():
        return random_schema(dice, depth - 1)

    def count():
        return dice.randrange(4)

    def some(items):
        return dice.sample(items, dice.randint(1, 2))

    keywords = {
        "type": lambda: some(["null", "integer", "number", "string", "array", "object"]),
        "enum": lambda: dice.sample([None, 1, 2.0, 2.5, "a", "ab", [1], {}, {"a": 1}], 4),
        "pattern": lambda: dice.choice(["a", "^b", '^[^a]"?$']),
        "required": lambda: some(["a", "b", "ab"]),
        "multipleOf": lambda: 2,
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        keywords[name] = lambda: dice.randint(-8, 8) / 2
    for name in ("Length", "Items", "Properties"):
        keywords |= {f"min{name}": count, f"max{name}": count}
    if depth > 0:
        keywords |= dict.fromkeys(["items", "additionalProperties", "propertyNames"], inner)
        for name in ("prefixItems", "allOf", "anyOf", "oneOf"):
            keywords[name] = lambda: [inner(), inner()]
        keywords["properties"] = lambda: {key: inner() for key in some(["a", "b", "ab"])}
        keywords["patternProperties"] = lambda: {key: inner() for key in some(["^a", "b$"])}
    return {name: keywords[name]() for name in dice.sample(list(keywords), dice.randint(1, 6))}


def test_keywords_hold_in_any_combination(ask):
    enforced = 0
    for seed in range(10 * WALKS):
        schema = random_schema(random.Random(seed), depth=2)
        answer = ask("json", schema, walks=12)
        if "error" not in answer:
            check_outputs(answer, jsonschema.Draft202012Validator(schema))
            enforced += 1
    assert enforced >= 6 * WALKS


def check_exact(ask, schema, texts, parse=json.loads):
    """A text is accepted exactly if it is valid."""
    validator = jsonschema.Draft202012Validator(parse(json.dumps(schema)))
    expected = {text: validator.is_valid(parse(text)) for text in texts}
    assert set(expected.values()) == {False, True}
    answer = ask("json", schema, texts)
    check_outputs(answer, jsonschema.Draft202012Validator(schema))
    assert dict(zip(texts, answer["accepted"], strict=True)) == expected


@pytest.mark.parametrize(
    "bounds",
    [
        {"minimum": -12.5, "maximum": 100},
        {"exclusiveMinimum": 0, "exclusiveMaximum": 0.105},
        {"exclusiveMinimum": -10.01, "exclusiveMaximum": -0.1},
        {"minimum": 1e-8},
        {"maximum": 2**63 - 1, "minimum": -(2**63)},
        {"minimum": -20, "multipleOf": 4},
    ],
)
def test_numbers_are_exact_at_their_bounds(ask, bounds):
    sizes = ["0.00000001", "0.000000009", "0.1", "0.10", "0.1049", "0.105", "0.11", "1", "9", "10"]
    sizes += ["10.01", "10.009", "12", "12.5", "12.51", "13", "20", "24", "100", "100.001", "1000"]
    sizes += [str(2**63 + offset) for offset in (-1, 0, 1)]
    texts = ["0", *sizes, *(f"-{size}" for size in sizes)]
    schema = {"type": "number", **bounds}
    check_exact(ask, schema, texts, lambda text: json.loads(text, parse_float=decimal.Decimal))


@pytest.mark.parametrize(
    ("low", "high"), [(0, 3), (2, 32), (0, 33), (40, 45), (5, 200), (70, None)]
)
def test_lengths_count_characters_however_they_are_spelt(ask, low, high):
    schema = {"type": "string", "minLength": low} | ({"maxLength": high} if high else {})
    edges = [edge + offset for edge in (low, high or 100) for offset in (-1, 0, 1)]
    texts = [
        json.dumps((filler * 300)[: max(length, 0)], ensure_ascii=escaped)
        for length in edges
        for filler in ("the answer ", 'é\n"\\\x01😀')
        for escaped in (False, True)
    ]
    check_exact(ask, schema, texts)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 1), (1, 2), (3, 11), (0, 130)])
def test_item_counts_are_exact(ask, low, high):
    schema = {"prefixItems": [{"type": "null"}] * 2, "items": {"const": None}}
    texts = [json.dumps([None] * count) for count in range(high + 3)]
    check_exact(ask, schema | {"minItems": low, "maxItems": high}, texts)


def test_any_subset_of_the_optional_properties_will_do(ask):
    schema = {
        "properties": dict.fromkeys("abcd", {"type": "integer"}),
        "required": ["b"],
        "additionalProperties": {"type": "integer"},
        "minProperties": 2,
        "maxProperties": 3,
    }
    subsets = [[key for at, key in enumerate("abcde") if bits >> at & 1] for bits in range(32)]
    values = [dict.fromkeys(keys, 1) for keys in subsets]
    check_exact(ask, schema, [json.dumps(value, indent=n) for value in values for n in (None, 4)])


@pytest.mark.parametrize(
    "pattern",
    [
        r"(a|ab)(c|bcd)*",
        r"(a*)*b?",
        r"^a{2,3}$|^b",
        r"[^a\-]c|a$b",
        r"(?:a|)+?.d",
        r"\w\W?[a-c-]{2}",
    ],
)
def test_patterns_match_what_python_matches(ask, pattern):
    dice = random.Random(pattern)
    texts = ["".join(dice.choices('aabcd-"', k=dice.randrange(5))) for _ in range(300)]
    answer = ask("regex", pattern, texts)
    assert answer["accepted"] == [bool(re.fullmatch(pattern, text)) for text in texts]
    assert answer["outputs"]
    assert all(re.fullmatch(pattern, output, re.ASCII) for output in answer["outputs"])

    answer = ask("json", {"type": "string", "pattern": pattern}, map(json.dumps, texts), walks=0)
    assert answer["accepted"] == [bool(re.search(pattern, text)) for text in texts]


def test_keyword_arguments_are_python_and_hold_their_schemas(ask):
    schema = {
        "properties": {
            "path": {"type": "string", "pattern": r'^[/"\\\n]{2,6}$'},
            "note": {"type": "string", "maxLength": 40},
            "mode": {"enum": [None, True, "a/'\"", {"k": [False, 1.5]}]},
            "flags": {"type": "array", "items": {"type": ["boolean", "null", "number"]}},
            "map": {"type": "object", "additionalProperties": {"type": "boolean"}},
        },
        "required": ["path", "mode", "flags"],
    }
    content = {"type": "json_schema", "style": "python", "json_schema": schema}
    good = '(path="//", note="\\u00e9", mode=None, flags=[ True, None ])'
    probes = [good.replace(*change) for change in (("", ""), ("None", "null"), ("True", "true"))]
    # Python would read these two escapes otherwise than JSON does.
    probes += [good.replace("\\u00e9", escape) for escape in ("\\/", "\\ud83d\\ude00")]
    answer = ask("structural_tag", {"format": content}, probes, walks=5 * WALKS)
    assert answer["accepted"] == [True, False, False, False, False]
    assert answer["outputs"]
    for output in answer["outputs"]:
        call = ast.parse("f" + output, mode="eval").body
        arguments = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
        jsonschema.validate(arguments, schema)


def test_xml_parameters_hold_their_schemas(ask):
    schema = {
        "properties": {
            "code": {"type": "string", "pattern": "^[a-c]+$"},
            "note": {"type": "string", "minLength": 2, "maxLength": 40},
            "unit": {"enum": ["m", 'in"']},
            "sizes": {"type": "array", "items": {"type": "integer", "minimum": 3}},
        },
        "required": ["note", "sizes"],
        "additionalProperties": False,
    }
    content = {"type": "json_schema", "style": "qwen_xml", "json_schema": schema}
    answer = ask("structural_tag", {"format": content}, walks=5 * WALKS)
    parameter = re.compile(r"<parameter=(\w+)>\n(.*?)\n</parameter>\n?", re.DOTALL)
    assert answer["outputs"]
    for output in answer["outputs"]:
        assert parameter.sub("", output) == ""
        arguments = dict(parameter.findall(output))
        jsonschema.validate(arguments | {"sizes": json.loads(arguments["sizes"])}, schema)
