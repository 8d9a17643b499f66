"""Scored transcripts, and how train tasks are dealt into batches."""

import json
import random
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from langchain_core.messages import BaseMessage, ToolMessage

from openclaw_skill.agents.equipment import Equipment
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.publishing import read_task, scrubber_for
from openclaw_skill.rollouts import Rollout, RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import Edit
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.history import without_history
from openclaw_skill.tasks.reference import reference_of
from openclaw_skill.tasks.verifiers import normalise

T = TypeVar("T")
_ERROR = re.compile(r"\W*((\w+ )?[\w.]*(error|exception)\W*:|traceback |failed\b)", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    """A scored transcript from outside the run, such as a production trace."""

    messages: Sequence[BaseMessage]
    score: float
    feedback: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.score <= 1:
            raise InputError(f"the score of a transcript must be from 0 to 1, not {self.score}")

    @property
    def failed(self) -> bool:
        return self.score < 1


@dataclass(frozen=True)
class Case(Evidence):
    """A transcript for a proposer. With a `task_id` it is of a train task, which can be run again."""

    task_id: str = ""
    details: Mapping[str, float] = field(default_factory=dict)  # the score of each criterion
    answer: str = ""  # the task's correct one
    reference: str = ""  # that answer, and the task's expected behaviour and rubric
    success: Sequence[BaseMessage] = ()  # of a failure: another try that solved the same task
    skill: str = ""  # the name of the skill that is learning from it
    max_turns: int = 0  # the task's limit on the agent's replies to a request
    cause: str = ""  # our own sentence on why the agent stopped, with which the feedback starts

    @property
    def is_stuck(self) -> bool:
        """Whether it failed without getting past a tool's error."""
        return self.failed and bool(self.calls) and self.calls[-1].failed

    def is_aside(self, message: BaseMessage) -> bool:
        """Whether it is the reply of a node without the skill, in a graph where another node had it."""
        return message.type == "ai" and self._reached_a_node and not self._had_skill(message)

    @property
    def request(self) -> str:
        """All that the user said, since the last message of a conversation seldom says what it is about."""
        return " ".join(message.text for message in self.messages if message.type == "human")

    @cached_property
    def calls(self) -> list["Call"]:
        """The tool calls that were made with the skill."""
        results = {m.tool_call_id: m for m in self.messages if isinstance(m, ToolMessage)}
        return [
            Call(call["name"], call["args"], results.get(call["id"]))
            for message in without_history(self.messages)
            if not self.is_aside(message)
            for call in getattr(message, "tool_calls", ())
        ]

    @cached_property
    def _reached_a_node(self) -> bool:
        return any(map(self._had_skill, self.messages))

    def _had_skill(self, message: BaseMessage) -> bool:
        return self.skill in message.response_metadata.get("skills", ())


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Mapping[str, object]
    result: ToolMessage | None

    @property
    def output(self) -> str:
        return self.result.text if self.result else ""

    @property
    def failed(self) -> bool:
        """Many tools report an error only in their text."""
        if self.result is None:
            return False
        exit_code = isinstance(self.result.artifact, dict) and self.result.artifact.get("exitCode")
        return bool(self.result.status == "error" or exit_code or _ERROR.match(self.output))

    @property
    def command(self) -> str:
        return str(self.arguments.get("command", "")) if self.tool == "exec" else ""

    def __str__(self) -> str:
        if self.command:
            return f"```bash\n{self.command}\n```"
        return f"Call {self.tool} with {json.dumps(self.arguments, ensure_ascii=False)}"


class TrainSplit:
    """The train tasks by id, and a scrubber that has read all that the optimizer was shown."""

    def __init__(
        self, tasks: Sequence[Task], store: RunStore, own: Skill, traces: Sequence[Evidence]
    ) -> None:
        self.tasks, self.scrub = {task.id: task for task in tasks}, scrubber_for(tasks, own)
        self._store, self._name, self._read = store, own.name, set[str]()
        for trace in traces:
            self.scrub.read_messages(trace.messages)

    def case(self, rollout: Rollout, success: str | None = None) -> Case:
        """What the optimizer is about to see, the scrubber reads first. `success` is a rollout's key."""
        assert rollout.score is not None
        messages, task = self._store.messages(rollout.key), self.tasks[rollout.task_id]
        reference = reference_of(task)
        if rollout.key not in self._read:
            self._read.add(rollout.key)
            read_task(self.scrub, task)
            self.scrub.read_messages(messages)
            for text in (rollout.feedback, reference, *Equipment.of(messages).system_prompts):
                self.scrub.read(text)
        return Case(
            messages,
            rollout.score,
            rollout.feedback,
            task.id,
            rollout.details,
            answer=task.answers[0] if task.answers else "",
            reference=reference,
            success=self.case(self._store.rollout(success)).messages if success and rollout.score < 1 else (),
            skill=self._name,
            max_turns=task.max_turns,
            cause=rollout.cause,
        )

    def read(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._read:
                self.case(self._store.rollout(key))


def memorised(edits: Sequence[Edit], train: Collection[Task]) -> set[str]:
    """The tasks whose own answer, which no other task shares, is written in the edits."""
    text = " ".join(edit.text for edit in edits)
    uses = Counter(task.answers[0] for task in train if task.answers)
    return {t.id for t in train if t.answers and uses[t.answers[0]] == 1 and quotes(text, t.answers[0])}


def quotes(text: str, answer: str) -> bool:
    return f" {normalise(answer)} " in f" {normalise(text)} "


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def deal(items: Sequence[T], hands: int, step: int, seed: int) -> list[T]:
    """A step's even share of the items, which are shuffled again for each epoch."""
    epoch, hand = divmod(step - 1, hands)
    return random.Random(f"{seed}/{epoch}").sample(items, len(items))[hand::hands]
