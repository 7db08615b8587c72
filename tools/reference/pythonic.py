"""Has vLLM's pythonic tool parser read written and random outputs.

VLLM_SOURCE names an unpacked source release of vLLM 0.36. Only the two modules of the parser run.
"""

import importlib.util
import json
import os
import random
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

OUTPUT = Path("tests/fixtures/parsers/pythonic.json")

LITERALS = [
    *("True", "False", "None", "true", "false", "null"),
    *("0", "-0", "00", "7", "-12", "+3", "1_000", "0x1F", "-0o17", "0B101", "9007199254740993"),
    *("1.", ".5", "-0.0", "1.50", "007.5", "1e3", "2.E-7", "6.02e+23", "1_0.2_5"),
    *("''", '""', "'a'", '"it\'s"', r"'it\'s'", r"'\"'", "'é€😀'", "'a, b=(c)]'", "'#'"),
    *(r"'\a\b\f\n\r\t\v\\'", r"'\0\7\101\1018\777'", r"'\x41\u00e9\U0001F600'", r"'\d\/\é'"),
    *("'a\\\nb'", "'\t\x01'", r"r'\d\'\\'", r"R'\n'", "u'a'", "f'{{a}}'", r"rf'\{{'"),
    *("''''''", "'''a'b''c\n'''", '""""a" """', r"'''\''''", "'a' \"b\"", "'a''''b'''", "'' 'a'"),
    *("[]", "()", "{}", "[1,]", "(1)", "((1))", "(1,)", "('a' 'b')", "{1}", "{'a', 'b',}"),
    *("{'a': 1,}", "{2: 2, True: 3, None: 4, 1.5: 5}", "{('a'): (1)}"),
    *("([1], {'a': ()})", "{(1, 2)}", "[\n  1,  # One, or ']'.\n  2\n]"),
]

FAULTY = [
    *("", "x", "Paris", "1 2", "1+2", "1j", "1e", "0x", ".", "-", "_1", "-'a'", "-True", "..."),
    *("b'a'", "f'{a}'", "f'}'", r"'\x4'", r"'\U00110000'", "'a' 1", "g(1)", "'a"),
    *("[1", "[,]", "[1}", "(,)", "[1: 2]", "{1: }", "{: 1}", "{1: 2, 3}", "{1, 2: 3}"),
    *("{1: 2: 3}", "{[1]: 2}", "{(1, 2): 3}", "{**x}"),
]

OUTPUTS = [
    *("[f()]", "[f(), g()]", "[f(a=1),g(b=2,c=3)]", "[f(a=1, )]", "[f(a=1),\n g()\n]", "[f()]\n"),
    *("[f(a=1, b = 2)]", "[f(aé=1)]", "[f(a=1, a=2)]", "[f(a=1), m.g(b=[2]), h(c=f'')]"),
    *("", "Hello.", "[]", "[1, 2]", "[a, b]", "[f]", "[f(1)]", "[f(a)]", "[f('a')]", "[f (a=1)]"),
    *("[link](url)", "[see(note)] this", "f(a=1)", "Call [f(a=1)]", "[[f()]]", "[f(", "[é"),
    *("[f(a=1 b=2)]", "[f(a=1,, b=2)]"),
]


def random_value(dice: random.Random, depth: int) -> str:
    if depth == 0 or dice.random() < 0.4:
        return dice.choice(LITERALS)
    items = [random_value(dice, depth - 1) for _ in range(dice.randrange(4))]
    brackets = dice.choice(["[]", "()", "{}", "{:}"])
    if ":" in brackets:
        items = [f"'k{i}'{dice.choice([':', ' : '])}{item}" for i, item in enumerate(items)]
    end = dice.choice(["", ",", " "]) if items else ""
    return brackets[0] + dice.choice([",", ", ", " ,\n "]).join(items) + end + brackets[-1]


def random_output(dice: random.Random) -> str:
    def call(name: str) -> str:
        keys = "abc"[: dice.randrange(4)]
        return f"{name}({', '.join(f'{key}={random_value(dice, 2)}' for key in keys)})"

    return f"[{', '.join(map(call, 'fgh'[: dice.randint(1, 3)]))}]"


def load_parser(source: Path) -> Any:
    """Runs the parser's modules with stand-ins for all else that they import from vLLM."""
    protocol = MagicMock(
        ToolCall=SimpleNamespace,
        FunctionCall=SimpleNamespace,
        ExtractedToolCallInformation=SimpleNamespace,
    )
    for name in (
        *("openai.types.responses", "openai.types.responses.tool", "transformers"),
        *("partial_json_parser", "partial_json_parser.core.options"),
        *("vllm.entrypoints.openai.chat_completion.protocol", "vllm.exceptions", "vllm.logger"),
    ):
        sys.modules[name] = MagicMock()
    envs = MagicMock(VLLM_TOOL_PARSE_REGEX_TIMEOUT_SECONDS=None)
    sys.modules["vllm"] = MagicMock(envs=envs)
    sys.modules["vllm.envs"] = envs
    sys.modules["vllm.entrypoints.generate.base.protocol"] = protocol
    sys.modules["vllm.tool_parsers.abstract_tool_parser"] = MagicMock(ToolParser=object)
    for stem in ("utils", "pythonic_tool_parser"):
        name = f"vllm.tool_parsers.{stem}"
        spec = importlib.util.spec_from_file_location(name, source / f"vllm/tool_parsers/{stem}.py")
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return object.__new__(module.PythonicToolParser)


def main() -> None:
    if "VLLM_SOURCE" not in os.environ:
        sys.exit("Set VLLM_SOURCE to an unpacked source release of vLLM 0.36.")
    parser = load_parser(Path(os.environ["VLLM_SOURCE"]))
    warnings.simplefilter("ignore")  # Python warns of unknown escapes, and reads them.

    def read(text: str) -> dict[str, Any]:
        made = parser.extract_tool_calls(text, None).tool_calls
        return {"text": text, "calls": [[c.function.name, c.function.arguments] for c in made]}

    dice = random.Random(0)
    valid = [f"[f(a={literal})]" for literal in LITERALS]
    valid += [random_output(dice) for _ in range(100)]
    faulty = [f"[f(a={literal})]" for literal in FAULTY]
    cases = [read(text) for text in valid + faulty + OUTPUTS]
    # The parser swallows every exception, also one that a faulty stand-in causes.
    for case in cases[: len(valid) + len(faulty)]:
        assert bool(case["calls"]) == (case["text"] in valid), case
    OUTPUT.parent.mkdir(exist_ok=True)
    lines = (json.dumps(case, ensure_ascii=False) for case in cases)
    OUTPUT.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
