"""An agent that uses skills, as a compiled graph."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, Unpack

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRetryMiddleware
from langchain.agents.structured_output import ResponseFormat
from langchain_core.embeddings import Embeddings
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langgraph.cache.base import BaseCache
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from openclaw_skill.agents.chooser import SourceLike
from openclaw_skill.agents.loop_middleware import LoopMiddleware
from openclaw_skill.agents.middleware import SkillMiddleware
from openclaw_skill.agents.on_demand import OnDemandSkillMiddleware
from openclaw_skill.agents.staged_middleware import StagedSkillMiddleware
from openclaw_skill.agents.tool_loop import MAX_TURNS
from openclaw_skill.agents.workspaces import SandboxLike
from openclaw_skill.errors import InputError
from openclaw_skill.models import ModelLike, resolve_model
from openclaw_skill.models.failures import is_outage, permanent_failure
from openclaw_skill.options import checked


class CreateAgentOptions(TypedDict, total=False):
    """Passed on to LangChain's `create_agent`, which explains them."""

    system_prompt: str | SystemMessage | None
    response_format: ResponseFormat[Any] | type | dict[str, Any] | None
    state_schema: type[AgentState[Any]] | None
    context_schema: type | None
    checkpointer: Checkpointer
    store: BaseStore | None
    cache: BaseCache[Any] | None
    interrupt_before: list[str] | None
    interrupt_after: list[str] | None
    transformers: Sequence[Callable[..., Any]] | None
    name: str | None
    debug: bool


@checked
def skill_agent(
    model: ModelLike,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] = (),
    *,
    skills: SourceLike = None,
    mode: Literal["prompt", "on_demand", "stages"] = "prompt",
    sandbox: SandboxLike | None = None,
    embeddings: Embeddings | None = None,
    verify: bool = True,
    max_turns: int = MAX_TURNS,
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = (),
    **options: Unpack[CreateAgentOptions],
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A tool-calling agent that works alone, or as a node of any graph whose state has `messages`.

    It sends the model exactly what a rollout did.

    Args:
        model: A chat model or a spec.
        tools: The agent's own tools.
        skills: A folder, a library, a LangGraph store or `Skill` objects.
        mode: Skills in the prompt, loaded by the model on demand, or a path's one stage at a time.
        sandbox: A name, provider or open sandbox. It adds the workspace tools, and holds skills' scripts.
        embeddings: Any LangChain embeddings, to rank skills by in place of our own model.
        verify: Whether each stage is checked before the next, with `mode="stages"`.
        max_turns: Model calls for one prompt.
        middleware: Your own, which runs before the skills are added.
        options: `system_prompt`, `checkpointer`, `store` and the rest of `CreateAgentOptions`.
    """
    if max_turns < 1:
        raise InputError(f"max_turns must be at least 1, not {max_turns}")
    if mode == "prompt":
        skilled = SkillMiddleware(skills, sandbox=sandbox, embeddings=embeddings)
    elif mode == "on_demand":
        skilled = OnDemandSkillMiddleware(skills, sandbox=sandbox, embeddings=embeddings)
    elif mode == "stages":
        skilled = StagedSkillMiddleware(
            skills, verify=verify, max_turns=max_turns, sandbox=sandbox, embeddings=embeddings
        )
    else:
        raise InputError(f"unknown mode {mode!r}: use prompt, on_demand or stages")
    # After the user's, so that middleware which replaces the system prompt cannot drop the skills.
    stack = [LoopMiddleware(skilled, max_turns), *middleware, skilled]
    if isinstance(model, str):  # a spec's client has no retries of its own, since a run does those
        stack.append(ModelRetryMiddleware(retry_on=_is_passing, on_failure="error", initial_delay=0.5))
    # A rollout sends no empty system message.
    given: dict[str, Any] = {**options, "system_prompt": options.get("system_prompt") or None}
    return create_agent(resolve_model(model), tools, middleware=stack, **given)


def _is_passing(error: Exception) -> bool:
    return is_outage(error) and not permanent_failure(error, "")
