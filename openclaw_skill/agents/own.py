"""A user's own graph or callable as the agent, so that a skill is learned in the app that will use it."""

import logging
import math
import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphRecursionError

from openclaw_skill.agents.answers import new_messages
from openclaw_skill.agents.base import Agent, Episode
from openclaw_skill.agents.calling import Call, Caller
from openclaw_skill.agents.identity import Survey
from openclaw_skill.agents.meter import Meter, current_meter
from openclaw_skill.agents.prompt import user_message
from openclaw_skill.agents.trial import Trial, current_trial
from openclaw_skill.errors import FatalError, ModelError, Unscorable
from openclaw_skill.skills import SkillSet
from openclaw_skill.stopwatch import Stopwatch

logger = logging.getLogger(__name__)


class OwnAgent(Agent):
    """A rollout's skills replace the source of every `skill_agent`, middleware and selection node in it.

    An agent with none of those gets them as its `skills` input, else as a system message, else ahead of
    the prompt. Change `version` when something changes that its code does not show, such as a database.
    """

    def __init__(self, target: Any, *, name: str = "", version: object = None) -> None:
        self._caller, self._version = Caller(target), version
        self._survey = Survey(self._caller.target)
        self._warnings: set[str] = set()
        own_name = getattr(target, "name", None) or getattr(target, "__name__", None)
        self.name = name or (own_name if isinstance(own_name, str) else type(target).__name__)
        self.needs_sandbox = self._survey.has_sandbox

    @property
    def identity(self) -> object:
        return Survey(self._caller.target).fingerprint, self._version

    async def run(self, episode: Episode) -> None:
        text, route = episode.skill_text, self._caller.route
        # A part that the survey missed must not show the skills a second time.
        in_prompt = not self._survey.takes_skills and route != "parameter"
        trial = Trial(SkillSet() if in_prompt else episode.skills, episode.tools, episode.sandbox)
        watch = _stopwatch(episode)
        meter, strays = Meter(episode.usage, self.name, text, watch), self._stray_calls()
        tokens = current_trial.set(trial), current_meter.set(meter)
        try:
            async with watch.limit():
                await self._converse(episode, "" if self._survey.takes_skills else text, meter, trial)
        except Exception as error:
            if meter.refused or isinstance(error, GraphRecursionError):
                episode.stop = "turns"
            elif not (watch.ran_out or watch.waited_too_long):
                raise
        finally:
            meter.turns_left = 0  # a thread cannot be cancelled, but it can be kept from spending
            current_trial.reset(tokens[0])
            current_meter.reset(tokens[1])
        if meter.failure:  # the agent caught it, so its answer is an apology or a guess
            raise meter.failure
        if watch.waited_too_long:
            raise ModelError(f"a model of agent {self.name} gave no reply in {watch.longest_wait:g} s")
        if watch.ran_out:
            episode.stop = "time"
        shown = meter.saw_skills or (trial.in_middleware and not in_prompt)
        if self._stray_calls() > strays and not trial.consulted:
            raise Unscorable(
                "the agent ran in a thread that lost its context, and so used its own skills:"
                " start threads with langchain_core.runnables.config.ContextThreadPoolExecutor"
            )
        if episode.stop == "done":
            self._check_delivery(episode, meter, trial, skills_missing=bool(text) and not shown)

    async def _converse(self, episode: Episode, text: str, meter: Meter, trial: Trial) -> None:
        task, conversation, state = episode.task, _with_ids(episode.history), None
        for number, turn in enumerate(task.turns):
            if turn.fresh:
                conversation, state = [], None
            (request,) = _with_ids([user_message(turn.prompt, () if number else task.pictures)])
            call = Call(episode, [*conversation, request], text, state)
            meter.turns_left, new = task.max_turns, []
            try:
                async for state in self._caller.outputs(call):
                    new = new_messages(state, call.messages, self._caller.request_key)
            finally:
                episode.messages += [request, *new]
            if meter.refused or trial.out_of_turns:
                episode.stop = "turns"
                return
            conversation = [*call.messages, *_with_ids(new)]

    def _stray_calls(self) -> int:
        return sum(chooser.calls_outside_trials for chooser in self._survey.choosers)

    def _check_delivery(self, episode: Episode, meter: Meter, trial: Trial, skills_missing: bool) -> None:
        aware, route, task = self._survey.takes_skills, self._caller.route, episode.task
        if skills_missing and not aware and route == "system message" and meter.calls:
            raise FatalError(
                f"agent {self.name} got the skills as a system message and never showed it to a model:"
                " pass on all of its messages, or add a select_skills node"
            )
        # A router may rightly go around the skills, and other clients' calls cannot be seen from here.
        if skills_missing and (aware or meter.calls or route == "system message"):
            self._warn("was not seen to show the skills to a model", task.id)
        takes_tools = trial.in_middleware or not {"tools", "sandbox"}.isdisjoint(self._caller.inputs)
        if (task.files or task.environment) and not takes_tools:
            self._warn('can reach the task\'s files only through config["configurable"]["tools"]', task.id)

    def _warn(self, problem: str, task_id: str) -> None:
        if problem not in self._warnings:
            self._warnings.add(problem)
            logger.warning("Agent %s %s (first on task %s).", self.name, problem, task_id)


def _stopwatch(episode: Episode) -> Stopwatch:
    if not episode.task.timeout:
        return Stopwatch(math.inf)
    patience = episode.models.patience
    return Stopwatch(episode.task.timeout, max(episode.task.timeout, patience.timeout * patience.timeouts))


def _with_ids(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Ids tell the agent's new messages from those that it was given."""
    return [m if m.id else m.model_copy(update={"id": str(uuid.uuid4())}) for m in messages]
