"""Leads a deployed agent through a path. Its place is read from the messages, so checkpoints hold it."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import hook_config
from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage

from openclaw_skill.agents.chooser import STAGE, SourceLike, is_request
from openclaw_skill.agents.conversations import conversation_id
from openclaw_skill.agents.loop_middleware import OUT_OF_TURNS
from openclaw_skill.agents.middleware import Request, SkillMiddleware, with_instructions
from openclaw_skill.agents.prompt import compose
from openclaw_skill.agents.stages import Cue, Plan, with_text
from openclaw_skill.agents.tool_loop import MAX_TURNS, has_turns_left, next_move
from openclaw_skill.agents.trial import current_trial
from openclaw_skill.agents.workspaces import SandboxLike
from openclaw_skill.bridge import in_thread, run_sync
from openclaw_skill.skills import Skill

Update = dict[str, Any] | None


class StagedSkillMiddleware(SkillMiddleware):
    """A request that matches a path gets one skill at a time. Any other is treated as usual.

    Args:
        skills: A folder, a library, a LangGraph store or `Skill` objects.
        verify: Whether a stage ends with its scripts/verify.sh, or else with its "Verification" section.
        max_turns: Model calls for one stage, after which the next starts.
        sandbox: A name, provider or open sandbox. It adds the workspace tools, and holds skills' scripts.
        embeddings: Any LangChain embeddings, to rank skills by in place of our own model.
    """

    def __init__(
        self,
        skills: SourceLike = None,
        *,
        verify: bool = True,
        max_turns: int = MAX_TURNS,
        sandbox: SandboxLike | None = None,
        embeddings: Embeddings | None = None,
    ) -> None:
        super().__init__(skills, sandbox=sandbox, embeddings=embeddings)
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
        request, text = self.present(request, skills)
        if not latest:
            return with_instructions(request.override(messages=messages), text), skills
        messages[:] = compose(text, messages[latest:], messages[:latest])
        return request.override(messages=messages), skills

    def before_model(self, state: Any, runtime: Any) -> Update:
        if has_turns_left(state["messages"], self.max_turns):
            return None
        cue = self._next_cue(state, out_of_turns=True)
        return {"messages": [cue]} if cue else None

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: Any, runtime: Any) -> Update:
        last = state["messages"][-1]
        if next_move(state["messages"], self.max_turns) != "done" or last.tool_calls:
            return None
        gave_up = last.response_metadata.get("finish_reason") == OUT_OF_TURNS
        if not (cue := self._next_cue(state, out_of_turns=gave_up)):
            return None
        if gave_up and (trial := current_trial.get()):
            trial.out_of_turns = False
        return {"messages": [RemoveMessage(last.id), cue] if gave_up else [cue], "jump_to": "model"}

    async def abefore_model(self, state: Any, runtime: Any) -> Update:
        return await in_thread(self.before_model, state, runtime)

    @hook_config(can_jump_to=["model"])
    async def aafter_model(self, state: Any, runtime: Any) -> Update:
        return await in_thread(self.after_model, state, runtime)

    def _place(self, messages: Sequence[BaseMessage]) -> tuple[Plan, Cue] | None:
        requests = [message for message in messages if is_request(message)]
        if not requests or (current_trial.get() and len(requests) > 1):
            return None
        # The request alone decides, or "thanks" would start the path again.
        request = str(requests[-1].text)
        if not (plan := Plan.of(request, self.chooser.choose([request]), self.verify)):
            return None
        latest = next(message for message in reversed(messages) if isinstance(message, HumanMessage))
        stage, checks = latest.additional_kwargs.get(STAGE, (0, 0))
        return plan, Cue(min(stage, len(plan.path) - 1), checks, "")

    def _next_cue(self, state: Any, *, out_of_turns: bool) -> HumanMessage | None:
        if not (place := self._place(state["messages"])):
            return None
        (plan, last), trial, conversation = place, current_trial.get(), conversation_id(state)

        async def decide() -> Cue | None:
            if trial or not self.workspaces:
                return await plan.after(last, trial.sandbox if trial else None, out_of_turns=out_of_turns)
            async with self.workspaces.use(conversation, plan.path) as sandbox:
                return await plan.after(last, sandbox, out_of_turns=out_of_turns)

        cue = run_sync(decide())
        return HumanMessage(cue.text, additional_kwargs={STAGE: [cue.stage, cue.checks]}) if cue else None
