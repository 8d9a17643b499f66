"""Skills for `create_agent` and deepagents."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    TracePolicy,
    omit_payload,
)
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command
from pydantic import ValidationError

from openclaw_skill.agents.chooser import SkillChooser, SourceLike, requests_in
from openclaw_skill.agents.conversations import WORKSPACE_KEY, WorkspaceState, conversation_id
from openclaw_skill.agents.fixtures import Fixture
from openclaw_skill.agents.prompt import preceded_by
from openclaw_skill.agents.skill_reader import (
    READER,
    READER_SCHEMA,
    can_bind_tools,
    present_skills,
    skill_reader,
)
from openclaw_skill.agents.threads import additions_to, record_of
from openclaw_skill.agents.trial import SkillTrial, current_trial
from openclaw_skill.agents.workspaces import SandboxLike, Workspaces, install_skills
from openclaw_skill.bridge import in_thread, run_sync
from openclaw_skill.models.misshapen import recover_reply
from openclaw_skill.models.providers import adapted
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.tools import WORKSPACE_TOOLS, sandbox_tools, tool_schemas
from openclaw_skill.tools.base import SandboxTool

Request = ModelRequest[Any]
Response = ModelResponse[Any]
Recorded = Response | ExtendedModelResponse[Any]
ToolResult = ToolMessage | Command[Any]


class SkillMiddleware(AgentMiddleware[Any, Any, Any]):
    """Puts the bodies of the current request's skills in the prompt. It adds no model call.

    A thread's first skills go in the system prompt, and later ones in front of their request. Each reply's
    `response_metadata["skills"]` maps their names to their versions.

    Args:
        skills: A folder, a library, a LangGraph store or `Skill` objects.
        sandbox: A name, provider or open sandbox. It adds the workspace tools, and holds skills' scripts.
        embeddings: Any LangChain embeddings, to rank skills by in place of our own model.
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
        if self.workspaces:
            self.state_schema = WorkspaceState

    @property
    def problems(self) -> Mapping[str, str]:
        """Why each broken skill was left out of the latest model call, by its place."""
        return self.chooser.source.problems

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Recorded:
        request, used = self._prepare(request)
        if (trial := current_trial.get()) and trial.sandbox:
            run_sync(install_skills(trial.sandbox, used, trial.installed))
        try:
            response = handler(request)
        except ValidationError as error:
            response = Response([recover_reply(error)])
        return self._recorded(request, response, used)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Recorded:
        request, used = await in_thread(self._prepare, request)
        if (trial := current_trial.get()) and trial.sandbox:
            await install_skills(trial.sandbox, used, trial.installed)
        try:
            response = await handler(request)
        except ValidationError as error:
            response = Response([recover_reply(error)])
        return self._recorded(request, response, used)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        if self._is_for_workspace(request):
            return self._use_workspace(request)
        return handler(self.with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if self._is_for_workspace(request):  # not in the loop's own threads, which slow commands would use up
            return await in_thread(self._use_workspace, request)
        return await handler(self.with_tool(request))

    def show(self, request: Request) -> tuple[Request, Sequence[Skill]]:
        """The request with skills in it, and which those are."""
        skills, shown = self.skills_for(request.messages), request
        messages: list[Any] = list(request.messages)
        for addition in additions_to(messages, skills, self.chooser.named):
            equipped, text = self.present(request, addition.skills)
            shown = shown.override(tools=max(shown.tools, equipped.tools, key=len))
            if (place := addition.place) is None:
                shown = with_instructions(shown, text)
            else:
                text = "\n\n".join(filter(None, [addition.note, text]))
                messages[place] = preceded_by(text, messages[place])
        return shown.override(messages=messages), skills

    def skills_for(self, messages: Sequence[BaseMessage]) -> SkillSet:
        return self.chooser.choose(requests_in(messages))

    def skills_in_use(self, messages: Sequence[BaseMessage]) -> Sequence[Skill]:
        """The skills whose files must be in the sandbox."""
        additions = additions_to(messages, self.skills_for(messages), self.chooser.named)
        return [skill for addition in additions for skill in addition.skills]

    def present(self, request: Request, skills: Sequence[Skill]) -> tuple[Request, str]:
        """The request with the tool that these skills need, if any, and their text."""
        text, needs_reader = present_skills(
            skills,
            opens_files=self.opens_files(),
            has_tools=bool(request.tools),
            takes_tools=lambda: can_bind_tools(request.model),
        )
        if needs_reader and READER not in map(tool_name, request.tools):
            request = request.override(tools=[*request.tools, READER_SCHEMA])
        return request, text

    def opens_files(self) -> bool:
        trial = current_trial.get()
        return bool(trial.sandbox and self.added_tools() if trial else self.workspaces)

    def added_tools(self) -> Sequence[BaseTool | dict[str, Any]]:
        if trial := current_trial.get():
            return self._tools_in(trial)
        return tool_schemas() if self.workspaces else ()

    def tool_names(self, request: ToolCallRequest) -> list[str]:
        """Of the tools that the model had when it made this call."""
        names = list(dict.fromkeys(map(tool_name, [*self.added_tools(), *request.runtime.tools])))
        skills = self.skills_in_use(request.state["messages"])
        _, needs_reader = present_skills(skills, opens_files=self.opens_files(), has_tools=bool(names))
        return [*names, READER] if needs_reader else names

    def _tools_in(self, trial: SkillTrial) -> list[BaseTool]:
        return [*(trial.workspace_tools if self.workspaces else ()), *trial.new_fixtures]

    def _prepare(self, request: Request) -> tuple[Request, Sequence[Skill]]:
        trial = current_trial.get()
        if added := self.added_tools():
            every = (*added, *request.tools)  # the last of a name wins
            request = request.override(tools=list({tool_name(tool): tool for tool in every}.values()))
        if trial and (fixtures := {tool.name: tool for tool in trial.fixtures}):
            request = request.override(tools=[fixtures.get(tool_name(tool), tool) for tool in request.tools])
        request, used = self.show(request)
        if trial:
            trial.in_middleware = True
            trial.note_use(used)
        return request.override(model=adapted(request.model)), used

    def _recorded(self, request: Request, response: Response, skills: Sequence[Skill]) -> Recorded:
        notes = record_of(skills)
        if self.workspaces and not current_trial.get():
            notes[WORKSPACE_KEY] = self.workspaces.tickets.for_reply(request.state)
        # Copies, since a cached reply is one object for all callers.
        response.result = [
            message.model_copy(update={"response_metadata": {**message.response_metadata, **notes}})
            if isinstance(message, AIMessage)
            else message
            for message in response.result
        ]
        if WORKSPACE_KEY not in notes:
            return response
        return ExtendedModelResponse(response, Command(update={WORKSPACE_KEY: notes[WORKSPACE_KEY]}))

    def with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        """The reader and a rollout's own tools were not there when the graph was built."""
        if request.tool is None and request.tool_call["name"] == READER:
            return request.override(tool=skill_reader(lambda: self.skills_in_use(request.state["messages"])))
        if (trial := current_trial.get()) is None:
            return request
        candidates = trial.fixtures if request.tool else self._tools_in(trial)
        tool = next((tool for tool in reversed(candidates) if tool.name == request.tool_call["name"]), None)
        is_lent = request.tool is None and self.workspaces is None
        if is_lent and isinstance(tool, Fixture) and isinstance(tool.tool, SandboxTool):
            trial.lent_workspace = True
        return request.override(tool=tool) if tool else request

    def _is_for_workspace(self, request: ToolCallRequest) -> bool:
        is_ours = request.tool is None and request.tool_call["name"] in WORKSPACE_TOOLS
        return is_ours and self.workspaces is not None and current_trial.get() is None

    def _use_workspace(self, request: ToolCallRequest) -> ToolMessage:
        workspaces, skills = self.workspaces, self.skills_in_use(request.state["messages"])
        conversation = conversation_id(request.state)
        assert workspaces is not None

        async def use(call: ToolCall) -> ToolMessage:
            async with workspaces.use(conversation, skills) as sandbox:
                return await sandbox_tools(sandbox, [call["name"]], caller=conversation)[0].ainvoke(call)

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


def tool_name(tool: BaseTool | dict[str, Any]) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    return tool.get("function", tool).get("name") or tool.get("type") or str(tool)
