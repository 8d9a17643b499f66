"""A user's own graph or callable as the agent, so that a skill is learned in the app that will use it."""

import copy
import logging
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable
from langgraph.errors import GraphRecursionError
from langgraph.graph import StateGraph

from openclaw_skill.agents.answers import is_paused, new_messages, with_ending_of, with_steps
from openclaw_skill.agents.base import Agent, AgentStopped, Episode
from openclaw_skill.agents.calling import Caller, Invocation
from openclaw_skill.agents.fixtures import Fixture
from openclaw_skill.agents.holdings import Holdings
from openclaw_skill.agents.identity import Survey
from openclaw_skill.agents.inner_steps import InnerSteps, current_steps
from openclaw_skill.agents.interrupts import Approvals
from openclaw_skill.agents.meter import Halted, Meter, current_meter
from openclaw_skill.agents.on_demand import LOADER
from openclaw_skill.agents.rewiring import Wiring
from openclaw_skill.agents.skill_reader import READER
from openclaw_skill.agents.trial import SkillTrial, current_trial
from openclaw_skill.bridge import in_thread
from openclaw_skill.errors import FatalError, InputError, ModelError, Unscorable
from openclaw_skill.models import ModelLike
from openclaw_skill.models.failures import model_failure
from openclaw_skill.redaction import describe
from openclaw_skill.skills import SkillSet
from openclaw_skill.stopwatch import Stopwatch
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.recorded import RecordedTool, Recordings
from openclaw_skill.tools.base import SandboxTool

logger = logging.getLogger(__name__)
_TAKE_TOOLS = 'use skill_agent or SkillMiddleware, a `tools` parameter, or config["configurable"]["tools"]'


class OwnAgent(Agent):
    """A rollout's skills change those of each `skill_agent`, middleware and selection node in it.

    An agent with none of those gets them as its `skills` input, else as a system message, else ahead of
    the prompt.

    Args:
        target: A graph, compiled or not, another runnable, or a function of the prompt.
        name: What results call it, by default the target's name.
        version: Part of its key. Change it with whatever its code does not show, such as a database.
    """

    def __init__(
        self,
        target: Runnable[Any, Any] | StateGraph[Any, Any, Any, Any] | Callable[..., object],
        *,
        name: str = "",
        version: object = None,
    ) -> None:
        self._caller, self._version = Caller(target), version
        self._warnings: set[str] = set()
        self._in_job = False
        self.model: ModelLike | None = None  # one that was named beside it, for the job's other roles
        own_name = getattr(target, "name", None) or getattr(target, "__name__", None)
        self.name = name or (own_name if isinstance(own_name, str) else type(target).__name__)
        self._look()

    def _look(self) -> None:
        self._own = Holdings()
        self._survey = Survey(self._caller.target, self._own)
        self.needs_sandbox, self.chooses_skills = self._survey.has_sandbox, self._survey.takes_skills

    def for_job(self) -> Self:
        """The agent with the skills that it has now, which later changes to their folders do not reach."""
        if self._in_job:
            return self
        steady = copy.copy(self)
        steady._in_job = True
        steady._look()
        return steady

    @property
    def identity(self) -> object:
        return Survey(self._caller.target, self._own).fingerprint, self._version

    def own_skills(self) -> SkillSet:
        return self._own.skills

    def lone_skills(self) -> SkillSet:
        return self._own.lone

    async def run(self, episode: Episode) -> None:
        trial, watch = self._trial(episode), _stopwatch(episode)
        target = await self._with_fixtures(trial, episode.task.id)
        text = "" if self.chooses_skills else episode.skill_text
        is_barred, strays = _barred_tools(episode.task, trial), self._stray_calls()
        meter = Meter(episode, self.name, lambda: text or trial.selected_text, watch, is_barred)
        episode.equipment = meter.equipment
        start = Invocation(
            target, replace(episode, tools=[*trial.fixtures, *trial.workspace_tools]), [], text
        )
        crash = None
        try:
            async with watch.limit():
                with meter.toll.collecting():
                    await self._converse(episode, start, meter, trial)
        except (Exception, Halted, BaseExceptionGroup) as error:
            if meter.refused or isinstance(error, GraphRecursionError):
                episode.stop = "turns"
            elif not (watch.ran_out or watch.waited_too_long):
                crash, episode.messages[:] = error, with_steps(episode.messages, meter.steps)
        finally:
            meter.turns_left = 0  # a thread cannot be cancelled, but it can be kept from spending
        if self.chooses_skills:
            episode.used = SkillSet(
                sorted(trial.used.values(), key=lambda skill: (skill.name, skill.version))
            )
        self._raise_if_not_its_doing(meter, watch, episode.task.id)
        if self._stray_calls() > strays and not trial.consulted:
            raise FatalError(
                f"agent {self.name} ran in a thread that lost its context, and with it the rollout's skills:"
                " start threads with langchain_core.runnables.config.ContextThreadPoolExecutor"
            )
        if crash:
            raise crash
        if watch.ran_out:
            episode.stop = "time"
        if episode.stop == "done":
            self._check_delivery(episode, meter, trial)

    def _trial(self, episode: Episode) -> SkillTrial:
        # A part that the survey missed must not show the skills a second time.
        in_prompt = not self.chooses_skills and self._caller.route != "parameter"
        is_tasks = episode.task.needs_sandbox or not self.needs_sandbox
        spare = [] if is_tasks else [tool for tool in episode.tools if isinstance(tool, SandboxTool)]
        tools = [tool for tool in episode.tools if all(tool is not each for each in spare)]
        if isinstance(episode.task.environment, Recordings):  # a task from production calls no real tool
            unrecorded = self._callables[0] - {READER, LOADER, *(tool.name for tool in episode.tools)}
            tools += [RecordedTool(name=name).tool() for name in sorted(unrecorded)]
        return SkillTrial(
            own=self._own,
            change=SkillSet() if in_prompt else episode.skills,
            offered=episode.offered,
            fixtures=list(map(Fixture.of, tools)),
            workspace_tools=spare,
            sandbox=episode.sandbox,
            installed={skill.name: skill.content for skill in episode.skills},
            held=self._callables[0] if episode.task.environment is not None else frozenset(),
        )

    @cached_property
    def _callables(self) -> tuple[set[str], set[str]]:
        """The names of its tools, and of the plain functions that it calls."""
        wiring = Wiring(self._caller.target)
        return wiring.tool_names, wiring.bare_functions

    @property
    def _asks_for_tools(self) -> bool:
        return "tools" in self._caller.inputs or {"configurable", "tools"} <= self._survey.texts

    async def _with_fixtures(self, trial: SkillTrial, task_id: str) -> object:
        """What to call in this rollout. An agent that would go round the task's tools is never started."""
        target, fixtures = self._caller.target, {tool.name: tool for tool in trial.fixtures}
        if not fixtures:
            return target
        tools, functions = self._callables
        staged = {name for name, fixture in fixtures.items() if not isinstance(fixture.tool, SandboxTool)}
        if not self._asks_for_tools:
            if direct := sorted(staged & functions):
                raise FatalError(
                    f"agent {self.name} calls a plain function {direct[0]}, which the tool of that name"
                    f" in task {task_id} cannot replace: make it a LangChain tool, or {_TAKE_TOOLS}"
                )
            if staged and staged.isdisjoint(tools) and not self._survey.has_middleware:
                raise FatalError(
                    f"task {task_id} brings the tools {', '.join(sorted(staged))}, and agent {self.name}"
                    f" has no way to take them: give it LangChain tools of those names, or {_TAKE_TOOLS}"
                )
        if tools.isdisjoint(fixtures):
            return target
        try:
            return await in_thread(lambda: Wiring(target).with_tools(fixtures))
        except (TypeError, copy.Error):  # it cannot be copied, so the meter stops its real tools
            return target

    async def _converse(self, episode: Episode, start: Invocation, meter: Meter, trial: SkillTrial) -> None:
        task, call = episode.task, start
        approvals = Approvals(task) if task.interrupts else None
        async for history, first in episode.requests():
            if call is start or first == len(episode.messages) - 1:  # a new conversation
                earlier = _with_ids([*history, *episode.messages[first:-1]])
                call = replace(start, messages=earlier, thread=self._caller.thread_for(task, approvals))
            call = replace(call, messages=[*call.messages, *_with_ids(episode.messages[-1:])])
            call = await self._answer(call, episode, meter, trial)
            if meter.refused or trial.out_of_turns:
                episode.stop = "turns"

    async def _answer(
        self, call: Invocation, episode: Episode, meter: Meter, trial: SkillTrial
    ) -> Invocation:
        """The call, with what the agent added. Only this is metered, and so no simulated user is."""
        meter.turns_left, meter.steps, steps = episode.task.max_turns, [], InnerSteps()
        state, new = None, []
        for fixture in trial.fixtures:
            fixture.watchers[:] = [steps]
        tokens = current_trial.set(trial), current_meter.set(meter), current_steps.set(steps)
        try:
            async for state in self._caller.outputs(call, steps.note):
                if not is_paused(state):
                    new = new_messages(state, call.messages, self._caller.request_key)
                elif not (call.thread and call.thread.approvals):
                    raise self._unanswered(episode.task)
        finally:
            for token in tokens:
                token.var.reset(token)  # type: ignore[arg-type]
            replies = [step for step in meter.steps if isinstance(step, AIMessage)]
            episode.messages += steps.woven_into(with_ending_of(replies[-1], new) if replies else new)
        return replace(call, messages=[*call.messages, *_with_ids(new)], state=state)

    def _unanswered(self, task: Task) -> Exception:
        if task.interrupts:
            return InputError(
                f"agent {self.name} hides a graph that waits for a person: pass the graph itself"
            )
        return AgentStopped(
            "the agent stopped to wait for a person, and the task has no `interrupts` to answer"
        )

    def _raise_if_not_its_doing(self, meter: Meter, watch: Stopwatch, task_id: str) -> None:
        """Also where the agent caught the error, since its answer is then an apology or a guess."""
        if meter.real_tool:
            raise FatalError(
                f"agent {self.name} was stopped from running its real tool {meter.real_tool}, which"
                f" the fixtures of task {task_id} could not replace: {_TAKE_TOOLS}"
            )
        if meter.toll.refusal:
            raise meter.toll.refusal
        if meter.sandbox_failure:
            raise meter.sandbox_failure
        if meter.failure:
            outage = Unscorable(f"a model of agent {self.name} failed: {describe(meter.failure)}")
            raise model_failure(meter.failure, self.name) or outage
        if watch.waited_too_long:
            raise ModelError(f"a model of agent {self.name} gave no reply in {watch.longest_wait:g} s")

    def _stray_calls(self) -> int:
        return sum(chooser.calls_outside_trials for chooser in self._survey.choosers)

    def _check_delivery(self, episode: Episode, meter: Meter, trial: SkillTrial) -> None:
        route, task = self._caller.route, episode.task
        if self.chooses_skills:  # a router may rightly go around the skills
            unseen = (
                not meter.saw_skills if trial.selected_text else bool(episode.skills) and not trial.consulted
            )
        else:  # and other clients' calls cannot be seen from here
            shown = meter.saw_skills or (trial.in_middleware and route == "parameter")
            unseen = bool(episode.skill_text and not shown and (meter.calls or route == "system message"))
            if unseen and route == "system message" and meter.calls:
                raise FatalError(
                    f"agent {self.name} got the skills as a system message and never showed it to a model:"
                    " pass on all of its messages, or add a select_skills node"
                )
        if unseen:
            self._warn("was not seen to show the skills to a model", task.id)
        if trial.lent_workspace:
            self._warn('used the task\'s workspace, and has none when deployed: add sandbox="local"', task.id)
        takes_tools = trial.in_middleware or self._asks_for_tools or "sandbox" in self._caller.inputs
        if task.files and not takes_tools and self._callables[0].isdisjoint(t.name for t in trial.fixtures):
            self._warn('can reach the task\'s files only through config["configurable"]["tools"]', task.id)

    def _warn(self, problem: str, task_id: str) -> None:
        if problem not in self._warnings:
            self._warnings.add(problem)
            logger.warning("Agent %s %s (first on task %s).", self.name, problem, task_id)


def _barred_tools(task: Task, trial: SkillTrial) -> Callable[[str], bool]:
    """For a task from production, also those that the agent builds or imports only as it runs."""
    if isinstance(task.environment, Recordings):
        harmless = {READER, LOADER, *(tool.name for tool in trial.workspace_tools)}
        return lambda name: name not in harmless
    return {tool.name for tool in trial.fixtures}.__contains__


def _stopwatch(episode: Episode) -> Stopwatch:
    if not episode.task.timeout:
        return Stopwatch(math.inf)
    patience = episode.models.patience
    return Stopwatch(episode.task.timeout, max(episode.task.timeout, patience.timeout * patience.timeouts))


def _with_ids(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Ids tell the agent's new messages from those that it was given."""
    return [m if m.id else m.model_copy(update={"id": str(uuid.uuid4())}) for m in messages]
