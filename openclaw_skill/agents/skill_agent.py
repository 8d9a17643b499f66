"""An agent that uses skills, as a compiled graph."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRetryMiddleware
from langchain_core.embeddings import Embeddings
from langchain_core.exceptions import ModelError
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph

from openclaw_skill.agents.chooser import SourceLike
from openclaw_skill.agents.middleware import SkillMiddleware
from openclaw_skill.agents.on_demand import OnDemandSkillMiddleware
from openclaw_skill.agents.staged_middleware import StagedSkillMiddleware
from openclaw_skill.agents.tool_loop import MAX_TURNS, ToolLoop
from openclaw_skill.agents.workspaces import SandboxLike
from openclaw_skill.errors import InputError
from openclaw_skill.models import ModelLike, resolve_model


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
    **options: Any,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A tool-calling agent that works alone, or as a node of any graph whose state has `messages`.

    It sends the model exactly what a rollout did. `verify` is for `mode="stages"`, and `options`
    (`system_prompt`, `checkpointer`, `store`, `state_schema` and so on) go to `create_agent`.
    """
    if max_turns < 1:
        raise InputError(f"max_turns must be at least 1, not {max_turns}")
    shared: dict[str, Any] = {"sandbox": sandbox, "embeddings": embeddings}
    if mode == "prompt":
        skilled = SkillMiddleware(skills, **shared)
    elif mode == "on_demand":
        skilled = OnDemandSkillMiddleware(skills, **shared)
    elif mode == "stages":
        skilled = StagedSkillMiddleware(skills, verify=verify, max_turns=max_turns, **shared)
    else:
        raise InputError(f"unknown mode {mode!r}: use prompt, on_demand or stages")
    # After the user's, so that middleware which replaces the system prompt cannot drop the skills.
    stack = [ToolLoop(skilled, max_turns), *middleware, skilled]
    if isinstance(model, str):  # a spec's client has no retries of its own, since a run does those
        stack.append(ModelRetryMiddleware(retry_on=_is_passing, on_failure="error", initial_delay=0.5))
    return create_agent(resolve_model(model), tools, middleware=stack, **options)


def _is_passing(error: Exception) -> bool:
    return isinstance(error, ModelError) and error.is_retryable
