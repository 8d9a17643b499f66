"""`triggers` as a method for the runner: write requests, improve on one part, and measure on the other."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Self, TypedDict, Unpack

from langgraph.graph import END, START, StateGraph

from openclaw_skill.bridge import blocking, in_thread
from openclaw_skill.errors import BudgetExhausted, FatalError, InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.graphs.configured import configured
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedCalls
from openclaw_skill.graphs.jobs import arun_method
from openclaw_skill.graphs.method import Builder, Job, Method, StopReason, job_node
from openclaw_skill.graphs.saving import save_skills
from openclaw_skill.graphs.triggers.descriptions import opening
from openclaw_skill.graphs.triggers.requests import SPLITS, Probe, read_probes, save_probes
from openclaw_skill.graphs.triggers.result import TriggerResult
from openclaw_skill.graphs.triggers.rounds import keep_better, propose
from openclaw_skill.graphs.triggers.scoring import TriggerCounts, by_skill, firings, left_alone
from openclaw_skill.graphs.triggers.writing import write_probes
from openclaw_skill.models import ModelLike, model_name
from openclaw_skill.rollouts import Json, RunOptions
from openclaw_skill.skills import SkillSet, SkillsLike
from openclaw_skill.tasks import TaskSet
from openclaw_skill.tasks.transcript import count_tokens

_VERSIONS = 2  # of each description, in each round
_ERRING = 0.8  # the share of skills that a round is expected to rewrite
_INSTRUCTIONS, _REQUEST, _DESCRIPTION = 80, 18, 50  # tokens


class TriggerState(TypedDict, total=False):
    skills: list[str]
    rounds: int
    stop_reason: str


@dataclass
class Triggers(Method[TriggerResult]):
    name = "triggers"
    model: ModelLike | None
    file: Path | None
    per_skill: int
    rounds: int
    probes: list[Probe] = field(default_factory=list)

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        return TaskSet(name="requests")

    def least_rollouts(self, job: Job[Self]) -> int:
        return 0

    def describe(self, job: Job[Self]) -> Json:
        if len(job.skills) < 2:
            raise InputError("triggers needs a folder of two or more skills, since a lone one is always used")
        if self.file:
            self.probes = read_probes(self.file, {skill.name for skill in job.skills})
        if self.model:
            job.run.model(self.model, "optimizer")
            if len(left_alone(job.skills)) == len(job.skills):
                raise InputError(
                    "no description selects these skills: each is manual-only, learned or always used"
                )
            if self.file and (empty := _empty_split(self.probes)):
                raise InputError(f"{self.file} has no {empty} request: add more, or fill in the split column")
        return {
            "model": self.model and model_name(self.model),
            "requests": fingerprint([p.model_dump() for p in self.probes]) if self.file else self.per_skill,
            "rounds": self.rounds,
        }

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        if not self.model:
            return Forecast()
        fixed = left_alone(job.skills)
        sizes = [count_tokens(opening(skill)) for skill in job.skills if skill.name not in fixed]
        sent, count = fmean(sizes) + _INSTRUCTIONS, len(sizes)
        lists = PlannedCalls(self.model, "optimizer", 2 * count, sent, self.per_skill * 2 / 3 * _REQUEST)
        versions = _ERRING * count * self.rounds * _VERSIONS
        rewrites = PlannedCalls(
            self.model, "optimizer", versions, sent + 3 * _REQUEST, _DESCRIPTION, self.rounds
        )
        return Forecast(calls=[rewrites] if self.file else [lists, rewrites], spread=1.5)

    def graph(self) -> Builder:
        graph = StateGraph(TriggerState).add_sequence(
            [("write", job_node(write)), ("improve", job_node(improve))]
        )
        graph.add_conditional_edges("improve", lambda state: END if "stop_reason" in state else "improve")
        return graph.add_edge(START, "write")

    async def conclude(self, job: Job[Self], outcome: Json) -> TriggerResult:
        """The one step that reads the held-out requests."""
        assert self.file
        probes = [probe for probe in self.probes if probe.split == "test" or not self.model]
        improved, fixed = job.kept(outcome["skills"]), left_alone(job.skills)
        before, after = firings(job.skills, probes), firings(improved, probes) if self.model else None
        was, now = TriggerCounts.of(before), None if after is None else TriggerCounts.of(after)
        fell = now is not None and now.errors < was.errors
        old, new, given = by_skill(before), by_skill(after or ()), {s.name: s for s in job.skills}
        result = TriggerResult(
            was,
            now,
            by_skill={
                name: (TriggerCounts.of(old[name]), None if after is None else TriggerCounts.of(new[name]))
                for name in given
                if name not in fixed
            },
            mistakes=[one for one in (after if after and fell else before) if one.kind != "right"],
            descriptions={skill.name: skill.description for skill in improved if skill != given[skill.name]},
            left_alone=fixed,
            skills=improved if fell else SkillSet(job.skills),
            requests=self.file,
            measured=len(probes),
            model_written=sum(probe.source == "model-written" for probe in probes),
            stop_reason=outcome["stop_reason"],
            usage=job.run.budget.to_json(),
            out=job.run.store.folder,
        )
        stored = {name: value for name, value in result.to_json().items() if name != "skills"}
        job.run.store.finish_job(
            stored | ({"skills": save_skills(job.run.store, result.skills)} if self.model else {})
        )
        return result


async def write(job: Job[Triggers], _: TriggerState) -> TriggerState:
    method, fixed = job.method, left_alone(job.skills)
    if method.model and not method.file:
        # With no body there is only the description to write from, which would prove nothing.
        skills = [skill for skill in job.skills if skill.name not in fixed and skill.body]
        job.run.say(f"Writing requests for {len(skills)} skills")
        model = job.run.model(method.model, "optimizer")
        method.probes = await write_probes(model, skills, method.per_skill, job.seed)
        if _empty_split(method.probes):
            raise FatalError(f"model {model.name} wrote too few requests: try another, or give --requests")
        method.file = save_probes(method.probes, job.run.store.folder)
    return {"skills": job.keep(job.skills), "rounds": 0}


async def improve(job: Job[Triggers], state: TriggerState) -> TriggerState:
    method, skills, done = job.method, job.kept(state["skills"]), state["rounds"]
    if not method.model or done == method.rounds:
        return {"stop_reason": StopReason.FINISHED}
    train = [probe for probe in method.probes if probe.split == "train"]
    first = (job.seed * method.rounds + done) * _VERSIONS
    try:
        model = job.run.model(method.model, "optimizer")
        versions = await propose(model, skills, train, range(first, first + _VERSIONS))
    except BudgetExhausted as error:
        return {"stop_reason": StopReason.of(error)}
    better = await in_thread(keep_better, skills, versions, train)
    old, new = (TriggerCounts.of(firings(side, train)).errors for side in (skills, better))
    job.run.say(f"Round {done + 1}: errors {old} -> {new} on {len(train)} train requests")
    return {"skills": job.keep(better), "rounds": done + 1 if new else method.rounds}


def _empty_split(probes: Sequence[Probe]) -> str | None:
    return next((split for split in SPLITS if all(probe.split != split for probe in probes)), None)


@configured("triggers")
async def atriggers(
    skills: SkillsLike,
    model: ModelLike | None = None,
    *,
    requests: str | Path | None = None,
    per_skill: int = 12,
    rounds: int = 3,
    seed: int = 0,
    out: str | Path = "runs/triggers",
    **options: Unpack[RunOptions],
) -> TriggerResult:
    """Measure which requests select each skill, and improve the descriptions. `apply` writes them back.

    Args:
        skills: A folder of skills, or `Skill` objects.
        model: Writes requests and descriptions. Without it, `requests` are only measured.
        requests: A CSV file with the columns request and should, in place of model-written ones.
        per_skill: How many requests to write that should select each skill.
        rounds: How often to rewrite the descriptions that still err.
        seed: Sets the model's samples.
        out: The run folder.
        options: Limits and concurrency: see `RunOptions`.
    """
    if not (model or requests):
        raise InputError("give a model to write requests, or a file of requests to measure")
    if not 2 <= per_skill <= 50 or rounds < 1:
        raise InputError(f"per_skill must be 2 to 50 and rounds at least 1, not {per_skill} and {rounds}")
    method = Triggers(model, Path(requests).expanduser() if requests else None, per_skill, rounds)
    return await arun_method(method, skills=skills, seed=seed, out=out, **options)


triggers = blocking(atriggers)
