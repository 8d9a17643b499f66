"""`learn` as a pipeline of methods.

search (CSTS, in rounds) -> propose -> refine (SkillOpt, for each family) -> admit
"""

import asyncio
import logging
import math
import operator
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated, Self, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send

from openclaw_skill.agents import Agent
from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.graphs.csts import CSTS, load_trees
from openclaw_skill.graphs.csts.forecast import searching
from openclaw_skill.graphs.forecast import Forecast, Outlook, PlannedRollouts
from openclaw_skill.graphs.learn.families import Family, families_of, proposals, without_held_out
from openclaw_skill.graphs.method import (
    OUT_OF_BUDGET,
    Builder,
    Job,
    Learner,
    StopReason,
    job_node,
    job_route,
)
from openclaw_skill.graphs.naming import name_record, named
from openclaw_skill.graphs.result import Result
from openclaw_skill.graphs.skillopt import SkillOpt, smallest_budget
from openclaw_skill.graphs.skillopt.admission import Gate
from openclaw_skill.graphs.skillopt.forecast import skill_tokens, training
from openclaw_skill.graphs.verdict import own_skills, seen_by
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill, SkillSet, merge_skills
from openclaw_skill.tasks import TaskSet

logger = logging.getLogger(__name__)

_SEARCH_SHARE = 0.5  # of the rollouts that the final test and the gate leave
_GATES = 3  # runs of the selection split that proposing and admitting usually take


class LearnState(TypedDict, total=False):
    searched: list[str]  # task ids, which are also the ids of the "tree" records
    searching: bool
    chosen: Annotated[dict[str, list[str]], operator.or_]  # skill versions, by family
    refined: Annotated[list[int], operator.add]  # the families that are done with
    family: int
    skills: list[str]  # those that were admitted
    stop_reason: Annotated[str, lambda first, later: first or later]
    result: Json  # only from `learn_graph`, which has no runner to give the verdict


@dataclass(frozen=True)
class Learn(Learner):
    """The `searchers` grow the trees. The skills are admitted and proven for the job's agents."""

    name = "learn"
    search: CSTS
    optimize: SkillOpt
    searchers: Sequence[Agent]
    families: Sequence[Family] = ()
    new_name: str | None = None

    def split(self, tasks: TaskSet, seed: int, seen: Set[str]) -> TaskSet:
        return super().split(tasks, seed, seen | seen_by(self.searchers))

    def least_rollouts(self, job: Job[Self]) -> int:
        return 2 * _selection(job) + smallest_budget(0)

    def describe(self, job: Job[Self]) -> Json:
        for agent in self.searchers:
            agent.register(job.run.models)
        return {
            **self.search.describe(job.doing(self.search)),
            "optimize": self.optimize.describe(job.doing(self.optimize)),
            "agents": [agent.name for agent in self.searchers],
            "searchers": list(map(job.run.keys.of, self.searchers)),
            **name_record(self.new_name, _taken(job)),
        }

    def prepare(self, job: Job[Self]) -> Job[Self]:
        """The graph starts from the library's skills, which are candidates and no part of the baseline."""
        families = families_of(job.tasks, _taken(job))
        if not families:
            raise InputError(f"{job.tasks.name}: no family has tasks in both the train and the val split")
        if left_out := _left_out(job.tasks, families):
            logger.warning("Nothing is learned for families with no val task: %s.", ", ".join(left_out))
        known = without_held_out(self.search.prepare(job.doing(self.search)).skills, job.tasks)
        return replace(job, method=replace(self, families=families), skills=known)

    def workers(self, job: Job[Self]) -> Sequence[Agent]:
        return [*self.searchers, *job.agents]

    def forecast(self, job: Job[Self], outlook: Outlook) -> Forecast:
        searcher = replace(job.doing(replace(self.search, siblings=job.tasks.train)), agents=self.searchers)
        wanted = [task for family in self.families for task in family.to_search([], 1)]
        refiner = replace(job.doing(self.optimize), agents=job.agents[:1])
        refining = [training(replace(refiner, tasks=TaskSet(f.train, f.val)), outlook) for f in self.families]
        gates = PlannedRollouts(job.agents, _GATES * _selection(job), _GATES, skill_tokens(self.optimize))
        rounds = sum(outlook.failing**tried for tried in range(self.search.settings.trees))
        trees = searching(searcher, wanted, outlook).times(rounds if self.families[0].alike else 1)
        learning = trees.then(Forecast([gates]), *refining)
        return self.tested(job, learning, skill_tokens(self.optimize))

    def graph(self) -> Builder:
        builder = StateGraph(LearnState, Job)
        builder.add_node("search", job_node(search, self.search.graph().compile()))
        builder.add_node("propose", job_node(propose)).add_node("admit", job_node(admit))
        builder.add_node("refine", job_node(refine, self.optimize.graph().compile()))
        builder.add_node("schedule", job_node(schedule))
        builder.add_edge(START, "search").add_edge("propose", "schedule").add_edge("refine", "schedule")
        builder.add_conditional_edges(
            "search", lambda state: state["searching"], {True: "search", False: "propose"}
        )
        return builder.add_conditional_edges("schedule", job_route(_next_families), ["refine", "admit"])

    def best(self, job: Job[Self], outcome: Json) -> Sequence[Skill]:
        return named(super().best(job, outcome), self.new_name, _taken(job))

    async def conclude(self, job: Job[Self], outcome: Json) -> Result:
        result = await super().conclude(job, {**outcome, "skills": job.keep(self.best(job, outcome))})
        if self.search.library and result.skills:
            provenance = {"run": str(job.run.store.folder)}
            self.search.library.add(result.skills, origin=job.run.store.job_id, provenance=provenance)
        return result


async def search(job: Job[Learn], state: LearnState) -> LearnState:
    """One round of CSTS. A later round reuses the skills for the steps that are already solved."""
    learn, budget, searched = job.method, job.run.budget, state.get("searched", [])
    spare = budget.limit - budget.reserved - 2 * _selection(job)
    budget.held = 2 * _selection(job) + (int(spare * (1 - _SEARCH_SHARE)) if spare < math.inf else 0)
    trees = [tree for tree in load_trees(job.run.store) if tree.task in searched]
    wanted = [
        task for family in learn.families for task in family.to_search(trees, learn.search.settings.trees)
    ]
    if not wanted:
        return {"searching": False}
    job.run.say(f"Searching {len(wanted)} tasks with {len(learn.searchers)} models")
    known = merge_skills([*job.skills, *job.kept(version for tree in trees for version in tree.skills)])
    part = job.doing(replace(learn.search, siblings=job.tasks.train))
    part = replace(part, tasks=TaskSet(wanted), agents=learn.searchers, skills=known)
    outcome = await part.graph().ainvoke({})
    stopped = next(iter(outcome["stopped"]), "")
    return {"searched": [*searched, *outcome["trees"]], "searching": not stopped, "stop_reason": stopped}


async def propose(job: Job[Learn], _: LearnState) -> LearnState:
    """A family's proposals face the gate in turn, the first against no skill at all."""
    job.run.budget.held = 0
    job.run.say("Trying the proposed skills on the selection split")
    families, trees = job.method.families, load_trees(job.run.store)
    chosen, reason = [SkillSet() for _ in families], ""

    async def contest(index: int, family: Family) -> None:
        for form, skills in proposals(job.run.store, family, trees, job.method.search.settings.whole_example):
            rival = skills if family.alike else merge_skills([*chosen[index], *skills])
            if await Gate(job, family.val, family.name).prefers(rival, chosen[index], "propose", form):
                chosen[index] = rival

    try:
        for turn in _turns(job):
            await asyncio.gather(*(contest(index, families[index]) for index in turn))
    except BudgetExhausted as error:
        reason = StopReason.of(error)
    return {"chosen": {str(n): job.keep(skills) for n, skills in enumerate(chosen)}, "stop_reason": reason}


async def schedule(job: Job[Learn], _: LearnState) -> LearnState:
    job.run.budget.held = 0
    return {}


def _next_families(job: Job[Learn], state: LearnState) -> list[Send] | str:
    turn = next((turn for turn in _turns(job) if turn[0] not in state["refined"]), ())
    return [Send("refine", {"family": index, "chosen": state["chosen"]}) for index in turn] or "admit"


async def refine(job: Job[Learn], state: LearnState) -> LearnState:
    """SkillOpt trains each skill of a family that still fails, or a new one if it has none."""
    index, families = state["family"], job.method.families
    family, chosen = families[index], job.kept(state["chosen"][str(index)])
    job.run.budget.held = _selection(job) if len(families) > 1 else 0  # for `admit`
    gate, reason = Gate(job, family.val, family.name), ""
    try:
        if agent := await gate.first_imperfect(chosen):
            refined, reason = await _train(replace(job, agents=[agent]), index, chosen, len(job.agents) - 1)
            if refined != chosen and await gate.prefers(refined, chosen, "refine", "refined"):
                chosen = refined
    except BudgetExhausted as error:
        return {"refined": list(range(len(families))), "stop_reason": StopReason.of(error)}
    return {"refined": [index], "chosen": {str(index): job.keep(chosen)}, "stop_reason": reason}


async def _train(job: Job[Learn], index: int, chosen: SkillSet, other_agents: int) -> tuple[SkillSet, str]:
    """A family's skills, each trained beside the rest, and the budget that ran out, if any did."""
    learn, family, skills, reason = job.method, job.method.families[index], list(chosen), ""
    job.run.say(f"Refining the skills for {family.name or 'all tasks'}")
    if not (skills and family.alike):
        skills = list(merge_skills([*skills, *family.marked([family.skill("")])]))
    places = range(len(skills)) if family.alike else [len(skills) - 1]
    fair = job.budget.rollouts_left / (len(learn.families) - index)
    budget = job.budget.share(str(index), fair - other_agents * len(family.val))  # they face the gate too
    for place in places:
        part = replace(
            job.doing(replace(learn.optimize, companions=skills[:place] + skills[place + 1 :])),
            budget=budget.share(str(place), budget.limit / len(places)),
            tasks=TaskSet(family.train, family.val),
            skills=[skills[place]],
            prefix=f"{index}.{place}/",
        )
        outcome = await part.graph().ainvoke({})
        skills[place] = job.run.store.skill(outcome["skill"])
        if outcome["stop_reason"] in OUT_OF_BUDGET:
            reason = reason or outcome["stop_reason"]
    return SkillSet(skill for skill in skills if skill.body or skill.files), reason


async def admit(job: Job[Learn], state: LearnState) -> LearnState:
    """Put the families' skills together, and leave out each one whose absence costs nothing."""
    gate, skills = Gate(job, job.tasks.val, None), merge_skills(job.kept(chain(*state["chosen"].values())))
    reason = StopReason.PARTLY_REFINED if _left_out(job.tasks, job.method.families) else StopReason.REFINED
    try:
        if skills and not await gate.prefers(skills, (), "admit", "all skills"):
            skills = SkillSet()
        for skill in sorted(skills, key=lambda skill: -len(skill.body)):
            rest = SkillSet(other for other in skills if other is not skill)
            if await gate.prefers(rest, skills, "admit", f"without {skill.name}", ties=True):
                job.run.say(f"Left out {skill.name}: the selection split does as well without it")
                skills = rest
    except BudgetExhausted as error:  # what remains has still passed its own family's gate
        reason = StopReason.of(error)
    return {"skills": job.keep(skills), "stop_reason": reason}


def _turns(job: Job[Learn]) -> list[list[int]]:
    """All families at once, or under a budget one by one, so that a replay stops at the same place."""
    budget, everyone = job.run.budget, list(range(len(job.method.families)))
    is_limited = budget.limit < math.inf or budget.is_metered
    return [[index] for index in everyone] if is_limited else [everyone]


def _taken(job: Job[Learn]) -> set[str]:
    return {skill.name for skill in own_skills(job.agents)}


def _selection(job: Job[Learn]) -> int:
    return len(job.tasks.val) * len(job.agents)


def _left_out(tasks: TaskSet, families: Sequence[Family]) -> list[str]:
    used = {task.id for family in families for task in family.train}
    return sorted({task.family or "(unnamed)" for task in tasks.train if task.id not in used})
