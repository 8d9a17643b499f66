"""On few selection tasks, or on graded scores, noise often wins the gate. So a narrow win needs more."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from openclaw_skill.graphs.skillopt import spending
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
    totals = (update.compared * (mean or 0) for mean in (update.before, update.after))
    is_graded = any(not math.isclose(total, round(total)) for total in totals)
    return update.stage in ("step", "retry", "slow") and (update.compared < _FEW_TASKS or is_graded)


async def second_look(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Adds train tasks that the edits were not written from, then repeats, until the gain is clear or not."""
    update, gains = Update(**state["update"]), defaultdict[str, list[float]](list)
    skills = job.run.store.skill(update.parent), job.run.store.skill(update.candidate)
    margin = _MARGIN_ON_FEW if update.compared < _FEW_TASKS else _MARGIN_ON_MANY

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
        seen = {task for patch in state["patches"] for task in patch.get("seen", ())}
        unseen = [task.id for task in job.tasks.train if task.id not in seen]
        tasks = random.Random(f"{job.seed}/{update.step}").sample(unseen, min(len(unseen), _TRAIN_TASKS))
        await add(*(on_train(job, skill, tasks) for skill in skills))
    for repeat in () if is_steady(state["tally"]) else _REPEATS:
        if 0 < clearness(gains) < margin:
            await add(*(again(side, repeat) for side in requests))
    if clearness(gains) >= margin or _is_clean(gains):
        return {}
    reason = f"{update.reason} Repeats and {len(gains) - update.compared} train tasks did not bear that out."
    return {"update": state["update"] | {"decision": "rejected", "reason": reason}}


def clearness(gains: Mapping[str, Sequence[float]]) -> float:
    """The gain in standard errors, if each task's were as likely to have had the other sign."""
    means = [fmean(samples) for samples in gains.values()]
    return sum(means) / (math.hypot(*means) or 1)


def _is_clean(gains: Mapping[str, Sequence[float]]) -> bool:
    """Nothing ever got worse, and some task got better each time. Noise seldom does that."""
    lowest = [min(samples) for samples in gains.values()]
    return min(lowest, default=0) >= 0 and any(lowest)
