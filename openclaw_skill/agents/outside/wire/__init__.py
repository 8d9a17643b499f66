"""The model APIs that the programs speak, translated to and from LangChain messages."""

from openclaw_skill.agents.outside.wire import anthropic, chat, responses
from openclaw_skill.agents.outside.wire.parts import Dialect, ModelRequest

__all__ = ["DIALECTS", "Dialect", "ModelRequest"]

DIALECTS: dict[str, Dialect] = {
    "/v1/chat/completions": chat,  # OpenClaw
    "/v1/responses": responses,  # Codex
    "/v1/messages": anthropic,  # Claude Code
}
