"""Tasks from real use: replay each interaction, draft its check, and ask a model only about the rest."""

from dataclasses import dataclass, field, replace
from typing import Self

from langgraph.graph import START, StateGraph
from pydantic import BaseModel

from openclaw_skill.bridge import in_thread
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedCalls
from openclaw_skill.graphs.method import Builder, Job, job_node
from openclaw_skill.mining.checks import Product, drafts
from openclaw_skill.mining.method import Consent, TaskMaking, outcomes
from openclaw_skill.mining.proof import Unproven, prove
from openclaw_skill.mining.replaying import Replayed, replay
from openclaw_skill.mining.scenes import Scene, name_family, scenes_of, scrubbed
from openclaw_skill.mining.survey import Lead, LeadSurvey
from openclaw_skill.mining.writing import CheckKind, Unfair, check_columns, fill, until_proven
from openclaw_skill.rollouts import Json
from openclaw_skill.tasks.transcript import shorten

_TRIES_PER_TASK = 4
_DROPPED = "dropped:"
_CALLS_PER_TASK, _CHECK_TOKENS = 0.6, (2000, 250)  # guesses; tokens sent and received
_SHOWN_CHARACTERS, _SHOWN_FILES = 3000, 6


class WrittenCheck(BaseModel):
    reason: str
    fair: bool
    good_reply: str = ""
    kind: CheckKind
    check: str


@dataclass(frozen=True)
class Unchecked:
    """An interaction that was replayed, and for which no drafted check was proven."""

    replayed: Replayed
    why: Unproven


@dataclass(kw_only=True)
class FromUse(TaskMaking):
    origin: str
    survey: LeadSurvey
    unchecked: list[Unchecked] = field(default_factory=list)

    def describe(self, job: Job[Self]) -> Json:
        model = self.writer(job).name if self.model else None
        return {"from": self.origin, "model": model, "count": self.count, "leads": len(self.survey.leads)}

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        count = min(self.count, len(self.survey.leads))
        note = f"{count} of {len(self.survey.leads):,} interactions would be replayed about six times each."
        if not self.model:
            return Forecast(note=note)
        checks = PlannedCalls(self.model, "writer", count * _CALLS_PER_TASK, *_CHECK_TOKENS, waits=2)
        return Forecast(
            calls=[checks],
            spread=2.5,
            note=f"{note} The model would get those left without a check.",
        )

    def graph(self) -> Builder:
        steps = [(step.__name__, job_node(step)) for step in (draft, disclose, write)]
        return StateGraph(Consent).add_sequence(steps).add_edge(START, "draft")


async def draft(job: Job[FromUse], _: Consent) -> Consent:
    method, scrubber = job.method, job.method.survey.scrubber
    # What was dropped before goes last, or it would take every week's tries.
    leads = sorted(method.survey.leads, key=lambda lead: _DROPPED + lead.id in method.file.seen)
    leads = leads[: _TRIES_PER_TASK * method.count]
    scenes = await in_thread(scenes_of, leads, scrubber)
    leads, tried = [lead for lead in leads if lead.id in scenes], 0  # a log may have been deleted since
    while batch := leads[tried:][: method.count - len(method.rows) - len(method.unchecked)]:
        tried += len(batch)
        job.run.say(f"Replaying {len(batch)} interactions")
        clean = []
        for lead in batch:
            clean.append(await in_thread(scrubbed, scenes.pop(lead.id), scrubber))
            name_family(lead, clean[-1].interaction.request)  # now, while the order is fixed
        made = await outcomes([_drafted(job, lead, scene) for lead, scene in zip(batch, clean, strict=True)])
        for lead, scene, one in zip(batch, clean, made, strict=True):
            if not isinstance(one, dict):
                method.settled.append(_DROPPED + lead.id)
            if isinstance(one, Unchecked) and method.model:
                method.unchecked.append(one)
            else:
                source, request = scene.interaction.source, scene.interaction.request
                method.take(source, request, one.why if isinstance(one, Unchecked) else one)
    if left := len(method.survey.leads) - tried:
        method.passed_over["left for a later run, or a higher count"] = left
    return {}


async def _drafted(job: Job[FromUse], lead: Lead, scene: Scene) -> Json | Unchecked:
    done = await replay(job, scene)
    labels = {"id": lead.id, "family": lead.group.name, "source": scene.interaction.source}
    done = replace(done, row=done.row | labels | {"model_written": False})
    why = Unproven("only a model could write its check")
    # Without a good reply, there is nothing to draft from.
    checks = [*drafts(done.work), *([{}] if done.row.get("tool_calls") else [])] if done.good.reply else []
    for check in checks:
        try:
            await prove(job, done.row | check, done.good, done.rejected)
        except Unproven as error:
            why = error
        else:
            return done.row | check
    return Unchecked(done, why)


async def disclose(job: Job[FromUse], _: Consent) -> Consent:
    method = job.method
    if not method.unchecked:
        return {"may_send": False}
    what = f"scrubbed requests with their files, results and corrections ({len(method.unchecked)} of them)"
    return {"may_send": method.may_send(job, what, [check_prompt(one.replayed) for one in method.unchecked])}


async def write(job: Job[FromUse], state: Consent) -> Consent:
    waiting = job.method.unchecked
    made = [one.why for one in waiting]
    if state["may_send"]:
        made = await outcomes([_written(job, one.replayed) for one in waiting])
    for one, row in zip(waiting, made, strict=True):
        job.method.take(one.replayed.row["source"], one.replayed.row["question"], row)
    return {}


async def _written(job: Job[FromUse], done: Replayed) -> Json:
    async def proven(written: WrittenCheck) -> Json:
        if not written.fair:
            raise Unfair("the model found no fair task in it", written.reason)
        row = done.row | check_columns(written.kind, written.check) | {"model_written": True}
        await prove(job, row, replace(done.good, reply=done.good.reply or written.good_reply), done.rejected)
        return row

    return await until_proven(job.method.writer(job), check_prompt(done), WrittenCheck, proven, job.seed)


def check_prompt(done: Replayed) -> str:
    work, row = done.work, done.row
    parts = {
        "earlier_conversation": "\n".join(f"{one['role']}: {one['content']}" for one in row["history"]),
        "request": row["question"],
        "files_at_the_start": _shown(Product(work.start, (), "")),
        "tool_results": work.grounds.seen if row["fixtures"] else "",
        "rejected_result": _shown(work.rejected) if work.rejected else "",
        "correction": work.grounds.corrections,
        "accepted_result": _shown(work.result),
    }
    whole = ("files_at_the_start", "rejected_result", "accepted_result")  # their files are cut one by one
    record = [
        f"<{tag}>\n{text if tag in whole else shorten(text, _SHOWN_CHARACTERS)}\n</{tag}>"
        for tag, text in parts.items()
        if text
    ]
    return fill("check", record="\n\n".join(record), kinds=fill("kinds"))


def _shown(product: Product) -> str:
    files = list(product.files.items())[:_SHOWN_FILES]
    parts = [f"File {path}:\n{shorten(text, _SHOWN_CHARACTERS)}" for path, text in files]
    parts += [f"Deleted: {path}" for path in product.deleted]
    return "\n".join(
        [*parts, *([f"Reply:\n{shorten(product.reply, _SHOWN_CHARACTERS)}"] if product.reply else [])]
    )
