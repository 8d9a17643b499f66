"""What SkillOpt's nodes find in their job, and what they all do with it."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from pydantic import BaseModel

from openclaw_skill.errors import ModelError
from openclaw_skill.graphs.method import Job, Learner
from openclaw_skill.graphs.skillopt.cases import Evidence, TrainSplit
from openclaw_skill.graphs.skillopt.proposers import Proposer, styles_for
from openclaw_skill.graphs.skillopt.repeats import without_repeats
from openclaw_skill.graphs.skillopt.replies import Text
from openclaw_skill.graphs.skillopt.settings import OptimizeSettings
from openclaw_skill.graphs.skillopt.state import Patch, SkillOptState
from openclaw_skill.graphs.skillopt.views import fill
from openclaw_skill.models import Model, ModelLike
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import Request
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import MAX_BODY_BYTES, Edit, EditReport, apply_edits
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import BYTES_PER_TOKEN, count_tokens
from openclaw_skill.tasks.verifiers import normalise

T = TypeVar("T")
Schema = TypeVar("Schema", bound=BaseModel)
_SMALLEST_VIEW, _USUAL_VIEW, _LARGEST_VIEW = 200, 12_000, 48_000


class Combiner(Protocol):
    """Turns the state's patches into the few edits that a step applies."""

    async def merge(self, job: "SkillOptJob", state: SkillOptState) -> list[Patch]: ...

    async def rank(self, job: "SkillOptJob", state: SkillOptState, budget: int | None) -> list[Patch]: ...


@dataclass(frozen=True)
class SkillOptSetup(Learner):
    """`SkillOpt` without its graph, which is made of the nodes that read this."""

    optimizer: ModelLike
    settings: OptimizeSettings
    evidence: Sequence[Evidence] = ()
    approval: bool = False
    companions: Sequence[Skill] = ()
    proposers: Sequence[Proposer] = ()  # the user's own
    preset: str = "default"
    styles: Sequence[Proposer] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "styles", styles_for(self.settings.styles, self.proposers))

    @property
    @abstractmethod
    def combiner(self) -> Combiner: ...


SkillOptJob = Job[SkillOptSetup]


def train_split(job: SkillOptJob) -> TrainSplit:
    return TrainSplit(job.tasks.train, job.run.store, job.skills[0], job.method.evidence)


def steps_per_epoch(job: SkillOptJob) -> int:
    return math.ceil(len(job.tasks.train) / job.method.settings.batch_size)


def last_step(job: SkillOptJob) -> int:
    return job.method.settings.epochs * steps_per_epoch(job)


def epoch_of(job: SkillOptJob, step: int) -> int:
    return math.ceil(step / steps_per_epoch(job))


def on_train(job: SkillOptJob, skill: Skill, task_ids: Iterable[str]) -> list[Request]:
    return requests_under(job, skill, map(job.cached(train_split).tasks.__getitem__, task_ids), "train")


def again(requests: Iterable[Request], repeat: int = 1) -> list[Request]:
    """Another sample of each."""
    return [replace(request, repeat=repeat) for request in requests]


async def scores_of(job: SkillOptJob, requests: Iterable[Request]) -> dict[str, float]:
    """By task, without those that could not be scored."""
    return {r.task_id: r.score for r in await job.rollouts(requests) if r.score is not None}


def on_val(job: SkillOptJob, skill: Skill, tasks: Sequence[Task] = ()) -> list[Request]:
    return requests_under(job, skill, tasks or job.tasks.val, "val")


def requests_under(job: SkillOptJob, skill: Skill, tasks: Iterable[Task], split: str) -> list[Request]:
    own = [skill] if skill.body or skill.files else []
    return job.requests(tasks, [*job.method.companions, *own], split)


def edited(job: SkillOptJob, skill: Skill, edits: Iterable[Edit]) -> tuple[Skill, list[EditReport]]:
    """The one way by which text enters a skill, so the place where it is scrubbed and loses its repeats."""
    settings, scrub, reports = job.method.settings, job.cached(train_split).scrub, []
    limit = (
        round(settings.max_skill_tokens * BYTES_PER_TOKEN) if settings.max_skill_tokens else MAX_BODY_BYTES
    )
    for edit in edits:
        clean = replace(edit, text=scrub(edit.text), path=scrub(edit.path))
        if fresh := without_repeats(clean, skill.body, job.skills[0].body) if settings.consolidate else clean:
            skill, [report] = apply_edits(skill, [fresh], limit)
        else:
            report = EditReport(clean, "the skill says that already")
        reports.append(report)
    return skill, reports


def optimizer_of(job: SkillOptJob) -> Model:
    return job.run.model(job.method.optimizer, "optimizer")


def view_tokens(job: SkillOptJob, beside: str) -> int:
    """The room for transcripts in a prompt that also holds this text."""
    chat, wanted = optimizer_of(job).endpoint.chat, job.method.settings.reflection_tokens
    window = chat.window if isinstance(chat, ChatLocal) else (chat.profile or {}).get("max_input_tokens")
    if not window:
        return wanted or _USUAL_VIEW
    # The rest is for the instructions, the reply, and the error of counting without a tokenizer.
    return max(_SMALLEST_VIEW, min(wanted or _LARGEST_VIEW, window * 2 // 3 - count_tokens(beside)))


async def ask(job: SkillOptJob, name: str, schema: type[Schema], /, **values: object) -> Schema | None:
    """The optimizer's reply to a prompt, or None if it gave none that could be read."""
    try:
        prompt = fill(name, **values)
        return await optimizer_of(job).structured(prompt, schema, sample=job.seed, described=True)
    except ModelError as error:
        job.run.say(f"The optimizer's {name} call failed: {error}")
        return None


async def write(job: SkillOptJob, name: str, /, **values: object) -> str | None:
    """The optimizer's text for a prompt, or None if it gave none of its own."""
    reply = await ask(job, name, Text, **values)
    instructions = normalise(fill(name, **dict.fromkeys(values, "")))
    if reply and reply.text.strip() and all(normalise(s) in instructions for s in reply.text.split(".")):
        job.run.say(f"The optimizer's {name} reply only repeats its prompt, so it is not used")
        return None
    return job.cached(train_split).scrub(reply.text) if reply else None


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but an error leaves no call running."""
    futures = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*futures)
    finally:
        for future in futures:
            future.cancel()
