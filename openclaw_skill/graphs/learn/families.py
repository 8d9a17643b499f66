"""Families of tasks, and the skills that their trees propose for them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from openclaw_skill.graphs.csts import naming
from openclaw_skill.graphs.csts.collective import family_of
from openclaw_skill.graphs.csts.examples import worked_example
from openclaw_skill.graphs.csts.export import example_of
from openclaw_skill.graphs.publishing import group_of, new_skill, scope_of, scrubber_after
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, SkillSet, skill_name
from openclaw_skill.skills.links import link_learned, request_mark, request_marks
from openclaw_skill.skills.merging import with_free_name
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.provenance import shaping_tasks
from openclaw_skill.skills.scope import Scope
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task, TaskSet
from openclaw_skill.tasks.marks import task_mark

_SIBLINGS_READ = 8


@dataclass(frozen=True)
class Family:
    name: str
    train: Sequence[Task]
    val: Sequence[Task]
    alike: bool  # one procedure solves them all; False for workspace tasks that name no family
    source: str  # the name of the whole task set
    group: str  # shared by the families that are learned together
    taken: Container[str]  # the names of the agents' own skills, which a namesake would replace

    def trees_among(self, trees: Sequence[Tree]) -> list[Tree]:
        ids = {task.id for task in self.train}
        return [tree for tree in trees if tree.task in ids]

    def to_search(self, trees: Sequence[Tree], most: int) -> Sequence[Task]:
        """Tasks that are alike are searched one at a time, until a path is verified and has a skill."""
        searched = self.trees_among(trees)
        if not self.alike:
            return () if searched else self.train
        if len(searched) >= most or any(tree.status == "verified" and tree.skills for tree in searched):
            return ()
        return self.train[len(searched) :][:1]

    def marked(self, skills: Sequence[Skill], like: Task | None = None) -> SkillSet:
        """The skills as a path that this family's requests get, or else only those `like` one task."""
        # A skill for all of these unlike tasks is used beside each task's own path, so it is no rival.
        group = self.group if self.alike or like else f"{self.group}+"
        skills = [with_free_name(skill, self.taken) for skill in skills]
        return link_learned(skills, scope_of([like], ()) if like else self._scope, group)

    def skill(self, body: str) -> Skill:
        """One skill for the whole of a task."""
        return replace(self._blank, body=body)

    @cached_property
    def _scope(self) -> Scope:
        return scope_of(self.train, self.val)

    @cached_property
    def _blank(self) -> Skill:
        name = skill_name(f"{Scrubber()(self.name, placeholder='')} tasks")
        return new_skill(name if self.name else self.source, self.train)


def without_held_out(library: Sequence[Skill], tasks: TaskSet) -> list[Skill]:
    """An earlier run may have learned from what is held out now, and its skills may show the solutions."""
    if not library:
        return []
    # Val tasks shape every skill that they admit, so their marks would bar any reuse on the same tasks.
    test = {task_mark(task) for task in tasks.test}
    requests = {request_mark(task.prompt) for task in (*tasks.val, *tasks.test)}
    requests -= {request_mark(task.prompt) for task in tasks.train}  # tasks may differ in files alone
    return [
        skill
        for skill in library
        if test.isdisjoint(shaping_tasks([skill])) and requests.isdisjoint(request_marks(skill))
    ]


def families_of(tasks: TaskSet, taken: Container[str] = ()) -> list[Family]:
    """Those with both train and selection tasks: nothing could be admitted for any other."""
    keys, group = dict.fromkeys(map(family_of, tasks.train)), group_of(tasks.train)
    families = (
        Family(
            name=key or "",
            train=[task for task in tasks.train if family_of(task) == key],
            val=[task for task in tasks.val if family_of(task) == key],
            alike=key is not None,
            source=tasks.name,
            group=group,
            taken=taken,
        )
        for key in keys
    )
    return [family for family in families if family.val]


def proposals(
    store: RunStore, family: Family, trees: Sequence[Tree], whole: bool
) -> list[tuple[str, SkillSet]]:
    """Each tree's path of skills, best tree first, and a verified path once more as a single example."""
    found = []
    for tree in sorted(family.trees_among(trees), key=lambda tree: (-(tree.score or 0), -len(tree.skills))):
        task = next(task for task in family.train if task.id == tree.task)
        like = None if family.alike else task
        if tree.skills:
            skills = [store.skill(version) for version in tree.skills]
            if family.alike and _is_one_nameless_step(tree):  # only here is the task set's name known
                skills = [replace(skills[0], name=family.skill("").name)]
            found.append(("path", family.marked(skills, like)))
        if whole and tree.status == "verified" and len(tree.path) > 1:
            found.append(("whole example", family.marked([_whole_example(store, family, tree, task)], like)))
    return found


def _whole_example(store: RunStore, family: Family, tree: Tree, task: Task) -> Skill:
    scrub = scrubber_after(store, task, [link.rollout for link in tree.path])
    body = worked_example(tree.prompt, example_of(store, tree).messages, bool(task.answers), scrub)
    patterns = []
    for depth, step in enumerate(tree.steps):
        siblings = [other for other in family.train[:_SIBLINGS_READ] if depth < len(other.subtasks)]
        others = [other.subtasks[depth].prompt for other in siblings if family.alike and task.subtasks]
        pattern = naming.pattern_of(step.prompt, others, scrub) or naming.title_of(step.name, scrub)
        patterns.append(pattern[:1].lower() + pattern[1:])
    occasion = "Use it when a request calls for these steps. It shows a worked example of them all."
    description = naming.description("; then ".join(filter(None, patterns)), occasion, scrub)
    skill = replace(family.skill(body), description=description)
    # The task set's name would fit none of its unlike tasks.
    titles = " and ".join(naming.title_of(step.name or step.prompt, scrub) for step in tree.steps[-2:])
    return skill if family.alike else replace(skill, name=skill_name(titles))


def _is_one_nameless_step(tree: Tree) -> bool:
    return [step.name for step in tree.steps] == [""] and tree.node(tree.path[0].node).origin != "library"
