"""A scripted chat model."""

import asyncio
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from openclaw_skill.bridge import run_sync
from openclaw_skill.models import Patience

IMPATIENT = Patience(first_delay=0.001)
_call_ids = itertools.count()


class Scripted(BaseChatModel):
    """Replies with `script(messages)`: text or an AIMessage, sync or async. Its name is its identity."""

    script: Callable[..., Any]
    model: str = "scripted"
    calls: list = Field(default_factory=list)
    bound_tools: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    @property
    def _identifying_params(self):
        return {"model": self.model}

    def bind_tools(self, tools, **_):
        self.bound_tools[:] = map(convert_to_openai_tool, tools)
        return self

    async def _agenerate(self, messages, stop=None, run_manager=None, **_):
        self.calls.append(messages)
        await asyncio.sleep(0)
        reply = self.script(messages)
        reply = await reply if inspect.isawaitable(reply) else reply
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)]
        )

    def _generate(self, messages, stop=None, run_manager=None, **_):
        return run_sync(self._agenerate(messages))


def tool_call(name, /, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call-{next(_call_ids)}"}])


def text_of(messages):
    return "\n".join(message.text for message in messages)
