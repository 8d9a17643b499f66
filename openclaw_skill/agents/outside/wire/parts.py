"""What the three APIs have in common."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import default_tool_parser

Json = dict[str, Any]
Content = str | list[Json] | None


@dataclass
class ModelRequest:
    """Built part by part into a conversation that every provider accepts."""

    stream: bool
    system: str = ""
    messages: list[BaseMessage] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)  # in OpenAI's format
    namespaces: dict[str, str] = field(default_factory=dict)  # by tool, where the API groups tools

    def add_tool(self, name: str, description: str | None, parameters: Json) -> None:
        function = {"name": name, "description": description or "", "parameters": parameters}
        self.tools.append({"type": "function", "function": function})

    def add_text(self, role: str, content: Content) -> None:
        text, pictures = _text(content), _pictures(content)
        if role in ("system", "developer") and not self.messages:
            self.system = f"{self.system}\n\n{text}".strip()
        elif role == "assistant":
            self._reply().content += text  # type: ignore[operator]
        elif pictures:
            self.messages.append(HumanMessage([*pictures, {"type": "text", "text": text or "(a picture)"}]))
        elif text:
            self.messages.append(HumanMessage(text))

    def add_call(self, call_id: str, name: str, arguments: str) -> None:
        calls, broken = default_tool_parser(
            [{"id": call_id, "function": {"name": name, "arguments": arguments}}]
        )
        self._reply().tool_calls += calls
        self._reply().invalid_tool_calls += broken

    def add_result(self, call_id: str, content: Content, failed: bool = False) -> None:
        # Results must follow their calls directly, and most APIs take pictures from the user only.
        place = len(self.messages)
        while place and isinstance(self.messages[place - 1], HumanMessage):
            place -= 1
        result = ToolMessage(_text(content), tool_call_id=call_id, status="error" if failed else "success")
        self.messages.insert(place, result)
        self.add_text("user", _pictures(content))

    def _reply(self) -> AIMessage:
        if self.messages and isinstance(last := self.messages[-1], AIMessage):
            return last
        self.messages.append(reply := AIMessage(""))
        return reply


class Dialect(Protocol):
    def read(self, body: Json) -> ModelRequest: ...
    def whole(self, reply: AIMessage, request: ModelRequest) -> Json: ...
    def stream(self, reply: AIMessage, request: ModelRequest) -> Iterator[str]: ...


def calls_of(reply: AIMessage) -> list[tuple[str, str, str]]:
    """Id, name and arguments as text. Broken ones too, so that the program answers them in its own way."""
    valid = [(call["id"] or "", call["name"], json.dumps(call["args"])) for call in reply.tool_calls]
    return valid + [(c["id"] or "", c["name"] or "", c["args"] or "") for c in reply.invalid_tool_calls]


def tokens_of(reply: AIMessage) -> tuple[int, int]:
    """Input and output. The programs decide from these when to compact a conversation."""
    counted = reply.usage_metadata
    return (counted["input_tokens"], counted["output_tokens"]) if counted else (0, 0)


def event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _text(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(block["text"] for block in content or () if block.get("text"))


def _pictures(content: Content) -> list[Json]:
    urls = []
    for block in content if isinstance(content, list) else ():
        if image := block.get("image_url"):
            urls.append(image if isinstance(image, str) else image["url"])
        elif block["type"] == "image" and "data" in (source := block["source"]):
            urls.append(f"data:{source['media_type']};base64,{source['data']}")
    # A link would be fetched by the model's server, which is a way out of a sandbox without a network.
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls if url.startswith("data:")]
