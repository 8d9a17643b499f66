"""Makes `create_agent` follow the decisions of the tool loop that rollouts use."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest, TracePolicy, omit_payload
from langchain_core.messages import AIMessage, ToolMessage
from pydantic import BaseModel, ValidationError

from openclaw_skill.agents.conversations import WORKSPACE_KEY
from openclaw_skill.agents.fixtures import injected_into
from openclaw_skill.agents.middleware import Request, Response, SkillMiddleware, ToolResult
from openclaw_skill.agents.threads import RECORD
from openclaw_skill.agents.tool_loop import (
    bad_arguments,
    has_turns_left,
    next_move,
    unknown_tool,
    with_unreadable_calls,
)
from openclaw_skill.agents.trial import current_trial

OUT_OF_TURNS = "max_turns"


class LoopMiddleware(AgentMiddleware[Any, Any, Any]):
    trace_policy = TracePolicy(process_inputs=omit_payload)  # the model's own span has the prompt

    def __init__(self, skills: SkillMiddleware, max_turns: int) -> None:
        self.skills, self.max_turns = skills, max_turns

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        response = Response([])
        while again := self._next_request(request, response):
            _extend(response, handler(again))
        return response

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = Response([])
        while again := self._next_request(request, response):
            _extend(response, await handler(again))
        return response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return self._reworded(request, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return self._reworded(request, await handler(request))

    def _next_request(self, request: Request, response: Response) -> Request | None:
        """The first call, or another if the reply held only unreadable calls, where LangChain would stop."""
        messages: list[Any] = [*request.messages, *response.result]
        if response.result and (_calls_tools(response) or next_move(messages, self.max_turns) == "done"):
            return None
        if has_turns_left(messages, self.max_turns):
            return request.override(messages=messages)
        if trial := current_trial.get():
            trial.out_of_turns = True
        text = f"I stopped unfinished after {self.max_turns} turns."
        last = next(message for message in reversed(messages) if isinstance(message, AIMessage))
        kept = {
            key: value for key, value in last.response_metadata.items() if key in (*RECORD, WORKSPACE_KEY)
        }
        details = {"finish_reason": OUT_OF_TURNS, "skills": {}, **kept}
        response.result.append(AIMessage(text, response_metadata=details))
        return None

    def _reworded(self, request: ToolCallRequest, result: ToolResult) -> ToolResult:
        if not isinstance(result, ToolMessage) or result.status != "error":
            return result
        call, tool = request.tool_call, self.skills.with_tool(request).tool
        if tool is None:
            names = self.skills.tool_names(request)
            return result if call["name"] in names else unknown_tool(call, names)
        # LangGraph has put the error into words of its own. The whole schema has the tool's validators.
        schema = tool.tool_call_schema if injected_into(tool) else tool.args_schema or tool.tool_call_schema
        try:
            if (
                isinstance(schema, type)
                and issubclass(schema, BaseModel)
                and not tool.handle_validation_error
            ):
                schema.model_validate(call["args"])
        except ValidationError as error:
            return bad_arguments(call, error)
        return result


def _calls_tools(response: Response) -> bool:
    return any(isinstance(message, AIMessage) and message.tool_calls for message in response.result)


def _extend(response: Response, more: Response) -> None:
    response.structured_response = more.structured_response
    for message in more.result:
        response.result += with_unreadable_calls(message) if isinstance(message, AIMessage) else [message]
