"""On few selection tasks, or on graded scores, noise often wins the gate. So a narrow win needs more."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.cases import deal
from openclaw_skill.graphs.skillopt.context import SkillOptJob, again, on_train, on_val, scores_of
from openclaw_skill.graphs.skillopt.net_effect import is_steady
from openclaw_skill.graphs.skillopt.state import SkillOptState, Update
from openclaw_skill.rollouts import Request

_FEW_TASKS = 8
_MARGIN_ON_FEW, _MARGIN_ON_MANY = 1.9, 1.0  # in standard errors; the most that four tasks can show is 2
_TRAIN_TASKS = 12
_REPEATS = (2, 3)  # the screen has used the first, and chose by it


def may_be_noise(job: SkillOptJob, state: SkillOptState) -> bool:
    update = Update(**state["update"])
    if not (job.method.settings.second_look and update.decision == "accepted" and update.compared):
        return False
    is_graded = any(missed % 1 for missed in state["tally"]["misses"].values())
    return update.stage in ("step", "retry", "slow") and (update.compared < _FEW_TASKS or is_graded)


async def second_look(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Adds train tasks, then repeats, until the gain is clear."""
    update, gains = Update(**state["update"]), defaultdict[str, list[float]](list)
    skills = job.run.store.skill(update.parent), job.run.store.skill(update.candidate)
    is_few = update.compared < _FEW_TASKS
    margin = _MARGIN_ON_FEW if is_few else _MARGIN_ON_MANY

    async def add(old: Sequence[Request], new: Sequence[Request]) -> None:
        pairs = [request for pair in zip(old, new, strict=True) for request in pair]
        size = len(spending.within(job, pairs, job.budget.rollouts_left)) // 2
        job.start(new[:size])
        before, after = await scores_of(job, old[:size]), await scores_of(job, new[:size])
        for task in filter(before.__contains__, after):
            gains[f"{old[0].tags['split']}/{task}"].append(after[task] - before[task])

    requests = [on_val(job, skill) for skill in skills]
    await add(*requests)
    if clearness(gains) < margin:
        tasks, repeat = _train_tasks(job, state), 0 if is_steady(state["tally"]) else _REPEATS[0]
        await add(*(again(on_train(job, skill, tasks), repeat) for skill in skills))
    for repeat in _REPEATS if is_few and not is_steady(state["tally"]) else ():
        if 0 < clearness(gains) < margin:
            await add(*(again(side, repeat) for side in requests))
    if clearness(gains) >= margin or _is_clean(gains):
        return {}
    reason = f"{update.reason} A second look did not bear that out."
    return {"update": state["update"] | {"decision": "rejected", "reason": reason}}


def _train_tasks(job: SkillOptJob, state: SkillOptState) -> list[str]:
    """Those that the edits were not written from go first. One that may be copied into them is left out."""
    copying = {style.name for style in job.method.styles if not style.needs_model}
    seen = {task for patch in state["patches"] for task in patch.get("seen", ())}
    fixed = {task for patch in state["patches"] for task in patch.get("fixed", ())}
    copied = {
        task for patch in state["patches"] if patch["style"] in copying for task in patch.get("seen", ())
    }
    tasks = [task.id for task in deal(job.tasks.train, 1, state["step"], job.seed) if task.id not in copied]
    return sorted(tasks, key=lambda task: (task in seen, task in fixed))[:_TRAIN_TASKS]


def clearness(gains: Mapping[str, Sequence[float]]) -> float:
    """The gain in standard errors, if each task's were as likely to have had the other sign."""
    means = [fmean(samples) for samples in gains.values()]
    return sum(means) / (math.hypot(*means) or 1)


def _is_clean(gains: Mapping[str, Sequence[float]]) -> bool:
    """Nothing ever got worse, and some task got better each time. Noise seldom does that."""
    lowest = [min(samples) for samples in gains.values()]
    return min(lowest, default=0) >= 0 and any(lowest)
