"""Tasks that a model writes from a skill or a description: first ideas, then each task, then its proof."""

from dataclasses import dataclass, field
from typing import Self

from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field, create_model

from openclaw_skill.fingerprint import digest
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedCalls
from openclaw_skill.graphs.method import Builder, Job, job_node
from openclaw_skill.mining.method import Consent, TaskMaking, outcomes
from openclaw_skill.mining.proof import Playback, Unproven, prove
from openclaw_skill.mining.writing import CheckKind, check_columns, fill, until_proven
from openclaw_skill.rollouts import Json
from openclaw_skill.sandboxes import SKILLS_DIR
from openclaw_skill.skills import Skill, skill_name
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks.transcript import count_tokens, shorten

STAY_OUT = "stay-out"
_ONE_STAY_OUT_IN, _IDEAS_AT_ONCE, _IDEAS_RECALLED, _FILES_NAMED = 5, 20, 60, 40
_GUIDE_CHARACTERS, _EMBEDDED_GUIDE_CHARACTERS = 40_000, 4_000
_CALLS_PER_TASK, _INSTRUCTIONS, _IDEA_TOKENS, _TASK_TOKENS = 1.4, 500, 60, 1000  # guesses, for a dry run
_PROGRAMS = "python3 node jq sqlite3 git gcc make pandoc soffice pdftotext qpdf convert ffmpeg zip"
_MODULES = "pytest yaml numpy pandas matplotlib PIL openpyxl docx pptx pypdf reportlab lxml bs4 imageio"
_INVENTORY = (
    f"for one in {_PROGRAMS}; do command -v $one >/dev/null && printf '%s ' $one; done; echo; python3 -c "
    f"'import sys; from importlib.util import find_spec; print(*filter(find_spec, sys.argv[1:]))' {_MODULES}"
)


class Idea(BaseModel):
    family: str = Field(max_length=60)
    idea: str = Field(max_length=600)


class InputFile(BaseModel):
    path: str
    content: str


class WrittenTask(BaseModel):
    request: str
    files: list[InputFile]
    setup: str
    solution: str
    careless: str = ""
    reply: str
    kind: CheckKind
    check: str


@dataclass(frozen=True)
class TaskGuide:
    """What the tasks are about."""

    source: str
    text: str
    scrubber: Scrubber
    skill: Skill | None = None

    @classmethod
    def of(cls, given: Skill | str) -> Self:
        """Scrubbed. A skill's text is followed by its other Markdown files."""
        scrubber = Scrubber()
        if isinstance(given, str):
            scrubber.read(given)
            text = scrubber.numbering()(given)
            return cls(f"description:{digest(text)[:8]}", text, scrubber)
        pages = {
            path: data.decode(errors="replace") for path, data in given.files.items() if path.endswith(".md")
        }
        parts = [given.description, given.body, *(f"File {path}:\n{text}" for path, text in pages.items())]
        if given.files:
            names = ", ".join(sorted(given.files, key=lambda path: path.count("/"))[:_FILES_NAMED])
            parts.insert(1, f"The guide's own files are in {SKILLS_DIR}/{given.name}/, and include: {names}")
        scrubber.read_files(given.files)
        scrubber.read(text := "\n\n".join(parts))
        return cls(f"skill:{given.name}", scrubber.numbering()(text), scrubber, given)


@dataclass(frozen=True)
class TaskSlot:
    """The place of one task. It is tried once, so that the same command adds nothing the second time."""

    guide: TaskGuide
    number: int

    @property
    def id(self) -> str:
        return digest(f"{self.guide.source} {self.number}")[:12]

    @property
    def stays_out(self) -> bool:
        return self.number % _ONE_STAY_OUT_IN == 0


@dataclass(kw_only=True)
class FromGuide(TaskMaking):
    guides: list[TaskGuide]
    installed: str = ""
    ideas: dict[str, Idea] = field(default_factory=dict)  # by the id of their slots

    def slots(self, guide: TaskGuide) -> list[TaskSlot]:
        every = (TaskSlot(guide, number) for number in range(1, self.count + 1))
        return [slot for slot in every if slot.id not in self.file.seen]

    def shown(self, job: Job[Self], guide: TaskGuide) -> str:
        limit = _EMBEDDED_GUIDE_CHARACTERS if self.writer(job).endpoint.embedded else _GUIDE_CHARACTERS
        return guide.text if len(guide.text) <= limit else f"{guide.text[:limit]}\n[The rest is left out.]"

    def describe(self, job: Job[Self]) -> Json:
        sources = {guide.source: digest(guide.text) for guide in self.guides}
        return {
            "from": sources,
            "model": self.writer(job).name,
            "count": self.count,
            "seen": len(self.file.seen),
        }

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        assert self.model is not None
        calls = [
            PlannedCalls(
                self.model, "writer", count, count_tokens(self.shown(job, guide)) + _INSTRUCTIONS, received
            )
            for guide in self.guides
            if (slots := len(self.slots(guide)))
            for count, received in ((2, slots * _IDEA_TOKENS / 2), (slots * _CALLS_PER_TASK, _TASK_TOKENS))
        ]
        return Forecast(calls=calls, spread=2)

    def graph(self) -> Builder:
        steps = [(step.__name__, job_node(step)) for step in (disclose, imagine, write)]
        return StateGraph(Consent).add_sequence(steps).add_edge(START, "disclose")


async def disclose(job: Job[FromGuide], _: Consent) -> Consent:
    method = job.method
    guides = [guide for guide in method.guides if method.slots(guide)]
    if not guides:
        method.passed_over["tried before: for more, raise the count"] = method.count * len(method.guides)
        return {"may_send": False}
    texts = [
        text for guide in guides for text in (method.shown(job, guide), _existing(method, guide)) if text
    ]
    what = f"{', '.join(guide.source for guide in guides)} and any earlier requests from there, scrubbed"
    return {"may_send": method.may_send(job, what, texts)}


async def imagine(job: Job[FromGuide], state: Consent) -> Consent:
    if state["may_send"]:
        await job.run.sandboxes.check()
        async with job.run.sandboxes.open() as sandbox:
            programs, _, modules = (await sandbox.exec(_INVENTORY)).stdout.strip().partition("\n")
        job.method.installed = fill("installed", programs=programs.strip(), modules=modules or "none")
        guides = job.method.guides
        for guide, failure in zip(guides, await outcomes([_imagine(job, g) for g in guides]), strict=True):
            if failure:
                job.method.take(guide.source, "Ideas for tasks", failure)
    return {}


async def _imagine(job: Job[FromGuide], guide: TaskGuide) -> None:
    method, taken = job.method, _existing(job.method, guide)
    for name, stays_out in (("ideas", False), ("stay_out", True)):
        slots = [slot for slot in method.slots(guide) if slot.stays_out == stays_out]
        for start in range(0, len(slots), _IDEAS_AT_ONCE):
            batch = slots[start : start + _IDEAS_AT_ONCE]
            # A grammar holds the embedded model to the count. Another's list is used as far as it goes.
            least = len(batch) if method.writer(job).endpoint.embedded else 1
            schema = create_model(
                "Ideas",
                ideas=(list[Idea], Field(min_length=least, json_schema_extra={"maxItems": len(batch)})),
            )
            values = {
                "guide": method.shown(job, guide),
                "installed": method.installed,
                "taken": taken or "None.",
            }
            reply = await method.writer(job).structured(
                fill(name, count=len(batch), **values),
                schema,
                sample=job.seed,
                described=True,
                max_tokens=2 * _IDEA_TOKENS * len(batch),
            )
            for slot, idea in zip(batch, vars(reply)["ideas"], strict=False):
                method.ideas[slot.id] = idea
                taken += f"\n- {idea.family}: {idea.idea}"


def _existing(method: FromGuide, guide: TaskGuide) -> str:
    tasks = [task for task in method.file.tasks if task.metadata.get("source") == guide.source]
    lines = (f"- {task.family}: {shorten(task.prompt, 200)}" for task in tasks[-_IDEAS_RECALLED:])
    return guide.scrubber("\n".join(lines))


async def write(job: Job[FromGuide], state: Consent) -> Consent:
    method = job.method
    every = [slot for guide in method.guides for slot in method.slots(guide)]
    slots = [slot for slot in every if slot.id in method.ideas]
    if left := len(every) - len(slots):
        method.passed_over["the model had no more ideas" if state["may_send"] else "not approved"] = left
    if slots:
        job.run.say(f"Writing {len(slots)} tasks")
    for slot, made in zip(slots, await outcomes([_written(job, slot) for slot in slots]), strict=True):
        method.take(slot.guide.source, method.ideas[slot.id].idea, made)
        if isinstance(made, Unproven) and made.final:
            method.settled.append(slot.id)
    return {}


async def _written(job: Job[FromGuide], slot: TaskSlot) -> Json:
    method, guide, idea = job.method, slot.guide, job.method.ideas[slot.id]
    skills = [guide.skill] if guide.skill and not slot.stays_out else []

    async def proven(task: WrittenTask) -> Json:
        row = {
            "id": slot.id,
            "family": STAY_OUT if slot.stays_out else skill_name(idea.family),
            "source": guide.source,
            "model_written": True,
            "question": task.request,
            "files": {file.path.removeprefix("/workspace/"): file.content for file in task.files},
            "setup": task.setup,
            **check_columns(task.kind, task.check),
            "solution": task.reply if task.kind == "rubric" or not task.solution.strip() else task.solution,
        }
        careless = _playback(task.careless, task.reply) if task.careless.strip() else None
        good = _playback(task.solution, task.reply)
        try:
            await prove(job, row, good, careless, skills=skills, filler=task.request)
        except Unproven as error:  # the solution may have printed one of the skill's files
            raise Unproven(error.reason, guide.scrubber(error.detail)) from None
        return row

    about = fill("unaided") if slot.stays_out else fill("guided", guide=method.shown(job, guide))
    request = fill("task", about=about, installed=method.installed, kinds=fill("kinds"), idea=idea.idea)
    return await until_proven(method.writer(job), request, WrittenTask, proven, job.seed)


def _playback(script: str, reply: str) -> Playback:
    calls = [("exec", {"command": script})] if script.strip() else []
    return Playback(calls, reply, needs_sandbox=bool(calls))
