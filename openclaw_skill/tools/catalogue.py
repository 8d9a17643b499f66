"""The tools by name: their schemas, and LangChain tools bound to a sandbox."""

import inspect
from collections.abc import Iterable
from copy import deepcopy
from functools import cache
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.json_schema import dereference_refs
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from openclaw_skill.errors import InputError
from openclaw_skill.sandboxes import Sandbox
from openclaw_skill.tools.base import SandboxTool, ToolUse, Workbench, clip, printable
from openclaw_skill.tools.commands import BACKGROUND_ARGUMENTS, Exec, Process
from openclaw_skill.tools.files import EditFile, List, Read, Write
from openclaw_skill.tools.memory import MemoryGet, MemorySearch
from openclaw_skill.tools.patch import ApplyPatch
from openclaw_skill.tools.records import Cron, Message
from openclaw_skill.tools.web import WebFetch, WebSearch

_CALLS: dict[str, type[ToolUse]] = {
    call.name: call
    for group in (
        (Read, Write, EditFile, Exec),
        (ApplyPatch, Process, List, MemorySearch, MemoryGet, Cron, Message),
        (WebFetch, WebSearch),
    )
    for call in group
}
WORKSPACE_TOOLS = ("read", "write", "edit", "exec")
NETWORK_TOOLS = ("web_fetch", "web_search")
ALL_TOOLS = tuple(_CALLS)


def sandbox_tools(
    sandbox: Sandbox,
    names: Iterable[str] = WORKSPACE_TOOLS,
    *,
    network: bool = False,
    search: BaseTool | None = None,
    caller: str = "",
) -> list[BaseTool]:
    """OpenClaw's tools, working in `sandbox`.

    The network tools are left out unless `network` is on. `web_search` also needs `search`, which is any
    LangChain search tool. The calls of one `caller` run one at a time.
    """
    absent = NETWORK_TOOLS if not network else () if search else ("web_search",)
    offered = [name for name in _known(names) if name not in absent]
    bench = Workbench(sandbox, "process" in offered, search, caller)
    functions = [_function(name, bench.background) for name in offered]
    return [
        SandboxTool(
            name=function["name"],
            description=function["description"],
            args_schema=function["parameters"],
            response_format="content_and_artifact",
            handle_tool_error=lambda error: printable(clip(f"Error: {error}")),
            call=_CALLS[function["name"]],
            bench=bench,
        )
        for function in functions
    ]


def tool_schemas(names: Iterable[str] = WORKSPACE_TOOLS) -> list[dict[str, Any]]:
    """These tools as a model sees them, in OpenAI's format."""
    known = _known(names)
    return [{"type": "function", "function": deepcopy(_function(name, "process" in known))} for name in known]


def _known(names: Iterable[str]) -> list[str]:
    unique = list(dict.fromkeys(names))
    for name in unique:
        if name not in _CALLS:
            raise InputError(f"unknown tool {name!r}: the tools are {', '.join(ALL_TOOLS)}")
    return unique


class _Brief(GenerateJsonSchema):
    """Schemas without titles, defaults and bounds, which small models copy into their calls."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def update_with_validations(self, *_: object, **__: object) -> None:
        pass

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


@cache
def _function(name: str, background: bool) -> dict[str, Any]:
    parameters = dereference_refs(_CALLS[name].model_json_schema(schema_generator=_Brief))
    parameters.pop("$defs", None)
    if name == "exec" and not background:
        for argument in BACKGROUND_ARGUMENTS:
            del parameters["properties"][argument]
    return {"name": name, "description": inspect.getdoc(_CALLS[name]), "parameters": parameters}
