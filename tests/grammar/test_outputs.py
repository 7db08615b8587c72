"""Random walks through the masks, judged by jsonschema, Pydantic and Python's re."""

import ast
import datetime
import decimal
import enum
import ipaddress
import itertools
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


def exact(text):
    """In doubles, 0.07 is no multiple of 0.01. No walk writes a thousand digits."""
    decimal.getcontext().prec = 1000

    def number(spelling):
        value = decimal.Decimal(spelling)
        return int(value) if value == value.to_integral_value() else value

    return json.loads(text, parse_float=number)


def check_outputs(answer, validator, parse=json.loads):
    assert "error" not in answer, answer["error"]
    assert answer["outputs"], f"No walk finished: {validator.schema}"
    for output in answer["outputs"]:
        assert validator.is_valid(parse(output)), f"{output!r} breaks {validator.schema}"


@pytest.mark.parametrize(
    ("draft", "validator", "least"),
    [
        ("draft2020-12", jsonschema.Draft202012Validator, 230),
        ("draft7", jsonschema.Draft7Validator, 215),
        ("draft4", jsonschema.Draft4Validator, 140),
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
        check_outputs(answer, validator(exact(json.dumps(group["schema"]))), exact)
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


class Order(pydantic.BaseModel):
    total: Annotated[float, pydantic.Field(json_schema_extra={"unit": "euro"})]
    tags: set[str]
    colours: frozenset[Colour]
    sizes: Annotated[set[int], pydantic.Field(min_length=2)]
    receipt: pydantic.UUID1
    host: pydantic.IPvAnyAddress
    key: pydantic.SecretStr


@pytest.mark.parametrize("model", [Home, Tree, Record, Order])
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
        "pattern": lambda: dice.choice(["a", "^b", '^[^a]"?$', r"^\w+$", r"\ba(?!b)"]),
        "required": lambda: some(["a", "b", "ab"]),
        "multipleOf": lambda: dice.choice([2, 3, 0.5]),
        "uniqueItems": lambda: True,
        "format": lambda: "date",
        "dependentRequired": lambda: {dice.choice("ab"): some(["b", "ab"])},
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        keywords[name] = lambda: dice.randint(-8, 8) / 2
    for name in ("Length", "Items", "Properties"):
        keywords |= {f"min{name}": count, f"max{name}": count}
    if depth > 0:
        keywords |= dict.fromkeys(["items", "additionalProperties", "propertyNames", "not"], inner)
        keywords["if"] = inner
        keywords["dependentSchemas"] = lambda: {dice.choice("ab"): inner()}
        for name in ("prefixItems", "allOf", "anyOf", "oneOf"):
            keywords[name] = lambda: [inner(), inner()]
        keywords["properties"] = lambda: {key: inner() for key in some(["a", "b", "ab"])}
        keywords["patternProperties"] = lambda: {key: inner() for key in some(["^a", "b$"])}
    schema = {name: keywords[name]() for name in dice.sample(list(keywords), dice.randint(1, 6))}
    return schema | {name: inner() for name in some(["then", "else"]) if "if" in schema}


def test_keywords_hold_in_any_combination(ask):
    enforced = 0
    for seed in range(10 * WALKS):
        schema = random_schema(random.Random(seed), depth=2)
        answer = ask("json", schema, walks=12)
        if "error" not in answer:
            check_outputs(answer, jsonschema.Draft202012Validator(schema))
            enforced += 1
    assert enforced >= 6 * WALKS


def test_one_of_and_not_exclude_whatever_their_schemas_admit(ask):
    enforced = 0
    for seed in range(10 * WALKS):
        dice = random.Random(seed)
        first, second, third = (random_schema(dice, depth=1) for _ in range(3))
        kind = dice.choice(["number", "string", "array", "object"])
        schema = {"type": kind, "oneOf": [first, second]} | ({"not": third} if seed % 2 else {})
        answer = ask("json", schema, walks=12)
        if "error" not in answer:
            check_outputs(answer, jsonschema.Draft202012Validator(schema))
            enforced += 1
    assert enforced >= 4 * WALKS


def check_exact(ask, schema, texts, parse=json.loads):
    """A text is accepted exactly if it is valid."""
    validator = jsonschema.Draft202012Validator(parse(json.dumps(schema)))
    expected = {text: validator.is_valid(parse(text)) for text in texts}
    assert set(expected.values()) == {False, True}
    answer = ask("json", schema, texts)
    check_outputs(answer, validator, parse)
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
        {"maximum": 99, "multipleOf": 0.01},
        {"multipleOf": 2.5},
        {"not": {"enum": [0.1, 12]}, "oneOf": [{"multipleOf": 3}, {"minimum": 10}]},
    ],
)
def test_numbers_are_exact_at_their_bounds(ask, bounds):
    sizes = ["0.00000001", "0.000000009", "0.1", "0.10", "0.1049", "0.105", "0.11", "1", "9", "10"]
    sizes += ["10.01", "10.009", "12", "12.5", "12.51", "13", "20", "24", "100", "100.001", "1000"]
    sizes += [str(2**63 + offset) for offset in (-1, 0, 1)]
    texts = ["0", *sizes, *(f"-{size}" for size in sizes)]
    schema = {"type": "number", **bounds}
    check_exact(ask, schema, texts, exact)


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
        r"^(?!-)(?!.*aa)(?=.*b).+$",
        r"(?:(?!ab).)*d",
        r"(?=a(?!a\b)|^b)..+",
        r".*\ba\B.*|-\b.",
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


def objects(*keys):
    """An object for each subset of `keys`, in their order."""
    subsets = (
        [key for at, key in enumerate(keys) if bits >> at & 1] for bits in range(2 ** len(keys))
    )
    return [json.dumps(dict.fromkeys(subset, 1)) for subset in subsets]


@pytest.mark.parametrize(
    "keywords",
    [
        {"oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]},
        {"dependentRequired": {"a": ["c"], "c": ["b"], "d": ["a"]}},
        {"dependentSchemas": {"b": {"not": {"required": ["d"]}}}},
        {"if": {"required": ["a"]}, "then": {"required": ["b"]}, "else": {"maxProperties": 1}},
    ],
    ids=["oneOf", "dependentRequired", "dependentSchemas", "if"],
)
def test_keys_that_depend_on_others_are_exact(ask, keywords):
    schema = {"properties": dict.fromkeys("abcd", {"type": "integer"}), **keywords}
    check_exact(ask, schema, objects(*"abcd"))


def test_a_long_chain_of_conditions_keeps_every_kind(ask):
    kinds = range(30)
    rules = [
        {
            "if": {"properties": {"k": {"const": kind}}},
            "then": {"properties": {"v": {"const": kind}}},
        }
        for kind in kinds
    ]
    properties = {"k": {"enum": list(kinds)}, "v": {}}
    schema = {"properties": properties, "required": ["k", "v"], "allOf": rules}
    check_exact(ask, schema, [json.dumps({"k": k, "v": v}) for k in kinds for v in (k, k + 1)])


DRAFT_4 = "http://json-schema.org/draft-04/schema#"


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"not": {"format": "date"}}, '"a"'),
        ({"not": {"pattern": r"^\w$"}}, '"é"'),
        ({"not": {"pattern": "^a$"}}, '"a\\n"'),
        ({"pattern": r"^\D$"}, '"٣"'),
        ({"pattern": r"a\b"}, '"aé"'),
        ({"not": {"discriminator": {"propertyName": "a"}}}, "{}"),
        ({"not": {"dependencies": {"a": ["b"]}}}, '{"a": 1}'),
        ({"$schema": DRAFT_4, "not": {"const": 1}}, "2"),
        ({"$schema": DRAFT_4, "x": {}, "not": {"$ref": "#/x", "type": "null"}}, "2"),
    ],
)
def test_a_value_that_only_some_validators_accept_is_not_written(ask, schema, text):
    assert not jsonschema.validators.validator_for(schema)(schema).is_valid(json.loads(text))
    assert ask("json", schema, [text], walks=0).get("accepted", [False]) == [False]


@pytest.mark.parametrize(
    ("items", "values"),
    [
        ({"enum": ["red", "re", 1, 12, None]}, ["red", "re", 1, 12]),
        ({"type": "string"}, ["", "a", "a,", '"]/']),
        ({"type": "integer", "minimum": 0, "maximum": 2}, [0, 1, 2]),
        ({"type": "string", "pattern": "^[éè]x$"}, ["éx", "èx"]),
        ({"properties": {"a": {"type": "boolean"}}}, [{}, {"a": True}, {"a": False}]),
        ({"items": {"type": "boolean"}, "uniqueItems": True}, [[], [True, False], [True, True]]),
    ],
)
def test_unique_items_come_in_any_order_and_never_twice(ask, items, values):
    lists = [list(some) for count in range(4) for some in itertools.product(values, repeat=count)]
    texts = [json.dumps(each, ensure_ascii=False) for each in lists]
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 2}
    check_exact(ask, schema, texts)


def test_a_unique_item_has_no_second_spelling(ask):
    texts = ['["a", "\\u0061"]', '["/", "\\/"]', "[1, 1.0]", "[0.5, 5e-1]", "[[1], [ 1]]"]
    texts += ['[{"a": 1, "b": 2}, {"b": 2, "a": 1}]', "[\x011]"]
    answer = ask("json", {"uniqueItems": True}, [*texts, '[1, "1", [1], 1.5]'], walks=0)
    assert answer["accepted"] == [False] * len(texts) + [True]
    # A branch that allows repeats still does.
    repeats = {"items": {"type": "null"}, "minItems": 3}
    unique = {"items": {"type": "boolean"}, "uniqueItems": True}
    check_exact(ask, {"anyOf": [unique, repeats]}, ["[null, null, null]", "[true, true]"])


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"format": "uri", "minLength": 1, "maxLength": 2083}, "https://a.org/" + "b/" * 90),
        ({"format": "email", "maxLength": 254}, "a" * 244 + "@b.example"),
        ({"format": "hostname", "maxLength": 255}, ".".join(["a" * 40] * 5)),
        ({"pattern": "^[a-z ]{1,65535}$"}, "ab " * 300),
        ({"pattern": "^a*$", "maxLength": 1_000_000}, "a" * 1000),
        ({"format": "time", "pattern": r"^\d\d:\d\d$"}, "12:30"),
        ({"format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[a-z.]+@[a-z]+\.org$"}, "a.b@c.org"),
        ({"pattern": r"^(?=.{1,253}$)[a-z]{1,63}(\.[a-z]{1,63})*$"}, "mail.example.org"),
        ({"format": "colour", "unit": "none"}, "teal"),
    ],
    ids=[
        "uri",
        "email",
        "hostname",
        "count",
        "length",
        "conflict",
        "look-ahead",
        "counts",
        "unknown",
    ],
)
def test_long_and_unknown_formats_leave_room_for_real_values(ask, keywords, text):
    schema = {"type": "string", **keywords}
    answer = ask("json", schema, [json.dumps(text)])
    check_outputs(answer, jsonschema.Draft202012Validator(schema))
    assert answer["accepted"] == [True]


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


def test_the_empty_string_is_not_trusted_to_lack_a_boundary(ask):
    schema = {"type": "string", "pattern": r"^\B-?$"}
    answer = ask("json", schema, ['""', '"-"'])
    check_outputs(answer, jsonschema.Draft202012Validator(schema))
    assert answer["accepted"] == [False, True]


def test_an_anchor_of_the_schemas_own_draft_wins(ask):
    anchors = [{"$anchor": "n", "const": 1}, {"$id": "#n", "const": 2}]
    for order in itertools.permutations(anchors):
        schema = {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": dict(zip("ab", order, strict=True)),
            "allOf": [{"$ref": "#n"}],
        }
        check_outputs(ask("json", schema), jsonschema.Draft7Validator(schema))
