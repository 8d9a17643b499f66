"""Gemini. Its package already returns thought signatures, and stands in for those that are missing."""

from typing import Any

from openclaw_skill.models.providers.base import Outgoing, Provider


class Gemini(Provider):
    labels = ("google_genai",)

    def probe(self, chat: Any) -> None:
        chat.get_num_tokens("Hi")

    def prepare(self, call: Outgoing) -> None:
        if call.tools and not call.chat.use_interactions_api:
            call.options["tools"] = list(map(_declared, call.tools))


def _declared(tool: Any) -> Any:
    """With its JSON Schema whole. The package cuts one down to a subset, in ways that Gemini may refuse."""
    from google.genai.types import FunctionDeclaration

    if not isinstance(tool, dict) or not (function := tool.get("function")):
        return tool
    schema = function.get("parameters") or {}
    return FunctionDeclaration(
        name=function["name"],
        description=function.get("description") or None,
        parameters_json_schema=schema if schema.get("properties") else None,
    )
