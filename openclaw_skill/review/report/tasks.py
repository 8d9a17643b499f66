"""The page's list of tasks: what each was asked, which skills it got and how it went."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from statistics import fmean
from typing import NamedTuple

from openclaw_skill.rollouts import Json, Rollout, RunStore

_LINES = 10_000  # in each group; the run folder has the rest
_LINKS = 25  # from a skill, to its tasks of each standing


class Standing(NamedTuple):
    """How a task went."""

    label: str
    tone: str
    group: str


STANDINGS = {
    "fixed": Standing("fixed", "good", "Fixed"),
    "broken": Standing("broken", "bad", "Broken"),
    "worse": Standing("worse, still failing", "bad", "Still failing"),
    "better": Standing("better, still failing", "warn", "Still failing"),
    "failing": Standing("still failing", "plain", "Still failing"),
    "passing": Standing("still passing", "plain", "Still passing"),
    "failed": Standing("failed", "bad", "Failed"),
    "partial": Standing("partly right", "warn", "Partly right"),
    "passed": Standing("passed", "good", "Passed"),
    "unscored": Standing("unscored", "warn", "Unscored"),
}
_TRANSCRIPTS = {"Still passing": 20, "Unscored": 20, "Passed": 50, "Still failing": 100, "Partly right": 100}
_USUAL_TRANSCRIPTS = 200


@dataclass(frozen=True)
class TaskLine:
    """One rollout, or a task's two: before and after a change."""

    rollouts: Sequence[Rollout]
    audited: str = ""  # the skill that the first of the two went without

    @cached_property
    def standing(self) -> str:
        match [rollout.score for rollout in self.rollouts]:
            case [int() | float() as score]:
                return "passed" if score == 1 else "partial" if score else "failed"
            case [int() | float() as old, int() | float() as new]:
                if old == new:
                    return "passing" if new == 1 else "failing"
                return "fixed" if new == 1 else "broken" if old == 1 else "better" if new > old else "worse"
        return "unscored"

    @property
    def is_same(self) -> bool:
        """Whether both sides asked for the very same rollout."""
        return self.rollouts[0].key == self.rollouts[-1].key

    @property
    def anchor(self) -> str:
        return "task-" + "-".join(rollout.key[:16] for rollout in self.rollouts) + self.audited

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys(rollout.stop for rollout in self.rollouts if rollout.stop != "done"))

    @property
    def replies(self) -> list[str]:
        """None where they tell nothing, as when work with tools ends in "Done."."""
        replies = [rollout.answer for rollout in self.rollouts]
        is_telling = len(set(replies)) == len(replies) and not any(one.tools for one in self.rollouts)
        return replies if is_telling and any(replies) else []


@dataclass(frozen=True)
class TaskGroup:
    title: str
    tone: str
    lines: Sequence[TaskLine]
    total: int
    transcripts: int  # of its first lines


def measured(store: RunStore) -> list[TaskLine] | None:
    """The rollouts behind the job's result, which an earlier job may have paid for."""
    if test := store.record("test", "test"):
        keys = [("", pair) for pair in test["pairs"]]
    elif evaluation := store.record("evaluation", "evaluation"):
        keys = [("", [key]) for key in evaluation["rollouts"]]
    elif ablations := store.records("ablation"):
        keys = [(name, pair) for name, record in ablations.items() for pair in record.get("pairs", ())]
    else:
        return None
    found = store.find_rollouts(key for _, line in keys for key in line)
    return [TaskLine([found[key] for key in line], name) for name, line in keys if found.keys() >= set(line)]


def in_order(lines: Sequence[TaskLine]) -> list[TaskLine]:
    order = list(STANDINGS)
    return sorted(lines, key=lambda line: order.index(line.standing))


def grouped(lines: Sequence[TaskLine]) -> list[TaskGroup]:
    groups = defaultdict(list)
    for line in lines:
        groups[STANDINGS[line.standing].group].append(line)
    tones = {standing.group: standing.tone for standing in STANDINGS.values()}
    return [
        TaskGroup(title, tones[title], own[:_LINES], len(own), _TRANSCRIPTS.get(title, _USUAL_TRANSCRIPTS))
        for title, own in groups.items()
    ]


def anchors(groups: Sequence[TaskGroup]) -> set[str]:
    return {line.anchor for group in groups for line in group.lines}


def some_of_each(lines: Iterable[TaskLine]) -> list[TaskLine]:
    """So that many of one standing do not crowd out the others. The lines are in order."""
    return [line for _, own in groupby(lines, lambda line: line.standing) for line in islice(own, _LINKS)]


def tally(lines: Sequence[TaskLine]) -> dict[str, int]:
    return dict(Counter(line.standing for line in lines))


def breakdown(tasks: Sequence[Json]) -> dict[str, list[tuple[str, int, float]]]:
    """An evaluation's mean score for each family and each criterion, where there are several."""
    values: dict[str, dict[str, list[float]]] = {"Family": defaultdict(list), "Criterion": defaultdict(list)}
    for task in tasks:
        if task["score"] is not None:
            values["Family"][task["family"] or "other"].append(task["score"])
            for criterion, value in task["details"].items():
                values["Criterion"][criterion].append(value)
    return {
        title: [(name, len(scores), fmean(scores)) for name, scores in named.items()]
        for title, named in values.items()
        if len(named) > 1
    }
