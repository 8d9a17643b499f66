"""The agent whose model is trained: ours, or the user's own graph round the policy."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.agents import Agent, Episode, ModelAgent
from openclaw_skill.agents.own import OwnAgent
from openclaw_skill.agents.resolve import AgentLike
from openclaw_skill.errors import InputError
from openclaw_skill.redaction import describe

AgentFactory = Callable[[BaseChatModel], AgentLike]
_replies: ContextVar[list[BaseMessage]] = ContextVar("policy_replies")


@dataclass(frozen=True)
class Actor:
    factory: AgentFactory | None = None
    tools: Sequence[BaseTool] = ()
    system_prompt: str = ""

    def __post_init__(self) -> None:
        if self.factory is not None and (not callable(self.factory) or hasattr(self.factory, "invoke")):
            raise InputError("to be trained, `agent` must be a function that builds it from a chat model")

    @property
    def identity(self) -> object:
        return self.factory, [*map(convert_to_openai_tool, self.tools)], self.system_prompt

    def on(self, chat: BaseChatModel, name: str) -> Agent:
        if self.factory is None:
            return ModelAgent(chat, tools=self.tools, system_prompt=self.system_prompt, name=name)
        try:
            built = self.factory(chat.model_copy(update={"callbacks": [_Listener()]}))
        except Exception as error:
            raise InputError(f"`agent` could not be built from a chat model: {describe(error)}") from error
        if isinstance(built, str | BaseChatModel):
            raise InputError("`agent` must build an agent from the chat model, not return a model")
        return built if isinstance(built, Agent) else Overheard(built, name=name)


class Overheard(OwnAgent):
    """A graph may keep replies out of its output, as a planner's are. They are the policy's actions too."""

    def __init__(self, target: Any, *, name: str) -> None:
        super().__init__(target, name=name)
        self.replies: dict[int, list[BaseMessage]] = {}  # by repeat number, which differs within a batch

    async def run(self, episode: Episode) -> None:
        self.replies[episode.repeat] = []
        token = _replies.set(self.replies[episode.repeat])
        try:
            await super().run(episode)
        finally:
            _replies.reset(token)


class _Listener(BaseCallbackHandler):
    run_inline = True

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        if isinstance(generation := response.generations[0][0], ChatGeneration):
            _replies.get([]).append(generation.message)
