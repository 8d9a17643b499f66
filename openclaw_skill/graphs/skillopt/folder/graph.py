"""diagnose -> mend -> diagnose ... until every blame has had its turn, inside the real selection."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.method import Builder, Job, Learned, Learner, StopReason, job_node
from openclaw_skill.graphs.skillopt.admission import Gate
from openclaw_skill.graphs.skillopt.folder.blame import Blame, blames, use_on
from openclaw_skill.graphs.skillopt.folder.remedies import Form, Workshop
from openclaw_skill.graphs.skillopt.forecast import skill_tokens, training
from openclaw_skill.graphs.skillopt.method import SkillOpt
from openclaw_skill.graphs.verdict import as_change
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import TaskSet

_TASKS_A_SKILL = 20  # of the train split, on average, that a diagnosis reads
# For a forecast: trainings of each skill, the train tasks of one, and runs of all tasks.
_TRAININGS, _FEWEST_READ, _DIAGNOSES = 0.7, 16, 3


class FolderState(Learned, total=False):
    open: list[Json]  # blames, the next one first
    tried: list[str]


class Remedy(BaseModel):
    laid_to: str
    failed_train_tasks: int
    remedy: Form | None = None  # none was found
    before: float | None = None  # on the selection tasks that were compared
    after: float | None = None
    kept: bool = False


@dataclass(frozen=True)
class FolderOpt(Learner):
    """Trains the skills in `names`, or else all of the job's, and then may add one."""

    name = "optimize"
    optimize: SkillOpt
    names: Sequence[str] = ()

    def least_rollouts(self, job: Job[Self]) -> int:
        return self.optimize.least_rollouts(job.doing(self.optimize))

    def describe(self, job: Job[Self]) -> Json:
        known = [skill.name for skill in job.skills]
        if unknown := [name for name in self.names if name not in known]:
            raise InputError(
                f"there is no skill {unknown[0]} to train: choose from {', '.join(known) or 'none'}"
            )
        return {**self.optimize.describe(job.doing(self.optimize)), "train": list(self.names)}

    def prepare(self, job: Job[Self]) -> Job[Self]:
        optimize = self.optimize.prepare(replace(job.doing(self.optimize), skills=())).method
        most = min(_TASKS_A_SKILL * (len(job.skills) + 1), job.budget.rollouts_left / 3, len(job.tasks.train))
        train = random.Random(job.seed).sample(job.tasks.train, max(1, int(most)))
        return replace(
            job,
            method=replace(self, optimize=optimize),
            tasks=TaskSet(train, job.tasks.val, name=job.tasks.name),
        )

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        """Each skill that is trained has its part of the tasks, and each remedy a gate."""
        parts, train, val = len(job.skills) + 1, job.tasks.train, job.tasks.val
        trained = len(self.names) or parts
        own = TaskSet(train[: max(_FEWEST_READ, len(train) // parts)], val[: len(val) // parts or 1])
        edits = training(
            replace(job.doing(self.optimize), tasks=own), replace(outlook, failing=0.75, graded=0.3)
        ).times(_TRAININGS * trained)
        diagnoses = PlannedRollouts(job.agents, _DIAGNOSES * (len(train) + len(val)), 2 * trained)
        return self.tested(
            job, replace(edits, note="").then(Forecast([diagnoses])), skill_tokens(self.optimize) / 2
        )

    def graph(self) -> Builder:
        builder = StateGraph(FolderState, Job).add_node("diagnose", job_node(diagnose))
        builder.add_node("mend", job_node(mend, self.optimize.graph().compile())).add_edge(START, "diagnose")
        builder.add_conditional_edges(
            "diagnose", lambda state: "mend" if state["open"] else END, ["mend", END]
        )
        return builder.add_edge("mend", "diagnose")


async def diagnose(job: Job[FolderOpt], state: FolderState) -> FolderState:
    """Again after each remedy, since a skill that now fires may need an edit, and may have closed a gap."""
    skills, tried = job.kept(state["skills"]) if "skills" in state else job.skills, state.get("tried", [])
    update: FolderState = {"skills": job.keep(skills), "tried": tried, "open": []}
    if "stop_reason" in state:
        return update
    trained = job.method.names or ["", *(skill.name for skill in job.skills)]
    try:
        found = await blames(job, await use_on(job, "train", skills), skills, trained)
    except BudgetExhausted as error:
        return {**update, "stop_reason": StopReason.of(error)}
    if waiting := [blame.model_dump() for blame in found if str(blame) not in tried]:
        return {**update, "open": waiting}
    return {**update, "stop_reason": StopReason.MENDED}


async def mend(job: Job[FolderOpt], state: FolderState) -> FolderState:
    """Each remedy faces the gate on the whole selection split, against the best folder so far."""
    blame, number, start = Blame(**state["open"][0]), len(state["tried"]), job.kept(state["skills"])
    job.run.say(f"{len(blame.tasks)} train failures are laid to {blame}")
    update: FolderState = {"tried": [*state["tried"], str(blame)]}
    best, others = list(start), [skill for skill in start if skill.name != blame.skill]
    record = Remedy(laid_to=str(blame), failed_train_tasks=len(blame.tasks))
    job.record(f"{number}.0", record)
    try:
        gate, part = (
            Gate(job, job.tasks.val, None),
            replace(job.doing(job.method.optimize), prefix=f"{number}/"),
        )
        train, val = [await use_on(job, split, start) for split in ("train", "val")]
        fair = (job.budget.rollouts_left - len(job.tasks.val)) / len(state["open"])  # the gate comes on top
        workshop, tries = Workshop(part, job.budget.share(str(number), fair), others, train, val), count()
        async for form, changed in workshop.remedies(blame, start):
            candidate = [*others, changed] if changed else others
            new, old = (as_change(job.skills, side, job.agents) for side in (candidate, best))
            decision = await gate.decide(new, old, "mend", f"{form} {blame.skill}".strip())
            kept = decision.passed and _is_approved(job, form, blame, changed)
            outcome = {"remedy": form, "before": decision.before, "after": decision.after, "kept": kept}
            job.record(f"{number}.{next(tries)}", record.model_copy(update=outcome))
            best = candidate if kept else best
    except BudgetExhausted as error:
        update["stop_reason"] = StopReason.of(error)
    return {**update, "skills": job.keep(sorted(best, key=lambda skill: skill.name))}


def _is_approved(job: Job[FolderOpt], form: Form, blame: Blame, changed: Skill | None) -> bool:
    """SkillOpt has asked about its own edits already."""
    if not job.method.optimize.approval or form in ("edit", "new skill"):
        return True
    change = f"+description: {changed.description}" if changed else f"-{blame.skill}"
    reason, body = f"This {form} passed the gate.", changed.body if changed else ""
    return (
        interrupt({"name": blame.skill, "stage": form, "reason": reason, "diff": change, "body": body})
        is True
    )
