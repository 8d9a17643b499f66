"""`learn` as a state machine: search -> propose -> refine -> admit -> prove."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Checkpointer

from openclaw_skill.agents import Agent
from openclaw_skill.errors import BudgetExhausted, InputError
from openclaw_skill.graphs.csts import SearchSettings, csts_graph, load_trees
from openclaw_skill.graphs.csts.collective import distinct
from openclaw_skill.graphs.learn.admission import Gate
from openclaw_skill.graphs.learn.families import Family, families_of, proposals, without_held_out
from openclaw_skill.graphs.running import Graph, node
from openclaw_skill.graphs.skillopt import OptimizeSettings, skillopt_graph, smallest_budget
from openclaw_skill.graphs.verdict import prove
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import Json, Run
from openclaw_skill.skills import Skill, SkillSet, merge_skills
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import TaskSet

logger = logging.getLogger(__name__)

_SEARCH_SHARE = 0.5  # of the rollouts that the final test and the gate leave


class LearnState(TypedDict, total=False):
    searched: list[str]  # task ids, which are also the ids of the "tree" records
    searching: bool
    chosen: list[list[str]]  # skill versions, for each family
    skills: list[str]  # those that were admitted
    stop_reason: str  # set once a budget has cut something short
    result: Json  # what `Result.from_stored` takes


def learn_graph(
    run: Run,
    tasks: TaskSet,
    agents: Sequence[Agent],
    synthesizer: ModelLike,
    judges: Sequence[ModelLike],
    optimizer: ModelLike,
    *,
    targets: Sequence[Agent] = (),
    search: SearchSettings | None = None,
    optimize: OptimizeSettings | None = None,
    library: Sequence[Skill] = (),
    seed: int = 0,
    checkpointer: Checkpointer = None,
) -> Graph:
    """The `agents` search. The skills are admitted and proven for `targets`, by default the same agents."""
    steps = _Learning(
        run, tasks, agents, distinct(targets or agents), synthesizer, judges, optimizer,
        search or SearchSettings(), optimize or OptimizeSettings(), without_held_out(library, tasks), seed,
    )  # fmt: skip
    if not steps.families:
        raise InputError(f"{tasks.name}: no family has tasks in both the train and the val split")
    if run.budget.limit < (least := steps.final_test + 2 * steps.selection + smallest_budget(0)):
        raise InputError(
            f"learning needs at least {least} rollouts, {steps.final_test} of them for the final test;"
            f" the limit is {run.budget.limit}"
        )
    if steps.left_out:
        logger.warning("Nothing is learned for families with no val task: %s.", ", ".join(steps.left_out))
    builder = StateGraph(LearnState).add_node("search", node(steps.search)).add_edge(START, "search")
    builder.add_sequence(
        [(s.__name__, node(s)) for s in (steps.propose, steps.refine, steps.admit, steps.prove)]
    )
    builder.add_conditional_edges(
        "search", lambda state: state["searching"], {True: "search", False: "propose"}
    )
    return builder.compile(checkpointer, name="learn")


@dataclass(frozen=True)
class _Learning:
    run: Run
    tasks: TaskSet
    agents: Sequence[Agent]
    targets: Sequence[Agent]
    synthesizer: ModelLike
    judges: Sequence[ModelLike]
    optimizer: ModelLike
    settings: SearchSettings
    optimize: OptimizeSettings
    library: Sequence[Skill]
    seed: int

    @cached_property
    def families(self) -> list[Family]:
        return families_of(self.tasks)

    @property
    def left_out(self) -> list[str]:
        used = {task.id for family in self.families for task in family.train}
        return sorted({task.family or "(unnamed)" for task in self.tasks.train if task.id not in used})

    @property
    def final_test(self) -> int:
        return 2 * len(self.tasks.test) * len(self.targets)

    @property
    def selection(self) -> int:
        return len(self.tasks.val) * len(self.targets)

    async def search(self, state: LearnState) -> LearnState:
        """One round of CSTS. A later round reuses the skills for the steps that are already solved."""
        run, searched = self.run, state.get("searched", [])
        reserve = self.final_test + 2 * self.selection
        spare = run.budget.limit - reserve
        run.budget.reserved = reserve + (int(spare * (1 - _SEARCH_SHARE)) if spare < math.inf else 0)
        trees = [tree for tree in load_trees(run.store) if tree.task in searched]
        wanted = [t for f in self.families for t in f.to_search(_own(f, trees), self.settings.trees)]
        if not wanted:
            return {"searching": False}
        run.say(f"Searching {len(wanted)} tasks with {len(self.agents)} models")
        found = [run.store.skill(version) for tree in trees for version in tree.skills]
        graph = csts_graph(
            run, wanted, self.agents, self.synthesizer, self.judges, settings=self.settings,
            siblings=self.tasks.train, library=merge_skills([*self.library, *found]), seed=self.seed,
        )  # fmt: skip
        outcome = await graph.ainvoke({})
        stopped = "".join(outcome["stopped"][:1])
        return {"searched": [*searched, *outcome["trees"]], "searching": not stopped, "stop_reason": stopped}

    async def propose(self, state: LearnState) -> LearnState:
        """A family's proposals face the gate in turn, the first against no skill at all."""
        self.run.budget.reserved = self.final_test
        self.run.say("Trying the proposed skills on the selection split")
        trees, chosen = load_trees(self.run.store), [SkillSet() for _ in self.families]

        async def contest(index: int, family: Family) -> None:
            for form, skills in proposals(
                self.run.store, family, _own(family, trees), self.settings.whole_example
            ):
                rival = skills if family.alike else merge_skills([*chosen[index], *skills])
                if await self._gate(family).prefers(rival, chosen[index], "propose", form):
                    chosen[index] = rival

        return self._outcome(state, chosen, await self._for_each_family(contest))

    async def refine(self, state: LearnState) -> LearnState:
        """SkillOpt trains each skill of a family that still fails, or a new one if it has none."""
        run, chosen = self.run, [self._skills(versions) for versions in state["chosen"]]
        run.budget.reserved = self.final_test + (self.selection if len(self.families) > 1 else 0)
        stopped = []

        async def train(index: int, family: Family) -> None:
            gate, skills = self._gate(family), list(chosen[index])
            agent = await _first_imperfect(gate, skills)
            if agent is None:
                return
            run.say(f"Refining the skills for {family.name or 'all tasks'}")
            if not (skills and family.alike):
                skills = list(merge_skills([*skills, *family.marked([family.skill("")])]))
            places = range(len(skills)) if family.alike else [len(skills) - 1]
            others = len(family.val) * (len(self.targets) - 1)  # SkillOpt has scored the one agent
            share = (run.budget.rollouts_left / (len(self.families) - index) - others) / len(places)
            for place in places:
                # Checkpoints of parallel calls are told apart by their order, which a resume may not repeat.
                graph = skillopt_graph(
                    run, family.train, family.val, agent, self.optimizer, skills[place],
                    settings=self.optimize, companions=skills[:place] + skills[place + 1 :],
                    max_rollouts=share, prefix=f"{index}.{place}/", seed=self.seed, checkpointer=False,
                )  # fmt: skip
                outcome = await graph.ainvoke({})
                skills[place] = run.store.skill(outcome["skill"])
                stopped.extend([outcome["stop_reason"]] * ("budget" in outcome["stop_reason"]))
            refined = SkillSet(skill for skill in skills if skill.body or skill.files)
            if refined != chosen[index] and await gate.prefers(refined, chosen[index], "refine", "refined"):
                chosen[index] = refined

        return self._outcome(state, chosen, await self._for_each_family(train) or "".join(stopped[:1]))

    async def admit(self, state: LearnState) -> LearnState:
        """Put the families' skills together, and leave out each one whose absence costs nothing."""
        self.run.budget.reserved = self.final_test
        gate = Gate(self.run, self.tasks.val, self.targets, None)
        skills = merge_skills(skill for versions in state["chosen"] for skill in self._skills(versions))
        reason = state["stop_reason"]
        try:
            if skills and not await gate.prefers(skills, (), "admit", "all skills"):
                skills = SkillSet()
            for skill in sorted(skills, key=lambda skill: -len(skill.body)):
                rest = SkillSet(other for other in skills if other is not skill)
                if await gate.prefers(rest, skills, "admit", f"without {skill.name}", ties=True):
                    self.run.say(f"Left out {skill.name}: the selection split does as well without it")
                    skills = rest
        except BudgetExhausted as error:  # what remains has still passed its own family's gate
            reason = reason or str(error)
        return {"skills": [self.run.store.add_skill(skill) for skill in skills], "stop_reason": reason}

    async def prove(self, state: LearnState) -> LearnState:
        which = "every family that has val tasks" if self.left_out else "every family"
        reason = state["stop_reason"] or f"{which} was searched and refined"
        skills = self._skills(state["skills"])
        return {"result": await prove(self.run, self.tasks, self.targets, (), skills, reason)}

    async def _for_each_family(self, work: Callable[[int, Family], Awaitable[None]]) -> str:
        """All at once, or under a budget in order, so that a replay stops at the same place. Returns why."""
        budget = self.run.budget
        if min(budget.limit, budget.max_tokens, budget.max_seconds) == math.inf:
            await asyncio.gather(*(work(index, family) for index, family in enumerate(self.families)))
            return ""
        try:
            for index, family in enumerate(self.families):
                await work(index, family)
        except BudgetExhausted as error:
            return str(error)
        return ""

    def _gate(self, family: Family) -> Gate:
        return Gate(self.run, family.val, self.targets, family.name)

    def _skills(self, versions: Sequence[str]) -> SkillSet:
        return SkillSet(map(self.run.store.skill, versions))

    def _outcome(self, state: LearnState, chosen: Sequence[SkillSet], stopped: str) -> LearnState:
        versions = [[self.run.store.add_skill(skill) for skill in skills] for skills in chosen]
        return {"chosen": versions, "stop_reason": state["stop_reason"] or stopped}


def _own(family: Family, trees: Sequence[Tree]) -> list[Tree]:
    ids = {task.id for task in family.train}
    return [tree for tree in trees if tree.task in ids]


async def _first_imperfect(gate: Gate, skills: Sequence[Skill]) -> Agent | None:
    for agent in gate.agents:
        if any(
            score is not None and score < 1 for score in await replace(gate, agents=[agent]).scores(skills)
        ):
            return agent
    return None
