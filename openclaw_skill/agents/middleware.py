"""Skills for `create_agent` and deepagents."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    TracePolicy,
    omit_payload,
)
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.types import Command

from openclaw_skill.agents.chooser import SkillChooser, SourceLike, requests_in, versions_of
from openclaw_skill.agents.prompt import render_skills
from openclaw_skill.agents.trial import current_trial
from openclaw_skill.agents.workspaces import SandboxLike, Workspaces
from openclaw_skill.bridge import run_sync
from openclaw_skill.sandboxes import SKILLS_DIR
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.tools import WORKSPACE_TOOLS, sandbox_tools, tool_schemas

Request = ModelRequest[Any]
Response = ModelResponse[Any]
ToolResult = ToolMessage | Command[Any]


class SkillMiddleware(AgentMiddleware[Any, Any, Any]):
    """Puts the bodies of the current request's skills in the system prompt. It adds no model call.

    Each reply's `response_metadata["skills"]` maps their names to their versions. A `sandbox` adds the
    workspace tools, and holds the skills' scripts. Without one, their references are in the prompt.
    """

    trace_policy = TracePolicy(process_inputs=omit_payload)  # the model's own span has the prompt

    def __init__(
        self,
        skills: SourceLike = None,
        *,
        sandbox: SandboxLike | None = None,
        embeddings: Embeddings | None = None,
    ) -> None:
        self.chooser = SkillChooser(skills, embeddings)
        self.workspaces = None if sandbox is None else Workspaces(sandbox)

    @property
    def problems(self) -> Mapping[str, str]:
        """Why each broken skill was left out of the latest model call, by its place."""
        return self.chooser.source.problems

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        request, used = self._prepare(request)
        return _recording(handler(request), used)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        request, used = await asyncio.to_thread(self._prepare, request)
        return _recording(await handler(request), used)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return (
            self._use_workspace(request) if self._is_for_workspace(request) else handler(_in_trial(request))
        )

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if self._is_for_workspace(request):
            return await asyncio.to_thread(self._use_workspace, request)
        return await handler(_in_trial(request))

    def show(self, request: Request) -> tuple[Request, Sequence[Skill]]:
        """The request with skills in it, and which those are."""
        skills = self.skills_for(request.messages)
        return with_instructions(request, self.render(skills)), skills

    def skills_for(self, messages: Sequence[BaseMessage]) -> SkillSet:
        return self.chooser.choose(requests_in(messages))

    def skills_in_use(self, messages: Sequence[BaseMessage]) -> Sequence[Skill]:
        """The skills whose files must be in the sandbox."""
        return self.skills_for(messages)

    def render(self, skills: Sequence[Skill]) -> str:
        trial = current_trial.get()
        can_open_files = trial.sandbox and trial.tools if trial else self.workspaces
        return render_skills(skills, files_at=SKILLS_DIR if can_open_files else None)

    def added_tools(self) -> Sequence[BaseTool | dict[str, Any]]:
        if trial := current_trial.get():
            return trial.tools
        return tool_schemas() if self.workspaces else ()

    def _prepare(self, request: Request) -> tuple[Request, Sequence[Skill]]:
        if added := self.added_tools():
            tools = {tool_name(tool): tool for tool in (*added, *request.tools)}
            request = request.override(tools=list(tools.values()))
        if trial := current_trial.get():
            trial.in_middleware = True
        return self.show(request)

    def _is_for_workspace(self, request: ToolCallRequest) -> bool:
        is_ours = request.tool is None and request.tool_call["name"] in WORKSPACE_TOOLS
        return is_ours and self.workspaces is not None and current_trial.get() is None

    def _use_workspace(self, request: ToolCallRequest) -> ToolMessage:
        messages, workspaces = request.state["messages"], self.workspaces
        conversation, skills = conversation_id(messages), self.skills_in_use(messages)
        assert workspaces is not None

        async def use(call: ToolCall) -> ToolMessage:
            async with workspaces.use(conversation, skills) as sandbox:
                return await sandbox_tools(sandbox, [call["name"]])[0].ainvoke(call)

        return run_sync(use(request.tool_call))


def with_instructions(request: Request, text: str) -> Request:
    if not text:
        return request
    own = request.system_message
    if own is None or not own.content:
        return request.override(system_message=SystemMessage(text))
    # Blocks stay as they are, since they may carry a provider's cache marks.
    block = {"type": "text", "text": f"\n\n{text}"}
    content = f"{own.content}\n\n{text}" if isinstance(own.content, str) else [*own.content, block]
    return request.override(system_message=own.model_copy(update={"content": content}))


def conversation_id(messages: Sequence[BaseMessage]) -> str:
    thread = get_config().get("configurable", {}).get("thread_id")
    return f"message {messages[0].id}" if thread is None else f"thread {thread}"


def tool_name(tool: BaseTool | dict[str, Any]) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    return tool.get("function", tool).get("name") or tool.get("type") or str(tool)


def _in_trial(request: ToolCallRequest) -> ToolCallRequest:
    """A rollout's own tools were not there when the graph was built."""
    trial = current_trial.get()
    if trial is None or request.tool is not None:
        return request
    tool = next((tool for tool in trial.tools if tool.name == request.tool_call["name"]), None)
    return request.override(tool=tool) if tool else request


def _recording(response: Response, skills: Sequence[Skill]) -> Response:
    for message in response.result:
        if isinstance(message, AIMessage):
            message.response_metadata = {**message.response_metadata, "skills": versions_of(skills)}
    return response
