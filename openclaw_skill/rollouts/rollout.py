"""A request for a rollout, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from openclaw_skill.agents import Agent
from openclaw_skill.models.usage import UsageRow, total_cost
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Task


@dataclass(frozen=True, slots=True)
class Request:
    task: Task
    agent: Agent
    skills: Sequence[Skill] = ()  # exactly these; choose them first with `SkillIndex`
    repeat: int = 0
    after: str | None = None  # the key of a kept rollout, whose files and transcript are the start state
    keep: bool = False  # store the final workspace, so that other rollouts can start from it
    tags: Mapping[str, str] = field(default_factory=dict)  # for reports and traces; not part of the key
    offered: bool = False  # the agent chooses among `skills` and its own; see `Agent.chooses_skills`
    measurement: str = ""  # the evaluation or final test that it belongs to, which shares nothing with others


@dataclass(frozen=True, slots=True)
class Rollout:
    """Everything but the transcript, which stays in the store: `store.messages(rollout.key)`."""

    # They are stored in this order, so a new field goes last.
    key: str
    task_id: str
    agent: str
    skills: Sequence[str]  # versions
    score: float | None  # None: unscored, and `error` says why
    feedback: str = ""
    details: Mapping[str, float] = field(default_factory=dict)
    answer: str = ""
    error: str | None = None
    stop: str = "done"  # or one of `causes.CAUSES`
    usage: Sequence[UsageRow] = ()  # plain sequences, once stored
    seconds: float = 0.0
    repeat: int = 0
    after: str | None = None
    snapshot: str | None = None  # the digest of the final workspace, if kept
    tools: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    cause: str = ""  # a sentence on `stop`, if the rollout fell short of a full score

    @property
    def tokens(self) -> int:
        return sum(row[3] + row[4] for row in self.usage)

    @property
    def cost(self) -> float | None:
        """Dollars, or None without a price."""
        return total_cost(self.usage)
