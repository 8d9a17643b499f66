"""What the ways of making tasks share: keeping and dropping, saying what is sent, and saving."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from langgraph.types import interrupt

from openclaw_skill.errors import BudgetExhausted, ContextOverflow, FatalError, UnreadableReply, Unscorable
from openclaw_skill.graphs.method import Job, Method
from openclaw_skill.mining.proof import Unproven
from openclaw_skill.mining.result import Dropped, TasksResult
from openclaw_skill.mining.task_file import TaskFile, task_of
from openclaw_skill.models import Model, ModelLike
from openclaw_skill.rollouts import Json
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.marks import task_mark
from openclaw_skill.tasks.transcript import shorten

logger = logging.getLogger(__name__)

OUTAGE = "a server or sandbox failed: run it again"
_SHOWN_CHARACTERS = 400


class Consent(TypedDict, total=False):
    may_send: bool


@dataclass(kw_only=True)
class TaskMaking(Method[TasksResult]):
    name = "tasks"
    file: TaskFile
    model: ModelLike | None
    count: int
    asks_first: bool
    rows: list[Json] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    settled: list[str] = field(default_factory=list)  # to remember beside the file
    passed_over: Counter[str] = field(default_factory=Counter)
    read: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    _marks: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._marks.update(map(task_mark, self.file.tasks))

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        return TaskSet(name=str(self.file.path))

    def least_rollouts(self, job: Job[Self]) -> int:
        return 0

    def writer(self, job: Job[Any]) -> Model:
        assert self.model is not None
        return job.run.model(self.model, "writer")

    def take(self, source: str, request: str, made: Json | Unproven) -> None:
        if isinstance(made, Unproven):
            request, detail = (shorten(text.strip(), _SHOWN_CHARACTERS) for text in (request, made.detail))
            self.dropped.append(Dropped(source=source, request=request, reason=made.reason, detail=detail))
        elif (mark := task_mark(task_of(made))) in self._marks:
            self.settled.append(made["id"])
            self.take(source, request, Unproven("it repeats another task"))
        else:
            self._marks.add(mark)
            self.rows.append(made)

    def may_send(self, job: Job[Any], what: str, texts: Sequence[str]) -> bool:
        """Says what the model is about to get, and leaves the text where it can be read."""
        file, text = job.run.store.folder / "to-send.txt", "\n\n==========\n\n".join(texts)
        file.write_text(text, encoding="utf-8")
        notice = f"Model {self.writer(job).name} will be sent {what}: {len(text):,} characters, all in {file}"
        if self.asks_first:
            return interrupt({"text": f"{text}\n\n{notice}"}) is True
        (job.run.say if job.run.observers else logger.warning)(notice)
        return True

    async def conclude(self, job: Job[Self], outcome: Json) -> TasksResult:
        if not self.rows and self.dropped and all(one.reason == OUTAGE for one in self.dropped):
            raise FatalError(f"no task could be checked: {self.dropped[0].detail}")
        added = self.file.add(self.rows, self.settled, job.seed)
        for number, one in enumerate(self.dropped, 1):
            job.record(str(number), one)
        result = TasksResult(
            out=self.file.path,
            added=len(added),
            total=len(self.file.tasks) + len(added),
            splits=dict(Counter(row["split"] for row in added if "split" in row)),
            model_written=sum(row["model_written"] for row in added),
            need_judge=sum("rubric" in row for row in added),
            dropped=self.dropped,
            passed_over=dict(self.passed_over),
            read=dict(self.read),
            skipped=dict(self.skipped),
            usage=job.run.budget.to_json(),
            run=job.run.store.folder,
        )
        job.run.store.finish_job(result.to_json())
        return result


async def outcomes(attempts: Sequence[Awaitable[Any]]) -> list[Any]:
    """Each one's result, or else an `Unproven` that says why it has none."""

    async def outcome(attempt: Awaitable[Any]) -> Any:
        try:
            return await attempt
        except Unproven as error:
            return error
        except BudgetExhausted as error:
            return Unproven(str(error), final=False)
        except (UnreadableReply, ContextOverflow) as error:
            return Unproven("the model gave no usable reply", str(error))
        except Unscorable as error:
            return Unproven(OUTAGE, str(error), final=False)

    return await asyncio.gather(*map(outcome, attempts))
