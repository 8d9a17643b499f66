"""Trajectories joined into one, and written down as a worked example."""

import json
from collections.abc import Sequence
from itertools import groupby

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall

from openclaw_skill.graphs.running import prompt
from openclaw_skill.models.structured import visible_text
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks.transcript import shorten

_REQUEST_CHARACTERS = 1000
_CALL_CHARACTERS = 2000


def stitch(request: BaseMessage, parts: Sequence[Sequence[BaseMessage]]) -> list[BaseMessage]:
    """tau*: the steps' trajectories as one answer to the whole request.

    The steps' own prompts go. A reply that closed a step opens the next, or it would teach stopping early.
    """
    if len(parts) == 1:
        return list(parts[0])
    stitched = [request]
    for message in (message for part in parts for message in part if not isinstance(message, HumanMessage)):
        last = stitched[-1]
        if isinstance(message, AIMessage) and isinstance(last, AIMessage):
            text = "\n\n".join(filter(None, [last.text, message.text]))
            stitched[-1] = AIMessage(text, tool_calls=message.tool_calls)
        else:
            stitched.append(message)
    return stitched


def worked_example(request: str, messages: Sequence[BaseMessage], show_answer: bool, scrub: Scrubber) -> str:
    """The request and what the agent did about it, without the results.

    Each part is scrubbed before it is cut, since half of a key would not be recognised.
    """
    replies = [message for message in messages if isinstance(message, AIMessage)]
    calls = [call for reply in replies for call in reply.tool_calls]
    blocks = []
    for is_command, run in groupby(calls, _is_command):
        written = [shorten(scrub(_written(call)), _CALL_CHARACTERS) for call in run]
        text = "\n".join(line for line, _ in groupby(written))  # small models repeat their last call
        fence = "`" * max(3, 1 + max((len(list(g)) for char, g in groupby(text) if char == "`"), default=0))
        blocks.append(f"{fence}{'bash' if is_command else ''}\n{text}\n{fence}")
    if replies and (show_answer or not calls):
        blocks.append(f"Answer: {shorten(scrub(visible_text(replies[-1])), _CALL_CHARACTERS)}")
    return prompt(
        __package__, "example", request=shorten(scrub(request), _REQUEST_CHARACTERS), work="\n".join(blocks)
    )


def _is_command(call: ToolCall) -> bool:
    return call["name"] == "exec" and list(call["args"]) == ["command"]


def _written(call: ToolCall) -> str:
    if _is_command(call):
        return str(call["args"]["command"]).strip()
    return f"{call['name']} {json.dumps(call['args'], ensure_ascii=False)}"
