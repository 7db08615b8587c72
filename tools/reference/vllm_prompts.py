"""Makes a chat completion's prompt with vLLM's own code, from the source release in $VLLM_SOURCE.

vLLM cannot be imported without its engine, so only the definitions that shape a prompt are run.
Its validation of messages is not among them. That would move the keys of a past call into the
order `id`, `function` (`arguments`, `name`), `type`, whereas Lockstep keeps the client's order.
"""

import __future__

import ast
import copy
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, ConfigDict

Object = dict[str, Any]

ABSENT_PACKAGES = {"vllm", "openai", "openai_harmony", "PIL", "fastapi", "regex"}


class RefusalError(Exception):
    """Stands in for the error that vLLM answers with a 400."""


class OpenModel(BaseModel):
    model_config = ConfigDict(extra="allow")


def is_available_import(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return node.names[0].name.split(".")[0] not in ABSENT_PACKAGES
    if not isinstance(node, ast.ImportFrom) or node.level:
        return False
    return (node.module or "").split(".")[0] not in ABSENT_PACKAGES


def defined_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return None


def check_swallowed_exception(_: str) -> None:
    """vLLM gives up on some templates by an assertion. All else is this module's fault."""
    if not isinstance(sys.exception(), AssertionError):
        raise


def load(module: str, names: str = "", methods: str = "", **given: Any) -> Any:
    """Runs a module's functions, its other `names`, and `methods` as plain functions."""
    if "VLLM_SOURCE" not in os.environ:
        sys.exit("Set VLLM_SOURCE to an unpacked source release of vLLM 0.36.")
    path = Path(os.environ["VLLM_SOURCE"], "vllm", module)
    tree = ast.parse(path.read_text("utf-8"))
    body = [
        node
        for node in tree.body
        if is_available_import(node)
        or isinstance(node, ast.FunctionDef)
        or defined_name(node) in names.split()
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name in methods.split():
            node.decorator_list = []
            body.append(node)
    logger = SimpleNamespace(exception=check_swallowed_exception)
    logger.warning = logger.info_once = lambda *_: None
    scope = {"__name__": __name__, "logger": logger, "VLLMValidationError": RefusalError, **given}
    exec(compile(ast.Module(body, []), path, "exec", __future__.annotations.compiler_flag), scope)
    for value in scope.values():
        if isinstance(value, type) and issubclass(value, OpenModel):
            value.model_rebuild(_types_namespace=scope)
    return SimpleNamespace(**scope)


class Renderer:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.model = SimpleNamespace(multimodal_config=None, enable_prompt_embeds=False)
        parser = SimpleNamespace(model_config=self.model, mm_placeholder_storage=dict)
        no_media = SimpleNamespace(create_parser=lambda **_: parser, resolve_items=lambda: ({}, {}))
        self.messages = load(
            "renderers/chat_utils/chat_message.py",
            "_TextParser _RefusalParser _ThinkParser _AssistantParser _ToolParser MM_PARSER_MAP "
            "PART_TYPES_TO_SKIP_NONE_CONTENT TEXT_PART_TYPES _CLAUDE_CODE_BILLING_HEADER",
            _KNOWN_CONTENT_PART_FIELDS={"type", "text", "refusal", "thinking"},
            MultiModalItemTracker=lambda *_, **__: no_media,
            ContentPart=object,
            ConversationMessage=dict,
            ChatCompletionContentPartTextParam=dict,
            ChatCompletionContentPartRefusalParam=dict,
            CustomThinkCompletionContentParam=dict,
            ChatCompletionAssistantMessageParam=dict,
            ChatCompletionToolMessageParam=dict,
        )
        self.jinja = load(
            "renderers/hf.py",
            "AssistantTracker _cached_resolve_chat_template_kwargs",
            supports_kw=load("utils/func_utils.py").supports_kw,
        )
        # The template is always given, so there is none to look for.
        scope = self.jinja.safe_apply_chat_template.__globals__
        scope["resolve_chat_template"] = lambda _, chat_template, **__: chat_template
        params = load("renderers/params.py", "ChatParams", merge_media_io_kwargs=lambda *_: None)
        base = "entrypoints/generate/base/protocol.py"
        function = load(base, "FunctionDefinition", OpenAIBaseModel=OpenModel).FunctionDefinition
        self.protocol = load(
            "entrypoints/openai/chat_completion/protocol.py",
            "ChatCompletionToolsParam",
            "_normalize_messages_before build_chat_params",
            OpenAIBaseModel=OpenModel,
            FunctionDefinition=function,
            ChatParams=params.ChatParams,
            merge_kwargs=params.merge_kwargs,
        )
        self.resolve = load(
            "renderers/base.py", methods="resolve_chat_params", merge_kwargs=params.merge_kwargs
        ).resolve_chat_params

    def content_format(self, template: str) -> str:
        return str(self.jinja._detect_content_format(template, default="string"))

    def template_arguments(self, template: str, body: Object) -> Object:
        unset = "chat_template_kwargs documents media_io_kwargs reasoning_effort response_format"
        defaults: Object = dict.fromkeys([*unset.split(), "tools", "tool_choice"])
        defaults |= {"add_generation_prompt": True, "continue_final_message": False}
        request = SimpleNamespace(
            **defaults | body, chat_template=template, parallel_tool_calls=True
        )
        read_tool = self.protocol.ChatCompletionToolsParam.model_validate
        tools = [read_tool(tool).model_dump() for tool in request.tools or []]
        params = self.resolve(
            SimpleNamespace(chat_template_config=None),
            self.protocol.build_chat_params(request),
            template_kwargs={"tools": tools or None, "tokenize": False},
        )
        return dict(params.get_apply_chat_template_kwargs())

    def render(self, template: str, request: Object) -> str | None:
        """Returns None if vLLM refuses the request."""
        body = self.protocol._normalize_messages_before(None, copy.deepcopy(request))
        try:
            messages, _, _ = self.messages.parse_chat_messages(
                body["messages"], self.model, self.content_format(template)
            )
            arguments = self.template_arguments(template, body)
            apply = self.jinja.safe_apply_chat_template
            return str(apply(self.model, self.tokenizer, messages, **arguments))
        except RefusalError:
            return None
