"""What the strict servers have in common."""

import hashlib
import json
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage


class Refusal(Exception):
    """A request that breaks one of the provider's rules."""

    def __init__(self, message, status=400, **details):
        super().__init__(message)
        self.status, self.details = status, details


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


def seal(*values):
    """Stands for a signature, which only the server that made it can check."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def tokens(value):
    return len(value if isinstance(value, str) else json.dumps(value)) // 4 + 1


def text_in(content):
    if isinstance(content, list):
        return "".join(block.get("text") or "" for block in content)
    return content or ""


@dataclass
class Exchange:
    """One request, for its dialect to read and answer."""

    server: object
    model: str
    body: dict
    path: str
    usage: dict = field(default_factory=dict)

    def ask(self, messages):
        """The script's reply, as text and (name, arguments) pairs. Arguments may be unreadable text."""
        _check_results(messages)
        self.server.conversations.append(messages)
        reply = self.server.script(messages)
        reply = AIMessage(reply) if isinstance(reply, str) else reply
        calls = [*reply.tool_calls, *reply.invalid_tool_calls]
        return reply.text, [(call["name"], call["args"]) for call in calls]


def said(text, calls):
    return AIMessage(text, tool_calls=[{"id": id_, "name": name, "args": args} for id_, name, args in calls])


def _check_results(messages):
    # Every API wants each call answered at once, and no other result:
    # platform.claude.com/docs/en/agents-and-tools/tool-use
    # developers.openai.com/api/docs/guides/function-calling
    waiting = []
    for message in messages:
        if message.type == "tool":
            require(message.tool_call_id in waiting, f"no tool call has the id {message.tool_call_id}")
            waiting.remove(message.tool_call_id)
        else:
            require(not waiting, f"tool calls without results: {waiting}")
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    require(not waiting and messages[-1].type != "ai", "the conversation must end with a user's turn")
