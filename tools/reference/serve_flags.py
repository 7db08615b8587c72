"""Lists the flags of `vllm serve`, by reading the source that declares them. None of it runs.

VLLM_SOURCE names an unpacked source release of vLLM 0.36, such as tools/fetch_source.py makes. Each
line of the output has how a flag takes values, its name, and its other names.
"""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

OUTPUT = Path("tests/fixtures/serve_flags.txt")

Fields = dict[str, ast.expr]  # The annotation of each field of a class.


def read_classes(modules: list[ast.Module]) -> dict[str, Fields]:
    return {
        node.name: {
            ast.unparse(line.target): line.annotation
            for line in node.body
            if isinstance(line, ast.AnnAssign)
        }
        for module in modules
        for node in module.body
        if isinstance(node, ast.ClassDef)
    }


def kind_of_field(annotation: ast.expr) -> str:
    """Follows `_compute_kwargs`, for which the alternatives of a union decide."""
    types = {part.strip().partition("[")[0] for part in ast.unparse(annotation).split("|")}
    if "bool" in types and "str" not in types:
        return "toggle"
    return "list" if types & {"list", "set", "tuple"} else "value"


def kind_of_call(call: ast.Call, configs: dict[str, Fields]) -> str:
    """`configs` has the fields behind each variable that holds the result of `get_kwargs`."""
    for keyword in call.keywords:
        if keyword.arg == "action":
            return "switch" if "store_true" in ast.unparse(keyword.value) else "toggle"
        for node in ast.walk(keyword.value) if keyword.arg is None else ():
            if isinstance(node, ast.Subscript) and ast.unparse(node.value) in configs:
                return kind_of_field(configs[ast.unparse(node.value)][ast.literal_eval(node.slice)])
    return "value"


def declared_flags(module: ast.Module, classes: dict[str, Fields]) -> Iterator[list[str]]:
    configs = {
        ast.unparse(node.targets[0]): classes.get(ast.unparse(node.value.args[0]), {})
        for node in ast.walk(module)
        if isinstance(node, ast.Assign)
        and isinstance(node.value, ast.Call)
        and ast.unparse(node.value.func) == "get_kwargs"
    }
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".add_argument"):
            names = [str(name.value) for name in node.args if isinstance(name, ast.Constant)]
            if names and names[0].startswith("--"):
                yield [kind_of_call(node, configs), *names]


def main() -> None:
    package = Path(os.environ["VLLM_SOURCE"], "vllm")
    paths = [package / "engine/arg_utils.py", package / "entrypoints/common/cli_args.py"]
    commands = [ast.parse(path.read_text()) for path in paths]
    configs = [ast.parse(path.read_text()) for path in (package / "config").glob("*.py")]
    classes = read_classes(configs + commands)

    flags = [flag for module in commands for flag in declared_flags(module, classes)]
    # The front end makes a flag of each of its fields.
    for field, annotation in (classes["BaseFrontendArgs"] | classes["FrontendArgs"]).items():
        flags.append([kind_of_field(annotation), "--" + field.replace("_", "-")])
    OUTPUT.write_text("".join(" ".join(flag) + "\n" for flag in sorted(flags, key=lambda f: f[1])))


if __name__ == "__main__":
    main()
