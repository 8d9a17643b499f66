"""What a method is, and the job that its graph's nodes share. jobs.py runs one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, ClassVar, Generic, Self, TypedDict, TypeVar, cast

from langchain_core.runnables import RunnableLambda
from langgraph.graph import StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Checkpointer
from pydantic import BaseModel

from openclaw_skill.agents import Agent
from openclaw_skill.errors import BudgetExhausted
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.running import Graph, node, with_context
from openclaw_skill.graphs.verdict import kept_on, prove, requests_for
from openclaw_skill.rollouts import Json, Request, Rollout, Run
from openclaw_skill.rollouts.budget import Share
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.tasks import Task, TaskSet

R = TypeVar("R")
M = TypeVar("M", bound="Method[Any]", covariant=True)
Part = TypeVar("Part", bound="Method[Any]")
Record = TypeVar("Record", bound=BaseModel)
Builder = StateGraph[Any, Any, Any, Any]


class StopReason(StrEnum):
    """Why a method ended. Each equals its sentence, which is what results and checkpoints store."""

    FINISHED = "the method ran to its end"
    LAST_EPOCH = "the last epoch ended"
    SOLVED = "every selection task is solved"
    STALLED = "no update was accepted in the steps that `patience` allows"
    SEARCHED = "every task was searched"
    REFINED = "every family was searched and refined"
    PARTLY_REFINED = "every family that has val tasks was searched and refined"
    MENDED = "every cause of failure had its remedies tried"
    ROLLOUTS = "the budget of rollouts is spent"
    TOKENS = "the budget of tokens is spent"
    MONEY = "the budget of money is spent"
    TIME = "the budget of time is spent"
    INTERRUPTED = "the run was interrupted"

    @classmethod
    def of(cls, error: BudgetExhausted) -> Self:
        return cls[error.resource.upper()]


OUT_OF_BUDGET = (
    StopReason.ROLLOUTS,
    StopReason.TOKENS,
    StopReason.MONEY,
    StopReason.TIME,
    StopReason.INTERRUPTED,
)


class Learned(TypedDict, total=False):
    """What a `Learner`'s graph ends with."""

    skills: list[str]  # versions, from `Job.keep`: all that take the place of `Job.skills`
    stop_reason: StopReason


@dataclass(frozen=True)
class Job(Generic[M]):
    """A method at work: the LangGraph context of its graph, which a node gets as `runtime.context`."""

    method: M
    run: Run
    budget: Share
    tasks: TaskSet  # a learner's graph gets no test split
    agents: Sequence[Agent]
    skills: Sequence[Skill] = ()  # those that it starts from
    seed: int = 0
    prefix: str = ""  # of its records' ids, in a job that is part of another
    _cache: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def graph(self, checkpointer: Checkpointer = None) -> Graph:
        """The method's graph with this job as its context, to invoke, stream or nest."""
        return with_context(self.method.graph().compile(checkpointer, name=self.method.name), self)

    def doing(self, method: Part) -> "Job[Part]":
        """The same job under another method, for one method to nest another."""
        return replace(cast("Job[Any]", self), method=method)

    def cached(self, make: Callable[[Self], R]) -> R:
        """`make(job)`, worked out once. A copy of the job, or one that resumes later, starts afresh."""
        if make not in self._cache:
            self._cache[make] = make(self)
        return cast(R, self._cache[make])

    def requests(self, tasks: Iterable[Task], skills: Sequence[Skill], split: str) -> list[Request]:
        """Each task for each agent, with the skills chosen as they are once deployed."""
        marked = kept_on(skills, self.agents) if isinstance(self.method, Learner) else []
        return requests_for(list(tasks), self.agents, [*skills, *marked], split=split)

    def cost(self, requests: Iterable[Request]) -> int:
        """How many of these the budget has yet to be charged for."""
        return self.budget.cost(map(self.run.key, requests))

    def start(self, requests: Iterable[Request]) -> None:
        """Charge and queue rollouts without waiting. Ask for them again to get the results."""
        self.run.start(requests, self.budget)

    async def rollouts(self, requests: Iterable[Request]) -> list[Rollout]:
        """Results in the order asked. Raises `BudgetExhausted`, starting none, unless all of them fit."""
        return await self.run.rollouts(requests, self.budget)

    def keep(self, skills: Iterable[Skill]) -> list[str]:
        """Store skills. Graph state and records hold the versions that this returns."""
        return [self.run.store.add_skill(skill) for skill in skills]

    def kept(self, versions: Iterable[str]) -> SkillSet:
        return SkillSet(map(self.run.store.skill, versions))

    def record(self, name: str, record: BaseModel) -> None:
        """Write down a step, for the report and traces. Its kind is its class's name in lower case."""
        self.run.record(type(record).__name__.lower(), self.prefix + name, record.model_dump(mode="json"))

    def recorded(self, kind: type[Record], name: str) -> Record | None:
        data = self.run.store.record(kind.__name__.lower(), self.prefix + name)
        return None if data is None else kind.model_validate(data)


class Method(ABC, Generic[R]):
    """Whatever the runner can run. To learn skills that get a verdict, subclass `Learner`."""

    name: ClassVar[str]

    @abstractmethod
    def describe(self, job: Job[Self]) -> Json:
        """The settings, which name the job. Ask `job.run.model` for each model here, to have it checked."""

    @abstractmethod
    def graph(self) -> Builder:
        """A graph whose context is the `Job`. It gets no input, and its state holds ids."""

    @abstractmethod
    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        """The tasks to work on. `seen` has the marks of those that shaped the skills in play."""

    @abstractmethod
    async def conclude(self, job: Job[Self], outcome: Json) -> R:
        """Finish the job, from the graph's last state."""

    def least_rollouts(self, job: Job[Self]) -> int:
        """A smaller budget is refused. This does not count the final test."""
        return 1

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        """What the job will likely do, for a dry run. It gets the prepared job, with the test split."""
        least = self.least_rollouts(job) + self.final_test(job)
        note = f"{self.name} makes no forecast, so this is the least that it takes."
        return Forecast([PlannedRollouts(job.agents, least)] if job.agents else (), note=note)

    def workers(self, job: Job[Self]) -> Sequence[Agent]:
        """Every agent that makes rollouts."""
        return job.agents

    def final_test(self, job: Job[Self]) -> int:
        """The rollouts to keep back for `conclude`."""
        return 0

    def prepare(self, job: Job[Self]) -> Job[Self]:
        """The job for the graph. This is the last step that sees which tasks are held out."""
        return job


class Learner(Method[Result]):
    """Learns on the train and selection splits, and ends with `Learned`, which the test split judges."""

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        return tasks.for_learning(seed, seen)

    def final_test(self, job: Job[Self]) -> int:
        return 2 * len(job.tasks.test) * len(job.agents)

    def tested(self, job: Job[Self], learning: Forecast, skill_tokens: float) -> Forecast:
        """A forecast of learning, followed by the final test of skills that have grown by so much."""
        test = PlannedRollouts(job.agents, self.final_test(job), skill_tokens=skill_tokens / 2)
        return learning.then(Forecast([test]))

    def best(self, job: Job[Self], outcome: Json) -> Sequence[Skill]:
        """The skills that the graph ended with, found without any model."""
        return job.kept(outcome["skills"])

    async def conclude(self, job: Job[Self], outcome: Json) -> Result:
        after, reason = job.kept(outcome["skills"]), outcome.get("stop_reason") or StopReason.FINISHED
        stored = await prove(job.run, job.tasks, job.agents, job.skills, after, reason)
        return Result.from_stored(stored, job.run.store)


def job_node(
    step: Callable[[Job[Any], Any], Coroutine[Any, Any, Any]], *inner: Graph
) -> RunnableLambda[Any, Any]:
    """`step(job, state)` as a node, for `invoke` too. Drawings show the `inner` graph that it runs."""

    async def perform(state: Any) -> Any:
        update = await step(get_runtime(Job).context, state)
        # A checkpointer would store the enum's class, and warn when it loads it.
        return {key: str(value) if isinstance(value, StopReason) else value for key, value in update.items()}

    runnable = node(perform, step.__name__)
    runnable.deps = list(inner)
    return runnable


def job_route(choose: Callable[[Job[Any], Any], R]) -> Callable[[Any], R]:
    """`choose(job, state)` as a conditional edge."""
    return lambda state: choose(get_runtime(Job).context, state)
