"""Families of tasks, and the skills that their trees propose for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from openclaw_skill.graphs.csts.collective import family_of
from openclaw_skill.graphs.csts.examples import worked_example
from openclaw_skill.graphs.csts.export import example_of
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, SkillSet, link_path, skill_name
from openclaw_skill.skills.links import ALWAYS, excerpt, is_always_used, links_of
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task, TaskSet
from openclaw_skill.tasks.transcript import shorten

_REQUESTS = 20  # train prompts kept with a skill, to recognise its family by


@dataclass(frozen=True)
class Family:
    name: str
    train: Sequence[Task]
    val: Sequence[Task]
    alike: bool  # one procedure solves them all; False for workspace tasks that name no family
    alone: bool  # there are no other tasks

    def to_search(self, searched: Sequence[Tree], most: int) -> Sequence[Task]:
        """Tasks that are alike are searched one at a time, until a path is verified and has a skill."""
        if not self.alike:
            return () if searched else self.train
        if len(searched) >= most or any(tree.status == "verified" and tree.skills for tree in searched):
            return ()
        return self.train[len(searched) :][:1]

    def marked(self, skills: Sequence[Skill], requests: Sequence[str] = ()) -> SkillSet:
        """The skills as a path that this family's requests get, or else `requests` alone."""
        if self.alone and not requests and len(skills) == 1:
            return SkillSet([replace(skills[0], metadata={**skills[0].metadata, ALWAYS: "true"})])
        return link_path(skills, requests or [task.prompt for task in self.train[:_REQUESTS]])

    def skill(self, body: str) -> Skill:
        """One skill for the whole of a task."""
        example = shorten(" ".join(self.train[0].prompt.split()), 300)
        return Skill(skill_name(f"{self.name or 'general'} tasks"), f"For requests like: {example}", body)


def for_library(skills: Sequence[Skill], train: Sequence[Task]) -> list[Skill]:
    """A library serves other tasks too, so there a skill is never always used, only for like requests."""
    shelved = []
    for skill in skills:
        if is_always_used(skill):
            plain = replace(skill, metadata={k: v for k, v in skill.metadata.items() if k != ALWAYS})
            [skill] = link_path([plain], [task.prompt for task in train[:_REQUESTS]])
        shelved.append(skill)
    return shelved


def without_held_out(library: Sequence[Skill], tasks: TaskSet) -> list[Skill]:
    """An earlier run may have learned from what is held out now, and its skills may show the solutions."""
    held_out = {excerpt(task.prompt) for task in (*tasks.val, *tasks.test)}
    held_out -= {excerpt(task.prompt) for task in tasks.train}  # workspace tasks may differ in files alone
    return [s for s in library if all(held_out.isdisjoint(link["requests"]) for link in links_of(s).values())]


def families_of(tasks: TaskSet) -> list[Family]:
    """Those with both train and selection tasks: nothing could be admitted for any other."""
    keys = dict.fromkeys(map(family_of, tasks.train))
    families = (
        Family(
            name=key or "",
            train=[task for task in tasks.train if family_of(task) == key],
            val=[task for task in tasks.val if family_of(task) == key],
            alike=key is not None,
            alone=len(keys) == 1,
        )
        for key in keys
    )
    return [family for family in families if family.val]


def proposals(
    store: RunStore, family: Family, trees: Sequence[Tree], whole: bool
) -> list[tuple[str, SkillSet]]:
    """Each tree's path of skills, best tree first, and a verified path once more as a single example."""
    found = []
    for tree in sorted(trees, key=lambda tree: (tree.status != "verified", -len(tree.skills))):
        requests = () if family.alike else [tree.prompt]
        if tree.skills:
            found.append(("path", family.marked([store.skill(version) for version in tree.skills], requests)))
        if whole and tree.status == "verified" and len(tree.path) > 1:
            task = next(task for task in family.train if task.id == tree.task)
            body = worked_example(tree.prompt, example_of(store, tree).messages, bool(task.answers))
            found.append(
                ("whole example", family.marked([replace(family, train=[task]).skill(body)], requests))
            )
    return found
