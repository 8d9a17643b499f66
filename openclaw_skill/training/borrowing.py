"""Keeps a task's own solution out of its training prompts.

A worked example spells out what was done on the task it came from. A model that is trained with it on that
task learns to copy from its skills, file names and all. So it gets a sibling task's example of the same step.
"""

from collections import defaultdict
from collections.abc import Iterable

from openclaw_skill.graphs.csts import load_trees
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.tasks.marks import folded


class Borrower:
    def __init__(self, store: RunStore) -> None:
        steps: dict[tuple[str, int, str], dict[str, list[str]]] = defaultdict(dict)
        for tree in load_trees(store):
            for layer in tree.layers:
                step = tree.family, layer.depth, tree.steps[layer.depth].name
                for node in layer.nodes:
                    if node.skill and (node.origin == "example" or node.leaks):
                        own = steps[step].setdefault(tree.task, [])
                        # A winner stands in for a winner.
                        own.insert(0 if node.skill in tree.skills else len(own), node.skill)
        self._stand_ins: dict[tuple[str, str], Skill | None] = {}
        for by_task in steps.values():
            tasks = list(by_task)
            for task, sibling in zip(tasks, [*tasks[1:], tasks[0]], strict=True):
                theirs = [v for v in dict.fromkeys(by_task[sibling]) if v not in by_task[task]]
                for place, version in enumerate(dict.fromkeys(by_task[task])):
                    self._stand_ins[task, version] = (
                        store.skill(theirs[place % len(theirs)]) if theirs else None
                    )

    def skills_for(self, task_id: str, skills: Iterable[Skill]) -> SkillSet:
        """`skills`, with each that gives the task away replaced, or left out if no sibling has one."""
        chosen = (self._stand_ins.get((task_id, skill.version), skill) for skill in skills)
        return SkillSet(dict.fromkeys(filter(None, chosen)))


def without_answers(prompt: str, skills: Iterable[Skill]) -> SkillSet:
    """Those that do not quote this very request, as a worked example or a correction does."""
    request = folded(prompt)
    return SkillSet(skill for skill in skills if request not in folded(skill.body))
