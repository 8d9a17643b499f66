"""The screen's second half: a fix may be luck, and a patch may break more than it fixes."""

import math
import random
from collections.abc import Mapping, Sequence

from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.context import SkillOptJob, again, edited, on_train, scores_of
from openclaw_skill.graphs.skillopt.screen import Screening
from openclaw_skill.graphs.skillopt.state import Tally
from openclaw_skill.rollouts import Request, Rollout
from openclaw_skill.skills import Skill

_ENOUGH_RETRIES = 6  # if none of so many changed a score, the agent is taken to have no luck
_LUCK_SAMPLE = 3
_TASKS_TO_BLAME = 3
_MORE_FAILURES = 4  # for a patch that does harm, to show its worth


def is_steady(tally: Tally) -> bool:
    return tally["retried"] >= _ENOUGH_RETRIES and not tally["flipped"]


class NetEffect:
    """Judges a round's patches again. `scores` are those of train tasks under `skill`."""

    def __init__(self, job: SkillOptJob, skill: Skill, scores: Mapping[str, float], tally: Tally) -> None:
        self.job, self.skill, self.scores, self.tally = job, skill, scores, tally
        self.retries: list[Rollout] = []
        self._dice = random.Random(f"{job.seed}/{skill.content}")

    async def weigh(self, screenings: Sequence[Screening]) -> None:
        passed = [one for one in screenings if one.record.outcome == "passed"]
        if not passed or await self._is_plain(passed):
            return
        # All the patches face the solved tasks together, so that harmless ones cost one trial.
        fixed = dict.fromkeys(task for one in passed for task in one.fixed)
        at_stake = [task for task, score in self.scores.items() if score > 0 and task not in fixed]
        sample = self._dice.sample(at_stake, min(len(at_stake), spending.SOLVED_SCREEN))
        self.job.start(trial := self._affordable(on_train(self.job, self._with(*passed), sample)))
        if not is_steady(self.tally):
            await self._allow_for_luck(passed, list(fixed))
        after = await scores_of(self.job, trial)
        if sum(score - self.scores[task] for task, score in after.items()) >= 0:
            return
        fell = [task for task in after if after[task] < self.scores[task]]
        retried = await self._retry(fell)
        before = {task: min(self.scores[task], retried.get(task, 1)) for task in fell}
        if broken := {task: score for task, score in before.items() if after[task] < score}:
            suspects = [one for one in passed if one.edits]
            await self._blame(suspects, broken, len(at_stake) / len(after))

    async def _is_plain(self, passed: Sequence[Screening]) -> bool:
        """Whether the patches clearly gain on the whole batch. The next round reflects on these rollouts."""
        job, joined = self.job, self._with(*passed)
        failures = [task for task, score in self.scores.items() if score < 1]
        solved = [task for task, score in self.scores.items() if score == 1]
        is_aimed = any(one.style.reads == "failures" for one in passed)
        if not (is_aimed and spending.affords_round(job, trial := on_train(job, joined, failures))):
            return False
        sample = self._dice.sample(solved, min(len(solved), spending.SOLVED_SCREEN))
        job.start(trial := [*trial, *on_train(job, joined, sample)])
        retried = (
            {} if is_steady(self.tally) else await self._retry(self._dice.sample(failures, _LUCK_SAMPLE))
        )
        rollouts = await job.rollouts(trial)
        gains = {r.task_id: r.score - self.scores[r.task_id] for r in rollouts if r.score is not None}
        # Failures gain by luck as much as solved tasks lose by it, so the sample stands for all of those.
        weighted = [
            gain * (len(solved) / len(sample) if task in sample else 1) for task, gain in gains.items()
        ]
        is_luck = bool(retried) and all(score > self.scores[task] for task, score in retried.items())
        may_hide_harm = len(passed) > 1 and sum(gains.get(task, 0) for task in sample) < 0
        if is_luck or may_hide_harm or sum(weighted) <= math.hypot(*weighted):  # one standard error
            return False
        for one in passed:
            one.rollouts = [*one.rollouts, *(r for r in rollouts if r.task_id not in sample)]
        return True

    async def _allow_for_luck(self, passed: Sequence[Screening], fixed: Sequence[str]) -> None:
        """What the skill gains by a second try alone is not the patch's doing."""
        retried = await self._retry(fixed)
        for one in passed:
            if luck := {t: up for t in one.fixed if (up := retried.get(t, 0) - self.scores[t]) > 0}:
                one.gains |= {task: max(0, one.gains[task] - up) for task, up in luck.items()}
                one.judge("That allows for what a second try gained without it.")

    async def _blame(self, suspects: Sequence[Screening], broken: Mapping[str, float], reach: float) -> None:
        """Each patch runs alone on what broke. One that breaks it too is weighed on more failures."""
        tasks = list(broken)[:_TASKS_TO_BLAME]
        trials = [self._started(again(on_train(self.job, self._with(one), tasks))) for one in suspects]
        failures, hearings = [task for task, score in self.scores.items() if score < 1], []
        for one, trial in zip(suspects, trials, strict=True):
            after = await scores_of(self.job, trial)
            if (loss := sum(broken[task] - score for task, score in after.items())) > 0:
                one.harm = reach * loss * len(broken) / len(after)
                unseen = [task for task in failures if task not in (*one.seen, *one.gains)]
                is_aimed = one.style.reads == "failures" and loss < _TASKS_TO_BLAME
                more = self._dice.sample(unseen, min(len(unseen), _MORE_FAILURES)) if is_aimed else []
                hearings.append((one, len(unseen), self._started(on_train(self.job, self._with(one), more))))
        for one, unseen_count, hearing in hearings:
            gains = [
                score - self.scores[task] for task, score in (await scores_of(self.job, hearing)).items()
            ]
            remark = f"It breaks about {one.harm:.0f} that went better without it."
            one.harm -= unseen_count * (sum(gains) / len(gains) - self._luck) if gains else 0
            one.judge(remark)

    @property
    def _luck(self) -> float:
        """What a failure gains by a second try, on average."""
        pairs = [(self.scores[r.task_id], r.score) for r in self.retries if r.score is not None]
        gains = [new - old for old, new in pairs if old < 1]
        return max(0, sum(gains) / len(gains)) if gains else 0

    async def _retry(self, tasks: Sequence[str]) -> dict[str, float]:
        rollouts = await self.job.rollouts(self._affordable(again(on_train(self.job, self.skill, tasks))))
        self.retries += rollouts
        scores = {rollout.task_id: rollout.score for rollout in rollouts if rollout.score is not None}
        flipped = self.tally["flipped"] + sum(1 for task in scores if scores[task] != self.scores[task])
        self.tally = self.tally | {"retried": self.tally["retried"] + len(scores), "flipped": flipped}
        return scores

    def _with(self, *screenings: Screening) -> Skill:
        return edited(self.job, self.skill, [edit for one in screenings for edit in one.edits])[0]

    def _started(self, requests: Sequence[Request]) -> Sequence[Request]:
        self.job.start(affordable := self._affordable(requests))
        return affordable

    def _affordable(self, requests: Sequence[Request]) -> Sequence[Request]:
        return spending.within(self.job, requests, spending.spare(self.job))
