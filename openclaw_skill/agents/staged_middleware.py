"""Leads a deployed agent through a path. Its place is read from the messages, so checkpoints hold it."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import hook_config
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from openclaw_skill.agents.chooser import STAGE, SourceLike, is_request
from openclaw_skill.agents.conversations import conversation_id
from openclaw_skill.agents.middleware import Request, SkillMiddleware, with_instructions
from openclaw_skill.agents.prompt import compose
from openclaw_skill.agents.stages import Plan, Prompt, with_text
from openclaw_skill.agents.tool_loop import MAX_TURNS, OUT_OF_TURNS, turns_taken
from openclaw_skill.agents.trial import current_trial
from openclaw_skill.bridge import in_thread, run_sync
from openclaw_skill.skills import Skill

Update = dict[str, Any] | None


class StagedSkillMiddleware(SkillMiddleware):
    """A request that matches a path gets one skill at a time. Any other is treated as usual.

    With `verify`, a stage ends with the skill's scripts/verify.sh if there is a sandbox to run it in, or
    else with one more model call for its "Verification" section. After `max_turns`, the next stage starts.
    """

    def __init__(
        self, skills: SourceLike = None, *, verify: bool = True, max_turns: int = MAX_TURNS, **options: Any
    ) -> None:
        super().__init__(skills, **options)
        self.verify, self.max_turns = verify, max_turns

    def show(self, request: Request) -> tuple[Request, Sequence[Skill]]:
        messages: list[Any] = list(request.messages)
        if not (place := self._place(messages)):
            return super().show(request)
        plan, last = place
        first = max(number for number, message in enumerate(messages) if is_request(message))
        latest = max(number for number, message in enumerate(messages) if isinstance(message, HumanMessage))
        messages[first] = with_text(messages[first], plan.prompts[0])
        skills = plan.skills(last.stage)
        if not latest:
            return with_instructions(request.override(messages=messages), self.render(skills)), skills
        messages[:] = compose(self.render(skills), messages[latest:], messages[:latest])
        return request.override(messages=messages), skills

    def before_model(self, state: Any, runtime: Any) -> Update:
        stuck = turns_taken(state["messages"]) >= self.max_turns
        return self._move_on(state, verify=False) if stuck else None

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: Any, runtime: Any) -> Update:
        reply = state["messages"][-1]
        gave_up = reply.response_metadata.get("finish_reason") == OUT_OF_TURNS
        if not isinstance(reply, AIMessage) or reply.tool_calls or gave_up:
            return None
        update = self._move_on(state, self.verify)
        return update and {**update, "jump_to": "model"}

    async def abefore_model(self, state: Any, runtime: Any) -> Update:
        return await in_thread(self.before_model, state, runtime)

    @hook_config(can_jump_to=["model"])
    async def aafter_model(self, state: Any, runtime: Any) -> Update:
        return await in_thread(self.after_model, state, runtime)

    def _place(self, messages: Sequence[BaseMessage]) -> tuple[Plan, Prompt] | None:
        requests = [message for message in messages if is_request(message)]
        if not requests or (current_trial.get() and len(requests) > 1):
            return None
        # The request alone decides, or "thanks" would start the path again.
        request = str(requests[-1].text)
        if not (plan := Plan.of(request, self.chooser.choose([request]))):
            return None
        latest = next(message for message in reversed(messages) if isinstance(message, HumanMessage))
        stage, checks = latest.additional_kwargs.get(STAGE, (0, 0))
        return plan, Prompt(min(stage, len(plan.path) - 1), checks, "")

    def _move_on(self, state: Any, verify: bool) -> Update:
        if not (place := self._place(state["messages"])):
            return None
        (plan, last), trial, conversation = place, current_trial.get(), conversation_id(state)

        async def next_prompt() -> Prompt | None:
            if trial or not self.workspaces:
                return await plan.after(last, trial.sandbox if trial else None, verify)
            async with self.workspaces.use(conversation, plan.path) as sandbox:
                return await plan.after(last, sandbox, verify)

        if not (prompt := run_sync(next_prompt())):
            return None
        mark = {STAGE: [prompt.stage, prompt.checks]}
        return {"messages": [HumanMessage(prompt.text, additional_kwargs=mark)]}
