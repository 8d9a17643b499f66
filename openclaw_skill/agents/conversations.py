"""Which workspace a conversation has.

Callers choose message ids and thread ids, and use them again. So each reply carries a random ticket that
we made, and a conversation without one, such as a thread that was deleted, starts with an empty workspace.
"""

import secrets
import threading
from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

WORKSPACE_KEY = "skill_workspace"


class WorkspaceState(AgentState[Any]):
    """The ticket again, for a thread whose replies were trimmed or summarized away."""

    skill_workspace: NotRequired[Annotated[str, PrivateStateAttr, lambda _, latest: latest]]


class Tickets:
    """A ticket is `workspace.turn`."""

    def __init__(self) -> None:
        self._continued: set[str] = set()
        self._lock = threading.Lock()

    def for_reply(self, state: Mapping[str, Any]) -> str:
        ticket, messages = _ticket(state), state["messages"]
        is_new_request = bool(messages) and isinstance(messages[-1], HumanMessage)
        if ticket and (_thread() is not None or not is_new_request):
            return ticket
        # With no thread, callers may share a history. Only the first to continue it gets its files.
        with self._lock:
            inherits = ticket and ticket not in self._continued
            self._continued.add(ticket)
        return f"{_workspace(ticket) if inherits else secrets.token_hex(16)}.{secrets.token_hex(4)}"


def conversation_id(state: Mapping[str, Any]) -> str:
    thread = _thread()
    if thread is not None and not get_config()["configurable"].get(CONFIG_KEY_CHECKPOINTER):
        return repr([thread])  # nothing keeps its messages, so the id is all there is
    return repr([thread, _workspace(_ticket(state)) or secrets.token_hex(16)])


def _thread() -> str | None:
    thread = get_config().get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


def _ticket(state: Mapping[str, Any]) -> str:
    replies = (message for message in reversed(state["messages"]) if isinstance(message, AIMessage))
    tickets = (reply.response_metadata.get(WORKSPACE_KEY) for reply in replies)
    return str(next(filter(None, tickets), state.get(WORKSPACE_KEY, "")))


def _workspace(ticket: str) -> str:
    return ticket.partition(".")[0]
